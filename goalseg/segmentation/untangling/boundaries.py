"""Where goals begin in chains of bundles, which a first search has left glued together.

Each link of a chain is inside a goal or between two. Inside, the later shape, the pause and the shared values depend on
the pair of shapes. Between, the earlier shape only has to be one that ends goals, the later one that opens them, and
all pairs draw their pauses alike. EM tells the two apart.
"""

import numpy as np

from goalseg.compiled import Array
from goalseg.segmentation.untangling.bundles import NONE

_ROUNDS = 20
_BIAS = 3.0  # a pair's own counts can mimic a boundary's, so a tie must go to the boundary
_LOOP_BIAS = 1.6  # for a shape that often follows itself, as a loop's does
_PING_LEAD = 8  # a pause after a ping must be this many times the one before it to be the boundary
_BINS = 48
_PRIOR = 3.0  # how many sightings a fallback is worth
_RECURRING = 0.25  # below this share of shapes that come again in their chain, chains are single goals already
_LOOK_THROUGH = 32  # pings and settings in a row
_SHARED_BY_CHANCE = np.array([0.9, 0.09, 0.01])


def parents_within_goals(bundles: Array) -> Array:
    """Each bundle's parent, once the lanes have been cut anew."""
    work = np.flatnonzero(bundles["works"])
    _, chain_shapes, repeats = np.unique(
        bundles["shape"][work] + bundles["root"][work].astype(np.uint64), return_inverse=True, return_counts=True
    )
    if np.count_nonzero(repeats[chain_shapes] > 1) <= _RECURRING * len(work):
        return np.array(bundles["parent"])
    parents = np.array(bundles["predecessor"])
    pauses = np.where(parents != NONE, np.maximum(bundles["start"] - bundles["end"][parents], 0), np.inf)
    # Look through pings to the work before. A cut falls before them, as a rule.
    cut_at, earlier, was_cut = work.copy(), parents[work], bundles["parent"][work] == NONE
    longest = pauses[work]
    for _ in range(_LOOK_THROUGH):
        at_ping = (earlier != NONE) & ~bundles["works"][earlier]
        if not at_ping.any():
            break
        cut_at = np.where(at_ping & (_PING_LEAD * (pauses[earlier] + 1) >= longest), earlier, cut_at)
        longest = np.where(at_ping, np.maximum(longest, pauses[earlier]), longest)
        was_cut |= at_ping & (bundles["parent"][earlier] == NONE)
        earlier = np.where(at_ping, parents[earlier], earlier)
    among_work = np.where((earlier != NONE) & bundles["works"][earlier], np.cumsum(bundles["works"])[earlier] - 1, NONE)
    chances = _boundary_chances(bundles[work], among_work, np.nan_to_num(longest, posinf=0), was_cut)
    parents[cut_at[(chances > 0.5) | ((among_work == NONE) & was_cut)]] = NONE
    return parents


def _boundary_chances(work: Array, earlier: Array, pauses: Array, was_cut: Array) -> Array:
    """Each estimate leaves the link's own share out, or the first guess would confirm itself."""
    count, linked = len(work), earlier != NONE
    changes_route = linked & (work["tag"] != work["tag"][earlier]) & (work["tag"] != 0) & (work["tag"][earlier] != 0)
    free, is_settled_cut = linked & ~work["forced"] & ~changes_route, changes_route & ~work["forced"]
    shape = _numbered(_with_named_keys(work, earlier))
    kinds = shape.max() + 1
    before, seen = shape[earlier], np.bincount(shape)
    pair = _numbered(np.where(linked, before * kinds + shape, NONE))
    loops = np.bincount(shape, linked & (before == shape)) > 0.3 * seen
    bias = np.where(loops[shape], _LOOP_BIAS, _BIAS)
    following = np.full(count, NONE)
    following[earlier[linked]] = np.flatnonzero(linked)
    bins = np.minimum(np.where(pauses < 3.5, pauses + 0.5, 2 * np.log2(pauses + 0.5)).astype(int), _BINS - 1)
    own_spread, common_spread = _spread(1), _spread(1.5)
    pair_bins, shared = pair * _BINS + bins, work["shared"].astype(int)
    cells, cell = np.unique(pair_bins, return_inverse=True)
    spreads = own_spread.T[cells % _BINS]
    # What follows a shape may depend on whether it opened the goal, which tells a first look-up from a later one.
    next_shape = np.where(following != NONE, shape[following], kinds)
    pairs_on, triples = (
        _numbered(np.concatenate([own * (kinds + 1) + next_shape, own * (kinds + 1) + kinds])) for own in (shape, pair)
    )

    def others(keys: Array, weights: Array) -> Array:
        return np.maximum(np.bincount(keys, weights)[keys] - weights, 0)

    def smoothed(keys: Array, within: Array, weights: Array, fallback: Array | float, worth: float = _PRIOR) -> Array:
        return (others(keys, weights) + worth * fallback) / (others(within, weights) + worth)

    def density(weights: Array, spread: Array) -> Array:
        histogram = np.bincount(bins, weights, _BINS) @ spread + 1e-3
        return np.asarray(histogram[bins] / histogram.sum())

    in_order = np.sort(np.round(pauses[free]))
    ranks = sum(np.searchsorted(in_order, np.round(pauses), side) for side in ("left", "right")) / (
        2 * len(in_order) + 1
    )
    between = np.maximum(0.9 * ranks**4 + 0.01, 0.5 * was_cut)
    for _ in range(_ROUNDS):
        between = np.where(free, between, ~linked | is_settled_cut)
        inside, ends = 1 - between, np.where(following != NONE, between[following], 1)
        ending = (np.bincount(shape, ends)[before] - between + ends.mean()) / seen[before]
        opening = (others(shape, between) + seen[shape] / count) / (between.sum() + 1)
        leading = (others(pair, inside) + seen[shape] / count * (1 - ends.mean())) / seen[before]
        choice = np.arange(count) + count * (ends >= 0.5)
        usual_next = (others(pairs_on[choice], np.ones(count)) + 0.02) / seen[shape]
        histograms = np.bincount(pair_bins, inside, (pair.max() + 1) * _BINS).reshape(-1, _BINS)
        # Not `@`: that wakes BLAS threads, which then spin beside ours.
        of_cells = np.einsum("ij,ij->i", histograms[cells // _BINS], spreads)
        own_pause = np.maximum(of_cells[cell] - inside * own_spread[bins, bins], 0)
        usual_pause = density(inside * np.where(work["forced"], 0.3, 1), own_spread)
        as_inside = (
            leading
            * (own_pause + _PRIOR * usual_pause)
            / (others(pair, inside) + _PRIOR)
            * smoothed(triples[choice], pair, inside, usual_next)
            * smoothed(pair * 3 + shared, pair, inside, 1 / 3, 1)
        )
        as_between = (
            bias
            * np.abs(ending)
            * opening
            * density(between * linked, common_spread)
            * ((between * linked).sum() / between.sum())
            * smoothed(pairs_on[choice], shape, between, usual_next)
            * smoothed(shape * 3 + shared, shape, between, _SHARED_BY_CHANCE[shared], 5)
        )
        between = as_between / (as_inside + as_between + 1e-300)
    return np.where(free, between, is_settled_cut)


def _with_named_keys(work: Array, earlier: Array) -> Array:
    """Look-ups of settings by name share a shape, but each has its own place in the program, and counts as another."""
    shape = _numbered(work["shape"])
    named = work["shape"] + work["values"][:, 0] * (work["value_count"] > 0)
    place = _numbered(3 * np.where(shape[earlier] == shape, named[earlier], work["shape"][earlier]) + work["shape"])
    sightings = _numbered(place.astype(np.uint64) + 3 * named)
    alike = np.bincount(sightings)[sightings]
    is_foreseen = (alike >= 5) & (3 * alike > np.bincount(place)[place])
    return np.where((np.bincount(shape, is_foreseen) > 0.6 * np.bincount(shape))[shape], named, work["shape"])


def _numbered(keys: Array) -> Array:
    return np.unique(keys, return_inverse=True)[1]


def _spread(width: float) -> Array:
    """How each bin's weight is shared with its neighbours."""
    weights = np.exp(-0.5 * ((np.arange(_BINS)[:, None] - np.arange(_BINS)) / width) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
