"""From logs to labelled queries: what `goalseg segment` does, and where the other commands start."""

from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.crf.model import Model
from goalseg.crf.scoring import scorer
from goalseg.features.observations import NAMES
from goalseg.logs import Inputs, Log, read_log
from goalseg.segmentation.batch import Decoded, Lanes, build_lanes, decode, goal_ids
from goalseg.segmentation.labels import LABELS
from goalseg.segmentation.options import Options, model_of, names_in, read_options, schema_of
from goalseg.segmentation.reasons import reasons
from goalseg.segmentation.workload import Workload


def segment(inputs: Inputs, *, explain: bool = False, **options: Unpack[Options]) -> pl.DataFrame:
    """Cut logs into goals and label every query.

    `inputs` is a path, a Polars or pandas frame, or a list of them. The result has one row a query, in input order:
    `index`, `goal` (the index of its Initial), `label`, `confidence`, `parsed`, and the input's columns except `rows`.
    `explain` adds `reasons`.

    >>> queries = pl.DataFrame({"sql": ["SELECT id FROM cart", "SELECT sku FROM item WHERE cart_id = 7"]})
    >>> segment(queries).select("goal", "label").rows()
    [(0, 'Initial'), (0, 'Subgoal')]
    """
    return run(inputs, options).frame(explain=explain)


@dataclass
class Segmented:
    """A decoded log. The arrays of `lanes` and `decoded` go by position in the lanes; properties go by row."""

    log: Log
    lanes: Lanes
    decoded: Decoded
    model: Model

    @cached_property
    def goals(self) -> Array:
        return self.lanes.in_table_order(goal_ids(self.decoded.labels, self.lanes.order))

    @cached_property
    def shape_numbers(self) -> Array:
        """Indexes into `lanes.book.shapes`."""
        return self.lanes.in_table_order(self.lanes.queries["shape"])

    @cached_property
    def parsed(self) -> Array:
        parsed: Array = self.lanes.store.shapes["parsed"][self.shape_numbers]
        return parsed

    def frame(self, *, explain: bool = False) -> pl.DataFrame:
        labels, marginals = self.decoded
        confidence = np.take_along_axis(marginals, labels[:, None], axis=1)[:, 0]
        found = pl.DataFrame(
            {
                "index": np.arange(len(labels)),
                "goal": self.goals,
                "label": pl.Series([str(label) for label in LABELS]).gather(self.lanes.in_table_order(labels)),
                "confidence": self.lanes.in_table_order(confidence).astype(float).round(4),
                "parsed": self.parsed,
            }
        )
        if explain:
            by_position = reasons(self.lanes, self.decoded, self.model)
            found = found.with_columns(reasons=by_position.gather(self.lanes.in_table_order(np.arange(len(labels)))))
        given = self.log.table.drop("rows", strict=False)
        renamed = {name: f"input_{name}" for name in found.columns if name in given.columns}
        return found.hstack(given.drop(renamed.values(), strict=False).rename(renamed))

    def account(self) -> list[str]:
        """What was read and found, for standard error."""
        goals = np.count_nonzero(self.decoded.labels == 0)
        shapes, unparsed = len(self.lanes.book.shapes), np.count_nonzero(~self.parsed)
        found = f"goals: {goals:,}; lanes: {len(self.lanes.starts) - 1:,}; shapes: {shapes:,}; unparsed: {unparsed:,}"
        return [*self.log.account.lines(), found]


def run(inputs: Inputs, options: Options, workload: Workload | None = None) -> Segmented:
    model = model_of(options)
    weights = scorer(model, NAMES)
    log = read_log(inputs, read_options(options))
    lanes = lanes_of(log.table, options, model.columns, workload)
    return Segmented(log, lanes, decode(lanes, weights), model)


def lanes_of(
    table: pl.DataFrame, options: Options, custom_columns: list[str], workload: Workload | None = None
) -> Lanes:
    by = names_in(options.get("by"))
    return build_lanes(table, schema_of(options, table), by=by, custom_columns=custom_columns, workload=workload)
