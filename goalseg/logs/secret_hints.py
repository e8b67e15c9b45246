"""A quick search for the words without which a text holds no secret."""

import re

import numpy as np

from goalseg.compiled import Array, first_at_least, inlined, kernel
from goalseg.sql.texts import Texts

KINDS_OF_KEY = ("session", "api", "access", "private", "account", "auth", "symmetric", "encryption", "license")
_WORDS = ["pass", "pwd", "secret", "token", "credential", "identified", "crypt", "sessionid", "://", "s3(", "sql("]
_WORDS += ["_pw", "authentication_s", "bearer", "sp_add", "sp_set"]
_WORDS += [f"{kind}{joint}key" for kind in KINDS_OF_KEY for joint in ("", "_", ".")]
HINT = re.compile("|".join(map(re.escape, _WORDS)), re.IGNORECASE | re.ASCII)

_CASE_BIT = np.uint8(32)
_LENGTHS = np.array([len(word) for word in _WORDS])
_BACKWARDS = np.array([list(word[::-1].ljust(max(_LENGTHS)).encode()) for word in _WORDS], np.uint8) | _CASE_BIT
_ENDINGS = np.unique(_BACKWARDS[:, :3], axis=0)
_BLOCK, _STRIDE = 16384, 128  # a block stays in the cache while each ending is sought in it


def count_hints(texts: Texts) -> Array:
    """How often `HINT` occurs in each text. Polars takes several times as long, as it has to try each spelling."""
    counts = np.zeros(len(texts.offsets) - 1, np.int64)
    _count_hints(texts, _ENDINGS, counts)
    return counts


@kernel
def _count_hints(texts: Texts, endings: Array, counts: Array) -> None:
    data, end = texts.data, texts.offsets[-1]
    for block in range(texts.offsets[0] + 2, end, _BLOCK):
        for ending in endings:
            wanted = ending[0], ending[1], ending[2]
            for start in range(block, min(block + _BLOCK, end), _STRIDE):
                if start + _STRIDE <= end and not _has_ending(data, start, wanted):
                    continue
                for at in range(start, min(start + _STRIDE, end)):
                    size = _word_ending_at(data, at) if _is_ending(data, at, wanted) else 0
                    if size:
                        text = first_at_least(texts.offsets, at + 1) - 1
                        counts[text] += at + 1 - size >= texts.offsets[text]


@inlined
def _has_ending(data: Array, start: int, ending: tuple[int, int, int]) -> bool:
    found = np.uint8(0)
    for at in range(_STRIDE):  # a fixed count and no branch, so that this compiles to vector instructions
        found = np.uint8(found | np.uint8(_is_ending(data, start + at, ending)))
    return bool(found)


@inlined
def _is_ending(data: Array, at: int, ending: tuple[int, int, int]) -> bool:
    last = np.uint8(data[np.uint64(at)] | _CASE_BIT) == ending[0]
    before = np.uint8(data[np.uint64(at - 1)] | _CASE_BIT) == ending[1]
    return bool(last & before & (np.uint8(data[np.uint64(at - 2)] | _CASE_BIT) == ending[2]))


@inlined
def _word_ending_at(data: Array, last: int) -> int:
    """Its size, or 0."""
    for word in range(len(_LENGTHS)):
        same = 0
        while same < _LENGTHS[word] and same <= last and data[last - same] | _CASE_BIT == _BACKWARDS[word, same]:
            same += 1
        if same == _LENGTHS[word]:
            return same
    return 0
