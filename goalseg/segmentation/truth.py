"""A table's `goal` and `label` columns as training examples."""

from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.crf.model import MAX_SHIFT
from goalseg.crf.scoring import Observed, concatenate
from goalseg.errors import InputError
from goalseg.segmentation.batch import Lanes, observations
from goalseg.segmentation.labels import INITIAL, LABELS, SUBGOAL
from goalseg.segmentation.roles import rule_labels

_STRETCH = 1000


class TrainingSet(NamedTuple):
    observed: Observed
    labels: Array


def true_labels(table: pl.DataFrame) -> Array:
    """By row: the number of each given label, or -1."""
    if "label" not in table.columns:
        return np.full(len(table), -1)
    given = table["label"].str.strip_chars().str.to_lowercase().replace("", None)
    numbers = given.replace_strict({label.lower(): number for number, label in enumerate(LABELS)}, default=None)
    for row in (given.is_not_null() & numbers.is_null()).arg_true()[:1]:
        raise InputError(f"query {row} has the label {table['label'][row]!r}; use one of {', '.join(LABELS)}")
    return numbers.cast(pl.Int64).fill_null(-1).to_numpy()


def true_goals(table: pl.DataFrame, lanes: Lanes) -> Array:
    """By position: a number for each query's true goal, or -1. With no `goal`, each Initial opens one."""
    if "goal" in table.columns and table["goal"].replace("", None).count():
        return table["goal"].replace("", None).rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()[lanes.order]
    labels = true_labels(table)[lanes.order]
    if (labels < 0).all():
        hint = "".join(f"; try --column {name}={name}" for name in ("goal", "label") if f"input_{name}" in table)
        raise InputError(f"no query has a `goal` or a `label`, so there is no truth to use{hint}")
    opens = labels == INITIAL
    opens[lanes.starts[:-1]] = True
    return np.where(labels < 0, -1, opens.cumsum())


def labelled(table: pl.DataFrame, lanes: Lanes, limit: int | None = None) -> TrainingSet:
    """The stretches of the lanes that have truth, as chains. Roles that are not given are rule-labelled.

    Past about `limit` examples, evenly spread stretches are taken.
    """
    goals, given = true_goals(table, lanes), true_labels(table)[lanes.order]
    begins_lane = np.zeros(len(goals), bool)
    begins_lane[lanes.starts[:-1]] = True
    opens = begins_lane | (goals != np.roll(goals, 1))
    labels = rule_labels(lanes.queries, lanes.store, opens)
    labels = np.where(opens | (given < 0), labels, np.maximum(given, SUBGOAL)).astype(np.uint8)
    known = (goals >= 0) | (opens & ~begins_lane)  # what follows a known goal opens another
    if limit and known.sum() > limit:
        known &= (known.cumsum() - 1) // _STRETCH % -(-known.sum() // limit) == 0
    begins_chain = begins_lane | ~np.roll(known, 1)
    observed = observations(lanes)
    starts = np.append(np.flatnonzero(begins_chain[known]), known.sum())
    places = observed.places[known]
    reached = np.unique(
        places[:, None] + np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
    )  # training tests every column that is kept
    return TrainingSet(
        Observed(observed.matrix.take(reached, axis=1), np.searchsorted(reached, places), starts), labels[known]
    )


def pooled(parts: list[TrainingSet]) -> TrainingSet:
    return TrainingSet(concatenate([part.observed for part in parts]), np.concatenate([part.labels for part in parts]))
