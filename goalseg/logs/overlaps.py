"""Pairing the queries of two inputs that overlap.

Two queries with the same text, time and connection may still be two. They are taken for one only if they have one id,
or if their inputs agree on nearly all of the time that both cover.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import MULTIPLIER, Array, kernel

_OPTIONAL = ("params", "user", "source", "detail")
# Two times, and then hashes. 0 is unknown. `asked` is of the text and the connection.
ROW = np.dtype([("start", "i8"), ("end", "i8"), ("asked", "u8"), *((name, "u4") for name in ("id", "ms", *_OPTIONAL))])
SKEW = 1_010_000  # microseconds between two forms of one log, of which one may have whole seconds
_SECOND = 1_000_000
_AGREEMENT = 0.8


class _Sorted(NamedTuple):
    rows: Array
    keys: Array
    times: Array


def pair_up(
    new: Array, old: Array, covered: tuple[int, int], formats: tuple[str | None, str | None], is_known: bool
) -> Array:
    """Each new row's old one, or -1.

    `covered` is the time of all the old input. `formats` are None for tables. `is_known` says that the two inputs have
    already been found to overlap.
    """
    partners = np.full(len(new), -1)
    if not len(old):
        return partners
    if new["id"].all() and old["id"].all() and new["end"].any():
        _match(new, old, ["id"], "start", SKEW, partners)
        return partners
    skew = SKEW if all(formats) and formats[0] != formats[1] else 0
    first, last = max(covered[0], new["start"].min()) - skew, min(covered[1], new["end"].max()) + skew
    # Where two files meet within one stamp, a loop looks the same on both sides. Only the order of rows can tell.
    length = min(covered[1], new["end"].max()) - max(old["end"].min(), new["end"].min())
    is_brief = length < _SECOND if formats[0] else length <= 0
    if not new["end"].any() or (is_brief and not skew and not is_known):
        return _overlapping_ends(new, old)
    both_have = [name for name in ("ms", "params") if new[name].any() and old[name].any()]
    _match(new, old, both_have, "start", skew, partners)
    exact = np.count_nonzero(partners >= 0)
    for edge in ("end", "start") if all(formats) else ():  # a file may begin or end among one query's entries
        _match(new, old, [], edge, 0, partners)
    shared = min(np.count_nonzero((rows["start"] >= first) & (rows["end"] <= last)) for rows in (new, old))
    agree = np.count_nonzero(partners >= 0) >= _AGREEMENT * shared and exact >= shared / 2
    if is_known or (agree and shared):
        return partners
    # Where stamps are whole seconds, the two may share only a part of the first second and of the last.
    return _overlapping_ends(new, old) if formats[0] and not skew else np.full(len(new), -1)


def also_written(new: Array, old: Array) -> Array:
    """Which new rows a server has also written to its other destination. The stamps are the same, or cut to seconds."""
    unit = 1 if all((rows["end"] % _SECOND).any() for rows in (new, old)) else _SECOND
    ours, theirs = (rows["asked"] * MULTIPLIER + (rows["end"] // unit).astype(np.uint64) for rows in (new, old))
    return np.flatnonzero(np.isin(ours, theirs))


def is_paired(count: int, partners: Array) -> Array:
    """For each of the old rows."""
    return np.bincount(partners + 1, minlength=count + 1)[1:] > 0


def _match(new: Array, old: Array, names: list[str], edge: str, skew: int, partners: Array) -> None:
    """Pair rows that are still single, if they have the same `asked` and `names`, and their `edge` is as close."""
    sides, singles = [], np.flatnonzero(partners < 0)
    if not len(singles):
        return
    for rows, single in ((new, singles), (old, np.flatnonzero(~is_paired(len(old), partners)))):
        keys = rows["asked"][single]
        for name in names:
            keys = keys * MULTIPLIER + rows[name][single]
        order = np.lexsort((rows[edge][single], keys))
        sides.append(_Sorted(single[order], keys[order], rows[edge][single[order]]))
    _merge(sides[0], sides[1], skew, partners)
    paired = singles[partners[singles] >= 0]
    partners[paired[_conflict(new[paired], old[partners[paired]])]] = -1


@kernel
def _merge(new: _Sorted, old: _Sorted, skew: int, partners: Array) -> None:
    at, end = 0, len(old.rows)
    for index in range(len(new.rows)):
        key, time = new.keys[index], new.times[index]
        while at < end and (old.keys[at] < key or (old.keys[at] == key and old.times[at] < time - skew)):
            at += 1
        if at < end and old.keys[at] == key and old.times[at] <= time + skew:
            partners[new.rows[index]], at = old.rows[at], at + 1


def _conflict(ours: Array, theirs: Array) -> Array:
    differing = [(ours[name] != theirs[name]) & (ours[name] > 0) & (theirs[name] > 0) for name in _OPTIONAL]
    found: Array = np.any(differing, axis=0)
    return found


def _overlapping_ends(new: Array, old: Array) -> Array:
    """Pair the rows of a run that begins one side, and goes on to the end of either."""
    partners = np.full(len(new), -1)
    if len(rows := _run_in(old, new)):
        partners[: len(rows)] = rows
    elif len(rows := _run_in(new, old)):
        partners[rows] = np.arange(len(rows))
    return partners


def _run_in(earlier: Array, later: Array) -> Array:
    """The rows of `earlier` that `later` begins with."""
    starts = np.flatnonzero(_alike(earlier, later[:1]))
    for start in starts if later["end"].any() else starts[starts == 0]:
        ours, theirs = earlier[start : start + len(later)], later[: len(earlier) - start]
        alike = _alike(ours, theirs)
        exact = alike & (ours["ms"] == theirs["ms"])
        if not (alike[:-1].all() and 2 * np.count_nonzero(exact) >= len(ours) and (alike[-1] or len(ours) > 2)):
            continue
        # A row is evidence only if it is no turn of a loop. With a whole second and no duration, it is weak.
        weights = np.where((theirs["ms"] > 0) | (theirs["end"] % _SECOND > 0), 3, 1)
        evidence = weights[
            exact & _is_unique(earlier)[start : start + len(ours)] & _is_unique(later)[: len(ours)]
        ].sum()
        is_copy = len(ours) == len(earlier) == len(later) or not later["end"].any()
        return start + np.arange(len(ours) - (not alike[-1])) if is_copy or evidence >= 3 else starts[:0]
    return starts[:0]


def _alike(ours: Array, theirs: Array) -> Array:
    same_time = (ours["start"] == theirs["start"]) | (ours["end"] == theirs["end"])
    found: Array = (ours["asked"] == theirs["asked"]) & same_time & ~_conflict(ours, theirs)
    return found


def _is_unique(rows: Array) -> Array:
    keys = (rows["asked"] + rows["params"]) * MULTIPLIER + rows["end"].astype(np.uint64)
    return pl.Series(keys).is_unique().to_numpy()
