"""The literals of queries, on whole columns: folding long lists of them, and hiding them."""

import re

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.planning.stencils import as_lists
from goalseg.sql import dialects
from goalseg.sql.scanner import NUMBER, STRING, Scan, scan
from goalseg.sql.texts import Texts, pack, to_series

LONG_LIST = 32  # members
_HINT = re.compile(r"/\*.*?(?:\*/ ?|$)", re.DOTALL)  # the one kind of comment that a rewrite keeps
# A recursive rewrite counts its own steps. Those numbers are not the log's, and the query makes no sense without them.
_BEFORE_STEP_COUNT = r"reached_steps(?: [+<]|\) AS \(SELECT [^,]+,) $"


def split(texts: Texts, scanned: Scan) -> pl.Series:
    """All the text, cut around each literal: literal i is at `2 * i + 1`."""
    return to_series(Texts(texts.data, _cuts(texts, scanned)))


def fold(texts: Texts, scanned: Scan, hashed: Array) -> Array:
    """The bounds, among the literals, of the units that planning works with.

    A unit is one literal, or all but the first member of a long list of bare numbers or strings. With the first apart,
    the list still parses as a list. A query that is `hashed` has a recorded hash for each literal, and is not folded.
    """
    slots, kinds, counts = scanned.literals["slot"], scanned.literals["kind"], np.diff(scanned.offsets)
    if counts.max(initial=0) < LONG_LIST:
        return np.arange(len(slots) + 1)
    follows = np.repeat(~hashed, counts) & ((kinds == NUMBER) | (kinds == STRING))
    follows[1:] &= (slots[1:] == slots[:-1]) & (kinds[1:] == kinds[:-1])
    follows[scanned.offsets[:-1][counts > 0]] = False
    # Between two bare members, nothing but the comma is visible.
    follows &= np.add.reduceat(texts.data > ord(" "), _cuts(texts, scanned)[:-2], dtype=np.int32)[::2] == 1
    sizes = np.diff(np.flatnonzero(np.append(~follows, True)))
    folded = follows & np.roll(follows, 1) & np.repeat(sizes >= LONG_LIST, sizes)
    return np.flatnonzero(np.append(~folded, True))


def spell_units(literals: pl.Series, units: Array) -> pl.Series:
    return literals if len(units) > len(literals) else as_lists(literals, units).list.join(", ")


def without_literals(sql: str, dialect: str) -> str:
    """A rewrite with no hints, and `?` for each value. TRUE, FALSE and placeholders count: T-SQL's `$5` is money."""
    texts = pack([sql])
    parts = split(texts, scan(texts, np.array([dialects.style(dialect)])))
    before, values = parts.head(-1).gather_every(2), parts.gather_every(2, 1)
    if "reached_steps" in sql:
        hidden = (before + values.set(~before.str.contains(_BEFORE_STEP_COUNT), "?")).str.join("").item() + parts[-1]
    else:
        hidden = parts.gather_every(2).str.join("?").item()
    return _HINT.sub("", hidden)


def _cuts(texts: Texts, scanned: Scan) -> Array:
    spans = np.column_stack([scanned.literals["start"], scanned.literals["stop"]]).ravel()
    return np.concatenate([texts.offsets[:1], spans, texts.offsets[-1:]])
