"""The coreset: at most 2m buckets that stand for all the schemas of the window."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import msgspec
import numpy as np

from goalseg.compiled import Array, blocks, kernel, mix
from goalseg.profiling.summaries import Summary, as_points, distances_between

Schema = tuple[str, ...]  # sorted, without repeats


def as_schema(attributes: Iterable[str]) -> Schema:
    return tuple(sorted(set(attributes)))


class Bucket(msgspec.Struct, gc=False):
    """Definition 6."""

    panes: dict[int, Summary]
    total: Summary  # the representative
    cluster: int | None = None  # its place among the last pane's tracks

    def add(self, pane: int, summary: Summary) -> None:
        """The bucket takes `summary` over."""
        self.total.add(summary)
        if pane in self.panes:
            self.panes[pane].add(summary)
        else:
            self.panes[pane] = summary


class Coreset(msgspec.Struct):
    size: int  # the paper's m
    hashes: int  # the paper's l
    buckets: dict[int, Bucket] = {}

    def expire(self, pane: int) -> None:
        for key, bucket in list(self.buckets.items()):
            if pane in bucket.panes:
                bucket.total.remove(bucket.panes.pop(pane))
                if not bucket.panes:
                    del self.buckets[key]

    def insert(self, pane: int, schemas: Sequence[Schema]) -> None:
        counted = Counter(schemas)
        distinct = list(counted)
        # In blocks, since shrinking is quadratic in the number of buckets.
        for start, stop in blocks(len(distinct), 2 * self.size):
            block = distinct[start:stop]
            for key, schema in zip(bucket_ids(block, self.hashes), block, strict=True):
                summary = Summary.of(schema, counted[schema])
                if key in self.buckets:
                    self.buckets[key].add(pane, summary)
                else:
                    self.buckets[key] = Bucket({pane: summary}, Summary(summary.size, summary.counts.copy()))
            if len(self.buckets) > 2 * self.size:
                self._shrink()

    def _shrink(self) -> None:
        """Down to m buckets by Ward's rule, which joins near and light buckets first and so spares rare kinds."""
        keys = list(self.buckets)
        points, _ = as_points([bucket.total for bucket in self.buckets.values()])
        sizes = points.sizes
        costs = distances_between(points) ** 2 * (np.outer(sizes, sizes) / np.add.outer(sizes, sizes))
        np.fill_diagonal(costs, np.inf)
        joins = np.empty((len(keys) - self.size, 2), np.int64)
        _join_cheapest(costs, sizes, costs.argmin(axis=1), joins)
        for kept, gone in joins.tolist():
            for pane, summary in self.buckets.pop(keys[gone]).panes.items():
                self.buckets[keys[kept]].add(pane, summary)


def bucket_ids(schemas: Sequence[Schema], hashes: int) -> list[int]:
    """MinHash: schemas of Jaccard similarity J get one id with probability J ** hashes, in any process."""
    codes = {name: zlib.crc32(name.encode(errors="replace")) for name in set(chain.from_iterable(schemas))}
    entries = np.fromiter(map(codes.__getitem__, chain.from_iterable(schemas)), np.uint64)
    ids = np.zeros(len(schemas), np.uint64)
    _min_hash(np.cumsum([0, *map(len, schemas)]), entries, hashes, ids)
    return list((ids >> np.uint64(11)).tolist())  # 53 bits survive any JSON reader


@kernel
def _min_hash(starts: Array, entries: Array, hashes: int, ids: Array) -> None:
    for row in range(len(ids)):
        for function in range(hashes):
            least = ~np.uint64(0)
            for entry in range(starts[row], starts[row + 1]):
                least = min(least, mix(entries[entry], function))
            ids[row] = mix(ids[row], least)


@kernel
def _join_cheapest(costs: Array, sizes: Array, nearest: Array, joins: Array) -> None:
    """Fill `joins` with (kept, gone) pairs. The heavier bucket is kept; a size of 0 marks one that is gone."""
    for step in range(len(joins)):
        kept, least = 0, np.inf
        for row in range(len(sizes)):
            if sizes[row] and costs[row, nearest[row]] < least:
                kept, least = row, costs[row, nearest[row]]
        gone = nearest[kept]
        if sizes[gone] > sizes[kept]:
            kept, gone = gone, kept
        joins[step, 0], joins[step, 1] = kept, gone
        for row in range(len(sizes)):
            if sizes[row] and row != kept and row != gone:
                # Lance and Williams' update
                cost = (sizes[kept] + sizes[row]) * costs[kept, row] + (sizes[gone] + sizes[row]) * costs[gone, row]
                cost = (cost - sizes[row] * least) / (sizes[kept] + sizes[gone] + sizes[row])
                costs[kept, row] = costs[row, kept] = cost
            costs[row, gone] = np.inf
        sizes[kept] += sizes[gone]
        sizes[gone] = 0
        for row in range(len(sizes)):
            if sizes[row] and (row == kept or nearest[row] == kept or nearest[row] == gone):
                for other in range(len(sizes)):
                    if costs[row, other] < costs[row, nearest[row]]:
                        nearest[row] = other
