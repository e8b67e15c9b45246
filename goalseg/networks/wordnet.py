"""Finding WordNet on this machine, and Wu and Palmer's similarity for many senses at once."""

import io
import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.extras import require

WordNet = Any  # NLTK's reader
Synset = Any

SYSTEM_FOLDER = "/usr/share/wordnet"
_LEXICOGRAPHER_FILES = 45


@cache
def load_wordnet() -> WordNet:
    """From `WNSEARCHDIR`, the system's package or NLTK's data. Nothing is downloaded."""
    require("keywords", "this measure")
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class EnglishWordNet(WordNetCorpusReader):  # type: ignore[misc]
        def open(self, file: str) -> Any:
            # Debian leaves out this list of category names, which no measure reads.
            if file == "lexnames":
                return io.StringIO("".join(f"{number} file{number} 0\n" for number in range(_LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self, version: str = "wordnet") -> None:
            """Only other languages need the map, and making it would load a second WordNet."""

    folder = _folder()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        try:
            return EnglishWordNet(folder, None)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read WordNet: {error}", folder) from None


def _folder() -> Any:
    import nltk

    folder = Path(os.environ.get("WNSEARCHDIR") or SYSTEM_FOLDER).resolve()
    if (folder / "data.noun").is_file():
        nltk.data.path.append(str(folder))  # NLTK reads nothing outside these
        return str(folder)
    for resource in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        try:
            return nltk.data.find(resource)
        except LookupError:
            continue
    raise InputError("WordNet is not installed. Install it with: python -m nltk.downloader wordnet")


def parents(synset: Synset) -> list[Synset]:
    return sorted([*synset.hypernyms(), *synset.instance_hypernyms()])


def wu_palmer(synsets: Sequence[Synset]) -> Array:
    """What NLTK's `first.wup_similarity(second)` gives for every pair, with 0 for its None.

    That is 2d / (a + b + 2d): d is the depth of the common subsumer, a and b are the paths to it. A row is painted
    one ancestor at a time, over all that lies under that ancestor, with NLTK's choice of subsumer last.
    """
    steps_up = cache(_steps_up)
    paths = [{top: _shortest(steps_up(own), steps_up(top)) for top in steps_up(own)} for own in synsets]
    under: defaultdict[Synset, list[tuple[int, int]]] = defaultdict(list)
    for number, lengths in enumerate(paths):
        for ancestor, length in lengths.items():
            under[ancestor].append((number, length))
    subtrees = {top: (top.min_depth(), top.max_depth() + 1, *np.array(pairs).T) for top, pairs in under.items()}
    # All but two nouns also meet at an imagined root, of depth 1.
    to_root = np.array([max(steps_up(synset).values()) + 1 for synset in synsets])
    rootless = np.array([synset.pos() != "n" for synset in synsets], bool)
    similarities = np.zeros((len(synsets),) * 2, np.float32)
    for number, (synset, row) in enumerate(zip(synsets, similarities, strict=True)):
        rooted = rootless | rootless[number]
        for ancestor in sorted(sorted(paths[number], reverse=True), key=lambda top: (subtrees[top][0], top == synset)):
            level, depth, members, below = subtrees[ancestor]
            row[members] = 2 * depth / (paths[number][ancestor] + below + 2 * depth)
            if level or ancestor == synset:  # a real root loses the tie with the imagined one, by its name
                rooted[members] = False
        row[rooted] = 2 / (to_root[number] + to_root[rooted] + 2)
    return similarities


def _steps_up(synset: Synset) -> dict[Synset, int]:
    """The fewest steps to each ancestor, the synset itself included."""
    steps, waiting = {synset: 0}, [synset]
    for child in waiting:
        for parent in parents(child):
            if parent not in steps:
                steps[parent] = steps[child] + 1
                waiting.append(parent)
    return steps


def _shortest(first: dict[Synset, int], second: dict[Synset, int]) -> int:
    """The path to an ancestor may go over a higher one."""
    return min(first[ancestor] + steps for ancestor, steps in second.items())
