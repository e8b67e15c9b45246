"""A log's findings, counted by place, in the terms in which two logs can be compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from goalseg.planning.baselines import Known
from goalseg.planning.chance import is_crowd, is_habit, overlapping_goals, traced_goals
from goalseg.planning.explaining import Explained
from goalseg.planning.places import Footprint, Likeness, footprints, outline, table_key, whereabouts

_SEVERAL, _MANY = 2, 5


@dataclass(frozen=True, eq=False)
class Sighting:
    """One finding at one place. `goal` and `sql` are those of its largest case."""

    known: Known
    task: str  # an id
    does: Footprint  # its task's other statements
    shape: str  # of its subject
    traced: bool
    goal: int
    sql: str | None
    hint: str | None
    files: list[str]

    @property
    def whereabouts(self) -> str:
        return whereabouts([self.known.place or self.known.task], self.files)


class Survey:
    def __init__(self, explained: Explained) -> None:
        self.goals, self._findings = explained.goals, explained.findings

    @cached_property
    def footprints(self) -> dict[str, Footprint]:
        return footprints(self.goals)

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.footprints.values())

    @cached_property
    def runs(self) -> pl.DataFrame:
        """One row a goal, with its `task`, its `place` and how many goals that has."""
        goals = self.goals
        return goals.frame.select(
            "goal",
            "task",
            "name",
            "round_trips",
            place=goals.tasks.tags[goals.tasks.of_goal],
            traced=traced_goals(goals),
        ).with_columns(among=pl.len().over("task"), overlaps=overlapping_goals(goals))

    @cached_property
    def places(self) -> list[tuple[str, str | None, int]]:
        """Each task's id, its tag and its number of goals."""
        return self.runs.unique("task", maintain_order=True).select("task", "place", "among").rows()

    @cached_property
    def tags(self) -> dict[str, str]:
        """By the id of a task that has one."""
        return {task: place for task, place, _ in self.places if place}

    @cached_property
    def crowded(self) -> bool:
        return is_crowd(self.runs["overlaps"] & ~self.runs["traced"])

    @cached_property
    def sightings(self) -> list[Sighting]:
        found = []
        for row in self._counted().iter_rows(named=True):
            shape = self.goals.shapes[row["shape"]]
            does = tuple(text for text in self.footprints[row["task"]] if text not in outline(shape))
            known = row | {name: table_key(row[name]) for name in ("parent", "child")}
            known["doubtful"] = not self._is_sure(row)
            known |= {"task": None} if row["place"] else {"task": row["name"], "does": does}
            own = (row[name] for name in ("traced", "goal", "sql", "hint", "files"))
            found.append(Sighting(msgspec.convert(known, Known), row["task"], does, shape.text, *own))
        return found

    def _is_sure(self, row: dict[str, Any]) -> bool:
        """A wrong cut makes a small finding, in a few of its task's goals and of those that send its statement."""
        if row["traced"] or is_habit(row["goals"], row["among"], crowded=self.crowded):
            return True
        saved: int = row["round_trips_saved"]
        if not self.crowded and saved >= _SEVERAL:
            return True
        is_enough = row["goals"] > _SEVERAL or saved >= _MANY or not (self.crowded and row["overlaps"])
        return bool(is_enough and 2 * row["goals"] > row["senders"])

    def _counted(self) -> pl.DataFrame:
        goals, findings, runs = self.goals, self._findings, self.runs
        shapes = goals.shape_numbers[goals.positions_of(findings["subject"].to_numpy())]
        senders = np.bincount(pl.DataFrame({"goal": goals.owners, "shape": goals.shape_numbers}).unique()["shape"])
        # A query's own tag may differ from its goal's, and then tells its task too.
        tagged = runs.drop_nulls("place").unique("place").select("place", "task", "among")
        cases = (
            findings.with_columns(shape=shapes, senders=senders[shapes])
            .join(runs.drop("place"), on="goal", maintain_order="left")
            .join(tagged, on="place", how="left", suffix="_of_tag", maintain_order="left")
            .with_columns(pl.coalesce(f"{name}_of_tag", name).alias(name) for name in ("task", "among"))
            .sort("round_trips_saved", descending=True, maintain_order=True)
        )
        return cases.group_by("task", "place", "fingerprint", "key", maintain_order=True).agg(
            pl.first("kind", "parent", "child", "name", "among", "shape", "senders", "goal", "sql", "hint"),
            pl.any("traced"),
            pl.all("overlaps"),
            pl.max("round_trips_saved"),
            goals=pl.n_unique("goal"),
            files=pl.col("file").drop_nulls().unique(maintain_order=True),
        )
