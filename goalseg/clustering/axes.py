"""Placing the values of each attribute on a line, and finding that line's ends: the attribute's domain."""

import polars as pl

from goalseg.clustering.statistics import ColumnStatistics
from goalseg.sql.values import as_days, as_number

# A nominal value is a code. Text that is compared by range goes by its rank among the values seen.
NOMINAL, NUMBER, DATE, RANK = "nominal", "number", "date", "rank"
_MARGIN = 0.1  # of the span of the values seen: how far a range with an open end reaches beyond them


def place(values: pl.DataFrame, ranged: list[bool], known: list[ColumnStatistics]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`values` has `attribute` and `text`; the lists go by attribute. One that is compared by range is ordinal.

    Return `values` with `at`, which is null for a value that has no place, and one row an attribute with its `scale`,
    the `least` and `most` of its domain, and the `margin` beyond a domain that is only known from the log.
    """
    text, number, days = pl.col("text"), pl.col("number"), pl.col("days")
    values = values.with_columns(number=as_number(text))
    values = values.with_columns(days=as_days(pl.when(number.is_null()).then(text)))
    counts = values.group_by("attribute").agg(texts=text.count(), numbers=number.count(), dates=days.count())
    axes = pl.DataFrame(
        [(at, ranged[at], _text(of.min), _text(of.max), of.distinct) for at, of in enumerate(known)],
        {"attribute": pl.Int32, "ranged": pl.Boolean, "min": pl.String, "max": pl.String, "distinct": pl.Float64},
        orient="row",
    ).join(counts, on="attribute", how="left")
    axes = axes.with_columns(
        scale=pl.when(~pl.col("ranged"))
        .then(pl.lit(NOMINAL))
        .when(2 * pl.col("numbers") >= pl.col("texts"))
        .then(pl.lit(NUMBER))
        .when(2 * pl.col("dates") >= pl.col("texts"))
        .then(pl.lit(DATE))
        .otherwise(pl.lit(RANK))
        .cast(pl.Enum([NOMINAL, NUMBER, DATE, RANK]))
    )
    scale = pl.col("scale")
    values = values.join(axes.select("attribute", "scale"), on="attribute")
    coded = values.filter(scale.is_in([NOMINAL, RANK]))
    # 7, 7.0 and '7' are one value.
    spelling = pl.when(number.is_not_null()).then(text.str.replace(r"^(-?\d+)\.0*$", "$1")).otherwise(text)
    coded = coded.with_columns(at=(spelling.rank("dense").over("attribute") - 1).cast(pl.Float64))
    measured = values.filter(scale.is_in([NUMBER, DATE]))
    measured = measured.with_columns(at=pl.when(scale == NUMBER).then(number).otherwise(days))
    values = pl.concat([coded, measured]).drop("text", "number", "days", "scale")
    return values, _with_domains(axes, values)


def _with_domains(axes: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    scale = pl.col("scale")
    seen = values.group_by("attribute").agg(first=pl.col("at").min(), last=pl.col("at").max())
    axes = axes.join(seen, on="attribute", how="left").with_columns(pl.col("first", "last").fill_null(0.0))
    least, most = (
        pl.when(scale == NUMBER).then(as_number(pl.col(end))).when(scale == DATE).then(as_days(pl.col(end)))
        for end in ("min", "max")
    )
    given = (least < most).fill_null(False)
    first, last = pl.col("first"), pl.col("last")
    # Without statistics, one code stands for all the values that the log does not name.
    codes = pl.max_horizontal(pl.col("distinct").fill_null(last + 2), last + 1)
    return axes.select(
        "attribute",
        "scale",
        least=pl.when(given).then(least).otherwise(first),
        most=pl.when(scale == NOMINAL).then(codes).when(given).then(most).otherwise(last),
        margin=pl.when(given | (scale == NOMINAL))
        .then(0.0)
        .when(first < last)
        .then(_MARGIN * (last - first))
        .otherwise(1.0),
    ).sort("attribute")


def _text(value: float | str | None) -> str | None:
    return None if value is None else str(value)
