"""Whether two sides differ by more than noise."""

from statistics import median
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtr

from goalseg.compiled import Array
from goalseg.grouping.table import GoalTable
from goalseg.planning.chance import chance_of_as_many

_UNLIKELY = 0.0005  # for one figure of one task; a log has dozens
_MORE_RUNS = 1.25
_STRAYS = 0.1  # of a task's goals: so many on the other side may be wrong cuts
_LEAST_SPREAD = 0.05  # of a figure's logarithm, since a few equal runs do not show that all are equal
_QUICK_MS, _FEWEST_QUICK = 1, 3


class Exposure(NamedTuple):
    """`ratio` is the goals that an unchanged task has after, for each that it had before."""

    ratio: float

    @classmethod
    def of(cls, before: GoalTable, after: GoalTable) -> "Exposure":
        """The sides may be equal in work, in pace or in mix. The middle one of those three guesses is taken."""
        then, now = _span(before), _span(after)
        goals = len(after) / len(before)
        return cls(median([1, goals, now / then if then and now else goals]))

    def shift(self, before: int, after: int) -> int:
        """1 if so many runs are more, -1 if they are fewer, and 0 if chance explains them."""
        if after < before * self.ratio:
            return -int(Exposure(1 / self.ratio)._are_more(after, before))
        return int(self._are_more(before, after))

    def _are_more(self, before: int, after: int) -> bool:
        return after >= _MORE_RUNS * before * self.ratio and chance_of_as_many(after, before, self.ratio) < _UNLIKELY

    def is_one_sided(self, before: int, after: int) -> bool:
        return min(before * self.ratio, after) <= _STRAYS * max(before * self.ratio, after)


def shift(before: Array, after: Array, least: float, *, is_time: bool = False) -> int:
    """1 if a goal's figure rose by the factor `least` and beyond chance, -1 if it fell so, and otherwise 0.

    This is Welch's test on logarithms. A few stalls can carry a mean time, so there the usual goal must change too.
    """
    if min(len(before), len(after)) < 2 or not (scale := np.abs(np.append(before, after)).mean()):
        return 0
    logs = [np.log(np.maximum(side, 0) + scale / 100) for side in (before, after)]
    errors = [max(side.var(ddof=1), _LEAST_SPREAD**2) / len(side) for side in logs]
    freedom = sum(errors) ** 2 / sum(error**2 / (len(side) - 1) for error, side in zip(errors, logs, strict=True))
    step = logs[1].mean() - logs[0].mean()
    low, high = (before, after) if step > 0 else (after, before)
    is_large = high.mean() >= least * low.mean() and (not is_time or abs(step) >= np.log(least))
    return int(np.sign(step)) * bool(is_large and stdtr(freedom, -abs(step) / np.sqrt(sum(errors))) < _UNLIKELY)


def host_drift(before: GoalTable, after: GoalTable) -> float:
    """How many times as long the quickest statements take. They do next to no work, so that is the machine's doing.

    It is 1 where they are few, as in a warehouse: there they say nothing of the others.
    """
    both = _usual_times(before).join(_usual_times(after), on="text", suffix="_after")
    quick = both.filter(pl.min_horizontal("ms", "ms_after") < _QUICK_MS)
    if len(quick) < _FEWEST_QUICK or 2 * quick["len"].sum() < both["len"].sum():
        return 1.0
    return float(np.median(quick["ms_after"] / quick["ms"]))


def _usual_times(goals: GoalTable) -> pl.DataFrame:
    times = pl.DataFrame({"shape": goals.shape_numbers, "ms": goals.column("duration_ms")})
    usual = times.group_by("shape").agg(pl.median("ms"), pl.len()).filter(pl.col("ms") > 0)
    return usual.with_columns(text=pl.Series([shape.text for shape in goals.shapes]).gather(usual["shape"]))


def _span(goals: GoalTable) -> float | None:
    times = goals.column("time", goals.bounds[:-1]).dt.epoch().drop_nulls().to_numpy()
    return float(np.ptp(times)) if len(times) > 1 else None
