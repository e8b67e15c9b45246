"""The values of one attribute that a predicate allows: Definitions 19 and 22. All intervals are closed."""

from collections.abc import Iterable, Mapping
from functools import reduce
from math import inf

import numpy as np
import polars as pl

from goalseg.compiled import Array, kernel
from goalseg.sql.shape import Constraint, Predicate

Intervals = list[tuple[float, float]]  # disjoint, in order
EVERYTHING: Intervals = [(-inf, inf)]


def allowed(predicate: Predicate, values: Mapping[int, list[float]], value_width: int) -> Intervals:
    """`values` go by slot. `value_width` is 1 for a nominal attribute, whose values are codes, and else 0."""
    if not isinstance(predicate, Constraint):
        parts = [allowed(part, values, value_width) for part in predicate.parts]
        if not predicate.requires_all:
            return union(interval for part in parts for interval in part)
        # Nominal values that only touch have nothing in common.
        return [(low, high) for low, high in reduce(intersection, parts) if high - low >= value_width]
    given = values.get(predicate.slot)
    if not given:  # a placeholder could be anything
        return EVERYTHING
    if predicate.operator in ("<", "<="):
        return [(-inf, given[0])]
    if predicate.operator in (">", ">="):
        return [(given[0], inf)]
    listed = union((value, value + value_width) for value in given)
    return listed if predicate.operator == "=" else complement(listed)


def union(intervals: Iterable[tuple[float, float]]) -> Intervals:
    merged: Intervals = []
    for low, high in sorted(intervals):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return merged


def intersection(left: Intervals, right: Intervals) -> Intervals:
    common, ours, theirs = [], 0, 0
    while ours < len(left) and theirs < len(right):
        (low, high), (start, stop) = left[ours], right[theirs]
        if max(low, start) <= min(high, stop):
            common.append((max(low, start), min(high, stop)))
        ours, theirs = ours + (high <= stop), theirs + (stop <= high)
    return common


def complement(intervals: Intervals) -> Intervals:
    edges = [-inf, *(edge for interval in intervals for edge in interval), inf]
    return union(zip(edges[::2], edges[1::2], strict=True))


def merged(pieces: pl.DataFrame) -> pl.DataFrame:
    """`union` for a whole frame: of the intervals from `low` to `high` of each `item` and `attribute`."""
    owner = pl.col("item").cast(pl.Int64) * 2**32 + pl.col("attribute")
    pieces = pieces.select("item", "attribute", "low", "high", owner=owner).sort("owner", "low")
    owners, lows, highs = (pieces[name].to_numpy(writable=True) for name in ("owner", "low", "high"))
    is_first = np.zeros(len(pieces), bool)
    _stretch_firsts(owners, lows, highs, is_first)
    return pieces.drop("owner").with_columns(high=highs).filter(is_first)


@kernel
def _stretch_firsts(owners: Array, lows: Array, highs: Array, is_first: Array) -> None:
    first = 0
    for at in range(len(owners)):
        if owners[at] != owners[first] or lows[at] > highs[first]:
            first = at
        is_first[first], highs[first] = True, max(highs[first], highs[at])
