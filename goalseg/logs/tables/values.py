"""Converting a table's columns, however people and tools have spelled their values."""

import msgspec
import polars as pl

from goalseg.errors import InputError
from goalseg.logs.context import Context
from goalseg.logs.writing import json_text

_NULLS = ["", "NULL", "null", "\\N", "NaN", "NaT", "N/A", "#N/A"]
_GROUPED = r"^-?[1-9]\d{0,2}(?:[,.' \u00a0\u202f]\d{3})+$"


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return pl.select(json_text(pl.lit(column))).to_series().alias(column.name)
    if column.dtype.is_float():  # integers turn into floats where pandas meets a gap
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Binary:
        texts = [value if value is None else value.decode(errors="replace") for value in column]
        return pl.Series(column.name, texts, pl.String)
    if column.dtype in (pl.Object, pl.Duration):
        return pl.Series(column.name, [value if value is None else str(value) for value in column], pl.String)
    return column.cast(pl.String)


def as_name(column: pl.Series) -> pl.Series:
    texts = as_text(column).str.strip_chars()
    return texts.set(texts.is_in(_NULLS), None)


def as_error(column: pl.Series) -> pl.Series:
    texts = as_name(column)
    return texts.set(texts.is_in(["false", "False", "FALSE", "0", "0.0"]), None)


def as_amount(column: pl.Series, lines: pl.Series, context: Context, is_whole: bool) -> pl.Series:
    """A duration gives its milliseconds. Where the numbers are known to be whole, `1.500` is a thousand and a half."""
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1000
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).fill_nan(None)
    texts = as_name(column)
    plain = (_ungrouped(texts) if is_whole else texts).str.replace_all(r"[\s']|ms$", "")
    if plain.str.contains(",", literal=True).any():
        comma = _has_decimal_comma(plain, lines, context)
        plain = plain.str.replace_all("." if comma else ",", "", literal=True).str.replace(",", ".")
    numbers = plain.cast(pl.Float64, strict=False)
    return count_unreadable(numbers.set(~numbers.is_finite(), None), texts, lines, context)


def as_count(column: pl.Series, lines: pl.Series, context: Context) -> pl.Series:
    if column.dtype.is_integer():
        return column.cast(pl.Int64, strict=False)
    texts = as_name(column)
    plain = _ungrouped(texts).str.replace(",", ".")
    return count_unreadable(plain.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False), texts, lines, context)


def as_json(column: pl.Series, lines: pl.Series, context: Context) -> pl.Series:
    """Lists and objects, as JSON text."""
    texts = as_name(column)
    if not column.dtype.is_nested():
        wrapped = texts.str.starts_with('"').arg_true()  # JSON kept in a JSON string
        if len(wrapped):
            texts = texts.scatter(wrapped, [_unwrapped(text) for text in texts[wrapped]])
        bad = pl.Series([text is not None and not _is_collection(text) for text in texts.to_list()], dtype=pl.Boolean)
        context.count(lines.filter(bad), f"Values of {column.name} left out as no JSON list or object")
        texts = texts.set(bad, None)
    return texts


def count_unreadable(converted: pl.Series, texts: pl.Series, lines: pl.Series, context: Context) -> pl.Series:
    lost = converted.is_null() & texts.is_not_null()
    context.count(lines.filter(lost), f"Values of {texts.name} left out as unreadable")
    return converted.alias(texts.name)


def _ungrouped(texts: pl.Series) -> pl.Series:
    rows = texts.str.contains(_GROUPED).arg_true()
    return texts.clone().scatter(rows, texts[rows].str.replace_all(r"[^\d-]", "")) if len(rows) else texts


def _has_decimal_comma(texts: pl.Series, lines: pl.Series, context: Context) -> bool:
    if texts.str.contains(r"(?:^0|\d{4}|\.\d{3}),|,(?:\d\d?|\d{4,})$").any():
        context.settled["decimal"] = ","
    elif texts.str.contains(r",\d{3}[.,]|\.(?:\d\d?|\d{4,})$|^0\.").any():
        context.settled["decimal"] = "."
    elif "decimal" not in context.settled:
        row = texts.str.contains(",").arg_true()[0]
        problem = f"{texts.name} has a comma that may mark decimals or thousands; write numbers as 1234.5"
        if texts.str.contains(r"^\d+,\d{3}$").any():
            raise InputError(problem, context.name, lines[row])
    return context.settled.get("decimal") == ","


def _unwrapped(text: str) -> str:
    try:
        return msgspec.json.decode(text, type=str)
    except (msgspec.DecodeError, UnicodeError):
        return text


def _is_collection(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return text.lstrip()[0] in "[{"
