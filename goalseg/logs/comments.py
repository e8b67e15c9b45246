"""What tools say in comments: the person behind a service account, and the trace."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from goalseg.logs.context import Row, spread, text_column


class Clue(NamedTuple):
    """One way in which a comment fills a column. Polars and `re` both run its expressions."""

    column: str
    hint: str  # a quick search, without which the pattern cannot match
    pattern: str  # its one group is the value
    tidy: Callable[[str], str] | None = None


_IN_BLOCK = r"/\*(?:[^*]|\*[^/])*?"
_AMONG_PAIRS = r"/\*\s*(?:[\w%.-]+='[^']*',\s*)*"
_LOOKER = r"""--\s*Looker Query Context[^\n]*?"user_id":\s*"?([\w.@-]*\d)"""
_DBT = r"""/\*\s*\{[^*]*?"app":\s*"dbt"[^*]*?"""
# Of a column's clues, the first that matches counts.
CLUES = (
    Clue("trace", "traceparent=", _IN_BLOCK + "traceparent='[0-9a-f]{2}-([0-9a-f]{32})-"),
    # Numbers mean something only within their tool, so they get its name in front.
    Clue("user", "Looker Query Context", _LOOKER, "looker:{}".format),
    Clue("user", "Metabase::", r"(?:--|/\*)\s*Metabase::[^\n]*?userID: (\d+)", "metabase:{}".format),
    Clue("user", '"dbt"', _DBT + r'"(?:dbt_)?user(?:name)?":\s*"([^"]+)"'),
    Clue("user", "user(?:name|_id)?='", _AMONG_PAIRS + "(?:app_)?user(?:name|_id)?='([^']+)'", unquote),
)
# A comment replaces what the input says in these columns, and that moves to another. Elsewhere it only fills a gap.
_DISPLACED = {"user": "login"}


def comment_columns() -> list[str]:
    """The columns that comments can fill."""
    return list(dict.fromkeys([*(clue.column for clue in CLUES), *_DISPLACED.values()]))


def read_comments(queries: pl.DataFrame) -> pl.DataFrame:
    rows = queries["sql"].str.contains("|".join(clue.hint for clue in CLUES)).arg_true()
    if not len(rows):
        return queries
    texts = queries[["sql"]][rows]
    matches = texts.select(pl.col("sql").str.extract(clue.pattern).alias(str(at)) for at, clue in enumerate(CLUES))
    found: dict[str, pl.Series] = {}
    for clue, values in zip(CLUES, matches, strict=True):
        if values.count():
            if clue.tidy:
                values = values.replace({value: clue.tidy(value) for value in values.drop_nulls().unique()})
            found[clue.column] = found[clue.column].fill_null(values) if clue.column in found else values
    for column, values in found.items():
        said, given = spread(values, rows, len(queries)).alias(column), text_column(queries, column)
        if moved := _DISPLACED.get(column):
            kept = text_column(queries, moved).fill_null(given.set(said.is_null(), None))
            queries = queries.with_columns(said.fill_null(given), kept)
        else:
            queries = queries.with_columns(given.fill_null(said))
    return queries


def read_comments_of(row: Row) -> None:
    sql, found = row["sql"], dict[str, str]()
    for clue in CLUES:
        if clue.column not in found and re.search(clue.hint, sql) and (match := re.search(clue.pattern, sql)):
            found[clue.column] = clue.tidy(match[1]) if clue.tidy else match[1]
    for column, said in found.items():
        if column in _DISPLACED and column in row:
            row.setdefault(_DISPLACED[column], row.pop(column))
        row.setdefault(column, said)
