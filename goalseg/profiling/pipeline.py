"""From logs or documents to a profile for each pane: what `goalseg profile` does."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Unpack, cast

import msgspec
import polars as pl

from goalseg.errors import InputError
from goalseg.grouping.table import GoalTable, read_goals
from goalseg.logs import Account, Inputs
from goalseg.logs.inputs import name_of
from goalseg.options import Options
from goalseg.profiling.documents import MALFORMED, key_paths, read_documents
from goalseg.profiling.goals import closed_goals
from goalseg.profiling.lines import paths_of
from goalseg.profiling.panes import Pane
from goalseg.profiling.profiler import PERIOD, Profiler

Documents = str | os.PathLike[str] | Iterable[str | os.PathLike[str] | Mapping[str, Any]]

_PANES_A_LOG = 30
_SHORTEST_PERIOD = 10
_NAMES = pl.List(pl.String)
_CLUSTER: dict[str, Any] = {"id": pl.Int64, "size": pl.Int64, "scattering": pl.Float64, "attributes": _NAMES}
_CHANGE: dict[str, Any] = {"kind": pl.String, "cluster": pl.Int64, "attributes": _NAMES, "other": pl.Int64}
_COLUMNS = pl.Schema(
    {
        "pane": pl.Int64(),
        "seen": pl.Int64(),
        "size": pl.Int64(),
        "clusters": pl.List(pl.Struct({**_CLUSTER, "shares": pl.List(pl.Float64)})),
        "silhouette": pl.Float64(),
        "changes": pl.List(pl.Struct({**_CHANGE, "gained": _NAMES, "lost": _NAMES})),
        "reclustered": pl.Boolean(),
    }
)


def profile(
    inputs: Inputs | Documents,
    *,
    of: Literal["goals", "documents"] = "goals",
    window: int | None = None,
    period: int | None = None,
    max_clusters: int = 20,
    **options: Unpack[Options],
) -> pl.DataFrame:
    """Cluster the schemas in a sliding window. The result has one row a pane, with the fields of `Pane`.

    Goals come from logs, as for `segment`. Documents come from JSON files, or are given as dictionaries.

    >>> panes = profile([{"url": "/"}] * 4 + [{"sensor": {"id": 1}}] * 4, of="documents", window=8, period=4)
    >>> [(change["kind"], change["attributes"]) for change in panes["changes"][1]]
    [('appeared', ['sensor.id'])]
    """
    return profile_inputs(inputs, of, options, window=window, period=period, max_clusters=max_clusters).frame()


@dataclass(frozen=True)
class Profile:
    unit: str  # what a schema is of: `goal` or `document`
    window: int
    period: int
    panes: list[Pane]
    times: list[datetime | None]  # by pane: when its last goal ended
    account: list[str]  # what was read and left out, for standard error

    def frame(self) -> pl.DataFrame:
        frame = pl.DataFrame(msgspec.to_builtins(self.panes), schema=_COLUMNS)
        return frame.with_columns(time=pl.Series(self.times)) if any(self.times) else frame


def profile_inputs(
    inputs: Inputs | Documents, of: str, options: Options, *, window: int | None, period: int | None, max_clusters: int
) -> Profile:
    profiler = Profiler(window=window, period=period, max_clusters=max_clusters)  # refuses bad sizes before any reading
    if of == "documents":
        refuse_log_options(options, of)
        return _profile_documents(cast(Documents, inputs), profiler)
    if of != "goals":
        raise InputError(f"a profile is of goals or documents, not {of!r}")
    table = read_goals(cast(Inputs, inputs), options)
    found = profile_goals(table, window=window, period=period, max_clusters=max_clusters)
    found.account[:0] = table.account()
    return found


def profile_goals(
    table: GoalTable, *, window: int | None = None, period: int | None = None, max_clusters: int = 20
) -> Profile:
    """Profile the goals of a decoded log. Unless told otherwise, a short log gets shorter panes."""
    goals = closed_goals(table)
    if window is None and period is None:
        period = min(max(len(goals.schemas) // _PANES_A_LOG, _SHORTEST_PERIOD), PERIOD)
    profiler = Profiler(window=window, period=period, max_clusters=max_clusters)
    panes = list(filter(None, [*map(profiler.take, goals.schemas), profiler.close()]))
    account = [f"goals profiled: {len(goals.schemas):,}; left out, as they name no table: {goals.without_table:,}"]
    times = [goals.times[pane.seen - 1] for pane in panes]
    return Profile("goal", profiler.state.window, profiler.state.period, panes, times, account)


def panes_of(schemas: Iterable[Iterable[str]], profiler: Profiler) -> Iterator[Pane]:
    yield from filter(None, map(profiler.update, schemas))
    if last := profiler.close():
        yield last


def refuse_log_options(options: Mapping[str, object], of: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"the option {name!r} is for query logs, not for {of}")


def _profile_documents(inputs: Documents, profiler: Profiler) -> Profile:
    account = Account()
    files: list[str] = []
    panes = list(panes_of(map(key_paths, _documents(inputs, account, files)), profiler))
    if not panes:
        malformed = account.tallies.get(MALFORMED)
        if malformed:
            raise InputError("found no JSON object; for a query log, use --of goals", malformed.file, malformed.line)
        raise InputError("there are no documents", ", ".join(map(name_of, files)) or None)
    lines = [
        f"documents profiled: {panes[-1].seen:,}",
        *(f"{what}: {tally}." for what, tally in account.tallies.items()),
    ]
    return Profile("document", profiler.state.window, profiler.state.period, panes, [None] * len(panes), lines)


def _documents(inputs: Documents, account: Account, files: list[str]) -> Iterator[Mapping[str, Any]]:
    """`files` collects the names of the files read."""
    for number, given in enumerate([inputs] if isinstance(inputs, str | os.PathLike | Mapping) else inputs, 1):
        if isinstance(given, Mapping):
            yield given
        elif isinstance(given, str | os.PathLike):
            for file in paths_of(given):
                files.append(file)
                yield from read_documents(file, account)
        else:
            account.count(1, "the documents given", number, MALFORMED)
