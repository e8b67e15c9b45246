"""From logs or search queries to a network."""

from collections import Counter
from collections.abc import Iterable
from math import isfinite
from typing import TYPE_CHECKING, TypedDict, Unpack, cast

import numpy as np

from goalseg.clustering.kinds import kinds_of_goal
from goalseg.errors import InputError
from goalseg.grouping.table import GoalTable
from goalseg.logs import Inputs
from goalseg.logs.inputs import name_of
from goalseg.networks.edges import DECIMALS, Edges, related_pairs
from goalseg.networks.graph import Items, Network, build
from goalseg.networks.keywords import MEASURES, Files, Line, distinct_queries, read_lines, text_files
from goalseg.networks.words import content_words
from goalseg.options import File

if TYPE_CHECKING:
    pass

NEIGHBOURS = 10
_GOAL_THRESHOLD = 0.3
_ROUTINE_KINDS = 10


class Settings(TypedDict, total=False):
    """As the command's options of the same names. None picks the default."""

    similarity: str | None
    threshold: float | None
    neighbours: int
    resolution: float | None


def network_of_keywords(inputs: Inputs, settings: Settings) -> Network:
    """The network of the search queries in some text files."""
    paths = text_files(cast(Files, inputs))
    return _relate_lines(read_lines(paths), settings, ", ".join(map(name_of, paths)))


def goal_network(
    table: GoalTable, *, database: File | None = None, statistics: File | None = None, **settings: Unpack[Settings]
) -> Network:
    """The network of the kinds of goal in a decoded log. A node's `example` is the id of the first goal of its kind."""
    check_settings(settings)
    kinds = kinds_of_goal(table, settings.get("similarity") or "features", database=database, statistics=statistics)
    pairs = kinds.similarities(_threshold(settings, _GOAL_THRESHOLD)).tocoo()
    upper = pairs.row < pairs.col
    edges = Edges(pairs.row[upper], pairs.col[upper], pairs.data[upper].astype(float).round(DECIMALS))
    working = kinds.of_goal >= 0
    examples = kinds.goals[working][np.unique(kinds.of_goal[working], return_index=True)[1]].tolist()
    tables = _tables_of(table, examples)
    items = Items("goal", kinds.names, kinds.weights.tolist(), lambda kind: tables[examples[kind]])
    idle = f"Goals left out, as only transaction control or driver chatter: {np.count_nonzero(~working):,}."
    found = _build(items, [edges], [*kinds.notes, *([] if working.all() else [idle])], settings)
    for kind, goal in enumerate(examples):
        found.graph.nodes[kind]["example"] = goal
    return found


def keyword_network(queries: Iterable[str], **settings: Unpack[Settings]) -> Network:
    """The network of some search queries.

    >>> found = keyword_network(["cheap flights", "cheap flights paris", "tax forms"], similarity="jaccard")
    >>> list(found.graph.edges), found.communities[0].name
    ([(0, 1)], 'cheap, flights, paris')
    """
    check_settings(settings)
    return _relate_lines((("the queries given", number, query) for number, query in enumerate(queries, 1)), settings)


def _relate_lines(lines: Iterable[Line], settings: Settings, source: str | None = None) -> Network:
    name = settings.get("similarity") or "meaning"
    if name not in MEASURES:
        raise InputError(f"the similarity of keywords is one of {', '.join(MEASURES)}, not {name!r}")
    measure = MEASURES[name]
    counts, account = distinct_queries(lines, measure)
    queries = list(counts)
    if not queries:
        raise InputError(" ".join(["there is no query to relate.", *account[1:]]), source)
    pairs = related_pairs(measure.relatedness(queries), len(queries), _threshold(settings, measure.threshold))
    items = Items("query", queries, list(counts.values()), lambda item: content_words(queries[item]))
    return _build(items, pairs, account, settings)


def _tables_of(table: GoalTable, goals: list[int]) -> dict[int, list[str]]:
    tables: dict[int, list[str]] = {goal: [] for goal in goals}
    ids = table.ids[table.owners]
    rows = np.isin(ids, goals)
    for goal, shape in dict.fromkeys(zip(ids[rows], table.shape_numbers[rows], strict=True)):
        tables[goal] += table.shapes[shape].tables
    # A table that most kinds of goal read, such as one of sessions, would be in the name of every community.
    spread = Counter(table for own in tables.values() for table in set(own))
    most = max(len(goals) / 2, _ROUTINE_KINDS)
    return {goal: [table for table in own if spread[table] <= most] or own for goal, own in tables.items()}


def _build(items: Items, pairs: Iterable[Edges], account: list[str], settings: Settings) -> Network:
    neighbours = settings.get("neighbours", NEIGHBOURS)
    return build(items, pairs, account, neighbours=neighbours, resolution=settings.get("resolution"))


def _threshold(settings: Settings, default: float) -> float:
    threshold = settings.get("threshold")
    return default if threshold is None else threshold


def check_settings(settings: Settings) -> None:
    for name in ("threshold", "neighbours", "resolution"):
        value = cast(float | None, settings.get(name))
        if value is not None and not (isfinite(value) and value >= 0):
            raise InputError(f"{name} must be a number of at least 0, not {value}")
    if settings.get("resolution") == 0:
        raise InputError("resolution must be more than 0")
