"""`goalseg.watch` for a Structured Streaming source."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Unpack

import pandas as pd
import polars as pl
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout

from goalseg.errors import InputError
from goalseg.integrations.spark.reading import convert, settle, with_maps_as_json
from goalseg.integrations.spark.shard import SHARD, Settings, Shard
from goalseg.integrations.spark.tables import Tables, conformed, map_batches
from goalseg.logs.comments import read_comments
from goalseg.logs.connections import LASTING
from goalseg.logs.secrets.hints import SECRET
from goalseg.logs.secrets.scans import words_in
from goalseg.options import Options, checked
from goalseg.segmentation.batch import joined_names
from goalseg.segmentation.options import check_observed, lane_columns, model_of, read_options, schema_of
from goalseg.watching.steps import pack, unpack

_DEFINITION = r"(?i)\b(?:create|alter|rename)(?:\s+\w+){0,4}\s+table\b"
_LISTED_COLUMNS = r"(?i)\binto\s[^(]*\(([^)']*)\)"
# Tables pass through the stateful step as Arrow bytes, since pandas would change their types.
_PARCELS = pl.DataFrame(schema={"shard": pl.Int64, "partition": pl.Int64, "batch": pl.Int64, "table": pl.Binary})


def watch(
    frame: DataFrame,
    *,
    shards: int = 16,
    follow: bool = False,
    window: int = 50,
    idle: float = 1800,
    **options: Unpack[Options],
) -> DataFrame:
    """Give a stream of `final` and `goal` events, to be written in append mode. A `final` has its query's columns.

    Args:
        shards: users are shared among this many `goalseg.Stream`s, each one key of Spark's state.
        follow: also close a shard's lanes after `idle` seconds of silence by the wall clock. Such a query never ends.
        window, idle, options: as for `goalseg.Stream`.
    """
    if not frame.isStreaming:
        raise InputError("this frame is no stream; use goalseg.integrations.spark.segment")
    if shards < 1:
        raise InputError("shards must be at least 1")
    frame = with_maps_as_json(frame)
    # A stream cannot be sampled, so a row of nulls shows which columns reading gives.
    reading = settle(
        pl.DataFrame(to_arrow_schema(frame.schema, timezone="UTC").empty_table()).clear(1),
        read_options(checked(Options, options)),
    )
    reading.settled.pop("dialect", None)
    check_observed(model_of(options), reading.sample.columns)
    context, columns, by = reading.context(), reading.sample.schema, lane_columns(options, model_of(options))
    for name in by:
        if name not in columns:
            raise InputError(f"cannot make lanes by {name!r}: the columns are {', '.join(columns)}")
    settings = Settings(shards, window, idle, by, model_of(options), schema_of(options), reading)

    def send(tables: Tables) -> Tables:
        partition = TaskContext.get().partitionId()  # type: ignore[union-attr]
        for number, table in enumerate(tables):
            queries = conformed(convert(table, context), columns)
            queries = queries.with_columns(_shard_of(read_comments(queries), by or ["user"], shards))
            for_all = _concerns_all(queries["sql"])
            for shard in range(shards):
                if len(sent := queries.filter(for_all | (pl.col(SHARD) == shard))):
                    yield pl.DataFrame([(shard, partition, number, pack(sent))], _PARCELS.schema, orient="row")

    def advance(key: tuple[int], parcels: Iterable[pd.DataFrame], state: GroupState) -> Iterator[pd.DataFrame]:
        shard = Shard(int(key[0]), settings, bytes(state.get[0]) if state.exists else None)
        if state.hasTimedOut:
            events = shard.close()
        else:
            # In the source's order, not the shuffle's, so that a repeated micro-batch gives the same events.
            tables = pd.concat(parcels).sort_values(["partition", "batch"])["table"]
            events = shard.push(pl.concat(map(unpack, tables)))
            if follow:
                events = pl.concat([events, shard.close_idle()])  # what it is only told of puts off its timeout
                state.setTimeoutDuration(max(round(idle * 1000), 1))
        state.update((shard.state(),))
        yield from (pd.DataFrame({"table": [pack(part)]}) for part in events.iter_slices())

    def receive(parcels: Tables) -> Tables:
        return (unpack(table) for batch in parcels for table in batch["table"])

    timeout = GroupStateTimeout.ProcessingTimeTimeout if follow else GroupStateTimeout.NoTimeout
    keyed = map_batches(frame, send, _PARCELS).groupBy("shard")
    events = keyed.applyInPandasWithState(advance, "table binary", "state binary", "append", timeout)
    return map_batches(events, receive, Shard(0, settings, None).close())


def _concerns_all(sql: pl.Series) -> pl.Series:
    """One connection's queries can lie in any shard, and anyone may insert into a table that has a secret column."""
    lists_a_secret = pl.Series(words_in(sql.str.extract(_LISTED_COLUMNS))[SECRET] > 0)
    return sql.str.contains(LASTING) | sql.str.contains(_DEFINITION) | lists_a_secret


def _shard_of(queries: pl.DataFrame, names: list[str], shards: int) -> pl.Series:
    """Stored state depends on this, so it uses no hash that a library's release may change."""
    keys = joined_names(queries, names)
    shard_by_key = {key: zlib.crc32(key.encode()) % shards for key in keys.unique()}
    return keys.replace_strict(shard_by_key, return_dtype=pl.Int64).alias(SHARD)
