"""From a recorded table to the goals that its client ran. A step's `query` is its row in the table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from statistics import fmean, median
from typing import NamedTuple

import polars as pl

from generators.simulation import Driver, Fan, Goal, Step
from goalseg.errors import InputError
from goalseg.sql.analysis import describe, templates
from goalseg.sql.shape import Kind, Shape

_SHORTEST_PAUSE = 0.005
_CONNECTING = 3.0
_shape = cache(describe)


class Script(NamedTuple):
    goals: list[Goal]
    driver: Driver
    connects_itself: bool  # each goal opens connections of its own, and their set-up is among its steps


@dataclass(slots=True)
class _Query:
    row: int
    goal: object
    session: object
    source: str
    shape: Shape
    duration: float
    end: float
    in_transaction: bool = False
    keeps_connection: bool = False

    @property
    def start(self) -> float:
        return self.end - self.duration


def read_script(table: pl.DataFrame) -> Script:
    queries, is_cut = _queries(table)
    sessions = _grouped(queries, "session")
    goals_served = [len({query.goal for query in session}) for session in sessions]
    connects_itself = 2 * goals_served.count(1) > max(table["goal"].n_unique(), len(sessions))
    set_up = set() if connects_itself else _set_up_shapes(sessions, _grouped(queries, "goal"))
    goals, pauses = [], []
    recorded = _grouped([query for query in queries if query.shape.text not in set_up], "goal")
    if is_cut:
        _spread(recorded)
    for goal in recorded:
        _keep_apart(goal)
        goals.append(Goal("", _steps(_holds(goal, whole_sessions=connects_itself))))
        pauses += [after.start - before.end for before, after in pairwise(goal) if after.start > before.end]
    pause = median(pauses or [1.0])
    opening = max(([query for query in session if query.shape.text in set_up] for session in sessions), key=len)
    steps = [Step(pause, query.duration, query.source, query.row) for query in opening]
    return Script(goals, Driver(pause, 0 if connects_itself else _CONNECTING, steps), connects_itself)


def _queries(table: pl.DataFrame) -> tuple[list[_Query], bool]:
    """Give the table's queries, and whether the stamps of their ends were cut to milliseconds."""
    for name in ("sql", "time", "goal"):
        if table.is_empty() or name not in table.columns or table[name].has_nulls():
            raise InputError(f"a replay needs queries that each have a `{name}`")

    def column(name: str, otherwise: object) -> pl.Expr:
        return pl.col(name).fill_null(otherwise) if name in table.columns else pl.lit(otherwise).alias(name)

    duration, source = column("duration_ms", 0.0), column("source", "")
    end = pl.col("time").dt.epoch("us") + (duration * 1000).round().cast(pl.Int64)
    is_cut, has_no_pauses = table.select(
        [((end + 1) % unit <= 2).mean().gt(0.9).alias(str(unit)) for unit in (1000, 1_000_000)]
    ).row(0)
    if has_no_pauses:
        raise InputError("a replay needs stamps finer than whole seconds")
    dialect = table.select(column("dialect", "postgres").first()).item()
    shapes = [_shape(text, template, dialect) for text, template in templates(table["sql"].to_list(), dialect)]
    fields = table.select("goal", column("session", ""), source, duration, end=(end - end.min()) / 1000)
    return [
        _Query(row, goal, session or source, source, shapes[row], duration, end)
        for row, (goal, session, source, duration, end) in enumerate(fields.iter_rows())
    ], is_cut


def _grouped(queries: Sequence[_Query], field: str) -> list[list[_Query]]:
    groups = defaultdict(list)
    for query in queries:
        groups[getattr(query, field)].append(query)
    return list(groups.values())


def _set_up_shapes(sessions: list[list[_Query]], goals: list[list[_Query]]) -> set[str]:
    """Find the driver's chatter that opens most connections, is never sent again and is no goal of its own."""
    opened: defaultdict[str, int] = defaultdict(int)
    idle_goals = [goal for goal in goals if all(query.shape.kind == Kind.CHATTER for query in goal)]
    others = {query.shape.text for goal in idle_goals for query in goal}
    for session in sessions:
        seen: set[str] = set()
        for query in session:
            if query.shape.kind != Kind.CHATTER or query.shape.text in seen:
                break
            seen.add(query.shape.text)
            opened[query.shape.text] += 1
        others.update(query.shape.text for query in session[len(seen) :])
    return {text for text, times in opened.items() if 2 * times > len(sessions)} - others


def _spread(goals: list[list[_Query]]) -> None:
    """Estimate where in its millisecond each query ended.

    Those of one stamp lie evenly over it. A quick application leaves room to spare, before a goal and after it.
    """
    close = [(before, after) for goal in goals for before, after in pairwise(goal) if after.end - before.end < 1.5]
    is_quick = bool(close) and fmean(after.end - before.end for before, after in close) < 0.5
    widest = max(fmean(after.start - before.end for before, after in close), _SHORTEST_PAUSE) if is_quick else 1
    for goal in goals:
        stamps = [list(group) for _, group in groupby(goal, lambda query: round(query.end))]
        for stamped in stamps:
            taken = [0, *(after.duration * (after.session == before.session) for before, after in pairwise(stamped))]
            free = max(1 - sum(taken), 0)
            gap = min(free / (len(stamped) + 1), widest)
            spare = free - gap * (len(stamped) - 1)
            margin = gap / 2 if is_quick else spare / 2
            offset = spare - margin if stamped is stamps[0] else margin if stamped is stamps[-1] else spare / 2
            for query, time in zip(stamped, taken, strict=True):
                query.end += offset + time
                offset += time + gap


def _keep_apart(goal: list[_Query]) -> None:
    """Put off any query that seems to start before the one before it on its connection has ended."""
    for session in _grouped(goal, "session"):
        for before, after in pairwise(session):
            after.end = max(after.end, before.end + _SHORTEST_PAUSE + after.duration)


def _holds(goal: list[_Query], *, whole_sessions: bool) -> list[list[_Query]]:
    """Cut a goal into the stretches for which it must keep a connection, in the order of their starts."""
    for before, after in pairwise(goal):
        before.keeps_connection = before.shape.kind == Kind.CHATTER and before.session == after.session
    holds: list[list[_Query]] = []
    for session in _grouped(goal, "session"):
        is_open, cursors, is_held = False, 0, False
        for query in session:
            if not is_held:
                holds.append([])
            holds[-1].append(query)
            is_open = is_open if query.shape.leaves_open is None else query.shape.leaves_open
            cursors = max(cursors + query.shape.text.startswith("declare") - query.shape.text.startswith("close"), 0)
            is_last = query is session[-1]
            query.in_transaction = (is_open or cursors > 0) and not is_last
            query.keeps_connection = (query.keeps_connection or whole_sessions) and not is_last
            is_held = query.in_transaction or query.keeps_connection
    return sorted(holds, key=lambda hold: hold[0].start)


def _steps(holds: list[list[_Query]]) -> list[Step | Fan]:
    """Holds that overlap become a fan, with a branch for each connection."""
    together: list[list[_Query]] = []
    end = float("-inf")
    for hold in holds:
        if hold[0].start >= end:
            together.append([])
        together[-1] += hold
        end = max(end, hold[-1].end)
    steps: list[Step | Fan] = []
    end = holds[0][0].start
    for queries in together:
        sessions = _grouped(queries, "session")
        origins = [end, *(session[0].start for session in sessions[:-1])]
        branches = [_branch(session, origin) for session, origin in zip(sessions, origins, strict=True)]
        steps += branches[0] if len(branches) == 1 else [Fan(branches)]
        end = max(query.end for query in queries)
    return steps


def _branch(queries: list[_Query], origin: float) -> list[Step]:
    ends = [origin, *(query.end for query in queries[:-1])]
    return [
        Step(query.start - end, query.duration, query.source, query.row, query.in_transaction, query.keeps_connection)
        for query, end in zip(queries, ends, strict=True)
    ]
