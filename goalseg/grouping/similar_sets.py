"""Clustering goals by their sets of shapes. Here a shape is only a number, and equal sets are given once."""

from typing import NamedTuple

import numpy as np

from goalseg.compiled import Array, kernel
from goalseg.distinct import distinct

_TOGGLES = 3  # a bundle that comes and goes in this many otherwise equal sets is no task's own
_INCIDENTAL = 0.1  # the most that a cache miss, a session refresh or a loop that may be empty weighs
_RARE = 1 / 3  # of the goals that do the same without it
_ROUTINE = 0.9  # of the sets
_STRAY = 0.15  # a set with under this share of a like one's goals may be a wrong cut of it
_STRAY_REACH = 2  # radii
_LEADERS_A_SHAPE = 256  # a shape that more have says little, and following it further would take quadratic time


class Tuning(NamedTuple):
    """`python -m experiments tasks` compares their values."""

    radius: float = 0.25  # of Bray-Curtis distance
    rarity_power: float = 2
    write_weight: float = 2


TUNING = Tuning()


class Sets(NamedTuple):
    """Entry i says that the set `owners[i]` has the shape `shapes[i]`. Sets are in order, the commonest first."""

    owners: Array
    shapes: Array
    goals: Array  # by set: how many have it


class Traits(NamedTuple):
    """By shape."""

    hashes: Array
    writes: Array
    fills: Array  # it writes to a cache, which is not among `writes`
    loops: Array  # most goals send it several times, but some only once
    updates: Array  # the number of the table that it does nothing but update, or -1
    reads: Array  # the number of the first table that it reads, or -1
    of_sessions: Array  # by the name of its first table


def cluster_sets(sets: Sets, traits: Traits, tuning: Tuning) -> Array:
    """Give each set the number of its cluster.

    A shape weighs more the fewer clusters have it. Since that takes clusters, a first round treats each set as one.
    """
    strays = _strays(sets)
    kept = ~strays[sets.owners]
    usual = Sets((~strays).cumsum()[sets.owners[kept]] - 1, sets.shapes[kept], sets.goals[~strays])
    bundles = _bundles(usual)
    weights = np.where(traits.writes, tuning.write_weight, 1) / np.bincount(bundles)[bundles]
    weights *= _essentiality(usual, traits, bundles)[bundles]
    first_round = _follow_leaders(usual, weights * _telling(usual, np.arange(len(usual.goals)), tuning), tuning.radius)
    radii = np.where(strays, _STRAY_REACH, 1) * tuning.radius
    return _follow_leaders(sets, weights * _telling(usual, first_round, tuning), radii)


def _telling(sets: Sets, clusters: Array, tuning: Tuning) -> Array:
    """By shape: high if few clusters have it, and those have it in all their goals."""
    shapes, goals, shares = _shares(sets, clusters)
    rarity = np.log1p((clusters.max() + 1) / np.bincount(shapes)) ** tuning.rarity_power
    telling: Array = rarity * np.bincount(shapes, goals * shares) / np.bincount(shapes, goals)
    return telling


def _strays(sets: Sets) -> Array:
    """By set: whether each of its shapes is in a far commoner set, as with a piece of a goal or a mixture of two."""
    goals = sets.goals[sets.owners]
    return np.isin(
        np.arange(len(sets.goals)), sets.owners[goals >= _STRAY * _commonest(sets)[sets.shapes]], invert=True
    )


def _commonest(sets: Sets) -> Array:
    """By shape: the goals of the commonest set that has it."""
    goals: Array = sets.goals[sets.owners[np.unique(sets.shapes, return_index=True)[1]]]
    return goals


def _shares(sets: Sets, clusters: Array) -> tuple[Array, Array, Array]:
    """For each shape of each cluster: the shape, how many of the cluster's goals have the shape, and their share."""
    owners = clusters[sets.owners]
    firsts, pairs = distinct((owners.astype(np.int64) << 32 | sets.shapes).view(np.uint64))
    goals = np.bincount(pairs, sets.goals[sets.owners])
    return sets.shapes[firsts], goals, goals / np.bincount(clusters, sets.goals)[owners[firsts]]


def sums(hashes: Array, owners: Array, size: int) -> Array:
    """For each owner, a hash of its hashes in any order."""
    found = np.zeros(size, np.uint64)
    np.add.at(found, owners, hashes)
    return found


def _bundles(sets: Sets) -> Array:
    """Number the shapes so that those which always come together share a number. One goal alone does not part them."""
    commonest = _commonest(sets)
    counted = sets.goals[sets.owners] >= np.minimum(commonest, 2)[sets.shapes]
    marks = np.random.default_rng(0).integers(2**64, size=len(sets.goals), dtype=np.uint64)
    return distinct(sums(marks[sets.owners[counted]], sets.shapes[counted], len(commonest))).numbers


def _essentiality(sets: Sets, traits: Traits, bundles: Array) -> Array:
    """By bundle: 1, or a fraction if sets merely come with and without it, as with a cache miss or a refresh."""
    size, hashes = bundles.max() + 1, traits.hashes[sets.shapes]
    firsts, pairs = distinct((sets.owners.astype(np.int64) << 32 | bundles[sets.shapes]).view(np.uint64))
    owners, own = sets.owners[firsts], bundles[sets.shapes[firsts]]
    whole = sums(hashes, sets.owners, len(sets.goals))
    # A set's twin is the set without one bundle.
    twins = distinct(np.concatenate([whole, whole[owners] - sums(hashes, pairs, len(firsts))])).numbers[len(whole) :]
    with_it, without = sets.goals[owners], np.append(sets.goals, 0)[np.minimum(twins, len(whole))]
    paired = without >= np.maximum(_STRAY * with_it, 1)
    toggles, goals = np.bincount(own, paired, size), np.bincount(own, with_it, size)
    # One shape alone is too little to say that two sets do the same.
    plain = np.bincount(own, without * (np.bincount(sets.owners)[owners] - np.bincount(pairs) > 1), size)

    def all_of_it(flags: Array) -> Array:
        return np.asarray(np.bincount(bundles, ~flags) == 0)

    reads = all_of_it(~traits.writes)
    is_miss = reads & ((goals <= _RARE * plain) | (~all_of_it(~traits.fills) & (plain > 0)))
    is_empty_loop = reads & all_of_it(traits.loops) & (plain > 0)
    is_refresh = all_of_it(_refreshes(sets, traits)) & ((toggles > 1) | (goals <= plain))
    fraction: Array = 1 / (1 + 2 * np.maximum(toggles - _TOGGLES + 1, 0))
    return np.where((toggles > 0) & (is_miss | is_empty_loop | is_refresh), np.minimum(fraction, _INCIDENTAL), fraction)


def _refreshes(sets: Sets, traits: Traits) -> Array:
    """By shape: whether it updates a table that nearly every set reads. Among few sets, its name has to show that."""
    routine = np.bincount(sets.shapes) >= np.maximum(_ROUTINE * len(sets.goals), _TOGGLES * ~traits.of_sessions)
    return np.isin(traits.updates, traits.reads[routine & (traits.reads >= 0)])


def _follow_leaders(sets: Sets, weights: Array, radius: Array | float) -> Array:
    """Each set joins the nearest earlier leader within the radius, or becomes one."""
    size = len(sets.goals)
    room = np.append(0, np.minimum(np.bincount(sets.shapes), _LEADERS_A_SHAPE).cumsum())
    index = _Index(room, room[:-1].copy(), np.empty(room[-1], np.int64), np.zeros(size), np.empty(size, np.int64))
    starts, leaders = np.searchsorted(sets.owners, np.arange(size + 1)), np.arange(size)
    totals = np.bincount(sets.owners, weights[sets.shapes], size)
    _join_or_lead(starts, sets.shapes.astype(np.int64), weights, totals, np.full(size, radius), index, leaders)
    return np.unique(leaders, return_inverse=True)[1]


class _Index(NamedTuple):
    """The leaders that have shape i are `leaders[starts[i]:stops[i]]`. The rest is room for one search."""

    starts: Array
    stops: Array
    leaders: Array
    shared: Array  # by leader: the weight that it shares with the set at hand
    met: Array  # the leaders that share any


@kernel
def _join_or_lead(
    starts: Array, shapes: Array, weights: Array, totals: Array, radii: Array, index: _Index, leaders: Array
) -> None:
    for own in range(len(leaders)):
        met, nearest = 0, radii[own]
        for shape in shapes[starts[own] : starts[own + 1]]:
            for leader in index.leaders[index.starts[shape] : index.stops[shape]]:
                index.met[met] = leader
                met += index.shared[leader] == 0
                index.shared[leader] += weights[shape]
        for leader in index.met[:met]:
            distance = 1 - 2 * index.shared[leader] / (totals[own] + totals[leader])
            index.shared[leader] = 0
            if distance < nearest:
                nearest, leaders[own] = distance, leader
        if leaders[own] == own:
            for shape in shapes[starts[own] : starts[own + 1]]:
                if index.stops[shape] < index.starts[shape + 1]:
                    index.leaders[index.stops[shape]] = own
                    index.stops[shape] += 1
