"""A table of counts by 64-bit key, of fixed size. When a key finds no room, the rarest of its neighbours goes."""

from typing import NamedTuple

import numpy as np

from goalseg.compiled import Array, inlined, kernel

_WAYS = 8  # the places in which one key may lie


class Counts(NamedTuple):
    keys: Array  # uint64; 0 marks a free place
    rows: Array  # float64 [place, column]. Column 0 is the row's claim to stay.


def empty(capacity: int, columns: int) -> Counts:
    """Memory is taken only as places are used. `capacity` must be a power of two."""
    return Counts(np.zeros(capacity, np.uint64), np.zeros((capacity, columns)))


@inlined
def _first_way(counts: Counts, key: int) -> int:
    return int(np.int64(np.uint64(key) >> np.uint64(8)) & (len(counts.keys) - _WAYS))


@inlined
def find(counts: Counts, key: int) -> int:
    """The place of a key, or -1."""
    first = _first_way(counts, key)
    for place in range(first, first + _WAYS):
        if counts.keys[np.uint64(place)] == np.uint64(key) | np.uint64(1):
            return place
    return -1


@inlined
def claim(counts: Counts, key: int) -> int:
    """The place of a key. A new key's row is zero."""
    place = find(counts, key)
    if place < 0:
        place = first = _first_way(counts, key)
        for way in range(first, first + _WAYS):
            if counts.keys[way] == 0:
                place = way
                break
            if counts.rows[way, 0] < counts.rows[place, 0]:
                place = way
        counts.keys[place] = np.uint64(key) | np.uint64(1)
        for column in range(counts.rows.shape[1]):
            counts.rows[place, column] = 0
    return place


@kernel
def add(counts: Counts, other: Counts) -> None:
    for source in range(len(other.keys)):
        if other.keys[source]:
            place = claim(counts, other.keys[source])
            for column in range(counts.rows.shape[1]):
                counts.rows[place, column] += other.rows[source, column]
