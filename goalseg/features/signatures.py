"""A shape's sets as Bloom filters, and how the sets on the two sides of a gap compare."""

import numpy as np

from goalseg.compiled import Array, count_bits, inlined, kernel, mix
from goalseg.features import records as r
from goalseg.sql import lexing as lex
from goalseg.sql.texts import Texts

RELATIONS = ("empty on both sides", "equal", "grew", "shrank", "overlap", "disjoint", "appeared", "vanished")
EMPTY, EQUAL, GREW, SHRANK, OVERLAP, DISJOINT, APPEARED, VANISHED = range(1, len(RELATIONS) + 1)
SHARES = ("nothing", *(f"up to {eighths}/8" for eighths in range(1, 8)), "nearly all", "all")

_ALL = len(SHARES)
_KEYWORDS = """select from where and not join inner left right outer cross group order having limit offset top distinct
count sum avg min max desc asc like between null case when then else end union all intersect except exists insert into
values update set delete with show tables describe columns using returning cast"""
_SHORTEST_WORD = 3


def _spelling(word: str) -> int:
    return int.from_bytes(word.removesuffix("s").encode()[-7:])


_NOT_NAMES = np.array(sorted(map(_spelling, _KEYWORDS.split())))


@kernel
def sign(members: Array, texts: Texts, shapes: Array, signatures: Array) -> None:
    """Fill the signatures from rows of (shape, set, hash), and from the tokens of each shape's text."""
    for row in range(len(members)):
        include(signatures[members[row, 0], members[row, 1]], members[row, 2])
    for index in range(len(shapes)):
        at, end = texts.offsets[index], texts.offsets[index + 1]
        previous = count = 0
        while at < end:
            stop = max(lex.word_end(texts.data, at, end), at + 1)
            is_word = lex.WORD_BYTES[texts.data[at]] != 0
            # Words of one or two letters before a dot are aliases, which people change freely.
            is_alias = stop - at < _SHORTEST_WORD and lex.peek(texts.data, stop, end) == lex.DOT
            if (is_word and not is_alias) or lex.CLASSES[texts.data[at]] == lex.OPERATOR:
                token = lex.hash_name(texts.data, at, stop)
                include(signatures[index, r.TOKENS], token)
                include(signatures[index, r.TOKEN_PAIRS], int(np.int64(mix(previous, token))))
                _include_words(texts.data, at, stop if is_word else at, signatures[index, r.NAME_WORDS])
                previous, count = int(np.int64(token)), count + 1
            at = stop
        shapes[index]["token_count"] = min(count, 0xFFFF)


@inlined
def include(signature: Array, member: int) -> None:
    bit = mix(member, 0) % np.uint64(64 * len(signature))
    signature[bit >> np.uint64(6)] |= np.uint64(1) << (bit & np.uint64(63))


@inlined
def _include_words(data: Array, at: int, stop: int, signature: Array) -> None:
    """Add each word of a name such as `order_items`, less a plural's s."""
    while at < stop:
        start, spelling = at, 0
        while at < stop and data[at] != lex.UNDERSCORE:
            at += 1
        for letter in range(start, at - (lex.WORD_BYTES[data[at - 1]] == lex.LETTER_S)):
            spelling = (spelling << 8 | lex.WORD_BYTES[data[letter]]) & 0xFFFFFFFFFFFFFF
        is_keyword = False
        for keyword in _NOT_NAMES:
            is_keyword |= keyword == spelling
        if at - start >= _SHORTEST_WORD and not is_keyword:
            include(signature, spelling)
        at += 1


@inlined
def tally(counts: tuple[int, int, int], before: int, after: int) -> tuple[int, int, int]:
    """Add one word of each side to the sizes of (before, after, both)."""
    return counts[0] + count_bits(before), counts[1] + count_bits(after), counts[2] + count_bits(before & after)


@inlined
def relation(counts: tuple[int, int, int]) -> int:
    before, after, both = counts
    if both == 0:
        return (DISJOINT if after else VANISHED) if before else (APPEARED if after else EMPTY)
    if both == before:
        return EQUAL if both == after else GREW
    return SHRANK if both == after else OVERLAP


@inlined
def share(part: int, whole: int) -> int:
    """The level in SHARES, from 1. Two empty sets overlap by 0."""
    if part == 0:
        return 1
    return _ALL if part >= whole else 2 + int(np.float32(8 * part - 0.5) / np.float32(whole))


@inlined
def jaccard(counts: tuple[int, int, int]) -> int:
    return share(counts[2], counts[0] + counts[1] - counts[2])
