"""The slow query log: a header of `#` lines, some statements of the server's own, and the query."""

import re

import numpy as np
import polars as pl

from goalseg.logs.line_format import LineFormat, Parsed, Piece
from goalseg.logs.mysql.records import STAMP, carry_across, group_lines, read_times
from goalseg.logs.times import UTC_TIME, start_time

_OPENING = r"# (?:Time: \d|User@Host: )"
_BEFORE_QUERY_TIME = r"^# (?:Time|User@Host|User|Thread_id|Schema|Client): .*[^;]$"
_MOST_BEFORE_QUERY_TIME = 5
# A comment that opens the query is header-like too, but only where no SET line parts the two.
_PREAMBLE = (
    r"^(?:#(?:[^\n]*[^;\s])?[ \r]*\n)*(?:use [^\n]*;[ \r]*\n)?"
    r"(?:SET (?:(?:last_)?insert_id=\d+,)*(?:timestamp|(?:last_)?insert_id)=[\d.]+;[ \r]*\n)?"
)
_FIELDS = {
    "stamp": f"^# Time: ({STAMP})",
    "user": r"# User(?:@Host)?: ([^\[\n]+|\[[^\]\n]+\])",
    "session": r"(?:Thread_id|\sId): +(\d+)",
    "source": r"Schema: (\S*)",
    "used": r"\nuse ([^\n]*);",
    "seconds": r"Query_time: ([\d.]+)",
    "sent": r"Rows_sent: (\d+)",
    "affected": r"Rows_affected: ([1-9]\d*)",
    "errno": r"(?:Errno|Last_errno): ([1-9]\d*)",
    "epoch": r"[ ,]timestamp=([\d.]+);",
}


class SlowLog(LineFormat):
    dialect = "mysql"
    is_server_log = True
    likely_cause = "the slow log has no queries; set long_query_time = 0"
    record_start = re.compile(rf"(?:(?<=;\n)|(?<=;\r\n)){_OPENING}".encode())

    def parse(self, piece: Piece) -> Parsed:
        lines = piece.lines().column()
        records, firsts, stray = group_lines(piece, lines, _find_openings(lines))
        preamble, sql = pl.col("preamble"), pl.col("record").str.strip_prefix(pl.col("preamble"))
        entries = pl.DataFrame({"record": records, "preamble": records.str.extract(_PREAMBLE, 0)}).select(
            **{name: preamble.str.extract(pattern) for name, pattern in _FIELDS.items()},
            is_mariadb=preamble.str.contains("QC_hit:", literal=True),
            is_sampled=preamble.str.contains(r"Log_slow_rate_limit: (?:[2-9]|\d\d)"),
            sql=sql.str.strip_chars_end().str.strip_suffix(";"),
        )
        whole = entries.select(pl.col("seconds").is_not_null() & ~pl.col("sql").str.contains("^# Query_time: "))
        readable = whole.to_series().to_numpy()
        return Parsed(entries.filter(readable), firsts[readable], np.append(stray, firsts[~readable]))

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        context = self.context
        if entries["is_sampled"].any():
            context.note("log_slow_rate_limit keeps only a sample of the queries, so goals will be partial.")
        duration = pl.col("seconds").cast(pl.Float64, strict=False) * 1000
        epoch = (pl.col("epoch").cast(pl.Float64, strict=False) * 1e6).round().cast(pl.Int64, strict=False)
        # `# Time` is the end. It beats the SET line if it has a zone and microseconds, as from MySQL 5.7 on.
        needs_stamp = entries.select(pl.col("epoch").is_null() | pl.col("stamp").str.contains("T")).to_series()
        stamps = read_times(
            carry_across("stamp", entries["stamp"], context).set(~needs_stamp.fill_null(False), None), context
        )
        end = pl.lit(stamps).fill_null(pl.when(epoch < 2.5e17).then(epoch).cast(UTC_TIME))
        used = carry_across("used", entries["used"].str.strip_chars("`"), context)
        queries = entries.select(
            time=pl.when("is_mariadb").then(end).otherwise(start_time(end, duration)),
            duration_ms=duration.round(6),
            user=pl.col("user").str.strip_chars("[] "),
            source=pl.col("source").fill_null(used).replace("", None),
            session="session",
            sql="sql",
            row_count=pl.coalesce("affected", "sent").cast(pl.Int64, strict=False),
            error="error " + pl.col("errno"),
        )
        return queries.filter(~pl.col("sql").str.starts_with("# administrator command: ")), len(entries)


def _find_openings(lines: pl.Series) -> np.ndarray:
    """SQL can have `#` lines too. A header is one that leads to Query_time, or follows the end of a query."""
    opens = lines.str.starts_with("# Query_time: ").to_numpy(writable=True)
    leads_in = lines.str.contains(_BEFORE_QUERY_TIME).to_numpy()
    for _ in range(_MOST_BEFORE_QUERY_TIME):
        earlier = np.flatnonzero(opens[1:] & leads_in[:-1])
        opens[earlier + 1], opens[earlier] = False, True
    after_query = lines.str.ends_with(";").shift(fill_value=True) & lines.str.contains(f"^{_OPENING}")
    return np.asarray(opens | after_query.to_numpy())
