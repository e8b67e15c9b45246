"""The steps of `goalseg.logs`, for a table that is spread over machines."""

from dataclasses import dataclass

import polars as pl
from pyspark.sql import DataFrame, functions

from goalseg.integrations.spark.tables import column
from goalseg.logs import COLUMNS, Account, ReadOptions, Secrets
from goalseg.logs.context import Context, text_column
from goalseg.logs.finishing import finish, in_order
from goalseg.logs.tables.frames import read_frame


@dataclass(frozen=True)
class Reading:
    """What the driver settles from a sample, so that every executor reads alike."""

    options: ReadOptions
    settled: dict[str, str]
    sample: pl.DataFrame  # read and masked, with every column that reading can give

    def context(self) -> Context:
        return _context(self.options, dict(self.settled))


def settle(sample: pl.DataFrame, options: ReadOptions) -> Reading:
    context = _context(options, {})
    converted = convert(sample, context)
    table = finish(converted, context, Secrets()) if len(converted) else converted
    # Any query of the whole may fill these.
    table = table.with_columns(text_column(table, name) for name in COLUMNS if COLUMNS[name].is_derived)
    return Reading(options, context.settled, in_order(table))


def convert(table: pl.DataFrame, context: Context) -> pl.DataFrame:
    """Give a table our columns. This step needs no other row."""
    return pl.concat(read_frame(table, context), how="diagonal_relaxed")


def with_maps_as_json(frame: DataFrame) -> DataFrame:
    """Arrow would hand over a map as a list of pairs, and a variant as bytes."""
    opaque = [name for name, kind in frame.dtypes if "map<" in kind or kind == "variant"]
    return frame.withColumns({name: functions.to_json(column(name)) for name in opaque})


def _context(options: ReadOptions, settled: dict[str, str]) -> Context:
    return Context("the frame", options, Account(), settled)
