"""The store of a stream: shapes and values are added as queries arrive, and dropped when nothing needs them."""

from itertools import islice

import numpy as np

from goalseg.compiled import Array
from goalseg.features.shapes import encode
from goalseg.segmentation.ingest import ShapeRegistry
from goalseg.segmentation.live.tangles import Tangles
from goalseg.segmentation.live.windows import Windows, gather_values, move_values
from goalseg.sql.catalog import Catalog
from goalseg.sql.ddl import Schema
from goalseg.sql.shape import Kind, Shape
from goalseg.sql.sightings import Sightings

MAX_SHAPES = 40_000
_FORGOTTEN = Shape("", False, Kind.OTHER)  # number 0: it stands in for a dropped shape in lanes that are still open
_FEW_SHAPES = 50
_ARRIVALS_A_SHAPE = 20
_FIRST_VALUES = 1 << 16


class LiveStore:
    def __init__(
        self, schema: Schema, sightings: Sightings, windows: Windows, tangles: Tangles, *, learning: bool
    ) -> None:
        self.registry = ShapeRegistry()
        self.registry.shapes.append(_FORGOTTEN)
        self.registry.numbers[0] = 0
        self.schema = schema
        self.values_used = 0
        self._sightings, self._windows, self._learning = sightings, windows, learning
        self._tangles = tangles
        self._last_use = np.zeros(0, np.int64)
        self._arrivals = 0
        self.encode_all(np.empty(_FIRST_VALUES, np.uint64))

    def declare(self, schema: Schema) -> None:
        """Use tables and keys that were read elsewhere."""
        self.schema = schema
        self.encode_all(self.store.values)

    def admit(self, queries: Array, values: Array) -> None:
        """Store the values of queries that are about to arrive, and the shapes that the registry has newly learned."""
        if self.values_used + len(values) > len(self.store.values):
            self.compact_values(len(values))
        self.store.values[self.values_used : self.values_used + len(values)] = values
        queries["values"] += self.values_used
        self.values_used += len(values)
        self._arrivals += len(queries)
        while self.registry.moved:
            moved = self.registry.moved.pop()
            self._stale |= (
                self._learning and moved < self._encoded and self._sightings.note(self.registry.shapes[moved])
            )
        if len(self.registry.shapes) > self._encoded:
            self._add_shapes()
        elif self._stale and self._arrivals - self._refreshed_at[1] > _ARRIVALS_A_SHAPE * self._encoded:
            self.encode_all(self.store.values)
        self._last_use[queries["shape"]] = self._arrivals

    def encode_all(self, values: Array) -> None:
        """Encode every shape again, under all that is now known of joins and keys."""
        self.catalog = Catalog(self.schema, self._sightings)
        self.store = encode(self.registry.shapes, list(self.registry.numbers), self.catalog, values)
        self._encoded, self._items, self._slots = (
            len(self.registry.shapes),
            len(self.store.items),
            len(self.store.slots),
        )
        self._stale, self._refreshed_at = False, (self._encoded, self._arrivals)
        self._last_use = _with_room(self._last_use, self._encoded)

    def compact_values(self, room: int = 0) -> None:
        target = np.empty(len(self.store.values), np.uint64)
        self.values_used = gather_values(self._open_places(), self._windows, self.store.values, target)
        for queries in self._tangles.waiting():
            self.values_used = move_values(queries, self.store.values, target, self.values_used)
        self.store = self.store._replace(values=_with_room(target, 2 * self.values_used + room))

    def forget_shapes(self) -> None:
        """Past the cap, keep the more recently used half."""
        if len(self.registry.shapes) <= MAX_SHAPES:
            return
        kept = np.union1d([0], np.argsort(self._last_use[: self._encoded], kind="stable")[-MAX_SHAPES // 2 :])
        renumbered = np.zeros(self._encoded, np.int32)
        renumbered[kept] = np.arange(len(kept))
        places = self._open_places()
        for numbers in (self._windows.queries["shape"], self._windows.members["shape"]):
            numbers[places] = renumbered.take(numbers[places], mode="clip")  # unused entries hold any number
        for queries in self._tangles.waiting():
            queries["shape"] = renumbered[queries["shape"]]
        keys = list(self.registry.numbers)
        self.registry.shapes = [self.registry.shapes[number] for number in kept]
        self.registry.numbers = {keys[old]: new for new, old in enumerate(kept)}
        self._last_use = self._last_use[kept]
        self.encode_all(self.store.values)

    def _open_places(self) -> Array:
        return np.flatnonzero(self._windows.lanes["key"])

    def _add_shapes(self) -> None:
        first, last = self._encoded, len(self.registry.shapes)
        for shape in self.registry.shapes[first:] if self._learning else ():
            self._stale |= self._sightings.note(shape)
        # A new join can change any shape, but encoding them all for each would cost the square of their number.
        if self._stale and (last <= _FEW_SHAPES or last >= 1.5 * self._refreshed_at[0]):
            self.encode_all(self.store.values)
            return
        keys = list(islice(reversed(self.registry.numbers), last - first))[::-1]
        added = encode(self.registry.shapes[first:], keys, self.catalog, self.store.values)
        added.shapes["items"] += self._items
        added.shapes["slots"] += self._slots
        self.store = self.store._replace(
            shapes=_appended(self.store.shapes, first, added.shapes),
            signatures=_appended(self.store.signatures, first, added.signatures),
            items=_appended(self.store.items, self._items, added.items),
            slots=_appended(self.store.slots, self._slots, added.slots),
        )
        self._encoded, self._items, self._slots = last, self._items + len(added.items), self._slots + len(added.slots)
        self._last_use = _with_room(self._last_use, last)


def _with_room(array: Array, size: int) -> Array:
    if size <= len(array):
        return array
    grown = np.zeros((max(size, 2 * len(array)), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def _appended(array: Array, used: int, added: Array) -> Array:
    array = _with_room(array, used + len(added))
    array[used : used + len(added)] = added
    return array
