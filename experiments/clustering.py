"""The experiments of Arzamasova et al., on public query sets and on generated logs."""

from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Annotated

import numpy as np
import polars as pl
from typer import Argument, Option

from experiments import sky, workloads
from experiments.output import JsonFile, save, show
from experiments.repeated_goals import repeated_goals
from experiments.workloads import shared_file
from goalseg.clustering.measures import RADII
from goalseg.clustering.pipeline import find_clusters
from goalseg.clustering.scores import validity
from goalseg.errors import InputError
from goalseg.options import ClusterSettings
from goalseg.segmentation.pipeline import Segmented, run

Row = dict[str, object]
_DRAWS = 20


def main(
    parts: Annotated[
        list[str] | None,
        Argument(help="Of bombay, subsets, students, goals, applications, sky, exact and sampling.  [default: all]"),
    ] = None,
    size: Annotated[int, Option(min=20_000, help="Queries in the SkyServer-like log.")] = 1_370_000,
    json: JsonFile = None,
) -> None:
    """Score the similarity measures, and time DBSCAN on a large log."""
    known: dict[str, tuple[str, Callable[[], pl.DataFrame]]] = {
        "bombay": ("IIT Bombay, k-medoids", bombay),
        "subsets": (f"Subsets, k-medoids with the default measure: {_DRAWS} draws each", subsets),
        "students": ("Students' tasks, k-medoids (Table 4)", students),
        "goals": ("Generated goals, 12 targets a log (Table 4): means over 3 databases and 3 seeds", goals),
        "applications": ("Recorded applications, DBSCAN: pair Jaccard against the kinds of request", applications),
        "sky": ("Hot spots, overlap DBSCAN", lambda: sky.recovery(size)),
        "exact": ("Against scikit-learn's DBSCAN on the full matrix", lambda: sky.exactness(size)),
        "sampling": ("The ten largest clusters in a 10% sample", lambda: sky.sampling(size, ["overlap", "closeness"])),
    }
    for part in set(parts or ()) - known.keys():
        raise InputError(f"unknown part {part!r}: choose from {', '.join(known)}")
    tables = []
    for part in parts or known:
        title, measure = known[part]
        table = measure()
        show(title, table)
        tables.append(table.with_columns(part=pl.lit(part)))
    save(pl.concat(tables, how="diagonal_relaxed"), json)


def bombay() -> pl.DataFrame:
    """The weights of the default measure were chosen on the odd exercises alone."""
    table = _bombay()
    is_odd = pl.col("task").cast(pl.Int64) % 2 == 1
    sets = {"all": table, "odd (tuned on)": table.filter(is_odd), "even (held out)": table.filter(~is_odd)}
    return pl.DataFrame(
        {"exercises": name, **_scored(run(own, {}), "queries", similarity)}
        for name, own in sets.items()
        for similarity in ("features", "jaccard")
    )


def subsets() -> pl.DataFrame:
    rng, rows = Random(0), []
    for name, table in {"bombay": _bombay(), "students": _students()}.items():
        tasks = sorted(table["task"].unique())
        for classes, each in ((2, 5), (2, 1000), (4, 10)):
            for draw in range(_DRAWS):
                chosen = table.filter(pl.col("task").is_in(rng.sample(tasks, classes)))
                own = chosen.filter(pl.int_range(pl.len()).shuffle(draw).over("task") < each)
                label = {"set": name, "classes": classes, "queries a class": "all" if each == 1000 else str(each)}
                rows.append(label | _scored(run(own, {}), "queries", "features"))
    rand = pl.col("adjusted Rand")
    grouped = pl.DataFrame(rows).group_by("set", "classes", "queries a class", maintain_order=True)
    return grouped.agg(
        rand.mean(), rand.median().alias("median"), rand.min().alias("worst"), pl.mean("true silhouette")
    )


def students() -> pl.DataFrame:
    segmented, database = run(_students(), {}), shared_file("students", "rows.sqlite")
    return pl.DataFrame(
        {"of": of, **_scored(segmented, of, similarity, database)}
        for of in ("queries", "goals")
        for similarity in RADII
    )


def goals() -> pl.DataFrame:
    rows = []
    for database in ("tpch", "mondial", "bibliography"):
        for seed in range(3):
            segmented = run(repeated_goals(database, targets=12, repeats=15, seed=seed), {})
            for similarity in RADII:
                untouched = (
                    find_clusters(segmented, ClusterSettings(similarity=similarity)).agreement("task").pair_jaccard
                )
                rows.append(_scored(segmented, "goals", similarity) | {"pair Jaccard, DBSCAN": untouched})
    grouped = pl.DataFrame(rows).group_by("similarity", maintain_order=True)
    return grouped.agg(pl.all().mean(), pl.col("pair Jaccard").min().alias("worst log, k-medoids"))


def applications() -> pl.DataFrame:
    rows = []
    for log in workloads.applications():
        segmented = run(log.table, {})
        row: Row = {"application": log.name, "kinds": log.table["kind"].n_unique()}
        for eps in (RADII["features"], 0.05):
            found = find_clusters(segmented, ClusterSettings(eps=eps))
            row |= {f"clusters, eps {eps}": len(found.names), f"eps {eps}": found.agreement("kind").pair_jaccard}
        rows.append(row)
    return pl.DataFrame(rows)


def _bombay() -> pl.DataFrame:
    return pl.read_ndjson(shared_file("clusters", "bombay.jsonl")).with_columns(dialect=pl.lit("postgres"))


def _students() -> pl.DataFrame:
    return pl.read_ndjson(shared_file("students", "log.jsonl")).with_columns(dialect=pl.lit("mysql"))


def _scored(segmented: Segmented, of: str, similarity: str, database: Path | None = None) -> Row:
    """k-medoids with as many clusters as there are tasks."""
    tasks = segmented.log.table["task"].rank("dense")
    settings = ClusterSettings(
        of=of, similarity=similarity, algorithm="kmedoids", k=tasks.n_unique(), database=database
    )
    found = find_clusters(segmented, settings)
    agreement, ours = found.agreement("task"), found.validity()
    true = validity(found.represented.space, found.represented.items, tasks.gather(found.members.ids).to_numpy())
    return {
        "similarity": similarity,
        "pair Jaccard": agreement.pair_jaccard,
        "adjusted Rand": agreement.adjusted_rand,
        "noise": np.mean(found.labels < 0),
        "BetaCV": ours.beta_cv if ours else np.nan,
        "silhouette": ours.silhouette if ours else np.nan,
        "true BetaCV": true.beta_cv if true else np.nan,
        "true silhouette": true.silhouette if true else np.nan,
    }
