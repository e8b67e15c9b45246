"""Goals run at once: each is a process that pauses, takes a connection, sends a query and waits for its answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from random import Random
from typing import NamedTuple

from generators.simulation.events import Clock, Pool, Process, Waiting
from generators.simulation.host import Host
from generators.simulation.steps import Driver, Fan, Goal, Step
from generators.simulation.traffic import Traffic

_BREAK = 30  # think times
_LONGEST_QUEUE = 100  # past it, a server that cannot keep up turns arrivals away

NextGoal = Callable[[int], Goal | None]
"""Gives the next goal of the client with this number, or None when all goals are dealt."""


class Sent(NamedTuple):
    start: float
    session: int
    goal: int  # goals count from 0 as they arrive
    kind: str
    step: Step
    serves: Step  # the step itself or, for a ping or set-up, the step that the connection was taken for


@dataclass(slots=True)
class _Connection:
    session: int | None = None  # None while it is closed
    last_used: float = 0
    server: "_Connection | None" = None  # the one that pgbouncer has given it


Worker = defaultdict[str, _Connection]  # by source


@dataclass(slots=True)
class _Run:
    number: int
    kind: str
    process: int
    worker: Worker | None
    taken: set[str] = field(default_factory=set)  # the sources whose connection it has taken from its worker
    began: float | None = None


class Simulation:
    """Gives the queries of one log, in the order of their starts. Use it once."""

    def __init__(self, traffic: Traffic, driver: Driver, rng: Random) -> None:
        self._traffic, self._driver, self._rng = traffic, driver, rng
        self._clock = Clock()
        self._host = Host(traffic.load, driver.pause, rng)
        self._has_workers = traffic.connections in ("worker", "request")
        self._is_bounced = traffic.connections == "pgbouncer"
        self._keeps_open = traffic.connections not in ("request", "query")
        self._workers = Pool(self._clock, _new_worker, traffic.pool_size, rotates=rng.random() < 0.6)
        self._pools: dict[tuple[int | None, str], Pool[_Connection]] = {}
        # An event loop gives a connection back only as it turns to the answer, just before the request's next query.
        self._lingering = rng.choice((0, rng.random(), rng.uniform(0.8, 1)))
        self._thinks_exponentially = rng.random() < 0.6
        self._sessions = count(1)
        self._goals = 0
        self._spans = 0.0  # of all goals: as it was for those that ended, as planned for the others
        self._log: list[Sent] = []

    def serve(self, next_goal: NextGoal) -> list[Sent]:
        """Let the traffic's clients ask for goals until there are none."""
        if self._traffic.in_flight:
            self._clock.start(self._arrivals(next_goal, self._traffic.in_flight), 0)
        else:
            for client in range(self._traffic.clients):
                self._clock.start(self._client(next_goal, client), 0)
        return self._finish()

    def follow(self, timetable: Iterable[tuple[float, Goal]]) -> list[Sent]:
        """Start each goal at its time."""
        for time, goal in timetable:
            self._clock.start(self._goal(goal), time)
        return self._finish()

    def _finish(self) -> list[Sent]:
        self._clock.run()
        return sorted(self._log, key=attrgetter("start"))

    def _client(self, next_goal: NextGoal, client: int) -> Process:
        own_worker = None if self._traffic.pool_size else _new_worker()
        goal = next_goal(client)
        if goal and client:  # clients do not start in step
            yield self._rng.random() * (self._traffic.think_ms + goal.lead + goal.span())
        while goal:
            yield from self._goal(goal, own_worker)
            yield self._clock.now + self._think_time()
            goal = next_goal(client)

    def _think_time(self) -> float:
        rng = self._rng
        factor = rng.expovariate(1) if self._thinks_exponentially else rng.lognormvariate(-0.5, 1)
        return self._traffic.think_ms * factor * (_BREAK if rng.random() < self._traffic.breaks else 1)

    def _arrivals(self, next_goal: NextGoal, in_flight: float) -> Process:
        """A Poisson stream. By Little's law, its rate is `in_flight` over the mean span of a goal."""
        clock, rng = self._clock, self._rng
        idle, newcomers = list(range(self._traffic.clients)), count(self._traffic.clients)

        def visit(client: int, goal: Goal) -> Process:
            yield from self._goal(goal)
            idle.append(client)

        while True:
            if clock.queuing < _LONGEST_QUEUE:
                client = idle.pop(rng.randrange(len(idle))) if idle else next(newcomers)
                goal = next_goal(client)
                if goal is None:
                    return
                clock.start(visit(client, goal), clock.now)
                yield clock.now
            yield clock.now + rng.expovariate(in_flight) * self._spans / self._goals

    def _goal(self, goal: Goal, own_worker: Worker | None = None) -> Process:
        clock, planned = self._clock, goal.span() * (1 + self._traffic.load)
        run = _Run(self._goals, goal.kind, self._rng.randrange(self._traffic.processes), None)
        self._goals += 1
        self._spans += planned
        if self._has_workers:
            run.worker = (yield from self._workers.take()) if own_worker is None else own_worker
        yield self._host.after(clock.now, goal.lead)
        yield from self._steps(run, goal.steps)
        self._spans += clock.now - (run.began or 0) - planned
        if run.worker is not None and own_worker is None:
            self._workers.give_back(run.worker)

    def _steps(self, run: _Run, steps: Sequence[Step | Fan]) -> Process:
        clock = self._clock
        held: tuple[_Connection, Step] | None = None  # a connection, and the step that last used it
        for step in steps:
            if isinstance(step, Fan):
                if held:
                    self._leave(run, *held, clock.now)
                held = None
                yield from self._fan_out(run, step)
                continue
            due = self._host.after(clock.now, step.pause)
            if held and not (held[1].in_transaction or held[1].keeps_connection):
                self._leave(run, *held, due)
                held = None
            yield due
            connection = held[0] if held else (yield from self._take(run, step))
            yield from self._send(run, connection, step, step)
            held = connection, step
        if held:
            self._leave(run, *held, self._host.after(clock.now, self._driver.pause))

    def _fan_out(self, run: _Run, fan: Fan) -> Process:
        if self._has_workers:  # a worker has one connection to a source, so the branches take turns
            for steps in fan.branches:
                yield from self._steps(run, steps)
            return
        clock, parent, running = self._clock, self._clock.current, len(fan.branches)

        def branch(steps: list[Step]) -> Process:
            nonlocal running
            yield from self._steps(run, steps)
            running -= 1
            if not running:
                clock.start(parent, clock.now)

        for first, *others in fan.branches:
            yield self._host.after(clock.now, first.pause)
            clock.start(branch([first._replace(pause=0), *others]), clock.now)
        yield None

    def _take(self, run: _Run, step: Step) -> Waiting[_Connection]:
        """Get a connection for a step, and open or ping it."""
        clock, driver = self._clock, self._driver
        if run.worker is None:
            connection = yield from self._pool(run.process, step.source).take()
        else:
            connection = run.worker[step.source]
            if step.source in run.taken:
                return connection
            run.taken.add(step.source)
        chatter = driver.ping
        if not (self._keeps_open and connection.session and clock.now - connection.last_used <= self._traffic.idle_ms):
            connection.session, chatter = next(self._sessions), driver.set_up
            yield self._about(driver.connecting)
        for extra in chatter:
            yield from self._send(run, connection, extra, step)
            yield self._about(extra.pause)
        return connection

    def _send(self, run: _Run, connection: _Connection, step: Step, serves: Step) -> Process:
        clock = self._clock
        if self._is_bounced and not connection.server:
            connection.server = yield from self._pool(None, serves.source).take()
        used = connection.server or connection
        used.session = used.session or next(self._sessions)
        if run.began is None:
            run.began = clock.now
        self._log.append(Sent(clock.now, used.session, run.number, run.kind, step, serves))
        yield clock.now + step.duration
        connection.last_used = clock.now
        if not step.in_transaction:
            self._free_server(connection, serves.source)

    def _leave(self, run: _Run, connection: _Connection, last: Step, latest: float) -> None:
        """Give a connection back to its pool, at some time from now to `latest`."""
        self._free_server(connection, last.source)
        if run.worker is not None:
            return

        def give_back() -> Process:
            self._pool(run.process, last.source).give_back(connection)
            yield None

        is_late = self._rng.random() < self._lingering
        self._clock.start(give_back(), latest if is_late else self._rng.uniform(self._clock.now, latest))

    def _free_server(self, connection: _Connection, source: str) -> None:
        if connection.server:
            self._pool(None, source).give_back(connection.server)
            connection.server = None

    def _pool(self, process: int | None, source: str) -> Pool[_Connection]:
        """The pool of one of the application's processes or, for None, that of pgbouncer."""
        if (process, source) not in self._pools:
            size = None if self._is_bounced and process is not None else self._traffic.pool_size
            rotates = self._traffic.connections == "fifo"
            self._pools[process, source] = Pool(self._clock, _Connection, size, rotates=rotates)
        return self._pools[process, source]

    def _about(self, pause: float) -> float:
        return self._host.after(self._clock.now, pause * self._rng.lognormvariate(0, 0.3))


def _new_worker() -> Worker:
    return defaultdict(_Connection)
