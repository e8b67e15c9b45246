"""Lanes: whether a user's connections work at the same time or in turn, and the order of queries in a lane.

Each time a user moves from one connection to another of the same source, that switch casts a vote. It speaks for
workers if the two ran at once, if it breaks into a transaction, or if the new query continues its own connection's
usual sequence. It speaks for a pool if it continues the sequence of the user as a whole.
"""

from typing import NamedTuple

import numpy as np

from goalseg.compiled import Array, Record, inlined, kernel, mix
from goalseg.features import counts
from goalseg.features import records as r
from goalseg.features.counts import Counts
from goalseg.features.observe import on_the_second

_SWITCHES, _FOR_WORKERS, _FOR_POOL = range(3)
_MIN_MARGIN = 3
_MIN_SHARE = 0.02
_STAMP_ERROR = 2000  # microseconds by which stamps of a millisecond may make two queries in turn seem to overlap

# Columns of what is remembered of a connection, and of a user at a source. Hashes are cut to fit a float.
_TICK, _SHAPE, _OPEN, _TRACE, _END, _CONNECTION = range(6)
_FITS = np.uint64(2**52 - 1)


class Tracker(NamedTuple):
    """What was last seen. When it is full, the oldest is forgotten."""

    latest: Counts  # by connection, and by user and source
    successors: Counts  # by user and shape: the shape that came next on its connection, and next for the user
    clock: Array  # queries tracked so far


def new_tracker() -> Tracker:
    return Tracker(counts.empty(1 << 18, 6), counts.empty(1 << 18, 2), np.zeros(1))


def new_votes() -> Counts:
    return counts.empty(1 << 17, 3)


@kernel
def track(query: Record, shapes: Array, tracker: Tracker, votes: Counts, voting: bool) -> None:
    """Follow the transactions of the query's connection, and count its vote."""
    shape = shapes[query["shape"]]
    key, connection = float(shape["key"] & _FITS), float(query["connection"] & _FITS)
    tracker.clock[0] += 1
    own = tracker.latest.rows[_touch(tracker.latest, query["connection"], tracker)]
    shared = tracker.latest.rows[_touch(tracker.latest, mix(query["user"], query["source"]), tracker)]
    query["new_connection"] = own[_SHAPE] == 0
    query["open_before"] = own[_OPEN] > 0
    query["open_after"] = shape["leaves_open"] == r.YES or (shape["leaves_open"] == r.UNKNOWN and query["open_before"])
    if query["open_before"] and query["trace"] == 0:
        query["trace"] = own[_TRACE]  # comments seldom reach COMMIT
    continues_own = _expect(mix(mix(query["user"], 1), own[_SHAPE]), key, tracker) and own[_SHAPE] != 0
    continues_user = _expect(mix(mix(query["user"], 2), shared[_SHAPE]), key, tracker)
    if voting and shared[_SHAPE] != 0 and shared[_CONNECTION] != connection:
        timed = query["start"] != r.NO_TIME
        overlaps = timed and shared[_END] - query["start"] > (r.SECOND if on_the_second(query) else _STAMP_ERROR)
        row = votes.rows[counts.claim(votes, mix(query["user"], 0))]
        row[_SWITCHES] += 1
        row[_FOR_WORKERS] += overlaps or (not continues_user and (continues_own or shared[_OPEN] > 0))
        row[_FOR_POOL] += not overlaps and continues_user and not continues_own
    own[_SHAPE], own[_OPEN], own[_TRACE] = key, query["open_after"], query["trace"]
    shared[_SHAPE], shared[_OPEN], shared[_END], shared[_CONNECTION] = (
        key,
        query["open_after"],
        query["end"],
        connection,
    )


@inlined
def lane_key(query: Record, votes: Counts) -> int:
    if query["trace"]:
        return int(mix(query["trace"], 3))
    place = counts.find(votes, mix(query["user"], 0))
    margin = votes.rows[place, _FOR_WORKERS] - votes.rows[place, _FOR_POOL]
    workers = place >= 0 and margin >= max(_MIN_MARGIN, _MIN_SHARE * votes.rows[place, _SWITCHES])
    return int(query["connection"] if workers else mix(query["user"], 0))


@inlined
def _touch(table: Counts, key: int, tracker: Tracker) -> int:
    place = counts.claim(table, key)
    table.rows[place, _TICK] = tracker.clock[0]
    return place


@inlined
def _expect(context: int, shape: float, tracker: Tracker) -> bool:
    """Say whether this shape came next the last time too, and remember it."""
    row = tracker.successors.rows[_touch(tracker.successors, context, tracker)]
    expected, row[_SHAPE] = row[_SHAPE] == shape, shape
    return bool(expected)
