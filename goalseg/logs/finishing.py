"""The steps that every format's queries go through, as a table or one at a time."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from goalseg.errors import InputError
from goalseg.logs.columns import COLUMNS
from goalseg.logs.comments import read_comments, read_comments_of
from goalseg.logs.connections import follow_connection, follow_connections
from goalseg.logs.context import LINE, OFFSET, Context, Row, text_column
from goalseg.logs.secrets.masking import Secrets
from goalseg.sql.dialects import SAMPLE_SIZE, dialect_named, guess_dialect


def no_queries() -> pl.DataFrame:
    return pl.DataFrame(schema={"dialect": pl.String, "sql": pl.String})


def in_order(table: pl.DataFrame) -> pl.DataFrame:
    """Put our columns first."""
    return table.select(
        table[name] for name in dict.fromkeys([*(name for name in COLUMNS if name in table), *table.columns])
    )


def finish(
    queries: pl.DataFrame, context: Context, secrets: Secrets, dialect: str | None = None, is_server_log: bool = False
) -> pl.DataFrame:
    if not len(queries):
        return no_queries()
    queries = queries.drop(LINE, OFFSET, strict=False)
    if is_server_log:
        queries = queries.select(column for column in queries if column.null_count() < len(column))
    queries = _with_dialect(queries, context, dialect)
    queries = _completed(queries, context, secrets)
    context.account.read += len(queries)
    context.account.failed += text_column(queries, "error").count()
    return in_order(queries)


def finish_row(row: Row, context: Context, secrets: Secrets) -> None:
    if "dialect" in row:
        dialect_named(row["dialect"])
    else:
        row["dialect"] = context.options.dialect or _guessed_dialect([row["sql"]], context)
    follow_connection(row, context)
    read_comments_of(row)
    secrets.recall(context)
    context.account.masked += secrets.mask_row(row)
    context.account.read += 1
    context.account.failed += "error" in row


def _with_dialect(queries: pl.DataFrame, context: Context, of_format: str | None) -> pl.DataFrame:
    """A row's own dialect counts first, then the option, then the format's, then a guess."""
    dialects = text_column(queries, "dialect")
    if dialects.count():
        for name in dialects.drop_nulls().unique():
            try:
                dialect_named(name)
            except InputError as error:
                raise InputError(str(error), context.name) from None
    if not dialects.has_nulls():
        return queries
    default = context.options.dialect or of_format
    if default is None:
        rows = dialects.is_null().arg_true()
        spread = np.unique(np.linspace(0, len(rows) - 1, SAMPLE_SIZE).astype(int))
        default = _guessed_dialect(queries["sql"].gather(rows.gather(spread)).to_list(), context)
    return queries.with_columns(dialect=dialects.fill_null(default) if dialects.count() else pl.lit(default))


def _guessed_dialect(texts: Sequence[str], context: Context) -> str:
    """Where queries come a few at a time, guess again whenever the sample has doubled, until it is large enough."""
    sample = context.sample
    if sample or "dialect" not in context.settled:
        before = len(sample)
        sample += texts
        if len(sample).bit_length() > before.bit_length() or len(sample) >= SAMPLE_SIZE:
            context.settled["dialect"] = guess_dialect(sample)
            context.note(f"read as {context.settled['dialect']} SQL, judging by a sample; --dialect overrides that.")
        if len(sample) >= SAMPLE_SIZE:
            sample.clear()
    return context.settled["dialect"]


def _completed(queries: pl.DataFrame, context: Context, secrets: Secrets) -> pl.DataFrame:
    """`finish_row` takes the same steps."""
    secrets.recall(context)
    before = secrets.masked_queries
    queries = secrets.mask_table(read_comments(follow_connections(queries, context)))
    context.account.masked += secrets.masked_queries - before
    return queries
