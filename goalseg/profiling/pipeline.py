"""From logs or documents to a profile for each pane: what `goalseg profile` does."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Unpack, cast

import msgspec
import polars as pl

from goalseg.errors import InputError
from goalseg.grouping.table import GoalTable, read_goals, total
from goalseg.logs import Account, Inputs
from goalseg.logs.inputs import files_in, name_of
from goalseg.options import GoalOptions, ProfileOptions, among, checked, documented, refuse
from goalseg.profiling.documents import MALFORMED, key_paths, read_documents
from goalseg.profiling.goal_schemas import closed_goals, schemas_of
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


@documented(ProfileOptions)
def profile(inputs: Inputs | Documents, **options: Unpack[ProfileOptions]) -> pl.DataFrame:
    """Cluster the schemas in a sliding window. The result has one row a pane, with the fields of `Pane`.

    Goals come from logs, as for `segment`. Their panes also have `tasks`: the totals of the pane's own goals.
    Documents come from JSON files, or are given as dictionaries.

    >>> panes = profile([{"url": "/"}] * 4 + [{"sensor": {"id": 1}}] * 4, of="documents", window=8, period=4)
    >>> [(change["kind"], change["attributes"]) for change in panes["changes"][1]]
    [('appeared', ['sensor.id'])]
    """
    return profile_inputs(inputs, checked(ProfileOptions, options)).frame()


@dataclass(frozen=True)
class Profile:
    unit: str  # what a schema is of: `goal` or `document`
    window: int
    period: int
    panes: list[Pane]
    times: list[datetime | None]  # by pane: when its last goal ended
    account: list[str]  # what was read and left out, for standard error
    tasks: pl.DataFrame | None = None  # the totals of each `pane` and `task`, the costliest first

    def frame(self) -> pl.DataFrame:
        frame = pl.DataFrame(msgspec.to_builtins(self.panes), schema=_COLUMNS)
        if self.tasks is not None:
            listed = self.tasks.group_by("pane").agg(tasks=pl.struct(pl.exclude("pane")))
            frame = frame.join(listed, on="pane", how="left", maintain_order="left")
        return frame.with_columns(time=pl.Series(self.times)) if any(self.times) else frame


def profile_inputs(inputs: Inputs | Documents, options: ProfileOptions) -> Profile:
    profiler = _profiler(options, options["period"])  # refuses bad sizes before any reading
    if options["of"] == "documents":
        refuse(among(GoalOptions, options), "documents")
        return _profile_documents(cast(Documents, inputs), profiler)
    return _profile_goals(read_goals(cast(Inputs, inputs), options), options)


def _profiler(options: ProfileOptions, period: int | None) -> Profiler:
    return Profiler(window=options["window"], period=period, max_clusters=options["max_clusters"])


def _profile_goals(goals: GoalTable, options: ProfileOptions) -> Profile:
    """Unless told otherwise, a short log gets shorter panes."""
    closed, by_goal = closed_goals(goals), schemas_of(goals)
    schemas = [by_goal[number] for number in closed["number"]]
    is_profiled = pl.Series(map(bool, schemas))
    profiled, period = int(is_profiled.sum()), options["period"]
    if options["window"] is None and period is None:
        period = min(max(profiled // _PANES_A_LOG, _SHORTEST_PERIOD), PERIOD)
    profiler = _profiler(options, period)
    panes = list(filter(None, [*map(profiler.take, filter(None, schemas)), profiler.close()]))
    counted = f"goals profiled: {profiled:,}; left out, as they name no table: {len(goals) - profiled:,}"
    times = closed["end"].filter(is_profiled).gather([pane.seen - 1 for pane in panes]).to_list()
    # A goal without a table counts in the pane that was being filled.
    pane = (is_profiled.cum_sum() - is_profiled).cast(pl.Int64) // profiler.state.period
    tasks = (
        closed.with_columns(pane=pane.clip(upper_bound=len(panes) - 1))
        .group_by("pane", "task", "name")
        .agg(
            pl.len().cast(pl.Int64).alias("goals"),
            pl.sum("round_trips").alias("queries"),
            total("duration_ms"),
            total("cost"),
        )
        .sort("cost", "queries", "task", descending=[True, True, False])
    )
    return Profile(
        "goal", profiler.state.window, profiler.state.period, panes, times, [*goals.account(), counted], tasks
    )


def panes_of(schemas: Iterable[Iterable[str]], profiler: Profiler) -> Iterator[Pane]:
    yield from filter(None, map(profiler.update, schemas))
    if last := profiler.close():
        yield last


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
            for file in files_in(given):
                files.append(file)
                yield from read_documents(file, account)
        else:
            account.count(1, "the documents given", number, MALFORMED)
