"""Running an application against a real server, and scoring the findings in that server's log."""

import re
import time
from bisect import bisect_right
from collections import Counter
from importlib import import_module
from itertools import accumulate, pairwise
from pathlib import Path
from random import Random
from typing import NamedTuple

import polars as pl

from experiments.orm_apps.replaying import verdicts
from experiments.orm_apps.tasks import Task
from generators.recording.postgres import temporary_server
from goalseg.logs import read_log
from goalseg.planning.explaining import explain

APPLICATIONS = ("django", "sqlalchemy")
_STATEMENT = re.compile(rb" ms  (?:statement|execute \S+): | ERROR:  ")  # one that failed has no duration


class Score(NamedTuple):
    application: str
    tasks: int
    loops: int
    precision: float
    recall: float
    harmless_named: float  # the share of paging, polling and retry tasks that got that finding
    harmless_faulted: int
    fixes_run: int
    goals_run: int
    differ: int  # of those, the ones that did not do what the client's own SQL did
    errors: str


def score(application: str, rounds: int, seed: int, *, traced: bool = False) -> Score:
    """A loop is found if an N+1 finding on its table lies within its task. Any other N+1 finding is false.

    With `traced`, goalseg is told where each task begins, and so the result does not depend on the host's load.
    """
    module, rng = import_module(f"experiments.orm_apps.with_{application}"), Random(seed)
    names = [name for _ in range(rounds) for name in module.TASKS]
    rng.shuffle(names)
    with temporary_server() as server:
        server.execute(Path(__file__).with_name("library.sql").read_text())
        with module.connected(server) as run:
            offsets = [server.log.stat().st_size]
            for name in names:
                run(module.TASKS[name], rng)
                offsets.append(server.log.stat().st_size)
                time.sleep(0 if traced else rng.lognormvariate(-2, 0.5))
        whole = server.log.read_bytes()
        log = server.directory / "application.log"
        log.write_bytes(whole[offsets[0] : offsets[-1]])
        ends = list(accumulate(len(_STATEMENT.findall(whole[start:stop])) for start, stop in pairwise(offsets)))
        traces = pl.Series([str(bisect_right(ends, index)) for index in range(ends[-1])])
        explained = explain(read_log(log).table.with_columns(trace=traces) if traced else log)
        runs = list(verdicts(explained, server.url()))
    if ends[-1] != len(explained.goals.indexes):
        raise RuntimeError("the tasks' statements do not add up to the log's")
    tasks: list[Task] = [module.TASKS[name] for name in names]
    truth = {(number, table) for number, task in enumerate(tasks) for table in task.loops}
    found: set[tuple[int, str]] = set()
    false = []
    kinds: list[set[str]] = [set() for _ in tasks]
    for kind, fault, child, queries in explained.findings.select("kind", "fault", "child", "queries").iter_rows():
        first, last = bisect_right(ends, queries[0]), bisect_right(ends, queries[-1])
        kinds[first].update([kind, "fault"] if fault else [kind])
        if kind == "n_plus_one" and first == last and (first, child) in truth - found:
            found.add((first, child))
        elif kind == "n_plus_one":
            false.append(f"false in {names[first]}")
    harmless = [(task.harmless, own) for task, own in zip(tasks, kinds, strict=True) if task.harmless]
    differing = [f"{what} differs in {names[bisect_right(ends, goal)]}" for what, goal, same in runs if not same]
    errors = Counter([*false, *differing, *(f"missed in {names[number]}" for number, _ in sorted(truth - found))])
    return Score(
        application,
        len(tasks),
        len(truth),
        len(found) / max(len(found) + len(false), 1),
        len(found) / len(truth),
        sum(kind in own for kind, own in harmless) / len(harmless),
        sum("fault" in own for _, own in harmless),
        sum(what == "finding" for what, *_ in runs),
        sum(what == "goal" for what, *_ in runs),
        len(differing),
        ", ".join(f"{count} {error}" for error, count in errors.items()),
    )
