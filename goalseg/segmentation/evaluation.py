"""Scoring a model against a log's truth."""

from typing import Unpack

import msgspec
import numpy as np
import polars as pl

from goalseg.logs import Inputs
from goalseg.options import Options, checked, documented
from goalseg.segmentation.labels import INITIAL, LABELS
from goalseg.segmentation.pipeline import Segmented, run
from goalseg.segmentation.scores import bcubed_f1, boundary_f1, calibration_error
from goalseg.segmentation.truth import true_goals, true_labels


class Evaluation(msgspec.Struct, frozen=True):
    queries: int  # those that have a true goal; the others are not scored
    true_goals: int
    found_goals: int
    shared_goals: int  # true goals of more than one user; as a rule, ids that were numbered user by user
    boundary_f1: float
    bcubed_f1: float
    calibration_error: float  # of the chance that a query opens a goal
    accuracy: float | None  # of labels, where the log has them
    confusion: dict[str, dict[str, int]]  # counts by true label, then by found label


@documented(Options)
def evaluate(inputs: Inputs, **options: Unpack[Options]) -> Evaluation:
    """Segment logs, and score the result against their `goal` and `label` columns."""
    return score(run(inputs, checked(Options, options)))


def score(segmented: Segmented) -> Evaluation:
    table, lanes = segmented.log.parts.select("goal", "label", "input_goal", "input_label"), segmented.lanes
    goals = true_goals(table, lanes)
    gaps = np.setdiff1d(np.flatnonzero((goals >= 0) & (np.roll(goals, 1) >= 0)), lanes.starts)
    calibration = calibration_error(segmented.decoded.marginals[gaps, INITIAL], goals[gaps] != goals[gaps - 1])
    true = lanes.in_table_order(goals)
    known = true >= 0
    users = lanes.in_table_order(lanes.queries["user"])[known]
    true, found = true[known], segmented.goals[known]
    given, labels = true_labels(table), lanes.in_table_order(segmented.decoded.labels)
    confusion = np.zeros((len(LABELS), len(LABELS)), int)
    np.add.at(confusion, (given[given >= 0], labels[given >= 0]), 1)
    owners = pl.DataFrame({"goal": true, "user": users}).group_by("goal").n_unique()
    names = [str(label) for label in LABELS]
    return Evaluation(
        queries=len(true),
        true_goals=len(np.unique(true)),
        found_goals=len(np.unique(found)),
        shared_goals=int((owners["user"] > 1).sum()),
        boundary_f1=boundary_f1(true, found, users),
        bcubed_f1=bcubed_f1(true, found),
        calibration_error=calibration,
        accuracy=float(confusion.trace() / confusion.sum()) if confusion.any() else None,
        confusion={
            name: dict(zip(names, row, strict=True))
            for name, row in zip(names, confusion.tolist(), strict=True)
            if any(row)
        },
    )
