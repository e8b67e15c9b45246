"""From logs to clusters: what `goalseg cluster` does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
import polars as pl

from goalseg.clustering import scores
from goalseg.clustering.algorithms import NOISE, complete_link, dbscan, k_medoids
from goalseg.clustering.areas import access_areas
from goalseg.clustering.cleaning import flood_queries, robot_queries
from goalseg.clustering.measures import Represented, represent
from goalseg.clustering.members import Members, Queries
from goalseg.clustering.settings import Settings
from goalseg.clustering.summaries import ClusterSummary, summarise, typical_members
from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.grouping.table import GoalTable, Segmented, read_goals
from goalseg.logs import Inputs
from goalseg.options import File, Options

LEFT_OUT = {
    "control": "only transaction control or driver chatter",
    "robot": "a robot's sliding window",
    "flood": "a flood of default values",
    "unsampled": "not in the sample",
}


def cluster(
    inputs: Inputs,
    *,
    of: str = "goals",
    similarity: str = "features",
    algorithm: str = "dbscan",
    k: int | None = None,
    eps: float | None = None,
    min_size: int | None = None,
    database: File | None = None,
    statistics: File | None = None,
    sample: float | None = None,
    clean: bool = True,
    seed: int = 0,
    **options: Unpack[Options],
) -> pl.DataFrame:
    """Group the goals of logs, or their queries, by similarity. The arguments are the command's options.

    The result has one row a goal or query: `goal` or `index`, `cluster` (0 is the largest, -1 is noise), the cluster's
    `name`, and `left_out`, which says why one took no part.

    >>> queries = pl.DataFrame({"sql": ["SELECT a FROM t WHERE b = 1", "SELECT t.a FROM t WHERE 2 = b", "TABLE u"]})
    >>> cluster(queries, of="queries")["cluster"].to_list()
    [0, 0, -1]
    """
    settings = Settings.among(locals())
    return find_clusters(read_goals(inputs, options), settings).frame()


@dataclass
class Clustering:
    settings: Settings
    everyone: Members
    left_out: pl.Series  # for each of `everyone`: a key of LEFT_OUT, or null
    members: Members  # those that took part
    represented: Represented
    labels: Array  # by member; clusters are numbered from the largest

    @cached_property
    def typical(self) -> Array:
        """By cluster: the member nearest to the others."""
        return typical_members(self.represented, self.labels)

    @cached_property
    def names(self) -> list[str]:
        return self.members.names(self.typical)

    def frame(self) -> pl.DataFrame:
        labels = np.full(len(self.everyone), NOISE)
        labels[self.left_out.is_null().to_numpy()] = self.labels
        names = pl.Series([*self.names, None], dtype=pl.String).gather(labels)
        key = "goal" if self.settings.of == "goals" else "index"
        return pl.DataFrame({key: self.everyone.ids, "cluster": labels, "name": names, "left_out": self.left_out})

    def summaries(self) -> list[ClusterSummary]:
        """One a cluster, from the largest."""
        areas = self.represented.areas or access_areas(self.members, self.settings.database, self.settings.statistics)
        return summarise(self.members, areas, self.labels, self.typical, self.names)

    def validity(self) -> scores.Validity | None:
        return scores.validity(self.represented.space, self.represented.items, self.labels)

    def agreement(self, column: str) -> scores.Agreement:
        """Compare with the classes in a column of the log. A goal has the class of its first query."""
        goals = self.members.queries.goals
        given = goals.column(column)
        if not given.count() or given.dtype.is_nested():
            raise InputError(f"no classes in a column {column!r}: the columns are {', '.join(goals.log.parts.columns)}")
        classes = given.gather(goals.positions_of(self.members.ids)).rank("dense")
        return scores.agreement(classes.drop_nulls().to_numpy(), self.labels[classes.is_not_null().to_numpy()])

    def account(self) -> list[str]:
        """What was clustered and what was not, for standard error."""
        noise, distinct = np.count_nonzero(self.labels == NOISE), self.represented.space.size
        found = f"clusters: {self.labels.max(initial=NOISE) + 1:,}; noise: {noise:,}"
        counts = {why: (self.left_out == key).sum() for key, why in LEFT_OUT.items()}
        return [
            *(f"Left out as {why}: {count:,}." for why, count in counts.items() if count),
            *self.represented.notes,
            f"{self.settings.of} compared: {len(self.members):,}; distinct: {distinct:,}; {found}",
        ]


def find_clusters(goals: GoalTable | Segmented, settings: Settings | None = None) -> Clustering:
    """Cluster a log that is already segmented."""
    settings = settings or Settings()
    everyone = Members.of(
        Queries(goals if isinstance(goals, GoalTable) else GoalTable(goals)), goals=settings.of == "goals"
    )
    left_out = _left_out(everyone, settings)
    members = everyone.keep(left_out.is_null().to_numpy())
    represented = represent(members, settings.similarity, settings.database, settings.statistics)
    return Clustering(settings, everyone, left_out, members, represented, _labels(represented, settings))


def _left_out(everyone: Members, settings: Settings) -> pl.Series:
    queries = everyone.queries
    working = everyone.count(queries.works)
    reasons = pl.repeat(None, len(everyone), dtype=pl.String, eager=True)
    if settings.clean:
        for reason, flags in (("flood", flood_queries(queries)), ("robot", robot_queries(queries))):
            reasons.scatter(np.flatnonzero(2 * everyone.count(flags & queries.works) > working), reason)
    reasons.scatter(np.flatnonzero(working == 0), "control")
    if settings.sample:
        remaining = np.flatnonzero(reasons.is_null().to_numpy())
        size = settings.sample * len(remaining) if settings.sample < 1 else min(settings.sample, len(remaining))
        reasons.scatter(
            np.sort(np.random.default_rng(settings.seed).permutation(remaining)[max(round(size), 1) :]), "unsampled"
        )
    return reasons


def _labels(represented: Represented, settings: Settings) -> Array:
    space, items = represented.space, represented.items
    if not len(items):
        return np.empty(0, np.int64)
    weights, least = np.bincount(items), settings.least_size(len(items))
    if settings.algorithm == "dbscan":
        return _by_size(dbscan(space, weights, settings.radius, least)[0][items], 1)
    if settings.algorithm == "kmedoids" and settings.k:
        return _by_size(k_medoids(space, weights, settings.k)[items], least)
    return _by_size(complete_link(space, settings.radius, settings.k)[items], least)


def _by_size(labels: Array, least: int) -> Array:
    """Number the clusters from the largest. Those under `least` become noise."""
    sizes = np.bincount(labels[labels != NOISE])
    ranks = np.where(sizes >= least, np.argsort(-sizes, kind="stable").argsort(), NOISE)
    renumbered: Array = np.append(ranks, NOISE)[labels]
    return renumbered
