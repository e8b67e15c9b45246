"""The scanner, applied to columns."""

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.sql.dialects import style
from goalseg.sql.scanner import Scan, scan
from goalseg.sql.texts import Texts, from_series


def styles_of(dialects: pl.Series) -> Array:
    return dialects.replace_strict({name: style(name) for name in dialects.unique()}, return_dtype=pl.Int64).to_numpy(
        writable=True
    )


def scan_column(column: pl.Series, dialects: pl.Series | str, *, keep_shapes: bool = False) -> tuple[Texts, Scan]:
    texts = from_series(column)
    styles = np.full(len(column), style(dialects)) if isinstance(dialects, str) else styles_of(dialects)
    return texts, scan(texts, styles, keep_shapes=keep_shapes)
