"""The slow query log: a header of `#` lines, some statements of the server's own, and the query."""

import re

import numpy as np
import polars as pl

from goalseg.logs.context import LINE, Context, with_hosts
from goalseg.logs.json_records import encode
from goalseg.logs.line_format import LineFormat, Parsed, Piece
from goalseg.logs.mysql.records import STAMP, carry_across, group_lines, read_times
from goalseg.logs.mysql.slow_headers import find_openings, read_headers
from goalseg.logs.times import UTC_TIME, start_time

_TEXTS = ("stamp", "user", "session", "source", "used", "sql", "succeeded", "internal")
_NUMBERS = {"seconds": pl.Float64, "epoch": pl.Float64} | dict.fromkeys(("sent", "affected", "errno", "rate"), pl.Int64)
_WITH_ARGUMENTS = r"(?s)^(?<sql>.*?\?.*?);? \[arguments: (?<arguments>.*)\]$"
_ARGUMENT = re.compile(r'(?s)(?:^|, )(".*?"|.*?)(?=, |\Z)')


class SlowLog(LineFormat):
    dialect = "mysql"
    is_server_log = True
    likely_cause = "the slow log has no queries; set long_query_time = 0"
    record_ends = (b";",)
    record_start = re.compile(rb"(?:(?<=;\n)|(?<=;\r\n))# (?:Time: \d|User@Host: )")

    def parse(self, piece: Piece) -> Parsed:
        firsts, lasts, stray = group_lines(piece, find_openings(piece))
        fields = read_headers(piece, firsts, lasts)
        columns = {name: fields[name].column() for name in _TEXTS}
        columns |= {name: fields[name].column().cast(kind, strict=False) for name, kind in _NUMBERS.items()}
        columns["stamp"] = columns["stamp"].str.extract(f"^({STAMP})")
        entries = pl.DataFrame({**columns, "is_mariadb": fields["cache"].starts >= 0})
        whole = entries.select(pl.col("seconds").is_not_null() & ~pl.col("sql").str.starts_with("# Query_time: "))
        readable = whole.to_series().to_numpy()
        return Parsed(entries.filter(readable), firsts[readable], np.append(stray, firsts[~readable]))

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        context, total, entries = self.context, len(entries), with_hosts(entries)
        if (entries["rate"] > 1).any():
            context.note("log_slow_rate_limit keeps only a sample of the queries, so goals will be partial.")
        duration = pl.col("seconds") * 1000
        epoch = (pl.col("epoch") * 1e6).round().cast(pl.Int64, strict=False)
        # `# Time` is the end. It beats the SET line if it has a zone and microseconds, as from MySQL 5.7 on.
        needs_stamp = entries.select(pl.col("epoch").is_null() | pl.col("stamp").str.contains("T")).to_series()
        stamps = read_times(
            carry_across("stamp", entries["stamp"], entries, context).set(~needs_stamp.fill_null(False), None), context
        )
        end = pl.lit(stamps).fill_null(pl.when(epoch.is_between(0, 2.5e17)).then(epoch).cast(UTC_TIME))
        used = carry_across("used", entries["used"].str.strip_chars("`"), entries, context)
        queries = entries.select(
            time=pl.when("is_mariadb").then(end).otherwise(start_time(end, duration)),
            duration_ms=duration.round(6),
            user=_unless("user", ""),
            source=pl.col("source").fill_null(used).replace("", None),
            session="session",
            sql="sql",
            row_count=pl.coalesce(_unless("affected", 0), "sent"),
            error="error " + _unless("errno", 0).cast(pl.String),
        )
        if entries["succeeded"].count():
            queries = _as_tidb_writes(queries, entries, context)
        return queries.filter(~pl.col("sql").str.starts_with("# administrator command: ")), total


def _as_tidb_writes(queries: pl.DataFrame, entries: pl.DataFrame, context: Context) -> pl.DataFrame:
    is_tidb, is_internal = entries["succeeded"].is_not_null(), entries["internal"].eq_missing("true")
    context.count(entries[LINE].filter(is_internal), "TiDB's own queries, left out")
    parts = queries["sql"].set(~is_tidb, None).str.extract_groups(_WITH_ARGUMENTS).struct.unnest()
    params = [sql and _as_params(arguments, sql.count("?")) for sql, arguments in parts.iter_rows()]
    return queries.with_columns(
        pl.col("user").str.replace(r"@[\d.]+$", ""),
        sql=parts["sql"].fill_null(queries["sql"]),
        params=pl.Series(params, dtype=pl.String),
        source=pl.when(is_tidb).then(entries["source"]).otherwise("source"),
        error=pl.when(entries["succeeded"] == "false").then(pl.lit("failed")).otherwise("error"),
    ).filter(~is_internal)


def _as_params(arguments: str, count: int) -> str | None:
    """TiDB does not escape its values, so they are taken only if there is one for each placeholder."""
    values = [arguments] if count == 1 else _ARGUMENT.findall(arguments[1:-1])
    plain = [None if value == "NULL" else re.sub(r'(?s)^"(.*)"$', r"\1", value) for value in values]
    return encode(plain) if len(plain) == count else None


def _unless(name: str, nothing: str | int) -> pl.Expr:
    return pl.when(pl.col(name) != nothing).then(name)
