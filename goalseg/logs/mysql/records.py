"""What the general and slow logs share: unmarked continuation lines, a banner, and their stamps."""

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.logs.context import HOST, Context
from goalseg.logs.line_format import Piece
from goalseg.logs.spans import spans_of
from goalseg.logs.times import read_stamps, to_utc
from goalseg.sql.lexing import COLON

STAMP = r"\d{6} +\d?\d:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_BANNER = r"^\S.*, Version: .*started with:$"


def group_lines(piece: Piece, opens: Array) -> tuple[Array, Array, Array]:
    """Return each record's first and last lines, and the stray lines before the first record."""
    is_banner = piece.data[piece.stops - 1] == COLON
    if is_banner.any():
        is_banner[is_banner] = piece.lines().take(is_banner).column().str.contains(_BANNER).to_numpy()
    firsts = np.flatnonzero(opens | is_banner)
    lasts = np.append(firsts[1:], len(opens))[: len(firsts)] - 1
    stray = np.flatnonzero(piece.filled()[: firsts[0] if len(firsts) else None])
    return firsts[~is_banner[firsts]], lasts[~is_banner[firsts]], stray


def carry_across(topic: str, changes: pl.Series, entries: pl.DataFrame, context: Context) -> pl.Series:
    """Fill in what a server writes only when it differs from its entry before, whoever's that was."""
    return context.carry(topic, entries[HOST] if HOST in entries else pl.repeat("", len(changes), eager=True), changes)


def read_times(stamps: pl.Series, context: Context) -> pl.Series:
    runs = stamps.rle_id()  # many entries share a whole second
    stamps = stamps.filter(runs.diff().fill_null(1) > 0)
    stamps = stamps.str.replace(r"^(\d{6}) +(\d:)", "$1 0$2").str.replace(r"^(\d\d)(\d\d)(\d\d) +", "20$1-$2-$3 ")
    clocks, zones = read_stamps(spans_of(stamps))
    return to_utc(clocks, zones.column(), context, in_order=True).gather(runs)
