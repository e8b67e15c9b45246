"""Finding the spans that tell of one query, as an ORM's and its driver's do.

Two spans of one statement are one query if one is the other's child, or if they are siblings from different libraries
and one lies inside the other in time. Repeats do not overlap, and parallel queries come from one library.
"""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.logs.binding import query_texts
from goalseg.logs.context import REMEMBERED, SPANS, Context
from goalseg.logs.literals import scan_column
from goalseg.sql.dialects import DEFAULT
from goalseg.sql.scanner import PLACEHOLDER, hash_names
from goalseg.sql.texts import from_series

_STORED = 2000  # spans that a checkpoint keeps, and that the next file may pair with
_HASHES = ("id", "parent", "library", "application", "source", "shape", "values")
_TRAITS = pl.Schema(
    {**dict.fromkeys(_HASHES, pl.UInt64()), "start": pl.Int64(), "end": pl.Int64(), "told": pl.Boolean()}
)


class Pairing:
    """Remembers the latest spans, since a span's partner may be exported much later."""

    def __init__(self, context: Context) -> None:
        self._context = context
        stored = context.sessions.get(SPANS, {}).get("latest")
        self._latest = pl.DataFrame(msgspec.json.decode(stored) if stored else None, _TRAITS)
        self._of_other_files = self._latest["id"].implode()  # which may overlap with this one

    def queries(self, spans: pl.DataFrame, done: int) -> pl.DataFrame:
        """The first `done` spans, with `tells` true for the first of each query. The others will come again."""
        own = _traits(spans)
        earlier = self._relatives(own)
        inner = _innermost(pl.concat([earlier, own])) - len(earlier)
        told, inner = inner[: len(earlier)][earlier["told"].to_numpy()], inner[len(earlier) :]
        tells = pl.Series(inner).is_first_distinct() & ~pl.Series(np.isin(inner, told))
        tells &= ~own["id"].is_in(self._of_other_files).fill_null(False)
        self._latest = pl.concat([self._latest, own.with_columns(told=tells)[:done]]).tail(REMEMBERED)
        # A hash of values would be a handle on a password among them.
        stored = self._latest.tail(_STORED).with_columns(source=None, values=None).to_dict(as_series=False)
        self._context.sessions[SPANS] = {"latest": msgspec.json.encode(stored).decode()}
        return _merged(spans, pl.Series("inner", inner)).with_columns(tells=tells)[:done]

    def _relatives(self, spans: pl.DataFrame) -> pl.DataFrame:
        parent, parents = pl.col("parent"), spans["parent"].implode()
        is_related = parent.is_in(parents) | parent.is_in(spans["id"].implode()) | pl.col("id").is_in(parents)
        return self._latest.filter(is_related | (parent.is_null() & (pl.col("end") >= pl.lit(spans["start"]).min())))


class _Span(NamedTuple):
    row: int
    library: int | None
    source: int | None
    start: int
    end: int
    values: int | None


@dataclass
class _Query:
    inner: _Span
    outer: _Span
    libraries: set[int | None]


def _traits(spans: pl.DataFrame) -> pl.DataFrame:
    """`values` is null if some are not known. A span's id is unique only within its trace."""
    scanned = scan_column(query_texts(spans.select("sql", "params")), DEFAULT)[1]

    def by_span(numbers: Array) -> pl.Series:
        return pl.Series(np.diff(np.append(np.uint64(0), numbers.cumsum(dtype=np.uint64))[scanned.offsets]))

    names = spans.select(pl.col("id", "parent") + spans["trace"].fill_null(""), "library", "application", "source")
    is_bound = by_span(scanned.literals["kind"] == PLACEHOLDER) == 0
    return spans.select(
        *(pl.when(name.is_not_null()).then(pl.Series(name.name, hash_names(from_series(name)))) for name in names),
        pl.Series("shape", scanned.keys),
        pl.when(is_bound).then(by_span(scanned.literals["value"])).alias("values"),
        "start",
        "end",
        told=False,
    )


def _innermost(traits: pl.DataFrame) -> Array:
    """For each span, the row of the innermost span of its query."""
    found = np.arange(len(traits))
    spans = traits.with_row_index("row")
    children = spans.select("shape", "end", id="parent", child="row")
    children = children.join(spans.select("id", "shape", "row"), on=("id", "shape"))
    # A parent of several, as of a retried query, goes with the last.
    children = children.sort("end", "child").unique("row", keep="last")
    found[children["row"].to_numpy()] = children["child"].to_numpy()
    # Spans without a parent are siblings too, although each has a trace of its own.
    siblings = spans.drop_nulls(("start", "end")).with_columns(
        family=pl.struct("parent", "application", "shape").hash()
    )
    siblings = siblings.filter(pl.col("library").n_unique().over("family") > 1)
    ordered = siblings.sort("family", "end", "start", descending=(False, False, True), maintain_order=True)
    queries: list[_Query] = []
    previous = None
    for family, *fields in ordered.select("family", *_Span._fields).iter_rows():
        queries, previous, span = queries if family == previous else [], family, _Span(*fields)
        if query := _enclosed(queries, span):
            found[span.row], query.outer = query.inner.row, span
            query.libraries.add(span.library)
        else:
            queries.append(_Query(span, span, {span.library}))
    for _ in range(3):  # through chains of up to eight libraries
        found = found[found]
    return found


def _enclosed(queries: list[_Query], span: _Span) -> _Query | None:
    """Of several, the query that began first: a span that ends later can enclose the others as well."""
    best = None
    for query in reversed(queries):
        inner = query.inner
        if inner.end < span.start:
            break
        if (
            span.library not in query.libraries
            and span.start <= query.outer.start
            and (inner.values is None or span.values in (None, inner.values))
            and (inner.source is None or span.source in (None, inner.source))
            and (best is None or query.outer.start <= best.outer.start)
        ):
            best = query
    return best


def _merged(spans: pl.DataFrame, inner: pl.Series) -> pl.DataFrame:
    """Give each span what its query's innermost span says, and what only the others say."""
    if inner.is_unique().all():
        return spans
    ranked = spans.with_columns(inner).sort(pl.col("inner") != pl.int_range(pl.len()), maintain_order=True)
    with_values = pl.col("sql").filter(pl.col("params").is_not_null()).first()  # values fit only their own text
    known = ranked.group_by("inner").agg(pl.all().first(ignore_nulls=True), with_values.alias("bound"))
    known = known.with_columns(sql=pl.coalesce("bound", "sql"))
    return inner.to_frame().join(known, on="inner", maintain_order="left").select(spans.columns)
