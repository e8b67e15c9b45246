"""Running a function over Polars tables on a Spark DataFrame, through Arrow."""

from collections.abc import Callable, Iterable, Iterator

import polars as pl
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

INDEX = "_goalseg_index"
_BATCH = 10_000

Tables = Iterator[pl.DataFrame]


def map_batches(frame: DataFrame, work: Callable[[Tables], Iterable[pl.DataFrame]], like: pl.DataFrame) -> DataFrame:
    """`work` gets each partition's batches. What it yields is given the columns and types of `like`."""
    schema = from_arrow_schema(like.to_arrow(compat_level=pl.CompatLevel.oldest()).schema, prefer_timestamp_ntz=True)
    given, columns, arrow_schema = frame.columns, like.schema, to_arrow_schema(schema, timezone="UTC")

    def in_arrow(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in work(pl.DataFrame(batch.rename_columns(given)) for batch in batches if len(batch)):
            for part in conformed(table, columns).iter_slices(_BATCH):
                yield from part.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(arrow_schema).to_batches()

    # Spark would take a dot in a name for a nested field.
    return frame.toDF(*map(str, range(len(given)))).mapInArrow(in_arrow, schema)


def map_partitions(frame: DataFrame, work: Callable[[pl.DataFrame], pl.DataFrame], like: pl.DataFrame) -> DataFrame:
    """`work` gets each partition whole, in the order of INDEX."""

    def whole(batches: Tables) -> Tables:
        if tables := list(batches):
            table = pl.concat(tables).sort(INDEX)
            tables.clear()
            yield work(table)

    return map_batches(frame, whole, like)


def conformed(table: pl.DataFrame, columns: pl.Schema) -> pl.DataFrame:
    """Spark fixes the columns beforehand, where the engine adds some only when it has values for them."""
    return pl.DataFrame(
        table[name].cast(kind) if name in table else pl.Series(name, dtype=kind).clear(len(table))
        for name, kind in columns.items()
    )


def column(name: str) -> Column:
    """By its whole name, which may hold dots."""
    return functions.col("`" + name.replace("`", "``") + "`")
