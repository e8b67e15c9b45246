"""Simple rules that cut lanes into goals. Each is given the lanes that goalseg found."""

import re
from itertools import pairwise

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.segmentation.batch import Lanes, goal_ids
from goalseg.segmentation.labels import INITIAL, SUBGOAL
from goalseg.segmentation.scores import boundary_f1


def goals_from(cuts: Array, lanes: Lanes) -> Array:
    """By row, from whether each position is cut from the one before."""
    labels = np.where(cuts, INITIAL, SUBGOAL)
    labels[lanes.starts[:-1]] = INITIAL
    return lanes.in_table_order(goal_ids(labels, lanes.order))


def outside_transactions(lanes: Lanes) -> Array:
    outside: Array = ~(lanes.queries["open_before"] | np.roll(lanes.queries["open_after"], 1))
    return outside


def token_distances(table: pl.DataFrame, lanes: Lanes) -> Array:
    """One less the Jaccard overlap of each query's words with the previous query's."""
    tokens = [set(re.findall(r"\w+", sql.lower())) for sql in table["sql"].gather(lanes.order)]
    return np.array([0, *(1 - len(a & b) / max(len(a | b), 1) for a, b in pairwise(tokens))])


def best_threshold(measure: Array, table: pl.DataFrame, lanes: Lanes) -> float:
    """The threshold on a measure by position that, cutting at or above it, scores best on this very table."""
    known = measure[~np.isnan(measure)]
    if not len(known):
        return np.inf
    true, users = table["goal"].rank("dense"), table["user"].rank("dense")
    thresholds = np.unique(np.quantile(known, np.linspace(0, 1, 400), method="lower"))
    return float(max(thresholds, key=lambda limit: boundary_f1(true, goals_from(measure >= limit, lanes), users)))
