"""Pauses as bins. Rows of counts are cumulative, so the chance of a pause and that of a longer one are both at hand."""

import numpy as np

from goalseg.compiled import Array, Record, inlined

OVERLAPS = 12  # the first bins, of two octaves each: how long after the last query began one began beside it
SLACK = 1.5  # ticks by which stamps may make two queries in turn seem to overlap
_EDGES = np.array([0, 1, 2, 3, *np.round(4 * 2 ** (np.arange(48) / 2))])  # then half octaves, up to half a day
WIDTHS = np.concatenate([np.diff([0, *4.0 ** np.arange(OVERLAPS)]), np.diff(_EDGES)])
BINS = len(WIDTHS)


@inlined
def bin_of(pause: float) -> int:
    ticks = pause + 0.5
    step = int(max(ticks, 0)) if ticks < 4 else int(2 * np.log2(np.float32(ticks)))
    return min(OVERLAPS + step, BINS - 1)


@inlined
def bin_between(goal: Record, last: Record, bundle: Record) -> int:
    pause = bundle["start"] - (last["end"] if bundle["before"] == goal["last"] else goal["end"])
    if pause >= -SLACK or bundle["forced"]:
        return bin_of(pause)
    return min(int(np.log2(np.float32(max(bundle["start"] - last["start"], 0.25))) / 2 + 1), OVERLAPS - 1)


@inlined
def add(row: Array, chosen: int, weight: float) -> None:
    """Half the weight goes to the two neighbours. Column 0 is the total."""
    low, high = (0, OVERLAPS - 1) if chosen < OVERLAPS else (OVERLAPS, BINS - 1)
    for column in range(chosen):
        row[np.uint64(column)] += weight
    row[chosen] += weight * (1 if chosen == low else 0.75)
    row[chosen + 1] += weight * (0 if chosen == high else 0.25)


def first_guess(gaps: Array, crowded: bool) -> Array:
    """A row worth three sightings. A pause inside a goal is a few of the user's gaps; more if many goals are open."""
    peak, rise = (7, 1.3) if crowded else (2, 1.0)
    usual_gap = np.minimum(gaps, np.quantile(gaps, 0.9)).mean() if crowded else np.median(gaps)
    above = np.arange(BINS - OVERLAPS, dtype=float) - np.searchsorted(_EDGES, usual_gap) - peak
    weights = np.where(above > 0, 0.6, rise) ** above
    row = np.concatenate([0.1 * 0.3 * 0.7 ** np.arange(OVERLAPS), 0.9 * weights / weights.sum(), [0]])
    return np.asarray(3 * row[::-1].cumsum()[::-1])
