"""The log of MariaDB's server_audit plugin, which Amazon RDS and Aurora write too."""

import re

import numpy as np
import polars as pl

from goalseg.logs.context import HOST, with_hosts
from goalseg.logs.line_format import LineFormat, Parsed, Piece
from goalseg.logs.mysql.records import group_lines, read_times
from goalseg.logs.spans import Spans
from goalseg.logs.times import UTC_TIME

# Aurora's stamp is microseconds since 1970.
_HEAD = (
    r"^(?P<stamp>\d{16}|\d{8} +\d?\d:\d\d:\d\d(?:\.\d+)?),(?P<server>[^,\n]*),(?P<user>[^,\n]*),[^,\n]*,"
    r"(?P<session>\d+),(?P<number>\d+),(?P<operation>[A-Z_]+),"
)
_RECORD = rf"(?s){_HEAD}(?:(?P<source>.*?),'(?P<sql>.*)',(?P<code>\d+)(?:,[^,']*)*\s*$)?"
_ESCAPES = {"\\\\": "\\", "\\'": "'", "\\n": "\n", "\\r": "\r", "\\t": "\t", "\\b": "\b", "\\f": "\f"}
_CUT_AT = (1023, 1024)  # bytes, unless server_audit_query_log_limit is raised


class AuditLog(LineFormat):
    dialect = "mysql"
    is_server_log = True
    likely_cause = "the audit log has no queries; add QUERY to server_audit_events"
    record_ends = tuple(b"%d" % digit for digit in range(10))
    record_start = re.compile(_HEAD.encode(), re.MULTILINE)

    def parse(self, piece: Piece) -> Parsed:
        firsts, lasts, stray = group_lines(piece, piece.lines().column().str.contains(_HEAD).to_numpy())
        records = Spans(piece.data, piece.starts[firsts], piece.stops[lasts]).column()
        entries = records.str.extract_groups(_RECORD).struct.unnest()
        is_query, has_text = (entries["operation"] == "QUERY").to_numpy(), entries["sql"].is_not_null().to_numpy()
        kept = is_query & has_text
        return Parsed(entries.filter(kept), firsts[kept], np.append(stray, firsts[is_query & ~has_text]))

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        context, stamps, sql = self.context, entries["stamp"], pl.col("sql")
        if HOST not in entries:
            first = context.settled.setdefault("first server", entries["server"][0])
            entries = entries.with_columns(pl.col("server").replace(first, "").alias(HOST))
        entries = with_hosts(entries)
        times = stamps.cast(pl.Int64, strict=False).cast(UTC_TIME)
        if times.has_nulls():
            times = times.fill_null(read_times(stamps.str.replace(r"^\d\d(\d{6} )", "$1"), context))
        context.account.truncated += int(entries["sql"].str.len_bytes().is_in(_CUT_AT).sum())
        # EXECUTE IMMEDIATE is logged after the statement that it ran, under the same number.
        same_number = context.previous("number", entries["session"], entries["number"]).eq_missing(entries["number"])
        queries = entries.select(
            pl.col("user").replace("", None),
            "session",
            time=times,
            source=pl.when(~pl.col("source").str.contains("^$|^Access denied ")).then("source"),
            sql=sql.str.replace_many(_ESCAPES),
            error=pl.when(pl.col("code") != "0").then("error " + pl.col("code")),
        )
        return queries.filter(~(sql.str.contains(r"(?i)^\s*execute\s+immediate\b") & same_number)), len(entries)
