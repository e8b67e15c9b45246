"""Which word a misspelt one was meant to be."""

from collections import Counter, defaultdict

from goalseg.networks.wordnet import WordNet

_ONE_EDIT_FROM, _TWO_EDITS_FROM = 4, 8  # letters; shorter words are within an edit of too many others
_LOOKED_UP_FROM = 6


def corrections(counts: Counter[str], wordnet: WordNet) -> dict[str, str]:
    """For words outside WordNet: the nearest likelier word of the same log, or else a word of WordNet one edit away.

    Words that WordNet knows are never changed, and neither is a first letter.
    """
    known = {word for word in counts if wordnet.morphy(word)}
    likeliest_first = sorted(counts, key=lambda word: (word not in known, -counts[word], word))
    dictionary = defaultdict(list)
    for lemma in sorted(wordnet.all_lemma_names()):
        if lemma.isalpha():
            dictionary[lemma[0]].append(lemma)
    likelier: defaultdict[str, list[str]] = defaultdict(list)
    meant: dict[str, str] = {}
    for word in likeliest_first:
        if word not in known and word.isalpha() and len(word) >= _ONE_EDIT_FROM:
            found = _nearest(word, likelier[word[0]], 2 if len(word) >= _TWO_EDITS_FROM else 1)
            if not found and len(word) >= _LOOKED_UP_FROM:
                found = _nearest(word, dictionary[word[0]], 1)
            if found:
                meant[word] = meant.get(found, found)
        if len(word) >= _ONE_EDIT_FROM and (word in known or len(word) > _ONE_EDIT_FROM):
            likelier[word[0]].append(word)
    return meant


def _nearest(word: str, candidates: list[str], most_edits: int) -> str | None:
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import extractOne

    found = extractOne(word, candidates, scorer=OSA.distance, score_cutoff=most_edits)
    return found[0] if found else None
