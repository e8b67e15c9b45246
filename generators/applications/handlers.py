"""One made-up application: its request handlers and their transactions."""

import math
from dataclasses import dataclass
from itertools import accumulate, groupby
from operator import attrgetter
from random import Random

from generators.applications.entities import Entity, Request
from generators.applications.routines import Author, Routine, Statement
from generators.applications.visitors import Accounts, Visitor
from generators.chance import log_uniform, weighted

# What gets a transaction. "several" is any request of more than one statement, as in many services and benchmarks.
_TRANSACTIONS = {"none": 3, "writes": 3.5, "request": 3, "routine": 3.5, "mixed": 0.5, "several": 1.5}
# Queries are sent at once only outside a transaction.
_TRANSACTIONS_WITH_FAN_OUT = {"none": 3, "writes": 3, "mixed": 1}
RESET = "DISCARD ALL"

Parts = list[list[Statement]]


@dataclass(frozen=True)
class _Handler:
    home: Entity
    routines: list[tuple[Routine, float]]  # each with the chance that it runs
    checks_session: bool
    is_trivial: bool
    in_transaction: bool
    wait: float  # a steady slow step before its last routine, such as a call to another service


class Application:
    def __init__(self, rng: Random, *, databases: int, fan_out: bool) -> None:
        self._rng = rng
        author = Author(rng, databases=databases, fan_out=fan_out)
        self.is_one_loop = rng.random() < 0.06  # a benchmark, a queue's consumer or a batch job
        self._transactions = weighted(rng, _TRANSACTIONS_WITH_FAN_OUT if fan_out else _TRANSACTIONS)
        if self.is_one_loop and not fan_out and rng.random() < 0.8:
            self._transactions = "request"
        self._reads_end = rng.choice(("COMMIT", "ROLLBACK"))
        self._chatter = rng.choice(("",) * 8 + ("SELECT 1", "SET statement_timeout = 5000"))
        self._resets = rng.random() < 0.06
        self._accounts = Accounts(rng, author)
        middleware = rng.choices((author.owned, author.cached), k=rng.choice((0, 0, 0, 0, 1, 2, 4)))
        self._opening = [write(rng.choice(author.entities)) for write in middleware]
        self._closing = [author.write(rng.choice(author.entities))] * (rng.random() < 0.1)
        self._handlers = self._write_handlers(author)
        self._popularity = list(accumulate(rng.expovariate(1) + 0.1 for _ in self._handlers))
        self._workflow = rng.choice((0, 0, 0, 0.3, 0.6))  # how often one request leads to a certain other
        self._subjects = rng.choice((10, 100, 5000, 5000))
        self._visitors: dict[int, Visitor] = {}

    def request(self, client: int) -> tuple[str, list[Statement]]:
        """Give the kind and the statements of a client's next request."""
        rng, accounts = self._rng, self._accounts
        visitor = self._visitors[client] = accounts.next_visitor(self._visitors.get(client))
        if rng.random() < self._workflow:
            visitor.handler = (visitor.handler + 1) % len(self._handlers)
        else:
            visitor.handler = rng.choices(range(len(self._handlers)), cum_weights=self._popularity)[0]
            visitor.subject, visitor.rows = rng.randint(1, self._subjects), {}
        visitor.rows[accounts.account] = visitor.user
        request = Request(rng, visitor.user, visitor.session_key, visitor.subject, visitor.rows)
        if visitor.must_log_in and not self.is_one_loop:
            parts = [list(accounts.find(request)), _after(accounts.hashing, list(accounts.admit(request)))]
            return "login", self._with_chatter(self._in_transactions(parts, in_transaction=False))
        return f"handler{visitor.handler}", self._handle(self._handlers[visitor.handler], request)

    def _write_handlers(self, author: Author) -> list[_Handler]:
        rng = self._rng
        shared = [author.routine() for _ in range(round(log_uniform(rng, 3, 20)))]
        reuse, longest = math.sqrt(rng.random()), rng.choice((1, 2, 3, 3, 5, 8, 14))
        public, slow = rng.choice((0, 0, 0.3)), rng.choice((0, 0, 0, 0.1, 0.25))
        handlers = []
        for _ in range(1 if self.is_one_loop else round(log_uniform(rng, 2, 40))):
            home = rng.choice(author.entities)
            routines = [
                (
                    rng.choice(shared) if rng.random() < reuse else author.routine(home),
                    0.5 if place and rng.random() < 0.2 else 1,
                )
                for place in range(rng.randint(1, longest))
            ]
            is_trivial = rng.random() < 0.4 * (self._transactions == "several")
            handlers.append(
                _Handler(
                    home,
                    [(author.look_up(home), 1)] if is_trivial else routines,
                    checks_session=rng.random() >= public and not self.is_one_loop,
                    is_trivial=is_trivial,
                    in_transaction=rng.random() < 0.6,
                    wait=log_uniform(rng, 15, 500) * (rng.random() < slow),
                )
            )
        return handlers

    def _handle(self, handler: _Handler, request: Request) -> list[Statement]:
        request.row(handler.home)
        routines = [routine for routine, chance in handler.routines if self._rng.random() < chance]
        if handler.is_trivial:
            return list(routines[0](request))
        routines = [*self._accounts.check * handler.checks_session, *self._opening, *routines, *self._closing]
        parts = [part for routine in routines if (part := list(routine(request)))]
        if handler.wait and len(parts) > 1:
            parts[-1] = _after(handler.wait, parts[-1])
        return self._with_chatter(self._in_transactions(parts, in_transaction=handler.in_transaction)) if parts else []

    def _in_transactions(self, parts: Parts, *, in_transaction: bool) -> Parts:
        style = self._transactions
        if style in ("request", "several") or (style == "mixed" and in_transaction):
            return [self._wrapped([statement for part in parts for statement in part])]
        return [self._wrapped(p) if style == "routine" or (style == "writes" and _writes(p)) else p for p in parts]

    def _wrapped(self, statements: list[Statement]) -> list[Statement]:
        """Put each stretch of statements to one source in a transaction."""
        wrapped = []
        for source, stretch in groupby(statements, attrgetter("source")):
            first, *others = part = [s._replace(branch=0) if s.branch else s for s in stretch]
            end = Statement("COMMIT" if _writes(part) else self._reads_end, source, f"after {part[-1].site}")
            begin = Statement("BEGIN", source, f"before {first.site}", wait=first.wait)
            wrapped += [begin, first._replace(site="begun", wait=0), *others, end]
        return wrapped

    def _with_chatter(self, parts: Parts) -> list[Statement]:
        chatters_each = self._transactions == "routine" and self._resets
        statements = []
        for number, part in enumerate(parts):
            if self._chatter and (chatters_each or not number):
                statements.append(Statement(self._chatter, part[0].source, "chatter"))
            statements += part
        if self._resets and not chatters_each:
            statements.append(Statement(RESET, statements[-1].source, "reset"))
        return statements


def _after(wait: float, part: list[Statement]) -> list[Statement]:
    return [part[0]._replace(wait=wait), *part[1:]]


def _writes(part: list[Statement]) -> bool:
    return any(not statement.sql.startswith("SELECT") for statement in part)
