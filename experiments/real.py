"""Boundary F1 and B-cubed F1 on real workloads that the model has not seen, beside simple rules."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated

import numpy as np
import polars as pl
from typer import Option

from experiments import baselines, recipe
from experiments.kept import kept_file
from experiments.output import JsonFile, save, show
from experiments.paper import observations as paper
from experiments.workloads import FOLDS, PUBLIC_APPLICATIONS, RealLog, applications, people, stamped_at_end
from goalseg.compiled import Array
from goalseg.crf.model import Model, load_model
from goalseg.crf.scoring import scorer, scores
from goalseg.crf.training import Settings, train_crf
from goalseg.features.observations import NAMES
from goalseg.segmentation.batch import Decoded, Lanes, build_lanes, decode, decode_scores, observations
from goalseg.segmentation.labels import INITIAL
from goalseg.segmentation.scores import bcubed_f1, boundary_f1, calibration_error

TARGETS = dict.fromkeys(PUBLIC_APPLICATIONS, 0.92)
TARGETS |= {"analysts": 0.86, "agents": 0.89, "students": 0.95, "pgbench-concurrent": 0.99}
MEAN_TARGET = 0.96
_HALF_HOUR = 1_800_000


def main(
    json: JsonFile = None,
    with_paper: Annotated[bool, Option("--paper/--no-paper", help="Also train on the paper's features alone.")] = True,
) -> None:
    """Cross-validate the shipped model's recipe in four folds. The first run trains their models."""
    coarse = [
        RealLog(f"{log.name}, whole seconds", stamped_at_end(log.table, "1s", durations=False))
        for log in applications()
    ]
    rows = pl.DataFrame([row for log in (*people(), *applications(), *coarse) for row in _rows(log, with_paper)])
    targets = pl.col("workload").replace_strict(TARGETS, default=None).alias("target")
    show("Boundary F1", rows.pivot("method", index="workload", values="boundary_f1").with_columns(targets))
    show("B-cubed F1", rows.pivot("method", index="workload", values="bcubed_f1"))
    ours = rows.filter(pl.col("method") == "goalseg")
    show("Calibration error of boundaries", ours.select("workload", "calibration_error"))
    mean = ours.filter(pl.col("workload").is_in(PUBLIC_APPLICATIONS)).select(pl.col("boundary_f1").mean()).item()
    print(f"\nMean boundary F1 of the four public applications: {mean:.3f} (target {MEAN_TARGET})")
    save(rows, json)


@cache
def fold_model(fold: int) -> Model:
    """The shipped model's recipe, without one fold."""
    return _kept(f"fold-{fold}", lambda: recipe.build_model(fold))


@cache
def _paper_model(fold: int) -> Model:
    def build() -> Model:
        observed, labels = recipe.training_set(fold)
        return train_crf(paper.reduced(observed), labels, paper.OBSERVATIONS, Settings(400, rounds=8, variance=0.5))

    return _kept(f"paper-{fold}", build)


def _kept(name: str, build: Callable[[], Model]) -> Model:
    return load_model(kept_file(f"{name}.json", "experiments/recipe.py", lambda draft: build().save(draft)))


def _rows(log: RealLog, with_paper: bool) -> Iterator[dict[str, object]]:
    table = log.table
    lanes = build_lanes(table, {})
    folds = table["fold"].to_numpy()[lanes.order]
    ours = _by_fold(folds, lambda fold: decode(lanes, scorer(fold_model(fold), NAMES)))
    idle, distances = lanes.queries["idle"], baselines.token_distances(table, lanes)
    cuts = {
        "goalseg": ours.labels == INITIAL,
        "30 minutes": idle >= _HALF_HOUR,
        "best timeout": idle >= baselines.best_threshold(idle, table, lanes),
        "best token overlap": distances >= baselines.best_threshold(distances, table, lanes),
        "outside transactions": baselines.outside_transactions(lanes),
    }
    if with_paper:
        cuts["paper's features"] = _by_fold(folds, lambda fold: _decode_as_paper(lanes, fold)).labels == INITIAL
    true = table["goal"].to_numpy()[lanes.order]
    gaps = np.setdiff1d(np.arange(len(true)), lanes.starts)
    calibration = calibration_error(ours.marginals[gaps, INITIAL], true[gaps] != true[gaps - 1])
    for method, cut in cuts.items():
        found = baselines.goals_from(cut, lanes)
        yield {
            "workload": log.name,
            "method": method,
            "boundary_f1": boundary_f1(table["goal"], found, table["user"]),
            "bcubed_f1": bcubed_f1(table["goal"], found),
            "calibration_error": calibration if method == "goalseg" else None,
        }


def _by_fold(folds: Array, decode_with: Callable[[int], Decoded]) -> Decoded:
    """Each position as the model of its fold labels it. A lane lies in one fold."""
    result = Decoded(np.empty(len(folds), np.uint8), np.empty((len(folds), 4)))
    for fold in np.intersect1d(range(FOLDS), folds):
        for whole, part in zip(result, decode_with(int(fold)), strict=True):
            whole[folds == fold] = part[folds == fold]
    return result


def _decode_as_paper(lanes: Lanes, fold: int) -> Decoded:
    weights = scorer(_paper_model(fold), paper.NAMES)
    return decode_scores(scores(paper.reduced(observations(lanes)), weights), lanes.starts, weights.transitions)
