"""Items in the one form that every measure compares, and the similarity of two of them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import Array, blocks, in_threads, inlined, kernel
from goalseg.distinct import distinct

COSINE, JACCARD, OVERLAP, CLOSENESS = range(4)
TOKEN = np.dtype([("key", "i8"), ("weight", "f8")])
# `share` is the part of the attribute's domain that all its pieces in this item cover.
PIECE = np.dtype([("attribute", "i8"), ("low", "f8"), ("high", "f8"), ("share", "f8")])


class Space(NamedTuple):
    """Item i has `tokens[token_starts[i]:token_starts[i + 1]]`, sorted by key, and likewise `pieces`.

    Tokens are features, witnesses, or for access areas the tables with their sizes. Pieces are the disjoint intervals
    of an access area, sorted by attribute and then by position. A nominal value is an interval of width 1.
    """

    formula: int
    token_starts: Array
    tokens: Array  # TOKEN; under COSINE, an item's weights have length 1
    piece_starts: Array
    pieces: Array  # PIECE
    ordinal: Array  # bool, by attribute
    table_keys: int  # under COSINE, the keys below this are tables

    @property
    def size(self) -> int:
        return len(self.token_starts) - 1

    def take(self, items: Array) -> "Space":
        token_starts, tokens = gather_runs(self.token_starts, items)
        piece_starts, pieces = gather_runs(self.piece_starts, items)
        return self._replace(
            token_starts=token_starts, tokens=self.tokens[tokens], piece_starts=piece_starts, pieces=self.pieces[pieces]
        )


def build_space(
    formula: int,
    size: int,
    tokens: pl.DataFrame,
    pieces: pl.DataFrame | None = None,
    ordinal: Array | None = None,
    table_keys: int = 0,
) -> Space:
    """The frames have `item` and the fields of TOKEN and of PIECE."""
    packed_pieces = np.zeros(size + 1, np.int64), np.empty(0, PIECE)
    if pieces is not None:
        packed_pieces = _packed(pieces.sort("item", "attribute", "low"), size, PIECE)
    flags = np.zeros(0, bool) if ordinal is None else ordinal
    return Space(formula, *_packed(tokens.sort("item", "key"), size, TOKEN), *packed_pieces, flags, table_keys)


def collapse(space: Space) -> tuple[Space, Array]:
    """The distinct items in the order of their first appearance, and each item's number among them."""
    hashes = np.zeros(space.size, np.uint64)
    for starts, records in ((space.token_starts, space.tokens), (space.piece_starts, space.pieces)):
        columns = pl.DataFrame({name: records[name].copy() for name in records.dtype.names or ()})
        sums = np.concatenate([np.zeros(1, np.uint64), columns.hash_rows().to_numpy().cumsum()])
        hashes += np.diff(sums[starts])
    firsts, numbers = distinct(hashes)
    return space.take(firsts), numbers


def gather_runs(starts: Array, chosen: Array) -> tuple[Array, Array]:
    """Lay the chosen runs end to end. Return their new starts, and where each element came from."""
    lengths = starts[chosen + 1] - starts[chosen]
    new_starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int64)
    return new_starts, np.arange(new_starts[-1]) + np.repeat(starts[chosen] - new_starts[:-1], lengths)


def distance_matrix(space: Space) -> Array:
    """One minus the similarity of every pair, in single precision."""
    matrix = np.zeros((space.size, space.size), np.float32)
    in_threads(lambda span: _fill_distances(space, matrix, *span), blocks(space.size, 512))
    return matrix


def as_records(frame: pl.DataFrame, dtype: np.dtype[np.void]) -> Array:
    records = np.empty(len(frame), dtype)
    for name in dtype.names or ():
        records[name] = frame[name].to_numpy()
    return records


def _packed(frame: pl.DataFrame, size: int, dtype: np.dtype[np.void]) -> tuple[Array, Array]:
    return np.searchsorted(frame["item"].to_numpy(), np.arange(size + 1)), as_records(frame, dtype)


@kernel
def _fill_distances(space: Space, matrix: Array, start: int, stop: int) -> None:
    for first in range(start, stop):
        for second in range(first):
            matrix[first, second] = matrix[second, first] = 1 - similarity(space, first, second)


@inlined
def similarity(space: Space, first: int, second: int) -> float:
    attributes = _attribute_similarity(space, first, second)
    return attributes * _token_similarity(space, first, second) if attributes else 0.0  # Eq. 18


@inlined
def _token_similarity(space: Space, first: int, second: int) -> float:
    """The cosine, or else the shared part of the total weight: Eqs. 1, 2 and 17."""
    left = space.tokens[space.token_starts[first] : space.token_starts[first + 1]]
    right = space.tokens[space.token_starts[second] : space.token_starts[second + 1]]
    i = j = 0
    product = shared = total = 0.0
    shares_table = False
    while i < len(left) or j < len(right):
        if j == len(right) or (i < len(left) and left[i]["key"] < right[j]["key"]):
            total, i = total + left[i]["weight"], i + 1
        elif i == len(left) or right[j]["key"] < left[i]["key"]:
            total, j = total + right[j]["weight"], j + 1
        else:
            shares_table |= left[i]["key"] < space.table_keys
            product += left[i]["weight"] * right[j]["weight"]
            shared, total, i, j = shared + left[i]["weight"], total + left[i]["weight"], i + 1, j + 1
    if space.formula == COSINE:
        return min(product, 1.0) if shares_table else 0.0
    return shared / total if total else 0.0


@inlined
def _attribute_similarity(space: Space, first: int, second: int) -> float:
    """Eq. 15: the least similarity of any attribute, be it a common interest (Eq. 13) or an exclusive one (Eq. 14)."""
    left = space.pieces[space.piece_starts[first] : space.piece_starts[first + 1]]
    right = space.pieces[space.piece_starts[second] : space.piece_starts[second + 1]]
    i = j = 0
    least, has_common = 1.0, len(left) + len(right) == 0
    while least and (i < len(left) or j < len(right)):
        if j == len(right) or (i < len(left) and left[i]["attribute"] < right[j]["attribute"]):
            least, i = min(least, left[i]["share"]), i + 1
        elif i == len(left) or right[j]["attribute"] < left[i]["attribute"]:
            least, j = min(least, right[j]["share"]), j + 1
        else:
            left_end, right_end = _attribute_end(left, i), _attribute_end(right, j)
            if space.formula == CLOSENESS and space.ordinal[left[i]["attribute"]]:
                least = min(least, _closeness(left[i:left_end], right[j:right_end]))
            else:
                least = min(least, _overlap(left[i:left_end], right[j:right_end]))
            i, j, has_common = left_end, right_end, True
    return least if has_common else 0.0


@inlined
def _attribute_end(pieces: Array, start: int) -> int:
    end = start + 1
    while end < len(pieces) and pieces[end]["attribute"] == pieces[start]["attribute"]:
        end += 1
    return end


@inlined
def _overlap(left: Array, right: Array) -> float:
    """Eqs. 7 to 11. Where both sides are only points, which makes those 0/0, the points are counted."""
    left_width = right_width = common = 0.0
    for i in range(len(left)):
        left_width += left[i]["high"] - left[i]["low"]
    for j in range(len(right)):
        right_width += right[j]["high"] - right[j]["low"]
    i = j = meetings = 0
    while i < len(left) and j < len(right):
        width = min(left[i]["high"], right[j]["high"]) - max(left[i]["low"], right[j]["low"])  # Eq. 9
        if width >= 0:
            common, meetings = common + width, meetings + 1
        if left[i]["high"] < right[j]["high"]:
            i += 1
        else:
            j += 1
    if left_width + right_width == 0:
        return meetings / (len(left) + len(right) - meetings)
    return min(common / (left_width + right_width - common), 1.0)


@inlined
def _closeness(left: Array, right: Array) -> float:
    """Eq. 12: the best pair of intervals by Eq. 6."""
    best = 0.0
    for i in range(len(left)):
        for j in range(len(right)):
            widths = (left[i]["high"] - left[i]["low"]) + (right[j]["high"] - right[j]["low"])
            span = max(left[i]["high"], right[j]["high"]) - min(left[i]["low"], right[j]["low"])
            best = max(best, widths / span / 2 if span else 1.0)
    return best
