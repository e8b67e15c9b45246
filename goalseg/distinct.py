"""Numbering the distinct keys of an array, so that work is done once for each, or rows are grouped by them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import Array, kernel, mix


class Distinct(NamedTuple):
    """Keys are numbered in order of appearance."""

    firsts: Array  # by number: the first row with that key
    numbers: Array  # int32, by row


class Grouping(NamedTuple):
    """Group i holds the rows `order[starts[i]:starts[i + 1]]`."""

    order: Array
    starts: Array


def distinct(keys: Array) -> Distinct:
    """`keys` are uint64."""
    firsts, numbers = np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
    places = np.zeros(2 << len(keys).bit_length(), np.int32)
    return Distinct(firsts[: _number(np.require(keys, requirements=("C", "W")), places, firsts, numbers)], numbers)


def distinct_values(column: pl.Series) -> Distinct:
    """Values count as equal if their 64-bit hashes are."""
    return distinct(column.hash().to_numpy())


def grouped(keys: Distinct, rows: Array | None = None) -> Grouping:
    """Each key's rows, in the order that `rows` gives them; by default their own."""
    starts = np.concatenate([[0], np.bincount(keys.numbers).cumsum()])
    order = np.empty(len(keys.numbers), np.int64)
    _deal(keys.numbers, np.arange(len(order)) if rows is None else rows, starts.copy(), order)
    return Grouping(order, starts)


@kernel
def _number(keys: Array, places: Array, firsts: Array, numbers: Array) -> int:
    """`places` is a hash table of numbers, plus one. Return how many keys there are."""
    count, mask = 0, np.uint64(len(places) - 1)
    for row in range(len(keys)):
        place = mix(keys[row], 0) & mask
        while places[place] and keys[firsts[places[place] - 1]] != keys[row]:
            place = (place + np.uint64(1)) & mask
        if not places[place]:
            firsts[count] = row
            places[place] = count = count + 1
        numbers[row] = places[place] - 1
    return count


@kernel
def _deal(numbers: Array, rows: Array, ends: Array, order: Array) -> None:
    for row in rows:
        order[ends[numbers[row]]] = row
        ends[numbers[row]] += 1
