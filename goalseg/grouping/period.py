"""The time that `--since` and `--until` bound."""

from datetime import UTC, date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.options import GoalOptions


class Period(NamedTuple):
    since: datetime | None
    until: datetime | None

    @classmethod
    def of(cls, options: GoalOptions) -> "Period":
        zone = options.get("timezone")
        return cls(moment_of("since", options.get("since"), zone), moment_of("until", options.get("until"), zone))

    def holds(self, times: pl.Series) -> Array:
        """For each time. It must hold for some."""
        if not times.count():
            raise InputError("--since and --until need a log with times")
        inside = times.is_not_null()
        if self.since:
            inside &= times >= self.since
        if self.until:
            inside &= times < self.until
        if not inside.any():
            first, last = (f"{time:%Y-%m-%d %H:%M:%S}" for time in times.drop_nulls().sort()[[0, -1]])
            raise InputError(f"no goal begins in that time: the first begins at {first} and the last at {last} UTC")
        return inside.to_numpy()


def moment_of(name: str, given: str | date | None, zone: str | None) -> datetime | None:
    if given is None:
        return None
    try:
        moment = datetime.fromisoformat(str(given).removesuffix(" UTC") + "Z" * str(given).endswith(" UTC"))
        return moment.replace(tzinfo=moment.tzinfo or (ZoneInfo(zone) if zone else UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"--{name} takes a time such as 2026-03-01 or '2026-03-01 14:30', not {given!r}") from None
