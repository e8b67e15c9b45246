"""Goals that a column of the log gives. Each becomes a lane of its own, so the model is left with the other labels."""

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.distinct import Grouping, distinct
from goalseg.errors import InputError
from goalseg.logs import Spool
from goalseg.segmentation.ordering import in_time


def given_goals(table: pl.DataFrame | Spool, column: str) -> Array:
    """By row: a number from 1 for each value of the column, and 0 where it has none."""
    if column not in table.columns:
        raise InputError(f"cannot take goals from {column!r}: the columns are {', '.join(table.columns)}")
    values = Spool.of(table).select(column)[column]
    names = values.cast(pl.String).replace("", None) if not values.dtype.is_nested() else values.clear()
    if not names.count():
        raise InputError(f"cannot take goals from {column!r}: no query has a number or a text there")
    return names.rank("dense").fill_null(0).to_numpy().astype(np.uint64)


def set_apart(records: Array, lanes: Grouping, given: Array) -> Grouping:
    """Take the given goals out of the lanes. They count as traces, which have one Initial each."""
    keys = np.empty(len(records), np.uint64)
    keys[lanes.order] = np.repeat(np.arange(len(lanes.starts) - 1), np.diff(lanes.starts)) + len(records) + 1
    keys[given > 0] = records["trace"][given > 0] = given[given > 0]
    return in_time(records, distinct(keys))
