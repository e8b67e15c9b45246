"""From logs to clusters: what `goalseg cluster` does."""

from functools import cached_property
from typing import Unpack

import numpy as np
import polars as pl

from goalseg.clustering import scores
from goalseg.clustering.algorithms import NOISE, complete_link, dbscan, k_medoids
from goalseg.clustering.areas import access_areas
from goalseg.clustering.cleaning import flood_queries, robot_queries
from goalseg.clustering.groups import QueryGroups
from goalseg.clustering.measures import Represented, represent
from goalseg.clustering.settings import Method
from goalseg.clustering.summaries import ClusterSummary, summarise, typical_members
from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.grouping.table import GoalTable, Segmented, read_goals
from goalseg.logs import Inputs
from goalseg.options import ClusterOptions, ClusterSettings, among, checked, documented

LEFT_OUT = {
    "control": "only transaction control or driver chatter",
    "robot": "a robot's sliding window",
    "flood": "a flood of default values",
    "unsampled": "not in the sample",
}


@documented(ClusterOptions)
def cluster(inputs: Inputs, **options: Unpack[ClusterOptions]) -> pl.DataFrame:
    """Group the goals of logs, or their queries, by similarity. Unless told how, it gives the goals' tasks.

    The result has one row a goal or query: `goal` or `index`, `cluster` (0 is the largest, -1 is noise), the cluster's
    `name`, and `left_out`, which says why one took no part. A goal has its `task` too.

    >>> queries = pl.DataFrame({"sql": ["SELECT a FROM t WHERE b = 1", "SELECT t.a FROM t WHERE 2 = b", "TABLE u"]})
    >>> cluster(queries, of="queries")["cluster"].to_list()
    [0, 0, -1]
    """
    return cluster_inputs(inputs, checked(ClusterOptions, options)).frame()


def cluster_inputs(inputs: Inputs, options: ClusterOptions) -> "Clustering":
    method = Method(among(ClusterSettings, options))
    return Clustering(read_goals(inputs, options), method)


def find_clusters(goals: GoalTable | Segmented, settings: ClusterSettings | None = None) -> "Clustering":
    """Cluster a log that is already segmented."""
    return Clustering(goals if isinstance(goals, GoalTable) else GoalTable(goals), Method(settings or {}))


class Clustering:
    """The clusters of a log.

    Attributes:
        left_out: for each of `everyone`, a key of LEFT_OUT or null.
        members: those that took part.
        labels: by member. Clusters are numbered from the largest.
    """

    def __init__(self, goals: GoalTable, method: Method) -> None:
        self.goals, self.method = goals, method
        self._files = method.settings["database"], method.settings["statistics"]
        self.everyone = QueryGroups.of_goals(goals) if method.of == "goals" else QueryGroups.of_queries(goals)
        self.left_out = _left_out(self.everyone, method)
        self.members = self.everyone.keep(self.left_out.is_null().to_numpy())
        self.labels = _by_size(goals.tasks.of_goal, 1) if method.gives_tasks else _labels(self.represented, method)

    @cached_property
    def represented(self) -> Represented:
        return represent(self.members, self.method.similarity, *self._files)

    @cached_property
    def typical(self) -> Array:
        """By cluster: the member nearest to the others, or a task's example."""
        if not self.method.gives_tasks:
            return typical_members(self.represented, self.labels)
        examples = np.searchsorted(self.goals.ids, self.goals.task_frame["example"])
        return examples[np.argsort(self.labels[examples])]

    @cached_property
    def names(self) -> list[str]:
        return self._of_tasks("name") if self.method.gives_tasks else self.members.names(self.typical)

    def frame(self) -> pl.DataFrame:
        labels = np.full(len(self.everyone), NOISE)
        labels[self.left_out.is_null().to_numpy()] = self.labels
        names = pl.Series([*self.names, None], dtype=pl.String).gather(labels)
        found = pl.DataFrame({"index": self.everyone.ids, "cluster": labels, "name": names, "left_out": self.left_out})
        return (
            found.rename({"index": "goal"}).with_columns(self.goals.frame["task"]) if self.members.are_goals else found
        )

    def summaries(self) -> list[ClusterSummary]:
        """One a cluster, from the largest."""
        gives_tasks = self.method.gives_tasks
        areas = (None if gives_tasks else self.represented.areas) or access_areas(self.members, *self._files)
        tasks = self._of_tasks("task") if gives_tasks else [None] * len(self.names)
        return summarise(self.members, areas, self.labels, self.typical, self.names, tasks)

    def validity(self) -> scores.Validity | None:
        return scores.validity(self.represented.space, self.represented.items, self.labels)

    def agreement(self, column: str) -> scores.Agreement:
        """Compare with the classes in a column of the log. A goal has the class of its first query."""
        goals = self.goals
        given = goals.column(column)
        if not given.count() or given.dtype.is_nested():
            raise InputError(f"no classes in a column {column!r}: the columns are {', '.join(goals.log.parts.columns)}")
        classes = given.gather(goals.positions_of(self.members.ids)).rank("dense")
        return scores.agreement(classes.drop_nulls().to_numpy(), self.labels[classes.is_not_null().to_numpy()])

    def account(self) -> list[str]:
        """What was clustered and what was not, for standard error."""
        if self.method.gives_tasks:
            return [f"tasks: {len(self.names):,}"]
        noise, distinct = np.count_nonzero(self.labels == NOISE), self.represented.space.size
        found = f"clusters: {self.labels.max(initial=NOISE) + 1:,}; noise: {noise:,}"
        counts = {why: (self.left_out == key).sum() for key, why in LEFT_OUT.items()}
        return [
            *(f"Left out as {why}: {count:,}." for why, count in counts.items() if count),
            *self.represented.notes,
            f"{self.method.of} compared: {len(self.members):,}; distinct: {distinct:,}; {found}",
        ]

    def _of_tasks(self, column: str) -> list[str]:
        return self.goals.frame[column].gather(self.typical).to_list()


def _left_out(everyone: QueryGroups, method: Method) -> pl.Series:
    reasons = pl.repeat(None, len(everyone), dtype=pl.String, eager=True)
    if method.gives_tasks:
        return reasons
    goals, settings = everyone.goals, method.settings
    working = everyone.count(goals.works)
    if settings["clean"]:
        for reason, flags in (("flood", flood_queries(goals)), ("robot", robot_queries(goals))):
            reasons.scatter(np.flatnonzero(2 * everyone.count(flags & goals.works) > working), reason)
    reasons.scatter(np.flatnonzero(working == 0), "control")
    if sample := settings["sample"]:
        remaining = np.flatnonzero(reasons.is_null().to_numpy())
        size = sample * len(remaining) if sample < 1 else min(sample, len(remaining))
        reasons.scatter(
            np.sort(np.random.default_rng(settings["seed"]).permutation(remaining)[max(round(size), 1) :]), "unsampled"
        )
    return reasons


def _labels(represented: Represented, method: Method) -> Array:
    space, items = represented.space, represented.items
    if not len(items):
        return np.empty(0, np.int64)
    weights, least = np.bincount(items), method.least_size(len(items))
    if method.algorithm == "dbscan":
        return _by_size(dbscan(space, weights, method.radius, least)[0][items], 1)
    if method.algorithm == "kmedoids" and method.k:
        return _by_size(k_medoids(space, weights, method.k)[items], least)
    return _by_size(complete_link(space, method.radius, method.k)[items], least)


def _by_size(labels: Array, least: int) -> Array:
    """Number the clusters from the largest. Those under `least` become noise."""
    sizes = np.bincount(labels[labels != NOISE])
    ranks = np.where(sizes >= least, np.argsort(-sizes, kind="stable").argsort(), NOISE)
    renumbered: Array = np.append(ranks, NOISE)[labels]
    return renumbered
