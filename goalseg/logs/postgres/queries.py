"""From PostgreSQL's entries to queries: each counted once, with its duration and its failure."""

import polars as pl

from goalseg.logs.connections import NEW_SESSION, PREPARED
from goalseg.logs.context import Context, spread, with_hosts
from goalseg.logs.line_format import LineFormat
from goalseg.logs.postgres.audit import has_audit, read_audit, remember_audit
from goalseg.logs.postgres.merging import mask_bound, merge_entries
from goalseg.logs.postgres.messages import CONNECT, DISCONNECT, FAILURE, IDENTITY, OTHER, QUERY
from goalseg.logs.postgres.prefixes import Prefixes
from goalseg.logs.secrets.masking import Secrets
from goalseg.logs.tables.clock_changes import STATES
from goalseg.logs.times import to_utc

_CONNECT_LINE = {
    "user": r"^user=(.*?)(?: database=|$)",
    "source": r" database=(.*?)(?: application_name=| SSL | GSS |$)",
    "application": r" application_name=(.*?)(?: SSL | GSS |$)",
}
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
        entries = with_hosts(self.identify(entries)).with_row_index("entry")
        if entries["session"].has_nulls():
            entries = entries.with_columns(pl.col("session").fill_null(""))
        audited = read_audit(entries, context) if has_audit(entries, context) else None
        if audited is not None:
            entries = audited.filter(_kind != OTHER)
        before = {name: context.settled.get(name) for name in STATES}
        entries = entries.with_columns(
            time=to_utc(entries["clock"], entries["zone"], context, in_order=True),
            sql=pl.when(_kind == FAILURE).then("statement").otherwise(_text),
            error=pl.when(_kind == FAILURE).then(_text),
        )
        merged, settled = merge_entries(entries, final, context)
        if settled < len(entries):
            done = entries["entry"][settled]
            _wind_back(entries[:settled], before, context)
        if audited is not None:
            remember_audit(audited[:done], context)
        return _queries(_follow_connects(merged, context), context), done

    def mask_state(self, sessions: dict[str, dict[str, str]], secrets: Secrets) -> None:
        mask_bound(sessions, secrets)


def _wind_back(entries: pl.DataFrame, before: dict[str, str | None], context: Context) -> None:
    """Know of the clocks only what these entries show. The later ones will come again, and that is no step back."""
    changed = {name: state for name, state in before.items() if state != context.settled.get(name)}
    for name, state in changed.items():
        context.settled.pop(name)
        context.settled |= {name: state} if state else {}
    if changed:
        to_utc(entries["clock"], entries["zone"], context, in_order=True)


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
    return queries.with_columns(error, pl.when(pl.col("session") != "").then("session"))
