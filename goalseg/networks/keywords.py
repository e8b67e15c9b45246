"""Search queries as items, and the measures that relate them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.logs import Account
from goalseg.logs.inputs import files_in, name_of
from goalseg.networks import meaning, paper
from goalseg.networks.edges import Relatedness
from goalseg.networks.words import as_matrix, words_of
from goalseg.profiling.lines import text_lines

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Line = tuple[str, int, str]  # file, number, text

_LONGEST = 500  # letters
_BAD_BYTE = re.compile("[\ud800-\udfff]")


class Measure(NamedTuple):
    relatedness: Callable[[Sequence[str]], Relatedness]
    threshold: float
    takes: Callable[[str], bool]
    refusal: str  # what is wrong with a query that it does not take


def _jaccard(queries: Sequence[str]) -> Relatedness:
    """The paper's section 8: the words in both queries, over the words in either."""
    words, _ = as_matrix([dict.fromkeys(words_of(query), 1) for query in queries])
    lengths = words.sum(axis=1)

    def block(start: int, stop: int) -> Array:
        common = (words[start:stop] @ words[start:].T).toarray()
        shares: Array = common / (lengths[start:stop, None] + lengths[start:] - common)
        return shares

    return block


MEASURES = {
    "meaning": Measure(meaning.relatedness, 0.35, meaning.takes, "only URLs, numbers or function words"),
    "paper": Measure(paper.relatedness, 1.0, paper.takes, "a URL, or with a number"),
    "jaccard": Measure(_jaccard, 0.3, lambda query: bool(words_of(query)), "only URLs or punctuation"),
}


def text_files(files: Files) -> list[str]:
    given = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not all(isinstance(file, str | os.PathLike) for file in given):
        raise InputError("keywords are read from files, one query a line; for a list, see keyword_network")
    return [path for file in given for path in files_in(file)]


def read_lines(paths: list[str]) -> Iterator[Line]:
    return ((name_of(path), number, text) for path in paths for number, text in text_lines(path))


def distinct_queries(lines: Iterable[Line], measure: Measure) -> tuple[Counter[str], list[str]]:
    """How often each query was asked, whatever its case and spacing; and the account of the lines."""
    account = Account()
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for file, number, text in lines:
        if query := " ".join(text.split()):
            account.read += 1
            query = spellings.setdefault(query.casefold(), query)
            if len(query) > _LONGEST:
                account.count(1, file, number, f"Left out, as longer than {_LONGEST} letters")
            elif _BAD_BYTE.search(query):
                account.count(1, file, number, "Left out, as not UTF-8")
            elif query in counts or measure.takes(query):
                counts[query] += 1
            else:
                account.count(1, file, number, f"Left out, as {measure.refusal}")
    return counts, account.lines()
