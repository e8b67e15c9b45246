"""Which answer fed which query: the values that a goal read, and then bound in a later query.

Logged rows show that. Without them it is inferred from keys, row counts and pauses, and for a loop whose key no
earlier answer names, guessed.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.segmentation.batch import Lanes
from goalseg.segmentation.feeding import MASK_BITS, PAUSE_MS, THOUGHT_MS, observe_feeding

__all__ = ["PAUSE_MS", "THOUGHT_MS", "Feeds"]


class Feeds:
    """By position in the goal table. A goal's queries of one shape to one source are fed, and feed, together."""

    def __init__(self, lanes: Lanes, opens: Array, in_lanes: Array) -> None:
        self._lanes, self._in_lanes = lanes, in_lanes
        self._series, numbers, _ = observe_feeding(lanes.queries, lanes.store, opens)
        self._numbers = numbers[in_lanes]

    def pattern(self, positions: slice) -> Array:
        """Equal for the queries at one place of two goals with the same shapes, if those are fed alike."""
        own = self._series[self._numbers[positions]]
        return np.where(own["reads"], own["parents"], 0)

    def parents(self, start: int, stop: int) -> Iterator[tuple[int, list[int]]]:
        """For the goal at these positions: each fed query, and the queries that may have fed it, nearest first.

        A query is given by its place in the goal, and stands for all of its shape. A traversal is its own parent.
        """
        own = self._series[self._numbers[start] : self._numbers[start:stop].max() + 1]
        places = (own["first"] - self._in_lanes[start]).tolist()
        for number, mask in enumerate(own["parents"].tolist()):
            if mask:
                yield places[number], [places[number - back] for back in range(mask.bit_length()) if mask >> back & 1]

    def columns(self) -> pl.DataFrame:
        """`position`, `table` and `name` of each column that a query sets to a value from an earlier answer."""
        lanes, slots = self._lanes, self._series["fed"][self._numbers]
        positions = np.flatnonzero(slots)
        shapes = lanes.queries["shape"][self._in_lanes[positions]]
        bound = [
            (number, 1 << constraint.slot, *lanes.catalog.locate(constraint.column, shape.tables)[:2])
            for number in np.unique(shapes).tolist()
            for shape in [lanes.catalog.names.identify(lanes.registry.shapes[number])]
            for constraint in shape.constraints
            if constraint.operator == "=" and 0 <= constraint.slot < MASK_BITS
        ]
        schema = {"shape": pl.Int32, "bit": pl.Int64, "table": pl.String, "name": pl.String}
        fed = pl.DataFrame({"position": positions, "shape": shapes, "slots": slots[positions]})
        fed = fed.join(pl.DataFrame(bound, schema, orient="row"), on="shape")
        return fed.filter(pl.col("slots") & pl.col("bit") != 0).select("position", "table", "name")
