"""Queries and goals as sets of features. A goal has the features of its queries, each once."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from goalseg.clustering.groups import QueryGroups, locate
from goalseg.clustering.space import COSINE, JACCARD, Space, build_space
from goalseg.compiled import Array
from goalseg.distinct import distinct
from goalseg.grouping.table import GoalTable
from goalseg.sql.shape import STAR, Column, Constraint, Kind, Shape
from goalseg.sql.tokens import last_part, tokens_of, with_neighbours

Feature = tuple[str, str]  # its family and its name
Extractor = Callable[[GoalTable, Shape], Iterator[Feature]]

TABLE = "table"
# What a family weighs in all, however many features it has: forty selected columns do not drown one filter. The weights
# are fixed, since weighing by rarity would erase just what the members of a large cluster have in common.
FAMILY_WEIGHTS = {TABLE: 1.0, "output": 1.0, "filter": 1.0, "operation": 1.0, "group": 0.75, "write": 1.5}
_ROUTINE_WEIGHT = 0.1  # of a feature that a goal has only from statements that many different tasks share
_MINOR_OPERATIONS = frozenset(("order", "limit"))
_TESTS = {"like": " like", "null": " is null", "true": " is true"}
_CLAUSES = {"select": "output", "from": None, "join": None, "where": "filter", "on": None, "group": "group"}
_OPERATIONS = {"except": "absence", "not in": "absence", "not exists": "absence", "left": "outer join"}
_KEYWORD = re.compile(
    "all|and|as|asc|between|by|desc|distinct|exists|having|in|inner|is|like|limit|natural|not|null|or|order|outer|top|"
    "union|using|with"
)


def weighted_space(members: QueryGroups) -> tuple[Space, Array]:
    """The default measure: the cosine of the normalised features. Also gives each member's item."""
    tokens, items, tables = _tokens(members, _normalised_features)
    family = pl.col("family").replace_strict(FAMILY_WEIGHTS, return_dtype=pl.Float64)
    strength = pl.when("is_routine").then(_ROUTINE_WEIGHT).otherwise(1.0)
    tokens = tokens.sort("item", "key").with_columns(strength=strength)
    share = pl.col("strength") * (pl.col("strength").max() / (pl.col("strength") ** 2).sum().sqrt()).over(
        "item", "family"
    )
    tokens = tokens.with_columns(weight=family * share.round(12))
    tokens = tokens.with_columns(pl.col("weight") / (pl.col("weight") ** 2).sum().sqrt().over("item").round(12))
    return build_space(COSINE, items.max(initial=-1) + 1, tokens, table_keys=tables), items


def jaccard_space(members: QueryGroups) -> tuple[Space, Array]:
    """Eq. 1."""
    tokens, items, _ = _tokens(members, _paper_features)
    return build_space(JACCARD, items.max(initial=-1) + 1, tokens.with_columns(weight=1.0)), items


def tables_of(shape: Shape) -> list[str]:
    """Never empty: a query that names no table stands for itself."""
    return [*filter(None, shape.tables), *shape.functions] or [shape.text]


def attribute_of(constraint: Constraint) -> Column:
    """What is not a plain column is named as one: `u - g`, `name like`, and `name is null`, which has no slot."""
    return constraint.column._replace(name=constraint.subject + _TESTS.get(constraint.operator.split()[-1], ""))


def _tokens(members: QueryGroups, extract: Extractor) -> tuple[pl.DataFrame, Array, int]:
    """`item`, `key`, `family` and `is_routine` for each set of shapes; each member's item; how many keys are tables."""
    goals = members.goals
    used = members.shape_uses
    sets = used.group_by("item").agg(pl.col("set").first()).sort("item")["set"].to_numpy()
    firsts, items = distinct(sets)
    examples = pl.DataFrame({"item": firsts}).with_row_index("number").join(used, on="item")
    listed = [
        (number, *feature)
        for number in examples["shape"].unique()
        for feature in set(extract(goals, goals.shapes[number]))
    ]
    features = pl.DataFrame(listed, {"shape": pl.Int64, "family": pl.String, "name": pl.String}, orient="row")
    keys = features.select("family", "name").unique().sort(pl.col("family") != TABLE, "family", "name")
    features = features.join(keys.with_row_index("key"), on=["family", "name"])
    tokens = (
        examples.join(features, on="shape").group_by("key", "family", item="number").agg(pl.col("is_routine").all())
    )
    return tokens, items, int(np.sum(keys["family"].to_numpy() == TABLE))


def _paper_features(goals: GoalTable, shape: Shape) -> Iterator[Feature]:
    """Section 4.2: tables, selected attributes, predicates without their values, and grouping attributes."""

    def named(column: Column) -> str:
        return ".".join(locate(goals, column, shape))

    yield from ((TABLE, table) for table in tables_of(shape))
    yield from (("output", named(column)) for output in shape.outputs for column in output.columns)
    yield from (("filter", f"{named(found.column)} {found.operator}") for found in shape.constraints)
    yield from (("filter", " = ".join(sorted(map(named, pair)))) for pair in shape.joins)
    yield from (("group", named(column)) for column in shape.groups)


def _normalised_features(goals: GoalTable, shape: Shape) -> Iterator[Feature]:
    """What is asked, not how. Joins leave only their tables, so a subquery or a CTE in their place changes nothing.

    Columns go by their bare names, since either side of a join may be named for the same thing.
    """
    yield from ((TABLE, table) for table in tables_of(shape))
    if shape.kind != Kind.READ:
        yield from (("write", f"{shape.kind.name} {table}") for table in shape.written or shape.tables)
    if not shape.parsed:
        yield from _features_by_words(shape)
    for output in shape.outputs:
        if output.function:
            yield "output", output.function
        elif output.columns[0].name == STAR:
            yield from (("output", name) for name in goals.catalog.columns(output.columns[0].table))
        else:
            yield "output", output.columns[0].name
    for constraint in shape.constraints:
        if constraint.subject:
            yield "filter", attribute_of(constraint).name
        if constraint.operator == "set":
            yield "output", constraint.column.name
        elif shape.has_opaque_filter and constraint.slot >= 0:
            yield "filter", constraint.column.name
    yield from (("group" if name in _MINOR_OPERATIONS else "operation", name) for name in shape.operations)
    yield from (("group", column.name) for column in shape.groups)


def _features_by_words(shape: Shape) -> Iterator[Feature]:
    """For a text that does not parse: each name counts towards the clause that it stands in."""
    family: str | None = "output"
    for before, token, after in with_neighbours(tokens_of(shape.text)):
        word = last_part(token)
        if word in _CLAUSES:
            family = _CLAUSES[word]
        elif operation := _OPERATIONS.get(word) or _OPERATIONS.get(f"{before} {word}"):
            yield "operation", operation
        elif family and word.isidentifier() and after != "." and not _KEYWORD.fullmatch(word):
            yield family, word
            if after == "(":
                yield "operation", word
