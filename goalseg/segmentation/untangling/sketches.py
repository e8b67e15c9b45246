"""What untangling needs to know of a query. A sketch points into no store, so a stream can keep it for long."""

import numpy as np

from goalseg.compiled import Array, kernel, mix
from goalseg.features.observe import on_the_second
from goalseg.features.records import Store
from goalseg.features.relations import slot_of

VALUES = 10
FEWEST_SWITCHES = 3  # returns to another connection of one source, below which a user is one worker
_STAMP = 1000  # microseconds
_FARTHEST = 2000  # queries

SKETCH = np.dtype(
    [
        ("start", "i8"),  # as in QUERY
        ("end", "i8"),
        ("user", "u8"),
        ("connection", "u8"),
        ("shape", "u8"),  # a hash of its shape, source and tag
        ("values", "u4", VALUES),  # hashes
        ("slots", "u4", VALUES),  # a hash of the column and operator that each value goes with, or of its place
        ("source", "u4"),
        ("tag", "u4"),
        ("kind", "u1"),
        ("sets_up", "?"),  # a driver may send it on a new connection
        ("winds_up", "?"),
        ("open_after", "?"),
        ("value_count", "u1"),
    ],
    align=True,
)


def sketches_of(queries: Array, rows: Array, store: Store) -> Array:
    sketches = np.zeros(len(rows), SKETCH)  # a checkpoint holds the unused places too
    _sketch(queries, rows, store, sketches)
    return sketches


@kernel
def put_in_start_order(queries: Array, rows: Array) -> None:
    """A server logs a query as it ends. Move each slow one back to where it began, as far as the stamps tell."""
    for index in range(1, len(rows)):
        row, place = rows[index], index
        query = queries[row]
        if query["end"] - query["start"] > _STAMP and not on_the_second(query):
            while place > max(index - _FARTHEST, 0):
                other = queries[rows[place - 1]]
                began_later = min(other["end"], other["start"] + _STAMP) > query["start"] + _STAMP
                if not began_later or other["connection"] == query["connection"] or other["user"] != query["user"]:
                    break
                rows[place], place = rows[place - 1], place - 1
            rows[place] = row


@kernel
def _sketch(queries: Array, rows: Array, store: Store, sketches: Array) -> None:
    for number in range(len(rows)):
        query, own = queries[rows[number]], sketches[number]
        shape = store.shapes[query["shape"]]
        own["start"], own["end"], own["open_after"] = query["start"], query["end"], query["open_after"]
        own["user"], own["connection"] = query["user"], query["connection"]
        own["source"], own["tag"] = query["source"] >> np.uint64(32), query["tag"]
        own["shape"] = mix(mix(shape["key"], query["source"]), query["tag"])
        own["kind"], own["sets_up"], own["winds_up"] = shape["kind"], shape["sets_up"], shape["winds_up"]
        own["value_count"] = min(query["value_count"], VALUES)
        for at in range(own["value_count"]):
            literal = store.values[query["values"] + at]
            slot = slot_of(literal, query, store)
            constraint = store.slots[slot]["constraint"] if slot >= 0 else 0
            own["values"][at] = literal >> np.uint64(32)
            # Numba would join a signed and an unsigned 64-bit number as a float.
            own["slots"][at] = constraint if constraint > 1 else np.uint32(mix(shape["key"], np.uint32(literal)))
