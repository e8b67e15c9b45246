"""How well found goals match true ones. Every argument has one entry a query, in the table's order."""

import numpy as np
import polars as pl

from goalseg.compiled import Array

Column = Array | pl.Series


def boundary_f1(true: Column, found: Column, users: Column) -> float:
    """F1 over the queries that open a goal. A user's first query is free, so it is left out."""
    counted = ~_firsts(users)
    wanted, given = _firsts(true) & counted, _firsts(found) & counted
    total = wanted.sum() + given.sum()
    return float(2 * (wanted & given).sum() / total) if total else 1.0


def bcubed_f1(true: Column, found: Column) -> float:
    """F1 over membership, which also catches queries given to a concurrent goal."""
    both = pl.len().over("true", "found")
    shares = (both / pl.len().over(side) for side in ("found", "true"))
    frame = pl.DataFrame({"true": true, "found": found})
    precision, recall = (frame.select(share.mean()).item() for share in shares)
    return float(2 * precision * recall / (precision + recall))


def exact_share(true: Column, found: Column) -> float:
    """The share of true goals that are found whole, with no query missing or added."""
    both = pl.len().over("true", "found")
    is_whole = (both == pl.len().over("true")) & (both == pl.len().over("found"))
    return float(
        pl.DataFrame({"true": true, "found": found}).filter(is_whole)["true"].n_unique() / len(np.unique(true))
    )


def calibration_error(chances: Array, outcomes: Array, bins: int = 10) -> float:
    """The expected gap between a stated chance and how often the thing happens, over bins of equal width."""
    gaps = np.bincount(np.minimum(chances * bins, bins - 1).astype(int), chances - outcomes)
    return float(np.abs(gaps).sum() / max(len(chances), 1))


def _firsts(column: Column) -> Array:
    return pl.Series(column).is_first_distinct().to_numpy()
