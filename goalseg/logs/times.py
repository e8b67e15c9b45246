"""From stamps as servers write them to UTC."""

import re
from typing import Literal

import numpy as np
import polars as pl

from goalseg.compiled import Array, inlined, kernel, word_at
from goalseg.logs.context import Context, nulls
from goalseg.logs.spans import Spans, only_where
from goalseg.logs.tables.clock_changes import from_local, hours_put_back

UTC_TIME = pl.Datetime("us", "UTC")
# Hours east of Greenwich, for abbreviations with one common meaning.
_HOURS = {
    **dict.fromkeys(("UTC", "GMT", "Z", "UCT", "WET"), 0.0),
    **{"WEST": 1, "BST": 1, "CET": 1, "MET": 1, "WAT": 1, "CEST": 2, "MEST": 2, "EET": 2, "SAST": 2, "CAT": 2},
    **{"EEST": 3, "MSK": 3, "EAT": 3, "PKT": 5, "WIB": 7, "HKT": 8, "AWST": 8, "JST": 9, "KST": 9, "ACST": 9.5},
    **{"AEST": 10, "ACDT": 10.5, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9, "AKDT": -8},
    **{"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5, "EDT": -4, "AST": -4, "ADT": -3},
    **{"HDT": -9, "NST": -3.5, "NDT": -2.5, "WITA": 8, "WIT": 9, "CHST": 10},
}
_SUMMER = ("CDT", "IDT")  # of zones whose winter names, CST and IST, mean several things
_TURNS: tuple[Literal["earliest", "latest"], ...] = ("earliest", "latest")  # of an hour that is repeated
_LAYOUT = np.frombuffer(b"0000-00-00 00:00:00", np.uint8)
_JOINT = 10  # between the date and the clock
_KNOWN_BITS = np.array([{"0": 0xF0, " ": 0}.get(chr(byte), 0xFF) for byte in _LAYOUT], np.uint8)
_ZERO, _NINE, _DOT, _SPACE, _LETTER_T = b"09. T"
_HOUR = 3_600_000_000


def read_stamps(spans: Spans) -> tuple[pl.Series, Spans]:
    """Split `2024-03-01 10:00:00.123` off the front of each span: the clock times, null where absent, and the rests."""
    starts, clocks = spans.starts.copy(), np.zeros(len(spans.starts), np.int64)
    _read_stamps(spans.data, starts, np.ascontiguousarray(spans.stops), clocks)
    return only_where(starts > spans.starts, pl.Series(clocks).cast(pl.Datetime("us"))), spans._replace(starts=starts)


def to_utc(clocks: pl.Series, zones: pl.Series, context: Context, in_order: bool = False) -> pl.Series:
    """Apply each zone: an offset, an abbreviation or null. `--timezone` settles those that leave the offset open.

    The stamps of a server's log are `in_order`, which shows where its clocks were put back.
    """
    zones = zones.fill_null("")
    names = {name: name.strip().upper() for name in zones.unique()}
    offsets = {name: _offset(plain) for name, plain in names.items()}
    timezone = context.options.timezone
    if not timezone:
        offsets |= _irish_offsets(names, context)
    if set(offsets.values()) == {0}:
        return clocks.cast(UTC_TIME)
    times = _shifted(clocks, zones.replace_strict(offsets, return_dtype=pl.Int64))
    if timezone and any(plain.isalpha() and offsets[name] != 0 for name, plain in names.items()):
        times = _shifted(clocks, _offsets_in(timezone, clocks, zones.replace_strict(names))).fill_null(times)
    if times.null_count() == clocks.null_count():
        return times
    left = only_where(times.is_null().to_numpy(), clocks)
    if timezone:
        return times.fill_null(from_local(left, timezone, context))
    unknown = zones.filter(left.is_not_null())[0].strip()
    what = f"the zone {unknown} is ambiguous or unknown" if unknown else "its times name no zone"
    context.note(f"{what}, so they are shown as if UTC, with order and gaps kept; --timezone settles it.")
    if in_order and not unknown:
        return times.fill_null(_shifted(left, -_HOUR * hours_put_back(left, context)))
    return times.fill_null(_shifted(left, zones.str.strip_chars().is_in(_SUMMER).cast(pl.Int64) * _HOUR))


def start_time(end: pl.Expr, duration_ms: pl.Expr) -> pl.Expr:
    return end - (duration_ms * 1000).round().cast(pl.Int64, strict=False).fill_null(0).cast(pl.Duration("us"))


def ends_of(queries: pl.DataFrame) -> pl.Series:
    """In microseconds since 1970; null without a time."""
    starts = queries.get_column("time", default=nulls(len(queries))).to_physical().cast(pl.Int64)
    if "duration_ms" not in queries:
        return starts
    return starts + (queries["duration_ms"] * 1000).round().cast(pl.Int64, strict=False).fill_null(0)


def _shifted(clocks: pl.Series, offsets: pl.Series) -> pl.Series:
    return (clocks - offsets.cast(pl.Duration("us"))).cast(UTC_TIME)


def _offsets_in(timezone: str, clocks: pl.Series, names: pl.Series) -> pl.Series:
    """The offset that each abbreviation has in this zone at that time, or null. PST is Manila's name too."""
    stamps = pl.DataFrame({"clock": clocks.dt.truncate("15m"), "name": names})
    readings = (pl.col("clock").dt.replace_time_zone(timezone, ambiguous=turn, non_existent="null") for turn in _TURNS)
    offset = pl.coalesce(
        pl.when(local.dt.to_string("%Z").str.to_uppercase() == pl.col("name")).then(
            pl.col("clock").to_physical() - local.to_physical()
        )
        for local in readings
    )
    known = stamps.unique().with_columns(offset=offset)
    return stamps.join(known, ["clock", "name"], "left", maintain_order="left")["offset"]


def _irish_offsets(names: dict[str, str], context: Context) -> dict[str, int]:
    """IST beside GMT is Ireland's summer. If it has already been shown as if UTC, GMT has to move instead."""
    settled = context.settled
    if "GMT" in names.values():
        settled.setdefault("IST", "Irish")
    elif "IST" in names.values():
        settled.setdefault("IST", "unknown")
    if settled.get("IST") == "Irish" and "IST" in names.values():
        context.note("IST comes beside GMT, so it is read as Irish time; --timezone settles it.")
    offsets = {"Irish": {"IST": _HOUR}, "unknown": {"GMT": -_HOUR}}.get(settled.get("IST", ""), {})
    return {name: offsets[plain] for name, plain in names.items() if plain in offsets}


def _offset(zone: str) -> int | None:
    """In microseconds."""
    if found := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?", zone):
        return int(found[1] + "1") * (int(found[2]) * 60 + int(found[3] or 0)) * 60_000_000
    return int(_HOURS[zone] * _HOUR) if zone in _HOURS else None


@kernel
def _read_stamps(data: Array, starts: Array, stops: Array, clocks: Array) -> None:
    for index in range(len(starts)):
        at, end = starts[index], stops[index]
        if at < 0 or not has_stamp(data, at, end):
            continue
        year = _pair(data, at) * 100 + _pair(data, at + 2)
        days = _days_since_1970(year, _pair(data, at + 5), _pair(data, at + 8))
        seconds = ((days * 24 + _pair(data, at + 11)) * 60 + _pair(data, at + 14)) * 60 + _pair(data, at + 17)
        clock, unit, at = seconds * 1_000_000, 100_000, at + len(_LAYOUT)
        if at < end and data[at] == _DOT:
            at += 1
            while at < end and _ZERO <= data[at] <= _NINE:
                clock, unit, at = clock + (data[at] - _ZERO) * unit, unit // 10, at + 1
        clocks[index], starts[index] = clock, at


@inlined
def has_stamp(data: Array, at: int, end: int) -> bool:
    if end - at < len(_LAYOUT):
        return False
    for index in range(0, len(_LAYOUT), 8):  # eight bytes at a time; the last ones overlap
        place = min(index, len(_LAYOUT) - 8)
        if (word_at(data, at + place) ^ word_at(_LAYOUT, place)) & word_at(_KNOWN_BITS, place):
            return False
    return data[at + _JOINT] in (_SPACE, _LETTER_T)


@inlined
def _pair(data: Array, at: int) -> int:
    return int(np.int64(data[at]) - _ZERO) * 10 + int(np.int64(data[at + 1]) - _ZERO)


@inlined
def _days_since_1970(year: int, month: int, day: int) -> int:
    if month < 3:  # with years that begin in March, the leap day comes last
        year, month = year - 1, month + 12
    return year * 365 + year // 4 - year // 100 + year // 400 + (153 * (month - 3) + 2) // 5 + day - 719_469
