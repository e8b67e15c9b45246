"""The scanner, applied to columns."""

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.distinct import distinct_values
from goalseg.sql.dialects import style
from goalseg.sql.scanner import NONE, STRING, Scan, scan
from goalseg.sql.texts import Texts, from_series


def styles_of(dialects: pl.Series) -> Array:
    firsts, numbers = distinct_values(dialects)
    styles: Array = np.array([style(dialects[row]) for row in firsts.tolist()], np.int64)[numbers]
    return styles


def scan_column(column: pl.Series, dialects: pl.Series | str, *, keep_shapes: bool = False) -> tuple[Texts, Scan]:
    texts = from_series(column)
    styles = np.full(len(column), style(dialects)) if isinstance(dialects, str) else styles_of(dialects)
    return texts, scan(texts, styles, keep_shapes=keep_shapes)


def fingerprints(column: pl.Series, dialect: str) -> pl.Series:
    """Shape and length. Unlike a hash of the text, they can be stored: they give no handle on a password in it."""
    shapes = pl.Series(scan_column(column, dialect)[1].keys).cast(pl.String)
    return shapes + ":" + column.str.len_bytes().cast(pl.String)


def ends_in_string(column: pl.Series, dialect: str) -> pl.Series:
    """Whether each text stops inside a string: then a number put after it is swallowed by that string."""
    quoted = column.str.contains("['\"]").arg_true()
    scanned = scan_column(column.gather(quoted) + "\n 0", dialect)[1]
    kinds = np.append(NONE, scanned.literals["kind"])[scanned.offsets[1:]]
    is_open = np.zeros(len(column), bool)
    is_open[quoted.to_numpy()] = (kinds == STRING) & (np.diff(scanned.offsets) > 0)
    return pl.Series(is_open)
