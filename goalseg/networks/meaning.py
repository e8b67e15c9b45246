"""The default measure: the cosine of two queries, each a sum of what WordNet says about its words."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from heapq import nlargest
from math import hypot, log
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from goalseg.networks.edges import Relatedness
from goalseg.networks.spelling import corrections
from goalseg.networks.wordnet import Synset, load_wordnet, parents
from goalseg.networks.words import STOP_WORDS, as_matrix, content_words, rarities

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Vector = dict[str, float]

_SENSES = 3  # of each part of speech; the nth counts 1/n
_NOT_A_NOUN = 0.5  # search queries are mostly nouns
_DEFINITION, _PARENT, _GRANDPARENT, _RELATIVE = 0.5, 0.6, 0.3, 0.3  # against 1 for a sense's own names
_MOST_RELATIVES = 8
_OWN_SPELLING = 0.4  # against 1 for all of a word's senses
_CORRECTED = 0.9
_MOST_TERMS = 60
_LETTERS = re.compile("[a-z]{2,}")


def takes(query: str) -> bool:
    return bool(content_words(query))


def relatedness(queries: Sequence[str]) -> Relatedness:
    texts = [content_words(query) for query in queries]
    meant = corrections(Counter(word for words in texts for word in words), load_wordnet())
    # A slip or a plural is rare, but that must not make it weigh more than the word that it stands for.
    rarity = rarities([[base_form(meant.get(word, word)) for word in words] for words in texts])
    weighted = [{word: rarity[base_form(meant.get(word, word))] for word in words} for words in texts]
    by_word, vocabulary = as_matrix(weighted)
    vectors = _unit_rows(by_word @ as_matrix([_vector(word, meant.get(word)) for word in vocabulary])[0])
    return lambda start, stop: (vectors[start:] @ vectors[start:stop].T).toarray().T


@cache
def base_form(word: str) -> str:
    return str(load_wordnet().morphy(word) or word)


def _vector(word: str, correction: str | None) -> Vector:
    if correction:
        return _blend((_CORRECTED, _vector(correction, None)), (_OWN_SPELLING, {f"={word}": 1.0}))
    senses = [
        ((1 if part == "n" else _NOT_A_NOUN) / rank, _sense_vector(sense))
        for part in "nvar"
        for rank, sense in enumerate(load_wordnet().synsets(word, part)[:_SENSES], 1)
    ]
    terms = dict(nlargest(_MOST_TERMS, _blend(*senses).items(), key=itemgetter(1)))
    return _blend((1, terms), (_OWN_SPELLING, {f"={base_form(word)}": 1.0}))


@cache
def _sense_vector(sense: Synset) -> Vector:
    """The words that describe a sense and its neighbours."""
    above = parents(sense)
    related = [*sense.hyponyms(), *sense.part_holonyms(), *sense.member_holonyms(), *sense.topic_domains()]
    related += [*sense.similar_tos(), *sense.attributes()]
    for lemma in sense.lemmas():
        related += [other.synset() for other in (*lemma.derivationally_related_forms(), *lemma.pertainyms())]
    return _blend(
        (1, _description(sense)),
        (_PARENT, _together(above)),
        (_GRANDPARENT, _together([top for parent in above for top in parents(parent)])),
        (_RELATIVE, _together(sorted(set(related))[:_MOST_RELATIVES])),
    )


def _together(senses: list[Synset]) -> Vector:
    return _blend(*((1, _description(sense)) for sense in senses))


@cache
def _description(sense: Synset) -> Vector:
    terms: defaultdict[str, float] = defaultdict(float)
    rarity = _rarity_in_definitions()
    for weight, text in ((1, " ".join(sense.lemma_names())), (_DEFINITION, sense.definition())):
        for word in dict.fromkeys(_LETTERS.findall(text.lower())):
            if word not in STOP_WORDS:
                terms[base_form(word)] += weight * rarity[word]
    return _blend((1, terms))


@cache
def _rarity_in_definitions() -> defaultdict[str, float]:
    with load_wordnet().open("data.noun") as file:
        definitions = re.findall(r"\| (.*)", file.read().lower())
    counts = Counter(_LETTERS.findall(" ".join(definitions)))
    rarity = {word: max(log(len(definitions) / (count + 10)), 0) for word, count in counts.items()}
    return defaultdict(lambda: log(len(definitions) / 10), rarity)


def _blend(*parts: tuple[float, Vector]) -> Vector:
    """The weighted sum, scaled to length 1."""
    total: defaultdict[str, float] = defaultdict(float)
    for weight, vector in parts:
        for term, value in vector.items():
            total[term] += weight * value
    length = hypot(*total.values())
    return {term: value / length for term, value in total.items()} if length else {}


def _unit_rows(matrix: "csr_array") -> "csr_array":
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
    return matrix
