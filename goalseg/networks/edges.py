"""From the relatedness of all pairs to the edges that are kept."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from goalseg.compiled import Array, blocks
from goalseg.errors import InputError

# Takes `start` and `stop`. Gives the relatedness of the items in that range to all the items from `start` on.
Relatedness = Callable[[int, int], Array]

MOST_EDGES = 2_000_000  # networkx takes about 500 bytes for one
DECIMALS = 6  # keeps rounding error from deciding ties, or what reaches the threshold
_PAIRS_A_BLOCK = 1_000_000


class Edges(NamedTuple):
    """`first` is less than `second`."""

    first: Array
    second: Array
    weights: Array


def related_pairs(relatedness: Relatedness, items: int, threshold: float) -> Iterator[Edges]:
    """The pairs whose relatedness is positive and reaches the threshold, a block at a time."""
    for start, stop in blocks(items, max(_PAIRS_A_BLOCK // max(items, 1), 1)):
        block = relatedness(start, stop).round(DECIMALS)
        rows, columns = np.nonzero(np.triu((block >= threshold) & (block > 0), 1))
        yield Edges(rows + start, columns + start, block[rows, columns])


def select(pairs: Iterable[Edges], neighbours: int) -> tuple[Edges, int]:
    """Keep the pairs that are among the `neighbours` strongest of either item, or all if that is 0. Also count all."""
    kept, total = Edges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)), 0
    for block in pairs:
        total += len(block.weights)
        kept = Edges(*map(np.concatenate, zip(kept, block, strict=True)))
        if len(kept.weights) > MOST_EDGES // 4:
            kept = _strongest(kept, neighbours)
        if len(kept.weights) > MOST_EDGES:
            raise InputError(f"more than {MOST_EDGES:,} edges: raise --threshold, or keep fewer with --neighbours")
    return _strongest(kept, neighbours), total


def _strongest(edges: Edges, neighbours: int) -> Edges:
    """Ties go to the item nearest in order, so that a clique of equals does not make hubs of its first few."""
    if not neighbours:
        return edges
    ends = np.concatenate([edges.first, edges.second])
    order = np.lexsort((np.tile(edges.second - edges.first, 2), np.tile(-edges.weights, 2), ends))
    ranks = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
    chosen = np.unique(order[ranks < neighbours] % max(len(edges.weights), 1))
    return Edges(*(column[chosen] for column in edges))
