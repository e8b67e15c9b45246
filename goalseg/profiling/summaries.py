"""Summaries of multisets of schemas, one by one and as a sparse matrix."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from goalseg.compiled import Array, kernel


class Summary(msgspec.Struct, gc=False):
    """Definition 3. It holds counts, not shares, so that adding and taking away are exact."""

    size: int = 0
    counts: dict[str, int] = {}

    @classmethod
    def of(cls, schema: Iterable[str], times: int = 1) -> "Summary":
        return cls(times, dict.fromkeys(schema, times))

    def add(self, other: "Summary") -> None:
        self.size += other.size
        counts = self.counts
        for name, count in other.counts.items():
            counts[name] = counts.get(name, 0) + count

    def remove(self, other: "Summary") -> None:
        self.size -= other.size
        counts = self.counts
        for name, count in other.counts.items():
            if counts[name] == count:
                del counts[name]
            else:
                counts[name] -= count


class Points(NamedTuple):
    """Summaries as sparse rows. Row i has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: Array
    columns: Array
    shares: Array
    sizes: Array  # by row: how many schemas it stands for
    lengths: Array  # by row: the sum of its shares, which is its schemas' mean number of attributes
    width: int


def as_points(summaries: Sequence[Summary]) -> tuple[Points, list[str]]:
    """Return the rows and the columns' names. Only attributes in use get a column, so an endless vocabulary is free."""
    entries = list(chain.from_iterable(summary.counts for summary in summaries))
    names = sorted(set(entries))
    column_of = dict(zip(names, range(len(names)), strict=True))
    columns = np.fromiter(map(column_of.__getitem__, entries), np.int64, len(entries))
    counts = np.fromiter(chain.from_iterable(summary.counts.values() for summary in summaries), float, len(entries))
    sizes = np.array([summary.size for summary in summaries], float)
    filled = [len(summary.counts) for summary in summaries]
    rows = np.repeat(np.arange(len(summaries)), filled)
    shares = counts / sizes[rows]
    lengths = np.bincount(rows, shares, len(summaries)).astype(float)
    return Points(np.cumsum([0, *filled]), columns, shares, sizes, lengths, len(names)), names


def distances_between(points: Points) -> Array:
    """Definition 5: the weighted Jaccard distance of every pair of rows."""
    rows = np.repeat(np.arange(len(points.sizes)), np.diff(points.starts))
    by_column = np.argsort(points.columns, kind="stable")
    common = np.zeros((len(points.sizes),) * 2)
    _sum_minima(points.columns[by_column], rows[by_column], points.shares[by_column], common)
    common += common.T
    np.fill_diagonal(common, points.lengths)
    # min(a, b) + max(a, b) = a + b
    either = points.lengths[:, None] + points.lengths - common
    distances: Array = np.maximum(either - common, 0) / np.maximum(either, 1e-12)
    return distances


@kernel
def _sum_minima(columns: Array, rows: Array, shares: Array, common: Array) -> None:
    """Entries come column by column, so only rows that share an attribute ever meet."""
    for first in range(len(columns)):
        second = first + 1
        while second < len(columns) and columns[second] == columns[first]:
            common[rows[first], rows[second]] += min(shares[first], shares[second])
            second += 1
