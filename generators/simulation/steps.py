"""A goal as its client means to run it, before it meets other goals."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Step(NamedTuple):
    """One query, sent `pause` after the answer to the one before."""

    pause: float
    duration: float
    source: str
    query: Any  # the simulation hands it back unread
    in_transaction: bool = False  # a transaction is open after it
    keeps_connection: bool = False  # as a ping does: the application does not give the connection back after it


class Fan(NamedTuple):
    """Branches that run at once. A branch's first pause counts from the start of the branch before it."""

    branches: list[list[Step]]


class Goal(NamedTuple):
    kind: str
    steps: Sequence[Step | Fan]
    lead: float = 0  # the work between a request's arrival and its first step

    def queries(self) -> int:
        return sum(sum(map(len, step.branches)) if isinstance(step, Fan) else 1 for step in self.steps)

    def span(self) -> float:
        """Give the time that its steps take when nothing delays them."""
        return _span(self.steps)


class Driver(NamedTuple):
    """What the database's client library adds to the application's own queries."""

    pause: float  # a usual pause between two queries, which also sets the length of a loaded host's stalls
    connecting: float = 0  # the time that opening a connection takes
    set_up: Sequence[Step] = ()  # sent on each new connection; here, and in a ping, a pause follows its step
    ping: Sequence[Step] = ()  # sent whenever an old connection is taken up again


def _span(steps: Sequence[Step | Fan]) -> float:
    clock = 0.0
    for step in steps:
        if isinstance(step, Step):
            clock += step.pause + step.duration
            continue
        launch = clock
        for branch in step.branches:
            clock = max(clock, launch + _span(branch))
            launch += branch[0].pause
    return clock
