"""The literals of many queries, as a table."""

import numpy as np
import polars as pl

from goalseg.sql import dialects
from goalseg.sql.scanner import CONSTANT, PLACEHOLDER, STRING, scan
from goalseg.sql.texts import Texts, from_series, to_series

_BLOCK = 65_536
_DATE = r"^\d{4}-\d\d-\d\d"


def literals_of(texts: pl.Series, dialect_names: pl.Series) -> pl.DataFrame:
    """One row a literal: `query` (its position in `texts`), `slot`, and `text`, which is null for a placeholder."""
    styles = np.array([dialects.style(name) for name in dialect_names], np.int64)
    parts = [pl.DataFrame(schema={"query": pl.UInt32, "slot": pl.Int32, "text": pl.String})]
    for start in range(0, len(texts), _BLOCK):
        packed = from_series(texts[start : start + _BLOCK])
        scanned = scan(packed, styles[start : start + _BLOCK])
        found = scanned.literals
        if not len(found):
            continue
        # Cut at both ends of every literal; every other piece is then a literal.
        cuts = np.column_stack([found["start"], found["stop"]]).ravel()
        queries = np.repeat(np.arange(len(scanned.keys), dtype=np.uint32) + start, np.diff(scanned.offsets))
        block = {"query": queries, "slot": found["slot"].copy(), "kind": found["kind"].copy()}
        text, kind = pl.col("text"), pl.col("kind")
        bare = (
            pl.when(kind == STRING)
            .then(text.str.replace(r"""(?s)^\w*['"](.*)['"]$""", "$1"))
            .when(kind == CONSTANT)
            .then(text.str.to_lowercase())
            .when(kind != PLACEHOLDER)
            .then(text)
        )
        spelt = to_series(Texts(packed.data, cuts)).gather_every(2)
        parts.append(pl.DataFrame({**block, "text": spelt}).select("query", "slot", text=bare))
    return pl.concat(parts)


def as_number(text: pl.Expr) -> pl.Expr:
    """Null where the text is no finite number."""
    number = text.cast(pl.Float64, strict=False)
    return pl.when(number.abs() < 1e100).then(number)


def as_days(text: pl.Expr) -> pl.Expr:
    """An ISO date or time as days since 1970, to the second and whatever its zone; else null."""
    day = text.str.extract(f"({_DATE})").str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64)
    clock = text.str.extract_groups(_DATE + r"[ T](\d\d):(\d\d)(?::(\d\d))?").struct
    hours, minutes, seconds = (clock[field].cast(pl.Float64, strict=False).fill_null(0) for field in range(3))
    return day + hours / 24 + minutes / 1440 + seconds / 86_400
