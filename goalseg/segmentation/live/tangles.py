"""Untangling in a stream: learning each user's routines as their queries come, and holding some back to place them."""

from collections.abc import Iterator

import numpy as np

from goalseg.compiled import Array, kernel, mix
from goalseg.distinct import distinct, grouped
from goalseg.features import counts
from goalseg.features import records as r
from goalseg.features.counts import Counts
from goalseg.segmentation import lanes
from goalseg.segmentation.labels import INITIAL, SUBGOAL
from goalseg.segmentation.live.openings import Openings
from goalseg.segmentation.live.windows import ARRIVAL, UNANNOUNCED, Arrivals
from goalseg.segmentation.untangling.learning import SAMPLE, learn
from goalseg.segmentation.untangling.routines import FEWEST
from goalseg.segmentation.untangling.search import TANGLED
from goalseg.segmentation.untangling.sketches import FEWEST_SWITCHES, SKETCH, put_in_start_order, sketches_of
from goalseg.segmentation.untangling.untangler import BLOCK, LONGEST_WAIT, Knowledge, Untangler
from goalseg.segmentation.workload import MOST_KNOWN, Workload

_HISTORY = 1 << 15  # the latest queries of all users, which are what there is to learn from
_SEEN, _DUE, _SWITCHES, _CONNECTION, _SOURCE = range(5)  # columns of a user
# A user is learned at this many queries, again whenever they have grown by a factor, and at least this often.
_FIRST_LESSON, _GROWTH, _LATER_GROWTH, _LONGEST_BREAK = 12, 1.25, 4, 500_000
_ROOM = 2 * (BLOCK + LONGEST_WAIT)


class Queue:
    """A user with routines, and those of their queries that wait to be placed."""

    def __init__(self, user: int, knowledge: Knowledge) -> None:
        self.user, self.untangler = user, Untangler(knowledge)
        self.queries, self.arrivals = np.zeros(_ROOM, r.QUERY), np.zeros(_ROOM, ARRIVAL)
        self.start = self.stop = 0
        self.indexes = np.zeros(_ROOM, np.int64)  # a ring, by the untangler's numbers

    @property
    def waiting(self) -> Arrivals:
        return self.queries[self.start : self.stop], self.arrivals[self.start : self.stop]

    def add(self, queries: Array, arrivals: Array, sketches: Array) -> Arrivals:
        """Take at most BLOCK queries, and return those that are placed."""
        if self.stop + len(queries) > _ROOM:
            for whole, part in zip((self.queries, self.arrivals), self.waiting, strict=True):
                whole[: len(part)] = part.copy()
            self.start, self.stop = 0, self.stop - self.start
        first = self.untangler.placed + self.stop - self.start
        self.indexes[np.arange(first, first + len(queries)) % _ROOM] = arrivals["index"]
        _append(queries, arrivals, self.queries[self.stop :], self.arrivals[self.stop :])
        self.stop += len(queries)
        return self._placed(self.untangler.add(sketches))

    def settle(self) -> Arrivals:
        return self._placed(self.untangler.settle())

    def hurry(self, before: int) -> Arrivals:
        """Place those that ended before a time."""
        ends = self.waiting[0]["end"]
        return self._placed(self.untangler.hurry(int(np.count_nonzero((ends < before) & (ends != r.NO_TIME)))))

    def guess(self, count: int) -> Array:
        """Give the latest arrivals that still wait a label and a goal for now, and return them."""
        arrivals = self.waiting[1]
        places = [
            place
            for place in range(max(len(arrivals) - count, 0), len(arrivals))
            if arrivals[place]["label"] == UNANNOUNCED
        ]
        for place in places:
            number, arrival = self.untangler.placed + place, arrivals[place]
            opener = self.untangler.likely_first(number)
            arrival["goal"] = self.indexes[max(opener, number - LONGEST_WAIT) % _ROOM]
            arrival["label"] = INITIAL if opener == number else SUBGOAL
        return arrivals[-1:] if places == [len(arrivals) - 1] else arrivals[places]

    def _placed(self, placements: Array) -> Arrivals:
        queries, arrivals = (own[: len(placements)] for own in self.waiting)
        if len(placements):
            arrangement = self.untangler.manner.arrangement
            queries["linked"], queries["beliefs"] = 1 + arrangement, placements["beliefs"]
            if arrangement == TANGLED:
                arrivals["key"] = lanes.tangled_keys(self.user, placements["lane"])
            self.start += len(placements)
        return queries, arrivals


class Tangles:
    def __init__(self, workload: Workload, *, learning: bool) -> None:
        self.queues = {user: Queue(user, knowledge) for user, knowledge in workload.known.items()}
        self.history, self.users = np.zeros(_HISTORY, SKETCH), counts.empty(1 << 17, 5)
        self.noted = np.zeros(1, np.int64)  # how many queries the history has taken
        self.openings = Openings()
        self._workers, self._learning = workload.workers, learning
        workload.known = {}

    def take(self, queries: Array, arrivals: Array, store: r.Store) -> Iterator[Arrivals | Array]:
        """Yield what may go on to its lane, and in between the ARRIVALs that are held back, each with a guess."""
        yield from self._untangle(*self.openings.take(queries, arrivals, store.shapes), store)
        if self.openings.size:
            yield self.openings.guess()

    def give_up_openings(self, clock: str, before: float, store: r.Store) -> Iterator[Arrivals | Array]:
        return self._untangle(*self.openings.give_up(clock, before), store)

    def _untangle(self, queries: Array, arrivals: Array, store: r.Store) -> Iterator[Arrivals | Array]:
        if len(queries) > 1:
            queries, arrivals = _in_start_order(queries, arrivals)
        sketches = sketches_of(queries, np.arange(len(queries)), store)
        start = 0
        while start < len(queries):
            stop, is_due = min(start + BLOCK, len(queries)), False
            if self._learning:
                count, is_due = _note(queries[start:stop], sketches[start:stop], self.history, self.noted, self.users)
                stop = start + count
            yield from self._route(queries[start:stop], arrivals[start:stop], sketches[start:stop])
            if is_due:
                yield from self._learn(int(queries[stop - 1]["user"]))
            start = stop

    def waiting(self) -> list[Array]:
        return [self.openings.waiting[0], *(queue.waiting[0] for queue in self.queues.values())]

    def settle(self, clock: str = "wall_time", before: float = np.inf) -> Iterator[Arrivals]:
        """Place all the waiting queries of the users who have been silent since `before`."""
        for queue in self.queues.values():
            if queue.start < queue.stop:
                time = queue.waiting[1][-1]["wall_time"] if clock == "wall_time" else queue.waiting[0][-1]["end"]
                if r.NO_TIME < time < before:
                    yield queue.settle()

    def hurry(self, before: int) -> Iterator[Arrivals]:
        """Place the waiting queries that ended before a time."""
        for queue in self.queues.values():
            if queue.start < queue.stop and r.NO_TIME < queue.waiting[0][0]["end"] < before:
                yield queue.hurry(before)

    def placed_until(self, users: Array, now: int) -> Array:
        """For each of these users, the time up to which all their queries have reached a lane."""
        clocks = np.full(len(users), now)
        for user, queue in self.queues.items():
            if queue.start < queue.stop:
                clocks[users == np.uint64(user)] = min(now, queue.waiting[0]["start"].min())
        return clocks

    def _route(self, queries: Array, arrivals: Array, sketches: Array) -> Iterator[Arrivals | Array]:
        if len(queries) == 1:  # the usual `push`, which must not pay for sorting
            groups = {} if queries[0]["trace"] else {int(queries[0]["user"]): slice(None)}
            if not groups.keys() & self.queues.keys():
                yield queries, arrivals
                return
        else:
            users = queries["user"] * (queries["trace"] == 0) + (queries["trace"] != 0)
            is_held = np.isin(users, np.array(list(self.queues), np.uint64))
            if not is_held.all():
                yield queries[~is_held], arrivals[~is_held]
            groups = {user: users == np.uint64(user) for user in np.unique(users[is_held]).tolist()}
        for user, own in groups.items():
            queue, count = self.queues[user], len(queries[own])
            yield queue.add(queries[own], arrivals[own], sketches[own])
            yield queue.guess(count)

    def _learn(self, user: int) -> Iterator[Arrivals]:
        noted = int(self.noted[0])
        places = np.arange(max(noted - _HISTORY, 0), noted) % _HISTORY
        sample = self.history[places[self.history["user"][places] == np.uint64(user)][-SAMPLE:]]
        queue = self.queues.pop(user, None)
        if queue and 2 * len(sample) < min(queue.untangler.sample_size, SAMPLE):
            self.queues[user] = queue  # it knows more than this sample would teach
            return
        arrangement, _, knowledge = learn(sample)
        if queue and (knowledge is None or arrangement != queue.untangler.manner.arrangement):
            yield queue.settle()
        lanes.set_arrangement(np.uint64(user), arrangement, self._workers)
        if knowledge:
            self.queues[user] = queue = queue or Queue(user, knowledge)
            queue.untangler.relearn(knowledge)
        if len(self.queues) > MOST_KNOWN:
            yield self.queues.pop(next(iter(self.queues))).settle()


def new_arrivals(indexes: Array, keys: Array, wall_time: float) -> Array:
    arrivals = np.zeros(len(indexes), ARRIVAL)
    arrivals["index"], arrivals["key"], arrivals["label"], arrivals["wall_time"] = indexes, keys, UNANNOUNCED, wall_time
    return arrivals


def _in_start_order(queries: Array, arrivals: Array) -> Arrivals:
    users = grouped(distinct(queries["user"]))
    rows = users.order.copy()
    put_in_start_order(queries, rows)
    order = np.empty_like(rows)
    order[users.order] = rows
    return queries[order], arrivals[order]


@kernel
def _note(queries: Array, sketches: Array, history: Array, noted: Array, users: Counts) -> tuple[int, bool]:
    """Add queries to the history until a user is due to be learned again. Return how many, and whether one is."""
    for index in range(len(queries)):
        query = queries[index]
        if query["trace"]:
            continue
        history[noted[0] % len(history)] = sketches[index]
        noted[0] += 1
        user = users.rows[counts.claim(users, mix(query["user"], 0))]
        connection, source = query["connection"] >> np.uint64(12), query["source"] >> np.uint64(12)
        user[_SWITCHES] += user[_CONNECTION] != connection and user[_SOURCE] == source and not query["new_connection"]
        user[_SEEN], user[_CONNECTION], user[_SOURCE] = user[_SEEN] + 1, connection, source
        is_worthwhile = user[_SEEN] >= FEWEST or user[_SWITCHES] >= FEWEST_SWITCHES
        if is_worthwhile and user[_SEEN] >= max(user[_DUE], _FIRST_LESSON):
            growth = _GROWTH if user[_SEEN] < SAMPLE else _LATER_GROWTH
            user[_DUE] = min(user[_SEEN] * growth, user[_SEEN] + _LONGEST_BREAK)
            return index + 1, True
    return len(queries), False


@kernel
def _append(queries: Array, arrivals: Array, more_queries: Array, more_arrivals: Array) -> None:
    """NumPy takes far longer to assign one record."""
    for index in range(len(queries)):
        more_queries[index], more_arrivals[index] = queries[index], arrivals[index]
