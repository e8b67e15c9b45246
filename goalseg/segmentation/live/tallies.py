"""From the engine's records to events. A goal's figures are added up as its queries become final."""

import math
from collections.abc import Iterable
from datetime import timedelta
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec
import polars as pl

from goalseg.compiled import Array
from goalseg.features.records import NO_TIME
from goalseg.logs import query_texts
from goalseg.logs.binding import query_text
from goalseg.logs.columns import WORK_TAGS
from goalseg.logs.context import Row
from goalseg.logs.single import EPOCH
from goalseg.logs.tags import work_tag, work_tags
from goalseg.segmentation.labels import LABELS
from goalseg.segmentation.live.events import FINAL, GOAL_CLOSED, Event, Final, GoalClosed, Labelled, Relabelled

_CLASSES = (Labelled, Relabelled, Final)
_MOST_SHAPES = 1000  # of one goal, which may never end
_DECIMALS = 9


# Of a query: its start, user, duration, cost and work tag, and the words of that tag which it holds as strings.
Facts = tuple[int, str | None, float | None, float | None, str | None, str | None]


class Tally(msgspec.Struct, array_like=True, gc=False):
    """A goal's final queries."""

    start: int
    user: str | None
    queries: int = 0
    duration_ms: float | None = None
    cost: float | None = None
    tag: str | None = None
    quoted: str | None = None
    shapes: dict[int, bool] = {}  # by key, in order of first use: whether it came again


class TallyState(msgspec.Struct):
    expected: dict[int, Facts] = {}  # by index, until the query is final
    open: dict[int, Tally] = {}  # by goal


class Tallies:
    def __init__(self, state: TallyState) -> None:
        self.state = state
        self.closed: dict[int, Tally] = {}  # by the sequence of their events, until someone clears it

    def expect(self, indexes: Iterable[int], facts: list[Facts]) -> None:
        self.state.expected.update(zip(indexes, facts, strict=True))

    def as_objects(self, records: Array, first_sequence: int, shape_keys: Array) -> list[Event]:
        events: list[Event] = []
        for sequence, (kind, label, shape, index, goal, queries) in enumerate(records.tolist(), first_sequence):
            if kind == GOAL_CLOSED:
                events.append(self._close(GoalClosed(sequence, index, LABELS[label], goal, queries)))
                continue
            events.append(_CLASSES[kind](sequence, index, LABELS[label], goal))
            if kind == FINAL and (facts := self.state.expected.pop(index, None)):
                self._add(goal, facts, shape_keys.item(shape))
        return events

    def _add(self, goal: int, facts: Facts, shape: int) -> None:
        start, user, duration, cost, tag, quoted = facts
        tally = self.state.open.get(goal) or self.state.open.setdefault(goal, Tally(start, user))
        tally.queries += 1
        if duration is not None:
            tally.duration_ms = (tally.duration_ms or 0) + duration
        if cost is not None:
            tally.cost = (tally.cost or 0) + cost
        if tag:
            tally.tag = tally.tag or tag
            if quoted and tag == tally.tag and quoted not in (tally.quoted or ""):
                tally.quoted = (tally.quoted or "") + quoted
        if len(tally.shapes) < _MOST_SHAPES:
            tally.shapes[shape] = shape in tally.shapes

    def _close(self, event: GoalClosed) -> GoalClosed:
        tally = self.state.open.pop(event.goal, None)
        if tally is None or tally.queries != event.queries:  # it began under a checkpoint that kept no figures
            return event
        self.closed[event.sequence] = tally
        return msgspec.structs.replace(
            event,
            time=None if tally.start == NO_TIME else EPOCH + timedelta(microseconds=tally.start),
            user=tally.user,
            duration_ms=tally.duration_ms and round(tally.duration_ms, _DECIMALS),
            cost=tally.cost and round(tally.cost, _DECIMALS),
        )


def facts_of(table: pl.DataFrame, starts: Array, cost: str) -> list[Facts]:
    def column(name: str) -> Iterable[Any]:
        return table[name].to_list() if name in table else repeat(None)

    durations = column("duration_ms")
    costs = durations if cost == "duration_ms" else map(amount_of, column(cost))
    tags = work_tags(table).to_list() if any(name in table for name in WORK_TAGS) else repeat(None)
    quoted = map(_quoted, tags, query_texts(table)) if "route" in table else repeat(None)
    return list(zip(starts.tolist(), column("user"), durations, costs, tags, quoted, strict=False))


def facts_of_row(row: Row, start: int, cost: str) -> Facts:
    tag = work_tag(row)
    quoted = _quoted(tag, query_text(row)) if "route" in row else None
    return start, row.get("user"), row.get("duration_ms"), amount_of(row.get(cost)), tag, quoted


def amount_of(value: Any) -> float | None:
    """A cost that is no number is unknown, since one bad query must not end a stream."""
    try:
        return number if value is not None and math.isfinite(number := float(value)) else None
    except (TypeError, ValueError):
        return None


def _quoted(tag: str | None, text: str | None) -> str | None:
    return "".join(word for word in _as_strings(tag) if word in text) or None if tag and text else None


@lru_cache(maxsize=4096)
def _as_strings(tag: str) -> list[str]:
    return [f"'{word}'" for word in tag.split("/") if word]
