"""When queries are sent. The paper does not state its pauses, so there are three regimes."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from random import Random
from typing import Any

SECONDS_INSIDE = 20
SECONDS_BETWEEN = {"clear": 6 * 3600, "overlapping": 4 * 60, "none": SECONDS_INSIDE}
"""The median pause between two goals, in each regime."""
FIRST_DAY = datetime(2025, 1, 6)


def stamp(log: Iterable[dict[str, Any]], pauses: str, rng: Random) -> None:
    """Set `time` and `duration_ms` in one user's queries. A pause runs from one's end to the next one's start."""
    clock = FIRST_DAY + timedelta(days=rng.random())
    for query in log:
        median = SECONDS_BETWEEN[pauses] if query["label"] == "Initial" else SECONDS_INSIDE
        clock += timedelta(seconds=median * rng.lognormvariate(0, 1))
        query["time"] = clock.isoformat(timespec="milliseconds")
        # Drawn, not measured, so that a seed repeats.
        query["duration_ms"] = round((8 + 0.1 * query["row_count"]) * rng.lognormvariate(0, 0.5), 3)
        clock += timedelta(milliseconds=query["duration_ms"])
