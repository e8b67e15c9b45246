"""What the general and slow logs share: unmarked continuation lines, a banner, and their stamps."""

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.logs.context import Context
from goalseg.logs.line_format import Piece
from goalseg.logs.spans import Spans, spans_of
from goalseg.logs.times import read_stamps, to_utc

STAMP = r"\d{6} +\d?\d:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*"
_BANNER = r"^\S.*, Version: .*started with:$"


def group_lines(piece: Piece, lines: pl.Series, opens: Array) -> tuple[pl.Series, Array, Array]:
    """Return each record's text, its first line, and the stray lines before the first record."""
    is_banner = lines.str.contains(_BANNER).to_numpy()
    firsts = np.flatnonzero(opens | is_banner)
    lasts = np.append(firsts[1:], len(lines))[: len(firsts)] - 1
    stray = np.flatnonzero((piece.stops > piece.starts[:-1])[: firsts[0] if len(firsts) else None])
    firsts, lasts = firsts[~is_banner[firsts]], lasts[~is_banner[firsts]]
    return Spans(piece.data, piece.starts[firsts], piece.stops[lasts]).column(), firsts, stray


def carry_across(topic: str, changes: pl.Series, context: Context) -> pl.Series:
    """Fill in what the server writes only when it differs from the entry before, whoever's that was."""
    return context.carry(topic, pl.repeat("", len(changes), eager=True), changes)


def read_times(stamps: pl.Series, context: Context) -> pl.Series:
    stamps = stamps.str.replace(r"^(\d{6}) +(\d:)", "$1 0$2").str.replace(r"^(\d\d)(\d\d)(\d\d) +", "20$1-$2-$3 ")
    clocks, zones = read_stamps(spans_of(stamps))
    return to_utc(clocks, zones.column(), context)
