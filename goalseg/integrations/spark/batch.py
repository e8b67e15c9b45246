"""`goalseg.segment` for a Spark DataFrame."""

from functools import partial
from typing import Unpack

import polars as pl
from pyspark.sql import DataFrame

from goalseg.errors import InputError
from goalseg.integrations.spark.labelling import count_parts, label
from goalseg.integrations.spark.parts import in_sessions
from goalseg.integrations.spark.reading import Reading, convert, settle, with_maps_as_json
from goalseg.integrations.spark.tables import INDEX, Tables, map_batches, map_partitions
from goalseg.logs import Secrets
from goalseg.logs.finishing import finish
from goalseg.logs.secrets.layouts import TableColumns
from goalseg.options import Options, checked
from goalseg.segmentation.options import read_options, schema_of

_SAMPLE_SIZE = 10_000
_KNOWN = pl.DataFrame(schema={"table": pl.String, "layouts": pl.String})


class _MaskedLater(Secrets):
    """Equal secrets must get equal tokens throughout a lane, and lanes are not yet together."""

    def mask_table(self, table: pl.DataFrame) -> pl.DataFrame:
        return table


def segment(
    frame: DataFrame, *, explain: bool = False, parts: int | None = None, **options: Unpack[Options]
) -> DataFrame:
    """Label every query as `goalseg.segment` does. `index` counts in the frame's order; the result is in none.

    The work is done at once and the result is cached: `unpersist()` frees it. `parts` is the number of tasks, each of
    which holds whole users.
    """
    if frame.isStreaming:
        raise InputError("this frame is a stream; use goalseg.integrations.spark.watch")
    if parts is not None and parts < 1:
        raise InputError("parts must be at least 1")
    frame = with_maps_as_json(frame)
    head = pl.DataFrame(frame.limit(_SAMPLE_SIZE).toArrow())
    if not len(head) or not len((reading := settle(head, read_options(checked(Options, options)))).sample):
        raise InputError("no queries: it has no rows that are queries", "the frame")
    context, like, schema = reading.context(), reading.sample.clear(), schema_of(options, reading.sample)

    def convert_all(tables: Tables) -> Tables:
        return (convert(table, context) for table in tables)

    def follow_sessions(table: pl.DataFrame) -> pl.DataFrame:
        return finish(table, context, _MaskedLater())

    parts = parts or count_parts(frame, frame.count())
    numbered = map_batches(frame, convert_all, like).zipWithIndex(INDEX)
    like = like.with_columns(pl.Series(INDEX, dtype=pl.Int64))
    queries = map_partitions(in_sessions(numbered, parts), follow_sessions, like).persist()
    try:
        mask = partial(_mask, _table_columns(queries, reading))
        found = label(queries, reading.sample, schema, options, parts=parts, explain=explain, mask=mask).persist()
        found.count()
    finally:
        queries.unpersist()
    return found


def _table_columns(queries: DataFrame, reading: Reading) -> dict[str, str]:
    """One user's INSERT may go into a table that another defined, in another part."""

    def learn(tables: Tables) -> Tables:
        secrets = Secrets()
        secrets.recall(reading.context())
        for table in tables:
            secrets.mask_table(table.select("sql", "dialect"))
        yield pl.DataFrame(list(secrets.tables.known.items()), _KNOWN.schema, orient="row")

    merged = TableColumns()
    for row in map_batches(queries, learn, _KNOWN).collect():
        merged.merge({row.table: row.layouts})
    return merged.known


def _mask(known: dict[str, str], table: pl.DataFrame) -> pl.DataFrame:
    secrets = Secrets()
    secrets.tables.merge(known)
    return secrets.mask_table(table)
