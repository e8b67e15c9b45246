"""Habits: what a client's own log shows, with no labels, about where its goals begin.

A long pause outside a transaction is taken as a cut. Counting cuts by shape, and by pair of adjacent shapes, tells
the pause that a program always makes inside a task from the one between tasks. All of it is sums, so it merges.
"""

from typing import NamedTuple

import numpy as np

from goalseg.compiled import Array, inlined, kernel, mix
from goalseg.features import counts
from goalseg.features import observations as o
from goalseg.features.counts import Counts
from goalseg.features.observations import level
from goalseg.features.records import Store

TICK = 0.25  # milliseconds added to each pause, so that ratios of the shortest are tame
_BINS = 64  # of half an octave, from TICK to 12 days
_MIN_PAUSES = 20
_MIN_SIGHTINGS = 3
_WINSORISED = 0.99  # so that nights and weekends do not draw the threshold up to them

# Columns of a client's row, and of the row of a shape that opens, a shape that closes, or a pair.
_SEEN, _TIMED, _CUTS, _LOG_SUM, _LOG_SQUARES = range(5)
_REPEATS, _IN_TRANSACTION, _PAUSES, _HISTOGRAM = range(5, 9)
_OPENING, _CLOSING = 1, 2
# Columns of a client's pace, which is derived from its histogram.
_AS_OF, _THRESHOLD, _CONTRAST, _RANKS = range(4)


class Habits(NamedTuple):
    clients: Counts
    shapes: Counts
    paces: Array  # float32, by the place in `clients`


def empty() -> Habits:
    clients = counts.empty(1 << 16, _HISTOGRAM + _BINS)
    return Habits(clients, counts.empty(1 << 20, 5), np.zeros((len(clients.keys), _RANKS + _BINS), np.float32))


@inlined
def count_pause(lane: Array, position: int, habits: Habits) -> int:
    """Add the query's idle time to its client's histogram. Return the client's place."""
    query = lane[position]
    place = counts.claim(habits.clients, query["client"])
    client = habits.clients.rows[place]
    if client[_SEEN] == 0:
        habits.paces[place, _AS_OF] = 0
    client[_SEEN] += 1
    client[_IN_TRANSACTION] += query["open_before"]
    if query["idle"] >= 0:
        client[_PAUSES] += 1
        client[_HISTOGRAM + _bin(query["idle"])] += 1
    return place


@kernel
def update_paces(habits: Habits) -> None:
    for place in range(len(habits.clients.keys)):
        if habits.clients.keys[place]:
            habits.paces[place, _AS_OF] = 0
            update_pace(place, habits)


@kernel
def update_pace(place: int, habits: Habits) -> None:
    """Split a client's pauses into short and long by Otsu's method on their square roots, if enough are new."""
    histogram, pace = habits.clients.rows[place, _HISTOGRAM:], habits.paces[place]
    total = habits.clients.rows[place, _PAUSES]
    if total < _MIN_PAUSES or total < 1.03 * pace[_AS_OF]:
        return
    below = root_sum = log_sum = 0.0
    top = 0
    for index in range(_BINS):
        pace[_RANKS + index] = (below + histogram[index] / 2) / total
        top = index if below < _WINSORISED * total else top
        below += histogram[index]
        root_sum += histogram[index] * _ROOTS[top]
        log_sum += histogram[index] * index
    pace[_AS_OF], pace[_THRESHOLD], pace[_CONTRAST] = total, np.nan, np.nan
    below = roots_below = logs_below = best = 0.0
    first = last = 0
    for index in range(top):
        below += histogram[index]
        roots_below += histogram[index] * _ROOTS[index]
        logs_below += histogram[index] * index
        between = below * (total - below) * (roots_below / below - (root_sum - roots_below) / (total - below)) ** 2
        if between > best:
            best, first = between, index
            pace[_CONTRAST] = 2 ** (((log_sum - logs_below) / (total - below) - logs_below / below) / 2)
        last = index if between == best else last
    if best > 0:
        pace[_THRESHOLD] = TICK * 2 ** (((first + last) / 2 + 1) / 2)  # the middle of an empty stretch


@inlined
def count_shapes(lane: Array, position: int, store: Store, habits: Habits) -> None:
    place = counts.find(habits.clients, lane[position]["client"])
    if position == 0 or place < 0:
        return
    pause, threshold = lane[position]["idle"] + TICK, _threshold(place, habits)
    timed = pause > 0 and threshold > 0
    cut = pause >= threshold and not in_transaction(lane, position)
    log_pause = np.log2(np.float32(pause))
    client = habits.clients.rows[place]
    client[_TIMED] += timed
    client[_CUTS] += cut
    keys = _keys(lane, position, store)
    for which in range(3):
        row = habits.shapes.rows[counts.claim(habits.shapes, keys[which])]
        client[_REPEATS] += which == 0 and row[_SEEN] > 0
        row[_SEEN] += 1
        if timed:
            row[_TIMED] += 1
            row[_CUTS] += cut
            row[_LOG_SUM] += log_pause
            row[_LOG_SQUARES] += log_pause * log_pause


@inlined
def recall(lane: Array, position: int, store: Store, habits: Habits) -> None:
    """Write into the query what the counts say of the gap before it."""
    said = lane[position]["habits"]
    said[:] = 0
    place = counts.find(habits.clients, lane[position]["client"])
    if position == 0 or place < 0 or habits.clients.rows[place, _SEEN] < _MIN_PAUSES:
        return
    client = habits.clients.rows[place]
    pause, threshold = lane[position]["idle"] + TICK, _threshold(place, habits)
    _say(said, o.ROUTINE, client[_REPEATS] / client[_SEEN])
    _say(said, o.TRANSACTIONAL, client[_IN_TRANSACTION] / client[_SEEN])
    if pause > 0 and threshold > 0:
        _say(said, o.CLIENT_PAUSE, pause / threshold)
        _say(said, o.PAUSE_RANK, habits.paces[place, _RANKS + _bin(lane[position]["idle"])])
        _say(said, o.CONTRAST, habits.paces[place, _CONTRAST])
    keys = _keys(lane, position, store)
    places = counts.find(habits.shapes, keys[0]), counts.find(habits.shapes, keys[1]), counts.find(habits.shapes, keys[2])
    if min(places) < 0:
        return
    pair, opening, closing = habits.shapes.rows[places[0]], habits.shapes.rows[places[1]], habits.shapes.rows[places[2]]
    _say(said, o.FAMILIARITY, opening[_SEEN])
    _say(said, o.PAIR_CUTS, _rate(pair[_CUTS], pair[_TIMED]))
    _say(said, o.OPENS, _rate(opening[_CUTS], opening[_TIMED]))
    _say(said, o.CLOSES, _rate(closing[_CUTS], closing[_TIMED]))
    _say(said, o.FOLLOWS, _rate(pair[_SEEN], closing[_SEEN]))
    _say(said, o.PRECEDES, _rate(pair[_SEEN], opening[_SEEN]))
    _say(said, o.AFFINITY, _rate(pair[_SEEN] * client[_SEEN] / max(opening[_SEEN], closing[_SEEN]), min(opening[_SEEN], closing[_SEEN])))
    if pair[_TIMED] >= _MIN_SIGHTINGS:
        mean = pair[_LOG_SUM] / pair[_TIMED]
        usual = np.exp2(np.float32(mean))
        _say(said, o.PAIR_LIFT, (pair[_CUTS] + 0.5) / (pair[_TIMED] * client[_CUTS] / client[_TIMED] + 0.5))
        _say(said, o.PAIR_PAUSE, usual / threshold)
        _say(said, o.PAIR_SURPRISE, pause / usual)
        _say(said, o.PAIR_SPREAD, np.exp2(np.float32(np.sqrt(max(pair[_LOG_SQUARES] / pair[_TIMED] - mean**2, 0.0)))))


@inlined
def in_transaction(lane: Array, position: int) -> bool:
    return bool(lane[position]["open_before"] or lane[position - 1]["open_after"])


_ROOTS = 2 ** (np.arange(_BINS) / 4)


@inlined
def _bin(idle: float) -> int:
    return min(int(2 * np.log2(np.float32(idle / TICK + 1))), _BINS - 1)


@inlined
def _threshold(place: int, habits: Habits) -> float:
    return float(habits.paces[place, _THRESHOLD]) if habits.paces[place, _AS_OF] else np.nan


@inlined
def _keys(lane: Array, position: int, store: Store) -> tuple[int, int, int]:
    """The keys of the pair of shapes around a gap, of the shape that may open a goal, and of the one that may close."""
    client = lane[position]["client"]
    opening = mix(client, store.shapes[lane[position]["shape"]]["key"] + np.uint64(_OPENING))
    closing = mix(client, store.shapes[lane[position - 1]["shape"]]["key"] + np.uint64(_CLOSING))
    return mix(opening, closing), opening, closing


@inlined
def _rate(part: float, whole: float) -> float:
    return part / whole if whole >= _MIN_SIGHTINGS else np.nan


@inlined
def _say(said: Array, observation: int, amount: float) -> None:
    said[observation - o.HABITS] = level(observation, amount)
