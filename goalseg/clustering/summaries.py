"""What there is to say of each cluster."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import prod

import msgspec
import numpy as np
import polars as pl

from goalseg.clustering.areas import EMPTY, Areas
from goalseg.clustering.axes import DATE, NOMINAL, NUMBER
from goalseg.clustering.groups import QueryGroups
from goalseg.clustering.intervals import merged
from goalseg.clustering.measures import Represented
from goalseg.clustering.space import distance_matrix
from goalseg.compiled import Array
from goalseg.grouping.table import total

_CANDIDATES = 200  # for a cluster's typical member
_EPOCH = datetime(1970, 1, 1)
_DAYS = -719_162, 2_932_896  # those that a datetime can hold


@dataclass(frozen=True)
class Extent:
    """One side of a cluster's bounding box. `low` and `high` come from literals in the log, or from the domain."""

    table: str
    column: str
    scale: str  # number, date, rank (ordered text) or nominal
    low: float | datetime | None  # None unless the scale is number or date, and for an open end of an unknown domain
    high: float | datetime | None
    values: int | None  # how many nominal values
    share: float  # of the attribute's domain
    variants: int  # how many different intervals the members asked for; with 1, the bounds are one query's literals


@dataclass(frozen=True)
class ClusterSummary:
    cluster: int
    name: str
    size: int  # goals or queries
    queries: int
    users: tuple[str, ...]  # the most active first
    total_ms: float | None  # None where the log has no durations
    typical: int  # a goal's id or a query's index
    typical_queries: tuple[int, ...]  # the indexes of those of its queries that tell most, one a shape
    area: tuple[Extent, ...]  # on the attributes that at least half of the members filter on
    coverage: float | None  # Eq. 20; None without an area
    cost: float | None
    task: str | None  # its id, where the clusters are the tasks


def typical_members(represented: Represented, labels: Array) -> Array:
    """Each cluster's medoid, among a sample of it where it is large."""
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max(initial=-1) + 2))
    typical = np.empty(len(starts) - 1, np.int64)
    for cluster in range(len(typical)):
        own = order[starts[cluster] : starts[cluster + 1]]
        own = own[:: -(-len(own) // _CANDIDATES)]
        items, firsts, weights = np.unique(represented.items[own], return_index=True, return_counts=True)
        typical[cluster] = own[firsts[(distance_matrix(represented.space.take(items)) @ weights).argmin()]]
    return typical


def summarise(
    members: QueryGroups, areas: Areas, labels: Array, typical: Array, names: list[str], tasks: Sequence[str | None]
) -> list[ClusterSummary]:
    sizes = np.bincount(labels[labels >= 0])
    extents = _extents(areas, labels, sizes)
    examples = members.telling_rows(typical)
    return [
        ClusterSummary(
            cluster,
            names[cluster],
            int(sizes[cluster]),
            queries,
            tuple(users),
            total_ms,
            int(members.ids[typical[cluster]]),
            tuple(members.goals.indexes[examples[cluster]].tolist()),
            tuple(extents[cluster]),
            prod(extent.share for extent in extents[cluster]) if extents[cluster] else None,  # Eq. 20
            cost,
            tasks[cluster],
        )
        for cluster, queries, total_ms, cost, users in _totals(members, labels).iter_rows()
    ]


def summary_table(summaries: list[ClusterSummary]) -> pl.DataFrame:
    """One row a cluster. Bounds are text, since they may be numbers or dates."""
    extent = dict.fromkeys(("table", "column", "scale", "low", "high"), pl.String)
    schema: dict[str, pl.DataType | type[pl.DataType]] = {
        "cluster": pl.Int64,
        "name": pl.String,
        "size": pl.Int64,
        "queries": pl.Int64,
        "users": pl.List(pl.String),
        "total_ms": pl.Float64,
        "typical": pl.Int64,
        "typical_queries": pl.List(pl.Int64),
        "area": pl.List(pl.Struct({**extent, "values": pl.Int64, "share": pl.Float64, "variants": pl.Int64})),
        "coverage": pl.Float64,
        "cost": pl.Float64,
        "task": pl.String,
    }
    return pl.DataFrame(msgspec.json.decode(msgspec.json.encode(summaries)), pl.Schema(schema), strict=False)


def _totals(members: QueryGroups, labels: Array) -> pl.DataFrame:
    """A goal's totals take in its transaction control too, since a COMMIT can be most of its time."""
    goals = members.goals
    by_id = np.full(len(goals.log.parts), -1)
    by_id[members.ids] = labels
    rows = pl.DataFrame([goals.column("user"), goals.column("duration_ms"), goals.costs])
    rows = rows.with_columns(cluster=by_id[goals.ids[goals.owners] if members.are_goals else goals.indexes])
    by_user = rows.filter(pl.col("cluster") >= 0).group_by("cluster", "user")
    counted = by_user.agg(total("duration_ms"), total("cost"), queries=pl.len())
    in_order = counted.sort("cluster", "queries", "user", descending=[False, True, False])
    return in_order.group_by("cluster", maintain_order=True).agg(
        pl.col("queries").sum(),
        total("duration_ms"),
        total("cost"),
        pl.col("user").drop_nulls(),
    )


def _extents(areas: Areas, labels: Array, sizes: Array) -> dict[int, list[Extent]]:
    own = "cluster", "attribute"
    low, high = pl.col("low"), pl.col("high")
    pieces = areas.pieces.with_columns(cluster=labels[areas.pieces["item"].to_numpy()])
    pieces = pieces.filter((pl.col("cluster") >= 0) & (low != EMPTY))
    asked = pieces.group_by(*own, "item").agg(low.min(), high.max()).group_by(own)
    boxes = asked.agg(low.min(), high.max(), members=pl.len(), variants=pl.struct("low", "high").n_unique())
    boxes = boxes.filter(2 * boxes["members"].to_numpy() >= sizes[boxes["cluster"].to_numpy()])
    nominal = pieces.filter(areas.axes["scale"].gather(pieces["attribute"]) == NOMINAL)
    counts = merged(nominal.select("attribute", "low", "high", item="cluster")).group_by(
        cluster="item", attribute="attribute"
    )
    boxes = boxes.join(counts.agg(values=(high - low).sum().cast(pl.Int64)), on=own, how="left")
    axes = areas.axes.rows()
    extents = defaultdict(list)
    for cluster, attribute, start, stop, _, variants, values in boxes.sort(own).iter_rows():
        scale, least, most, least_known, most_known, is_guessed = axes[attribute]
        width = values or max(min(stop, most) - max(start, least), 0)
        bounds = (
            None if is_guessed and start < least_known else _bound(start, scale),
            None if is_guessed and stop > most_known else _bound(stop, scale),
        )
        share = width / (most - least) if most > least else 1.0
        table, column = areas.attributes[attribute]
        extents[cluster].append(Extent(table, column, scale, *bounds, values, share, variants))
    return extents


def _bound(position: float, scale: str) -> float | datetime | None:
    if scale == DATE:
        return _EPOCH + timedelta(seconds=round(min(max(position, _DAYS[0]), _DAYS[1]) * 86_400))
    return position if scale == NUMBER else None
