"""From PostgreSQL's entries to queries: each counted once, with its duration and its failure.

A query that is logged as it starts is *open*: its session's next entry may be its outcome.
"""

import polars as pl

from goalseg.logs.connections import NEW_SESSION, PREPARED
from goalseg.logs.context import LINE, Context, spread
from goalseg.logs.line_format import LineFormat
from goalseg.logs.literals import fingerprints
from goalseg.logs.postgres.audit import has_audit, read_audit, remember_audit
from goalseg.logs.postgres.messages import CONNECT, DISCONNECT, DURATION, FAILURE, IDENTITY, OTHER, QUERY
from goalseg.logs.postgres.prefixes import Prefixes
from goalseg.logs.times import start_time, to_utc

HORIZON = 100_000  # entries that an open query waits for its outcome; it holds back all that follow
_ANSWERED = "answered"
_CONNECT_LINE = {
    "user": r"^user=(.*?)(?: database=|$)",
    "source": r" database=(.*?)(?: application_name=| SSL | GSS |$)",
    "application": r" application_name=(.*?)(?: SSL | GSS |$)",
}
# A failure while binding has the text of the last run too, but belongs to a new one.
_AT_BIND = r"portal.* parameter \$"
_kind, _text = pl.col("kind"), pl.col("text")


class PostgresFormat(LineFormat):
    dialect = "postgres"
    is_server_log = True
    likely_cause = "statement logging seems to be off; set log_min_duration_statement = 0 and lc_messages = 'C'"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.prefixes = Prefixes(context.options.prefix, context.name)

    def identify(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Give entries their `clock`, `zone`, `session` and `IDENTITY`, where `parse` has not."""
        return entries

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        context, done = self.context, len(entries)
        entries = self.identify(entries).with_columns(pl.col("session").fill_null("")).with_row_index("entry")
        audited = read_audit(entries, context) if has_audit(entries, context) else None
        if audited is not None:
            entries = audited.filter(_kind != OTHER)
        entries = entries.with_columns(
            time=start_time(pl.lit(to_utc(entries["clock"], entries["zone"], context)), pl.col("duration_ms")),
            is_open=(_kind == QUERY) & pl.col("duration_ms").is_null(),
            sql=pl.when(_kind == FAILURE).then("statement").otherwise(_text),
            error=pl.when(_kind == FAILURE).then(_text),
        )
        if entries["is_open"].any() or context.sessions.get("open"):
            entries, settled = _attach_outcomes(entries, final, context)
            entries, done = entries[:settled], entries["entry"][settled] if settled < len(entries) else done
        if audited is not None:
            remember_audit(audited[:done], context)
        return _queries(_follow_connects(entries, context), context), done


def _attach_outcomes(entries: pl.DataFrame, final: bool, context: Context) -> tuple[pl.DataFrame, int]:
    """Move each outcome to its query. Also return how many entries come before the first query that still waits."""
    index, following = pl.col("index"), pl.col("following")
    entries = entries.with_row_index().with_columns(following=index.shift(-1).over("session"))
    waiting = entries.filter("is_open", following.is_null(), index + HORIZON >= len(entries))
    done = len(entries) if final or not len(waiting) else int(waiting["index"][0])

    def later(name: str) -> pl.Expr:
        return pl.col(name).gather(following)

    at_bind = later("context").str.contains(_AT_BIND).fill_null(False)
    failed = (later("kind") == FAILURE) & (later("sql") == pl.col("sql")).fill_null(True) & ~at_bind
    entries = entries.with_columns(
        answered=(pl.col("is_open") & (failed | (later("kind") == DURATION))).fill_null(False)
    )
    in_time = pl.col("answered") & (following - index <= HORIZON)
    outcomes = entries.filter("answered")["following"].implode()
    entries = entries.with_columns(
        duration_ms=pl.when(in_time).then(later("duration_ms")).otherwise("duration_ms"),
        error=pl.when(in_time).then(later("error")).otherwise("error"),
        in_time=in_time,
    )
    late = entries.filter("answered", ~pl.col("in_time"), following < done)["following"]
    of_earlier, missed = _outcomes_of_earlier(entries[:done], context)
    too_late = entries[pl.concat([late, missed]).sort()].filter(_kind == FAILURE)
    context.count(too_late[LINE], "Failures logged too long after their query to be shown with it")
    _remember_open(entries[:done], context)
    is_outcome = index.is_in(outcomes) | index.is_in(of_earlier.implode())
    return entries.with_columns(sql=pl.when(~is_outcome).then("sql")), done


def _outcomes_of_earlier(entries: pl.DataFrame, context: Context) -> tuple[pl.Series, pl.Series]:
    """The failures of queries that were returned by an earlier call, and those of them that it did not see."""
    firsts = entries.filter(pl.col("session").is_first_distinct(), _kind == FAILURE)
    earlier = context.recall("open", firsts["session"])
    at_bind = firsts["context"].str.contains(_AT_BIND).fill_null(False)
    missed = ((earlier == fingerprints(firsts["sql"], "postgres")) & ~at_bind).fill_null(False)
    return firsts["index"].filter(missed | (earlier == _ANSWERED)), firsts["index"].filter(missed)


def _remember_open(entries: pl.DataFrame, context: Context) -> None:
    lasts = entries.filter(pl.col("session").is_last_distinct())
    unanswered = pl.col("answered") | (pl.col("is_open") & pl.col("following").is_null())
    texts = fingerprints(lasts.select(pl.when(unanswered).then("sql")).to_series(), "postgres")
    marks = pl.when("in_time").then(pl.lit(_ANSWERED)).when(unanswered).then(texts).otherwise(pl.lit(""))
    context.remember("open", lasts["session"], lasts.select(marks).to_series())


def _follow_connects(entries: pl.DataFrame, context: Context) -> pl.DataFrame:
    """Fill in who a session is from its connect line, and mark where a reused process number starts afresh."""
    turns = entries["kind"].is_in([CONNECT, DISCONNECT]).arg_true()
    if not len(turns) and not context.sessions.get("user"):
        return entries
    for name, pattern in _CONNECT_LINE.items():
        stated = entries["text"][turns].str.extract(pattern).fill_null("")
        changes = spread(stated, turns, len(entries))
        if entries[name].has_nulls() or name == "user":
            entries = entries.with_columns(pl.col(name).fill_null(context.carry(name, entries["session"], changes)))
        else:
            context.remember(name, entries["session"], changes)
    marks = pl.when(_kind == CONNECT).then(pl.lit("new")).when(_is_query() | (_kind == DISCONNECT)).then(pl.lit(""))
    entries = entries.with_columns(mark=marks).filter(pl.col("mark").is_not_null())
    is_new = context.previous("new", entries["session"], entries["mark"]).is_not_null()
    return entries.with_columns(is_new.alias(NEW_SESSION))


def _is_query() -> pl.Expr:
    return ((_kind == QUERY) | (_kind == FAILURE)) & pl.col("sql").is_not_null()


def _queries(entries: pl.DataFrame, context: Context) -> pl.DataFrame:
    names = ["time", "duration_ms", *IDENTITY, "session", "sql", "params", "error", "row_count", PREPARED, NEW_SESSION]
    queries = entries.lazy().filter(_is_query()).select(name for name in names if name in entries).collect()
    context.account.truncated += int(queries["params"].str.contains(r'\.\.\."[,\]]').sum())
    if queries["user"].has_nulls():
        context.note("some queries have no user; put %u in log_line_prefix, turn on log_connections, or use --prefix.")
    # Only the stderr envelope adds the position.
    error = pl.col("error").str.replace(r" at character \d+$", "")
    return queries.with_columns(error, pl.col("session").replace("", None))
