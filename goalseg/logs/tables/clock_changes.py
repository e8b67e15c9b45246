"""Local times in the hour that a change of the clocks repeats or skips. They keep the order of their rows."""

from datetime import timedelta

import polars as pl

from goalseg.logs.context import Context

_SURE_STEP = timedelta(minutes=30)  # back in time; rows that are merely out of order take smaller ones
_LEAST_STEP = timedelta(minutes=1)
_STATE, _PUT_BACK = "repeated hour", "hours put back"
STATES = (_STATE, _PUT_BACK)  # what is settled here, after the last clock that was given


def from_local(clocks: pl.Series, zone: str, context: Context, starts: pl.Series | None = None) -> pl.Series:
    """To UTC. Clocks that are the ends of queries come with their `starts`."""
    first, second = (_in_utc(clocks, zone, which) for which in ("earliest", "latest"))
    if len(skipped := (first.is_null() & clocks.is_not_null()).arg_true()):
        context.note(f"it has times that {zone} skips. They are read as the moment of the change.")
        quarter = clocks[skipped].dt.truncate("15m")
        later = (_in_utc(quarter + timedelta(minutes=minutes), zone, "earliest") for minutes in range(15, 135, 15))
        first = first.scatter(skipped, pl.select(pl.coalesce(later)).to_series())
    if len(rows := (first != second).arg_true()):
        again = _is_second_time(clocks, rows, context) if starts is None else (first < starts)[rows].fill_null(False)
        first = first.scatter(rows, second[rows].zip_with(again, first[rows]))
    return first


def hours_put_back(clocks: pl.Series, context: Context) -> pl.Series:
    """For clocks of an unknown zone that come in order: how many repeated hours have begun by each."""
    *earlier, before = map(int, context.settled.get(_PUT_BACK, "0").split())
    table = pl.concat([pl.Series(earlier, dtype=pl.Int64).cast(clocks.dtype), clocks]).forward_fill().to_frame("clock")
    clock = pl.col("clock")
    steps = table.select(clock, step=clock.diff()).with_row_index().filter(pl.col("step") < -_LEAST_STEP)
    # Everywhere, clocks go back by night, at a weekend in one of these months.
    is_season = (
        clock.dt.month().is_in([4, 10, 11]) & (clock.dt.weekday() >= 6) & clock.dt.hour().is_in([23, 0, 1, 2, 3])
    )
    hour = clock.dt.truncate("1h")
    turns = steps.filter(is_season, (clock - pl.col("step")).dt.truncate("1h") == hour).filter(hour.is_first_distinct())
    counts = before + turns["index"].search_sorted(pl.int_range(len(earlier), len(table), eager=True), "right")
    context.settled[_PUT_BACK] = f"{table['clock'].to_physical()[-1]} {counts[-1]}"
    return counts.cast(pl.Int64)


def _in_utc(clocks: pl.Series, zone: str, which: str) -> pl.Series:
    return clocks.dt.replace_time_zone(zone, ambiguous=pl.Series([which]), non_existent="null").dt.convert_time_zone(
        "UTC"
    )


def _is_second_time(clocks: pl.Series, rows: pl.Series, context: Context) -> pl.Series:
    """The hour begins again where its clocks step back: far, or only once."""
    steps = clocks.drop_nulls().to_physical().diff()
    is_newest_first = (steps < 0).sum() > max((steps > 0).sum(), 1)
    own = clocks[rows].reverse() if is_newest_first else clocks[rows]
    # The last clock of an earlier batch goes in front, after an hour's step back if it was of the second time.
    earlier = pl.Series(map(int, context.settled.get(_STATE, "").split()), dtype=pl.Int64).cast(own.dtype)
    table = pl.concat([earlier, own]).to_frame("clock")
    clock = pl.col("clock")
    night = (clock.diff().abs() > timedelta(hours=12)).fill_null(False).cum_sum()
    back = (-clock.diff()).fill_null(timedelta(0))
    sure = back >= _SURE_STEP
    turns = sure | ((back > _LEAST_STEP) & ((back > timedelta(0)).sum() == 1))
    # A long query of the first time may be logged after the turn. The next row then steps back again.
    again = table.select(((turns.cum_sum() > 0) & ~sure.shift(-1, fill_value=False)).over(night)).to_series()
    if is_newest_first:
        return again[len(earlier) :].reverse()
    last = own.to_physical()[-1]
    context.settled[_STATE] = f"{last + 3_600_000_000} {last}" if again[-1] else f"{last}"
    return again[len(earlier) :]
