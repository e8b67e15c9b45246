"""Sharing out a log so that no lane, and nothing that is counted for a user, lies in two parts."""

from collections.abc import Sequence

import networkx as nx
from pyspark.sql import Column, DataFrame, Window, functions

from goalseg.integrations.spark.tables import column

_USER, _GROUP = "_goalseg_user", "_goalseg_group"


def in_parts(queries: DataFrame, by: Sequence[str], parts: int) -> DataFrame:
    """Partition by user. Users who share a lane, through a trace or through `by`, stay together."""
    queries = queries.withColumn(_USER, _hashed(queries, ["user"]))
    in_lanes = queries if by else queries.where(_text(queries, "trace") != "")
    members = in_lanes.select(_USER, _hashed(queries, by or ["trace"]).alias("lane")).distinct()
    pairs = members.select(_USER, functions.min(_USER).over(Window.partitionBy("lane")).alias(_GROUP))
    linked = nx.from_edgelist(map(tuple, pairs.where(pairs[_USER] != pairs[_GROUP]).distinct().collect()))
    groups = [(user, first) for users in nx.connected_components(linked) for first in [min(users)] for user in users]
    table = queries.sparkSession.createDataFrame(groups, f"{_USER} long, {_GROUP} long")
    grouped = queries.join(functions.broadcast(table), _USER, "left")
    return grouped.repartition(parts, functions.coalesce(_GROUP, _USER)).drop(_USER, _GROUP)


def in_sessions(queries: DataFrame, parts: int) -> DataFrame:
    """Partition by connection, or by user where none is named."""
    names = [name for name in ("session", "user") if name in queries.columns]
    return queries.repartition(parts, functions.coalesce(*names, functions.lit("")))


def _hashed(queries: DataFrame, names: Sequence[str]) -> Column:
    return functions.xxhash64(*(_text(queries, name) for name in names))


def _text(queries: DataFrame, name: str) -> Column:
    """The engine takes a missing name for an empty one."""
    empty = functions.lit("")
    return functions.coalesce(column(name).cast("string"), empty) if name in queries.columns else empty
