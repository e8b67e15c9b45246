"""Putting a whole log in order: by user and time, then into lanes."""

from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import Array, kernel
from goalseg.features import records as r
from goalseg.features.counts import Counts
from goalseg.segmentation import lanes

_JITTER = 2_000_000  # microseconds that a connection's stamps may step back before the file's order is doubted
_SHUFFLED = 0.25  # the share of steps back at which the file's order means nothing


class Grouping(NamedTuple):
    """Group i holds the rows `order[starts[i]:starts[i + 1]]`."""

    order: Array
    starts: Array


def arrange(records: Array, shapes: Array, votes: Counts, *, voting: bool, keys: Array | None = None) -> Grouping:
    """Find the lanes, or make them from `keys`. This also marks the records' transactions."""
    users = _in_time(records, _grouped(records["user"]))
    _track_all(records, users.order, shapes, lanes.new_tracker(), votes, voting)
    if keys is None:
        _trace_openings(records, users.order)
        keys = np.empty(len(records), np.uint64)
        _lane_keys(records, votes, keys)
    else:
        records["trace"] = 0
    return _in_time(records, _grouped(keys))


def in_arrival_order(records: Array) -> Array:
    """An order of the rows in which each user's are in time, and the users take turns as they did."""
    users = _grouped(records["user"])
    order = np.empty(len(records), np.int64)
    order[users.order] = _in_time(records, users).order
    return order


def _grouped(keys: Array) -> Grouping:
    rows = pl.DataFrame({"key": np.ascontiguousarray(keys)}).with_row_index()
    groups = rows.group_by("key", maintain_order=True).agg("index")["index"]
    starts = np.concatenate([[0], groups.list.len().cast(pl.Int64).to_numpy().cumsum()])
    return Grouping(groups.explode().to_numpy().astype(np.int64), starts)


def _in_time(records: Array, groups: Grouping) -> Grouping:
    """Sort each group by time, keeping the file's order wherever the stamps allow it."""
    times, shuffled = np.empty(len(records), np.int64), np.empty(len(records), bool)
    if _sort_times(records, groups, times, shuffled):
        return groups
    _keep_connections_in_order(_grouped(records["connection"]), times, shuffled)
    numbers = np.repeat(np.arange(len(groups.starts) - 1), np.diff(groups.starts))
    rows = pl.DataFrame({"group": numbers, "time": times[groups.order], "row": groups.order})
    return groups._replace(order=rows.sort("group", "time", maintain_order=True)["row"].to_numpy(writable=True))


@kernel
def _sort_times(records: Array, groups: Grouping, times: Array, is_shuffled: Array) -> bool:
    """Write, by row, the time to sort by and whether its group is shuffled. Say whether all is in order already."""
    ordered = True
    for group in range(len(groups.starts) - 1):
        rows = groups.order[groups.starts[group] : groups.starts[group + 1]]
        steps_back = steps = 0
        for step in range(1, len(rows)):
            before, query = records[rows[step - 1]], records[rows[step]]
            if query["start"] != r.NO_TIME and query["start"] != before["start"]:
                steps, steps_back = steps + 1, steps_back + (query["end"] < before["start"])
        shuffled = steps_back > max(1, _SHUFFLED * steps)
        latest = r.NO_TIME
        for step in range(len(rows)):
            query = records[rows[step]]
            jitter = _JITTER * (query["connection"] == records[rows[step - 1]]["connection"])
            # A query that ended after the latest start may be where the file has it: logs are written as queries end.
            if query["start"] != r.NO_TIME and (shuffled or query["end"] + jitter < latest):
                ordered &= query["start"] >= latest
                latest = query["start"]
            latest = times[rows[step]] = max(latest, query["start"])
            is_shuffled[rows[step]] = shuffled
    return ordered


@kernel
def _keep_connections_in_order(connections: Grouping, times: Array, is_shuffled: Array) -> None:
    """Another connection's late line must not make two of this one's change places."""
    for group in range(len(connections.starts) - 1):
        for step in range(connections.starts[group] + 1, connections.starts[group + 1]):
            before, row = connections.order[step - 1], connections.order[step]
            if not is_shuffled[row] and times[row] < times[before] <= times[row] + _JITTER:
                times[row] = times[before]


def _trace_openings(records: Array, order: Array) -> None:
    """Give the BEGIN of a traced transaction its trace too."""
    if not records["trace"].any():
        return
    rows = pl.DataFrame({name: records[name][order] for name in ("connection", "open_before", "trace")})
    rows = rows.with_columns(transaction=(~pl.col("open_before")).cum_sum().over("connection"))
    filled = pl.col("trace").replace(0, None).backward_fill().over("connection", "transaction").fill_null(0)
    records["trace"][order] = rows.select(filled).to_series().to_numpy()


@kernel
def _track_all(
    records: Array, order: Array, shapes: Array, tracker: lanes.Tracker, votes: Counts, voting: bool
) -> None:
    for row in order:
        lanes.track(records[row], shapes, tracker, votes, voting)


@kernel
def _lane_keys(records: Array, votes: Counts, keys: Array) -> None:
    for row in range(len(records)):
        keys[row] = lanes.lane_key(records[row], votes)
