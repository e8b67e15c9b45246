"""Access areas: for each attribute that a query filters on, the values that it asks for (Section 5).

A goal's area is, attribute by attribute, the union of its queries' areas, less the values that earlier answers fed.
"""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from itertools import groupby
from math import inf
from operator import itemgetter
from statistics import median

import numpy as np
import polars as pl
from msgspec.structs import replace

from goalseg.clustering import intervals
from goalseg.clustering.axes import NOMINAL, place
from goalseg.clustering.features import attribute_of, tables_of
from goalseg.clustering.groups import QueryGroups, locate
from goalseg.clustering.intervals import merged
from goalseg.clustering.space import Space, build_space
from goalseg.clustering.statistics import (
    ColumnStatistics,
    Statistics,
    TableStatistics,
    measure_database,
    read_statistics,
)
from goalseg.grouping.table import GoalTable
from goalseg.options import File
from goalseg.sql.shape import RANGES, Column, Constraint, Junction, Predicate, constraints_in, junction
from goalseg.sql.tables import bare
from goalseg.sql.values import literals_of

EMPTY = -1e200  # conditions that contradict each other ask for this point, which is near no other
Attribute = tuple[str, str]  # table, column
_PIECES = {"query": pl.UInt32, "attribute": pl.Int32, "low": pl.Float64, "high": pl.Float64}
_BOX, _LIST, _TREE = range(3)  # the forms of a predicate on one attribute; the first two fill large logs
_LEAVES = {
    "shape": pl.Int64,
    "attribute": pl.Int32,
    "slot": pl.Int32,
    "operator": pl.String,
    "negative": pl.Boolean,
    "form": pl.Int8,
}


@dataclass
class Areas:
    size: int
    pieces: pl.DataFrame  # `item` (a member), `attribute`, `low`, `high`, `share`
    tables: pl.DataFrame  # `item`, `key`, `weight` (the table's size)
    attributes: list[Attribute]
    # By attribute: `scale`, `least`, `most`. A domain that `is_guessed` may reach past `least_known` and `most_known`.
    axes: pl.DataFrame
    notes: list[str]

    def space(self, formula: int) -> Space:
        ordinal = (self.axes["scale"] != NOMINAL).to_numpy(writable=True)
        return build_space(formula, self.size, self.tables, self.pieces, ordinal)


def access_areas(members: QueryGroups, database: File | None, statistics_file: File | None) -> Areas:
    goals = members.goals
    rows, distinct = members.distinct_queries()
    shapes = goals.shape_numbers[rows]
    filters = _Filters(goals, np.unique(shapes).tolist())
    names = {number: tables_of(goals.shapes[number]) for number in filters.by_shape}
    tables = sorted({name for own in names.values() for name in own})
    columns = [(bare(table), name) for table, name in filters.attributes]
    statistics = measure_database(database, map(bare, tables), columns) if database else {}
    statistics |= read_statistics(statistics_file) if statistics_file else {}

    leaves = pl.DataFrame({"shape": shapes}).with_row_index("query").join(filters.leaves, on="shape")
    literals = literals_of(*goals.texts(rows))
    text = pl.col("text")
    values = leaves.join(literals, on=["query", "slot"], how="left").with_columns(
        text=pl.when(pl.col("slot") < 0)
        .then(pl.lit("true"))
        .when("negative")
        .then(("-" + text).str.strip_prefix("--"))
        .otherwise(text)
    )
    del leaves, literals
    values, axes = place(values, filters.ranged, [_column(statistics, *name) for name in filters.attributes])
    boxes, lists, trees = (values.filter(form=form) for form in (_BOX, _LIST, _TREE))
    asked = pl.concat([_boxes(boxes), _lists(lists, axes), _evaluated(trees, filters, axes)])
    del values, boxes, lists, trees

    uses = members.frame().with_columns(query=pl.Series(distinct, dtype=pl.UInt32))
    pieces = _without_fed(uses.select("item", "row", "query").join(asked, on="query"), members, filters.attributes)
    pieces, axes = _within_domains(pieces, axes)
    if members.are_goals:
        pieces = merged(pieces)
    sizes = _table_sizes(names, tables, statistics)
    used_tables = uses.select("item", "shape").join(sizes, on="shape").drop("shape").unique()
    notes = _notes(members, len(members) - pieces["item"].n_unique())
    return Areas(len(members), _with_shares(pieces, axes), used_tables, filters.attributes, axes, notes)


class _Filters:
    """Each shape's predicate, taken apart by attribute."""

    def __init__(self, goals: GoalTable, shapes: list[int]) -> None:
        self.by_shape: dict[int, dict[int, Predicate]] = {}
        numbers: dict[Attribute, int] = {}
        leaves = []
        for shape in shapes:
            own_shape = goals.shapes[shape]
            uses: dict[int, list[Predicate]] = defaultdict(list)
            for column, part in _by_column(own_shape.predicate).items():
                uses[numbers.setdefault(locate(goals, column, own_shape), len(numbers))].append(part)
            # Each use of a table looks at rows of its own.
            self.by_shape[shape] = {attribute: junction(False, parts) for attribute, parts in uses.items()}
            for attribute, own in self.by_shape[shape].items():
                form = _BOX if _is_box(own) else _LIST if _is_list(own) else _TREE
                leaves += [(shape, attribute, c.slot, c.operator, c.negative, form) for c in constraints_in(own)]
        self.attributes = list(numbers)
        frame = pl.DataFrame(leaves, _LEAVES, orient="row")
        ranged = set(frame.filter(pl.col("operator").is_in(RANGES))["attribute"])
        self.ranged = [attribute in ranged for attribute in numbers.values()]
        self.leaves = frame.with_columns(is_lower=pl.col("operator").str.starts_with(">")).drop("operator")


def _by_column(predicate: Predicate) -> dict[Column, Predicate]:
    """The part of a predicate that concerns each attribute. A test such as LIKE or IS NULL becomes `=` or `<>`."""
    if isinstance(predicate, Junction):
        parts = defaultdict(list)
        for part in predicate.parts:
            for column, own in _by_column(part).items():
                parts[column].append(own)
        return {column: junction(predicate.requires_all, own) for column, own in parts.items()}
    operator = predicate.operator
    if operator[0].isalpha():
        operator = "<>" if operator.startswith("not ") else "="
    return {attribute_of(predicate): replace(predicate, operator=operator)} if predicate.subject else {}


def _is_box(predicate: Predicate) -> bool:
    if isinstance(predicate, Constraint):
        return predicate.operator in RANGES
    return predicate.requires_all and all(map(_is_box, predicate.parts))


def _is_list(predicate: Predicate) -> bool:
    return isinstance(predicate, Constraint) and predicate.operator == "="


def _boxes(values: pl.DataFrame) -> pl.DataFrame:
    at, is_lower = pl.col("at"), pl.col("is_lower")
    bounds = values.select("query", "attribute", low=pl.when(is_lower).then(at), high=pl.when(~is_lower).then(at))
    boxes = bounds.group_by("query", "attribute").agg(pl.col("low").max(), pl.col("high").min())
    boxes = boxes.with_columns(pl.col("low").fill_null(-inf), pl.col("high").fill_null(inf))
    is_empty = pl.col("low") > pl.col("high")
    return boxes.with_columns(pl.when(is_empty).then(EMPTY).otherwise(end).alias(end) for end in ("low", "high"))


def _lists(values: pl.DataFrame, axes: pl.DataFrame) -> pl.DataFrame:
    given = values.drop_nulls("at")
    widths = (axes["scale"] == NOMINAL).gather(given["attribute"])
    points = merged(given.select("attribute", item="query", low="at", high=pl.col("at") + widths))
    own = ["query", "attribute"]
    unbound = values.filter(pl.col("at").is_null()).select(own).unique().join(given, on=own, how="anti")
    return pl.concat([points.rename({"item": "query"}), unbound.with_columns(low=-inf, high=inf)])


def _evaluated(values: pl.DataFrame, filters: _Filters, axes: pl.DataFrame) -> pl.DataFrame:
    widths = (axes["scale"] == NOMINAL).cast(pl.Int8).to_list()
    in_order = values.sort("query", "attribute").select("query", "attribute", "shape", "slot", "at")
    pieces = []
    for (query, attribute, shape), own in groupby(in_order.iter_rows(), itemgetter(0, 1, 2)):
        by_slot = defaultdict(list)
        for *_, slot, at in own:
            if at is not None:
                by_slot[slot].append(at)
        found = intervals.allowed(filters.by_shape[shape][attribute], by_slot, widths[attribute])
        pieces += [(query, attribute, *interval) for interval in found or [(EMPTY, EMPTY)]]
    return pl.DataFrame(pieces, _PIECES, orient="row")


def _without_fed(pieces: pl.DataFrame, members: QueryGroups, attributes: list[Attribute]) -> pl.DataFrame:
    numbered = pl.DataFrame(attributes, {"table": pl.String, "name": pl.String}, orient="row")
    fed = members.fed.join(
        numbered.with_columns(attribute=pl.int_range(pl.len(), dtype=pl.Int32)), on=["table", "name"]
    )
    return pieces.join(fed, on=["row", "attribute"], how="anti").drop("row", "query")


def _within_domains(pieces: pl.DataFrame, axes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Close the open ends at the domain's. A piece beyond the domain keeps its own bounds: people do ask there."""
    low, high, margin = pl.col("low"), pl.col("high"), pl.col("margin")
    open_ends = pieces.group_by("attribute").agg(below=(low == -inf).any(), above=(high == inf).any())
    axes = axes.join(open_ends, on="attribute", how="left", maintain_order="left").select(
        "scale",
        least=pl.col("least") - margin * pl.col("below").fill_null(False),
        most=pl.col("most") + margin * pl.col("above").fill_null(False),
        least_known="least",
        most_known="most",
        is_guessed=margin > 0,
    )
    least, most, scale = (pl.lit(axes[name].gather(pieces["attribute"])) for name in ("least", "most", "scale"))
    closed = pieces.with_columns(
        low=pl.when((high >= least) & (low <= most))
        .then(low.clip(least, most))
        .when(low == -inf)
        .then(high)
        .otherwise(low),
        high=pl.when((high >= least) & (low <= most))
        .then(high.clip(least, most))
        .when(high == inf)
        .then(low)
        .otherwise(high),
    )
    # What `<>` leaves before the first code or after the last is no value.
    is_sliver = (scale == NOMINAL) & (low == high) & (low != EMPTY)
    closed = closed.with_columns(pl.when(is_sliver).then(EMPTY).otherwise(end).alias(end) for end in ("low", "high"))
    return closed, axes


def _with_shares(pieces: pl.DataFrame, axes: pl.DataFrame) -> pl.DataFrame:
    """Add each attribute's overlap with its whole domain, as Eq. 14 needs it. An empty piece stays only if alone."""
    own = "item", "attribute"
    if (pieces["low"] == EMPTY).any():
        pieces = pieces.filter(pl.col("low").max().over(own).eq(EMPTY) | (pl.col("low") != EMPTY)).unique()
    least, most = (pl.lit(axes[name].gather(pieces["attribute"])) for name in ("least", "most"))
    inside = (pl.min_horizontal("high", most) - pl.max_horizontal("low", least)).clip(0)
    pieces = pieces.with_columns(share=(inside / (most - least)).fill_nan(0.0))
    return pieces.with_columns(pl.col("share").sum().over(own).round(14).clip(0, 1))


def _table_sizes(names: dict[int, list[str]], tables: list[str], statistics: Statistics) -> pl.DataFrame:
    """`shape`, `key`, `weight`. A table of unknown size gets the median of the known ones."""
    known = {name: max(of.rows, 1) for name, of in statistics.items() if of.rows is not None}
    usual = median(known.values()) if known else 1
    keys = {name: key for key, name in enumerate(tables)}
    sizes = [
        (shape, keys[name], float(known.get(_listed_as(name, known), usual)))
        for shape, own in names.items()
        for name in own
    ]
    return pl.DataFrame(sizes, {"shape": pl.Int64, "key": pl.Int64, "weight": pl.Float64}, orient="row")


def _column(statistics: Statistics, table: str, name: str) -> ColumnStatistics:
    columns = statistics.get(_listed_as(table, statistics), TableStatistics()).columns
    return columns.get(name.lower(), ColumnStatistics())


def _listed_as(table: str, listed: Container[str]) -> str:
    """What is given for a bare name holds for each namesake that has no entry of its own."""
    return table.lower() if table.lower() in listed else bare(table).lower()


def _notes(members: QueryGroups, unfiltered: int) -> list[str]:
    goals = members.goals
    opaque = np.array([shape.has_opaque_filter for shape in goals.shapes])[goals.shape_numbers]
    counts = {
        "With no usable filter, and so compared by tables alone": unfiltered,
        "With a condition that areas leave aside, such as arithmetic": np.count_nonzero(members.count(opaque)),
    }
    return [f"{what}: {count:,}." for what, count in counts.items() if count]
