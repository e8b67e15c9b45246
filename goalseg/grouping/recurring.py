"""Tasks: the goals that do the same thing, with ids that come from their content."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.distinct import distinct
from goalseg.grouping.naming import UPKEEP, named_tables, unique_names, without_dates
from goalseg.grouping.similar_sets import Sets, Traits, Tuning, cluster_sets, sums
from goalseg.sql.shape import Kind, Shape

if TYPE_CHECKING:
    from goalseg.grouping.table import GoalTable

_CORE = 0.8  # the share of a task's goals that a shape must be in, to count for its id
_SHAPES_AN_ID = 3


class Tasks(NamedTuple):
    """Tasks are numbered from 0, the one with most goals first."""

    ids: pl.Series
    names: pl.Series
    of_goal: Array
    is_usual: Array  # by goal: no other set of shapes is commoner in its task

    def among(self, kept: Array) -> "Tasks":
        """For some of the goals. Ids and names stay as they are."""
        numbers, of_goal = np.unique(self.of_goal[kept], return_inverse=True)
        is_usual = self.is_usual[kept] | (np.bincount(of_goal, self.is_usual[kept]) == 0)[of_goal]
        return Tasks(self.ids[numbers], self.names[numbers], of_goal, is_usual)


def find_tasks(goals: "GoalTable", tuning: Tuning = Tuning()) -> Tasks:  # noqa: B008
    """Goals with a work tag are their tag's task. The others are clustered by their sets of shapes."""
    uses, tags = _Uses(goals), goals.work_tags
    untagged = tags.is_null().to_numpy()
    keys = (tags.hash() | 1 << 63).to_numpy(writable=True)
    keys[untagged] = uses.clusters(untagged, tuning)
    _, found, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    firsts = np.unique(found, return_index=True)[1]
    by_size = np.lexsort((firsts, -sizes))
    of_goal, own_tags = by_size.argsort()[found], tags[firsts[by_size]].to_list()
    usages = uses.usages(of_goal)
    ids = _ids(usages, own_tags, uses)
    variants = distinct(uses.sets + of_goal.astype(np.uint64)).numbers
    repeats, most = np.bincount(variants)[variants], np.zeros(len(sizes), np.int64)
    np.maximum.at(most, of_goal, repeats)
    names = unique_names(usages, goals.shapes, own_tags, ids)
    return Tasks(pl.Series("task", ids), pl.Series("name", names), of_goal, repeats == most[of_goal])


class _Uses:
    """Which goal has which working shape, each pair once. Shapes that differ only in a date go by the first of them."""

    def __init__(self, goals: "GoalTable") -> None:
        self.shapes, self._size = goals.shapes, len(goals)
        self.hashes = _hashes(without_dates(shape.text) for shape in goals.shapes)
        firsts, numbers = distinct(self.hashes)
        owners, shapes = goals.owners[goals.works], firsts[numbers][goals.shape_numbers[goals.works]]
        pairs = distinct((owners << 32 | shapes).view(np.uint64)).firsts
        self._owners, self._shapes = owners[pairs], shapes[pairs]
        # An ad-hoc query is written once, so it is known by the tables that it reads or writes.
        once = np.flatnonzero(np.bincount(self._shapes) == 1)
        self._keys = self.hashes.copy()
        self._keys[once] = _hashes(outline_of(goals.shapes[shape]) for shape in once.tolist())

    @cached_property
    def _keyed(self) -> tuple[Array, Array]:
        keys = self._keys[self._shapes]
        pairs = distinct(keys + self._owners.astype(np.uint64)).firsts
        return self._owners[pairs], self._shapes[pairs]

    @cached_property
    def sets(self) -> Array:
        """By goal: a hash of its set."""
        owners, shapes = self._keyed
        return sums(self._keys[shapes], owners, self._size)

    def clusters(self, chosen: Array, tuning: Tuning) -> Array:
        """For the chosen goals. Those without a working shape are cluster 0."""
        found, working = np.zeros(self._size, np.uint64), np.flatnonzero(chosen & (self.sets != 0))
        if len(working):
            _, examples, of_goal, counts = np.unique(
                self.sets[working], return_index=True, return_inverse=True, return_counts=True
            )
            order, ranks = np.argsort(-counts, kind="stable"), np.full(self._size, -1)
            ranks[working[examples[order]]] = np.arange(len(order))
            owners, shapes = ranks[self._keyed[0]], self._keyed[1]
            entries = np.flatnonzero(owners >= 0)[np.argsort(owners[owners >= 0], kind="stable")]
            firsts, numbers = distinct(self._keys[shapes[entries]])
            sets = Sets(owners[entries], numbers, counts[order])
            found[working] = (
                1 + cluster_sets(sets, self._traits(shapes[entries[firsts]]), tuning)[order.argsort()][of_goal]
            )
        return found[chosen]

    def usages(self, of_goal: Array) -> list[dict[int, float]]:
        """By task: the share of its goals that have each shape."""
        tasks, sizes = of_goal[self._owners], np.bincount(of_goal)
        firsts, pairs = distinct((tasks << 32 | self._shapes).view(np.uint64))
        shares = np.bincount(pairs, minlength=len(firsts)) / sizes[tasks[firsts]]
        usages: list[dict[int, float]] = [{} for _ in sizes]
        for task, shape, share in zip(
            tasks[firsts].tolist(), self._shapes[firsts].tolist(), shares.tolist(), strict=True
        ):
            usages[task][shape] = share
        return usages

    def _traits(self, numbers: Array) -> Traits:
        shapes, tables = [self.shapes[number] for number in numbers.tolist()], dict[tuple[str, ...], int]()
        own = np.array([tables.setdefault(shape.written or shape.tables[:1], len(tables)) for shape in shapes])
        updates = np.array([shape.text.startswith("update") for shape in shapes])
        reads = np.array([shape.kind == Kind.READ and bool(shape.tables) for shape in shapes])
        writes = np.array([bool(shape.written) for shape in shapes])
        return Traits(self._keys[numbers], writes, np.where(updates, own, -1), np.where(reads, own, -1))


def outline_of(shape: Shape) -> str:
    if not (tables := named_tables(shape)):
        return without_dates(shape.text)
    return f"{shape.text[:6] if shape.written else ''} {' '.join(sorted(tables))}"


def _ids(usages: list[dict[int, float]], tags: Sequence[str | None], uses: _Uses) -> list[str]:
    """A hash of the tag, or of the rarest few of the shapes that nearly all of a task's goals have.

    So a shape that comes and goes, or a change in what all tasks do, seldom changes an id.
    """
    spread = np.bincount(
        [shape for usage in usages for shape, share in usage.items() if share >= 0.5], minlength=len(uses.shapes)
    ).tolist()
    hashes, ids = uses.hashes.tolist(), dict[str, None]()
    for usage, tag in zip(usages, tags, strict=True):
        core = sorted((spread[shape], hashes[shape]) for shape, share in usage.items() if share >= _CORE)
        if tag or not core:
            content = [tag or "\n".join(sorted({outline_of(uses.shapes[shape]) for shape in usage})) or UPKEEP]
        else:
            content = [str(own) for _, own in core]
        size = _SHAPES_AN_ID
        while (
            own_id := blake2b(" ".join(sorted(content[:size])).encode(errors="replace"), digest_size=5).hexdigest()
        ) in ids:
            size, content = size + 1, [*content, ""]
        ids[own_id] = None
    return list(ids)


def _hashes(texts: Iterable[str]) -> Array:
    """They are the same in every run, unlike Python's and Polars'."""
    digests = b"".join(blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8").copy()
