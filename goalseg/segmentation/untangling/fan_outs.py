"""Users whose goals send their queries all at once, as a dashboard does for its panels."""

import numpy as np

from goalseg.compiled import Array
from goalseg.segmentation.untangling.bundles import NONE, VALUES

_NEAR = 6  # bundles
_LEAST_SHARE = 0.2  # of the bundles. Requests that send their queries in turn stay under half of this.


def fans_out(bundles: Array) -> bool:
    """Whether neighbours on different connections often share a value, and come in either order."""
    values = np.where(np.arange(VALUES) < bundles["value_count"][:, None], bundles["values"], 0)
    earlier, later = bundles[:-1], bundles[1:]
    share = ((values[1:, :, None] == values[:-1, None, :]) & (values[1:, :, None] != 0)).any(axis=(1, 2))
    apart = share & (earlier["connection"] != later["connection"]) & (earlier["shape"] != later["shape"])
    first, second = earlier["shape"][apart], later["shape"][apart]
    return bool(np.isin(3 * first + second, 3 * second + first).sum() > _LEAST_SHARE * len(bundles))


def parents_within_bursts(bundles: Array) -> Array:
    """Link each bundle to the one before, except across a silence. Otsu's threshold says which gaps are silences."""
    gaps = np.maximum(bundles["start"][1:] - np.maximum.accumulate(bundles["end"])[:-1], 0)
    ordered = np.sort(np.minimum(np.sqrt(gaps), np.sqrt(np.quantile(gaps, 0.9)) * 3))
    below, sizes = np.cumsum(ordered)[:-1], np.arange(1, len(ordered))
    separation = sizes * sizes[::-1] * (below / sizes - (ordered.sum() - below) / sizes[::-1]) ** 2
    is_silence = np.sqrt(gaps) > ordered[np.argmax(separation)]
    return np.concatenate([[NONE], np.where(is_silence, NONE, np.arange(len(gaps)))])


def parents_with_branches(bundles: Array, roots: Array) -> Array:
    """Give each goal back the queries that it sent beside its others, which a search takes for goals of their own.

    Such a query nearly always begins just after one of a certain shape, on another connection, while that one's goal is
    still at work. A true first query does so only by chance. `roots` names each bundle's goal.
    """
    count, roots = len(bundles), roots.copy()
    shapes = np.unique(bundles["shape"], return_inverse=True)[1]
    kinds, goal_ends = shapes.max() + 1, np.zeros(count)
    np.maximum.at(goal_ends, roots, bundles["end"])
    later = np.repeat(np.flatnonzero(bundles["parent"] == NONE), _NEAR)
    earlier = later - np.tile(np.arange(1, _NEAR + 1), len(later) // _NEAR)
    is_beside = (earlier >= 0) & (goal_ends[roots[earlier]] > bundles["start"][later] - 1)
    is_beside &= bundles["connection"][earlier] != bundles["connection"][later]
    later, earlier = later[is_beside], earlier[is_beside]
    nearest = np.sort(np.unique(later * kinds + shapes[earlier], return_index=True)[1])
    later, earlier = later[nearest], earlier[nearest]
    _, pairs, sightings = np.unique(shapes[later] * kinds + shapes[earlier], return_inverse=True, return_counts=True)
    share = sightings[pairs] / np.bincount(shapes[bundles["parent"] == NONE], minlength=kinds)[shapes[later]]
    by_chance = 1 - (1 - np.bincount(shapes)[shapes[earlier]] / count) ** _NEAR
    is_branch = (sightings[pairs] >= 8) & (share > 0.6 + 0.6 * by_chance)
    # In order, so that a host has joined its own host by then. The rarest shape is the surest sign.
    for index in np.lexsort((by_chance, later)):
        if is_branch[index] and roots[later[index]] == later[index]:
            roots[roots == later[index]] = roots[earlier[index]]
    order = np.argsort(roots, kind="stable")
    parents = np.full(count, NONE)
    parents[order[1:]] = np.where(roots[order[1:]] == roots[order[:-1]], order[:-1], NONE)
    return parents
