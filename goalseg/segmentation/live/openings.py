"""Holding back a BEGIN, which carries no comment, until its transaction shows which trace it belongs to."""

import numpy as np

from goalseg.compiled import Array, inlined, kernel, mix
from goalseg.features import counts
from goalseg.features.counts import Counts
from goalseg.features.records import NO_TIME, QUERY
from goalseg.segmentation.labels import INITIAL
from goalseg.segmentation.live.windows import ARRIVAL, UNANNOUNCED, Arrivals
from goalseg.sql.shape import Kind

_MOST_HELD = 256
_CONTROL = (int(Kind.BEGIN), int(Kind.SAVEPOINT), int(Kind.CHATTER))


class Openings:
    """Only users who have sent a trace are held."""

    def __init__(self) -> None:
        self.traced_users = counts.empty(1 << 14, 1)
        self.queries, self.arrivals = np.zeros(_MOST_HELD, QUERY), np.zeros(_MOST_HELD, ARRIVAL)
        self.size = 0

    @property
    def waiting(self) -> Arrivals:
        return self.queries[: self.size], self.arrivals[: self.size]

    def take(self, queries: Array, arrivals: Array, shapes: Array) -> Arrivals:
        """Return those that need not wait any longer, these or earlier ones."""
        if not _may_hold(queries, self.traced_users) and not self.size:
            return queries, arrivals
        room = self.size + len(queries)
        passed = np.zeros(room, QUERY), np.zeros(room, ARRIVAL)
        held = self.queries, self.arrivals
        count, self.size = _pass_on((queries, arrivals), shapes, self.traced_users, held, self.size, passed)
        return passed[0][:count], passed[1][:count]

    def guess(self) -> Array:
        """Label the new ones for now, and return them."""
        arrivals = self.waiting[1]
        first = np.count_nonzero(arrivals["label"] != UNANNOUNCED)
        arrivals["label"][first:], arrivals["goal"][first:] = INITIAL, arrivals["index"][first:]
        return arrivals[first:]

    def give_up(self, clock: str, before: float) -> Arrivals:
        """Let those go without a trace that came before a time."""
        times = self.waiting[1]["wall_time"] if clock == "wall_time" else self.waiting[0]["end"]
        count = int(np.flatnonzero((times < before) & (times != NO_TIME)).max(initial=-1)) + 1
        passed = self.queries[:count].copy(), self.arrivals[:count].copy()
        for held in self.waiting:
            held[: self.size - count] = held[count:].copy()
        self.size -= count
        return passed


@kernel
def _may_hold(queries: Array, traced_users: Counts) -> bool:
    may_hold = False
    for query in queries:
        if query["trace"]:
            traced_users.rows[counts.claim(traced_users, mix(query["user"], 0)), 0] += 1
        elif query["open_after"]:
            may_hold |= counts.find(traced_users, mix(query["user"], 0)) >= 0
    return may_hold


@kernel
def _pass_on(
    new: Arrivals, shapes: Array, traced_users: Counts, held: Arrivals, size: int, passed: Arrivals
) -> tuple[int, int]:
    """Return how many are passed, and how many held."""
    count = 0
    for index in range(len(new[0])):
        query = new[0][index]
        waits = query["open_after"] and not query["trace"] and shapes[query["shape"]]["kind"] in _CONTROL
        if waits and size < _MOST_HELD and counts.find(traced_users, mix(query["user"], 0)) >= 0:
            size = _move(new, index, held, size)
            continue
        kept = 0
        for place in range(size):
            if held[0][place]["connection"] == query["connection"]:
                held[0][place]["trace"] = query["trace"] * np.uint64(query["open_before"])
                count = _move(held, place, passed, count)
            else:
                kept = _move(held, place, held, kept)
        size, count = kept, _move(new, index, passed, count)
    return count, size


@inlined
def _move(source: Arrivals, index: int, target: Arrivals, size: int) -> int:
    target[0][size], target[1][size] = source[0][index], source[1][index]
    return size + 1
