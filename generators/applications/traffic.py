"""One made-up application at work: requests, their transactions, and the time between statements."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import count
from random import Random
from typing import Any

from generators.applications.routines import Author, Routine, Statement
from generators.timing import FIRST_DAY

# What gets a transaction. "several" is any request of more than one statement, as in many services and benchmarks.
_TRANSACTIONS = {"none": 2, "writes": 2.5, "request": 3, "routine": 4.5, "mixed": 0.5, "several": 1.5}
_CONNECTIONS = {"one": 5, "per transaction": 2, "per request": 1.5, "per statement": 0.5}


def application_log(seed: int, statements: int) -> list[dict[str, Any]]:
    """At least this many statements of one application, in whole requests and in the input format."""
    rng = Random(f"application {seed}")
    application = _Application(rng)
    pace = _Pace(rng, saturated=rng.random() < (0.7 if application.is_one_loop else 0.1))
    connecting = _draw(rng, _CONNECTIONS)
    pool, session, clock = rng.randint(2, 5), 0, 0.0
    log: list[dict[str, Any]] = []
    for goal, (handler, request) in enumerate(application.requests()):
        clock += pace.thinking(handler)
        is_open = False
        for position, (sql, source, site, label, rows) in enumerate(request):
            switches = {"per transaction": not is_open, "per request": not position, "per statement": not is_open}
            session += switches.get(connecting, False) and (connecting != "per transaction" or rng.random() < 0.6)
            is_open = sql == "BEGIN" or (is_open and sql not in ("COMMIT", "ROLLBACK"))
            clock += pace.working(site)
            duration = round(pace.base * rng.lognormvariate(-1.2, 0.8), 3)
            log.append(
                {
                    "sql": sql,
                    "dialect": "postgres",
                    "user": f"application{seed}",
                    "source": source,
                    "session": str(session if connecting == "per request" else session % pool),
                    "time": (FIRST_DAY + timedelta(milliseconds=clock)).isoformat(timespec="microseconds"),
                    "duration_ms": duration,
                    "rows": rows or [],
                    "goal": goal,
                    "label": label if position else "Initial",
                }
            )
            clock += duration
        if len(log) >= statements:
            break
    return log


class _Application:
    def __init__(self, rng: Random) -> None:
        self._rng = rng
        author = Author(rng)
        self.is_one_loop = rng.random() < 0.06  # a benchmark, a queue's consumer or a batch job
        self._transactions = "request" if self.is_one_loop and rng.random() < 0.8 else _draw(rng, _TRANSACTIONS)
        self._reads_end = rng.choice(("COMMIT", "ROLLBACK"))
        self._chatter = rng.choice(("", "", "", "", "SELECT 1", "SET statement_timeout = 5000"))
        self._resets = rng.random() < 0.08
        self._opening = [author.look_up(rng.choice(author.entities)) for _ in range(rng.choice((0, 0, 0, 0, 1, 2, 4)))]
        self._closing = [author.write(rng.choice(author.entities))] * (rng.random() < 0.1)
        shared = [author.routine() for _ in range(round(_log_uniform(rng, 3, 20)))]
        reuse, longest = math.sqrt(rng.random()), rng.choice((1, 2, 3, 3, 5, 8))
        self._handlers = [
            [
                (rng.choice(shared) if rng.random() < reuse else author.routine(), rng.choice((1, 1, 1, 1, 0.5)))
                for _ in range(rng.randint(1, longest))
            ]
            for _ in range(1 if self.is_one_loop else round(_log_uniform(rng, 2, 40)))
        ]
        self._popularity = [rng.expovariate(1) + 0.1 for _ in self._handlers]
        self._look_ups = [author.look_up(rng.choice(author.entities)) for _ in self._handlers]
        self._is_trivial = [rng.random() < 0.4 * (self._transactions == "several") for _ in self._handlers]
        self._in_transaction = [rng.random() < 0.6 for _ in self._handlers]
        self._workflow = rng.choice((0, 0, 0, 0.3, 0.6))  # how often one request leads to a certain other
        self._ids = rng.choice((10, 100, 5000))

    def requests(self) -> Iterator[tuple[int, list[Statement]]]:
        rng, handler, subject = self._rng, 0, 1
        for _ in count():
            if rng.random() < self._workflow:
                handler = (handler + 1) % len(self._handlers)
            else:
                handler = rng.choices(range(len(self._handlers)), self._popularity)[0]
                subject = rng.randint(1, self._ids)
            yield handler, self._request(handler, subject)

    def _request(self, handler: int, subject: int) -> list[Statement]:
        rng, user = self._rng, self._rng.randint(1, 5)
        steps = enumerate(self._handlers[handler])
        routines: list[Routine] = [routine for step, (routine, chance) in steps if not step or rng.random() < chance]
        parts = [list(routine(rng, user)) for routine in self._opening]
        parts += [list(routine(rng, subject)) for routine in (*routines, *self._closing)]
        style = self._transactions
        if self._is_trivial[handler]:
            return list(self._look_ups[handler](rng, subject))
        if style in ("request", "several") or (style == "mixed" and self._in_transaction[handler]):
            parts = [self._wrapped([statement for part in parts for statement in part])]
        elif style != "mixed":
            parts = [self._wrapped(p) if style == "routine" or (style == "writes" and _writes(p)) else p for p in parts]
        pings_each = style == "routine" and self._resets
        statements = []
        for number, part in enumerate(parts):
            pings = self._chatter and (pings_each or not number)
            statements += [part[0]._replace(sql=self._chatter, label="Subgoal", rows=None), *part] if pings else part
        if self._resets and not pings_each:
            statements.append(Statement("DISCARD ALL", statements[-1].source, "reset"))
        return statements

    def _wrapped(self, part: list[Statement]) -> list[Statement]:
        if len({statement.source for statement in part}) > 1:
            return part
        begin, end = (
            Statement("BEGIN", part[0].source, f"before {part[0].site}"),
            "COMMIT" if _writes(part) else self._reads_end,
        )
        return [
            begin,
            part[0]._replace(site="begun"),
            *part[1:],
            Statement(end, part[0].source, f"after {part[-1].site}"),
        ]


class _Pace:
    """Milliseconds. Each site in the code has a usual pause; a few, such as rendering a page, are slow."""

    def __init__(self, rng: Random, *, saturated: bool) -> None:
        self._rng = rng
        self.base = _log_uniform(rng, 0.03, 4)
        spread, slow_share = rng.uniform(0.3, 0.9), rng.choice((0, 0.03, 0.08, 0.15))
        self._usual: defaultdict[object, float] = defaultdict(
            lambda: self.base * rng.lognormvariate(0, spread) * (rng.uniform(4, 15) if rng.random() < slow_share else 1)
        )
        self._noise, self._stalls = rng.uniform(0.1, 0.5), rng.choice((0, 0.002, 0.01))
        self._overhead = _log_uniform(rng, 0.05 if saturated else 0.3, 8)
        ratio = _log_uniform(rng, 3, 50) if rng.random() < 0.67 else _log_uniform(rng, 50, 20_000)
        self._think = 0 if saturated else self.base * ratio
        self._exponential = rng.random() < 0.6
        self._breaks = rng.choice(((0, 1), (0, 1), (0, 1), (0.01, 50), (0.05, 50), (0.15, 10)))  # how often, how long

    def working(self, site: object) -> float:
        stall = self.base * self._rng.uniform(3, 30) if self._rng.random() < self._stalls else 0
        return self._usual[site] * self._rng.lognormvariate(0, self._noise) + stall

    def thinking(self, handler: int) -> float:
        rng = self._rng
        think = self._think * (rng.expovariate(1) if self._exponential else rng.lognormvariate(0, 1))
        return think * (self._breaks[1] if rng.random() < self._breaks[0] else 1) + self._overhead * self.working(
            handler
        )


def _writes(part: list[Statement]) -> bool:
    return any(not statement.sql.startswith("SELECT") for statement in part)


def _draw(rng: Random, weights: dict[str, float]) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]


def _log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
