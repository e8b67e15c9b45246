"""The words of a search query."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import log, sqrt
from typing import TYPE_CHECKING
from unicodedata import normalize

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The paper's pattern has an empty alternative, and so matches any single word.
_URL = re.compile(r"(?i)[a-z][a-z0-9+.-]{0,20}://\S+|(?:[a-z0-9-]{1,63}\.)+[a-z]{2,6}\.?(?::\d+)?(?:[/?]\S*)?")
_WORD = re.compile(r"\w+")
_POSSESSIVE = re.compile(r"(?<=\w)['\u2019]s\b")
_INITIALS = re.compile(r"\b(?:[a-z]\.)+[a-z]\b")
_FUNCTION_WORDS = """
a about after all am an and any are as at be been before being between but by can could did do does during for from get
had has have he her his how i if in into is it its many me much my no not of on or our she should so some than that the
their them there these they this those to under up versus vs was we were what when where which while who whom why will
with without would you your
"""
STOP_WORDS = frozenset(_FUNCTION_WORDS.split())


def is_url(text: str) -> bool:
    return _URL.fullmatch(text) is not None


def words_of(query: str) -> list[str]:
    """In lower case and without URLs. `u.s.` is one word."""
    text = " ".join(part for part in normalize("NFKC", query).casefold().split() if not is_url(part))
    return _WORD.findall(_INITIALS.sub(lambda match: match[0].replace(".", ""), _POSSESSIVE.sub("", text)))


def content_words(query: str) -> list[str]:
    """The distinct words that say what a query is about: no numbers, lone letters or function words."""
    words = (word for word in words_of(query) if not word.isdigit() and (len(word) > 1 or not word.isascii()))
    return list(dict.fromkeys(word for word in words if word not in STOP_WORDS))


def rarities(texts: Sequence[Collection[str]]) -> dict[str, float]:
    """The root of each word's inverse document frequency. In full, it chains unlike queries by their rarest words."""
    counts = Counter(word for words in texts for word in dict.fromkeys(words))
    return {word: sqrt(log(1 + len(texts) / count)) for word, count in counts.items()}


def as_matrix(rows: Sequence[Mapping[str, float]]) -> tuple["csr_array", list[str]]:
    """A sparse matrix with a column for each key, and those keys."""
    from scipy.sparse import csr_array

    column_of: dict[str, int] = {}
    columns = np.array([column_of.setdefault(key, len(column_of)) for row in rows for key in row], np.int32)
    values = np.array([value for row in rows for value in row.values()], float)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return csr_array((values, columns, starts), shape=(len(rows), len(column_of))), list(column_of)
