"""Simple rules that cut lanes into goals."""

import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.segmentation.batch import Lanes, goal_ids
from goalseg.segmentation.labels import INITIAL, SUBGOAL


def goals_from(cuts: Array, lanes: Lanes) -> Array:
    """By row, from whether each position is cut from the one before."""
    labels = np.where(cuts, INITIAL, SUBGOAL)
    labels[lanes.starts[:-1]] = INITIAL
    return lanes.in_table_order(goal_ids(labels, lanes.order))


def token_distances(table: pl.DataFrame, lanes: Lanes) -> Array:
    """One less the Jaccard overlap of each query's words with the previous query's."""
    tokens = [set(re.findall(r"\w+", sql.lower())) for sql in table["sql"].gather(lanes.order)]
    return np.array([0, *(1 - len(a & b) / max(len(a | b), 1) for a, b in pairwise(tokens))])


def best_cut(measure: Array, lanes: Lanes, score: Callable[[Array], float]) -> Array:
    """The goals from cutting at or above the threshold on a measure, by position, that scores best on this very log."""
    known = measure[~np.isnan(measure)]
    thresholds = np.unique(np.quantile(known, np.linspace(0, 1, 300), method="lower")) if len(known) else known
    return max((goals_from(measure >= limit, lanes) for limit in (*thresholds, np.inf)), key=score)
