"""What tools say in comments: the person behind a service account, and the trace."""

import polars as pl

from goalseg.logs.context import spread, text_column

_IN_BLOCK = r"/\*(?:[^*]|\*[^/])*?"
_HINT = r"""traceparent=|Looker Query Context|Metabase::|"dbt"|user(?:name|_id)?='"""
TRACEPARENT = "traceparent='[0-9a-f]{2}-([0-9a-f]{32})-"
_TRACE = _IN_BLOCK + TRACEPARENT
# Numbers mean something only within their tool, so they get its name in front.
_PEOPLE = (
    ("looker:", r"""--\s*Looker Query Context[^\n]*?"user_id":\s*"?([\w.@-]*\d)"""),
    ("metabase:", r"(?:--|/\*)\s*Metabase::[^\n]*?userID: (\d+)"),
    ("", r"""/\*\s*\{[^*]*?"app":\s*"dbt"[^*]*?"(?:dbt_)?user(?:name)?":\s*"([^"]+)\""""),
    ("", r"/\*\s*(?:[\w%.-]+='[^']*',\s*)*(?:app_)?user(?:name|_id)?='([^']+)'"),
)


def read_comments(queries: pl.DataFrame) -> pl.DataFrame:
    """Fill `trace` and `user` from comments. Where a person replaces the account, that goes to `login`."""
    rows = queries["sql"].str.contains(_HINT).arg_true()
    if not len(rows):
        return queries
    sql = pl.col("sql")
    person = pl.coalesce(tool + sql.str.extract(pattern) for tool, pattern in _PEOPLE)
    found = queries[rows].select(trace=sql.str.extract(_TRACE), person=person.str.replace_all("%40", "@"))
    traces, people = (spread(column, rows, len(queries)) for column in found)
    if traces.count():
        queries = queries.with_columns(trace=text_column(queries, "trace").fill_null(traces))
    if people.count():
        users = text_column(queries, "user")
        login = pl.when(people.is_not_null()).then(users)
        queries = queries.with_columns(user=people.fill_null(users), login=pl.coalesce(pl.col("^login$"), login))
    return queries
