"""Cut a slice from a server's log and give each of its statements a goal, with no marker statements."""

import bisect
import re
import socket
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from generators.recording.postgres import Server

# Not goalseg's reader: truth must not depend on the code that it judges.
STATEMENT = re.compile(
    rb"\S+ \S+ UTC \[(?P<session>\d+)\] (?P<user>\w+)@\w+ LOG:  duration: \S+ ms  (?:statement|execute \S+): "
)
_FAILURE = re.compile(rb"^\S+ \S+ UTC \[\d+\] \S+ (?:ERROR|FATAL):.*", re.MULTILINE)


@dataclass(frozen=True)
class Statement:
    line: int
    offset: int
    user: str
    session: str


@dataclass(frozen=True)
class Truth:
    line: int
    goal: str
    kind: str
    user: str
    session: str


@dataclass(frozen=True)
class Recording:
    log: bytes
    truth: list[Truth]


def statements(log: bytes) -> Iterator[Statement]:
    """Each simple statement and each execute, in file order. Lines count from 1."""
    offset = 0
    for number, line in enumerate(log.split(b"\n"), 1):
        if match := STATEMENT.match(line):
            yield Statement(number, offset, user=match["user"].decode(), session=match["session"].decode())
        offset += len(line) + 1


class Recorder:
    """Records from its creation on. A statement belongs to the goal that its actor began last.

    The log's size orders goals and statements exactly, since a backend logs a statement before it tells the client
    that it is ready for the next.
    """

    def __init__(self, server: Server) -> None:
        self._log = server.log
        self._start = self._log.stat().st_size
        self._begun: dict[str, list[tuple[int, str]]] = defaultdict(list)

    def begin(self, actor: str, kind: str) -> None:
        self._begun[actor].append((self._log.stat().st_size - self._start, kind))

    def finish(self, actor_of: Callable[[Statement], str] = attrgetter("user")) -> Recording:
        log = self._log.read_bytes()[self._start :]
        check(log)
        goals: dict[tuple[str, int], str] = {}
        truth = []
        for statement in statements(log):
            actor = actor_of(statement)
            begun = self._begun[actor]
            position = bisect.bisect_right(begun, statement.offset, key=lambda goal: goal[0]) - 1
            if position < 0:
                raise RuntimeError(f"no goal accounts for {statement}")
            goal = goals.setdefault((actor, position), f"g{len(goals) + 1:04}")
            truth.append(Truth(statement.line, goal, begun[position][1], statement.user, statement.session))
        return Recording(log, truth)


def check(log: bytes) -> None:
    """Refuse a log in which a statement failed on PostgreSQL, or which tells of this machine."""
    # A failed statement has no duration line, so it would be missing from the truth.
    if failure := _FAILURE.search(log):
        raise RuntimeError(f"a statement failed: {failure[0].decode()}")
    for private in (tempfile.gettempdir(), socket.gethostname()):
        if re.search(rf"(?<!\w){re.escape(private)}\b".encode(), log):
            raise RuntimeError(f"the log reveals {private!r}")
