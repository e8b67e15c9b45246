"""Envelopes that carry PostgreSQL's plain log line by line: syslog and Cloud SQL."""

from datetime import datetime, timedelta
from typing import ClassVar

import msgspec
import numpy as np
import polars as pl

from goalseg.logs.context import HOST, LINE
from goalseg.logs.json_records import decode_lines
from goalseg.logs.line_format import Parsed, Piece, joined, piece_of
from goalseg.logs.postgres.queries import PostgresFormat
from goalseg.logs.postgres.stderr import FOLLOWER, OPENER, or_stamped, parse_stderr
from goalseg.logs.signatures import SYSLOG_5424

_STRAGGLE = 1000  # lines of other processes that may come between the parts of one message
_FIRST_LABEL = f"^[^\t]{{0,1000}}?({OPENER}|{FOLLOWER})"
_SYSLOG = (
    r"^(?:<\d+>)?(?<stamp>\w{3} +\d+ [\d:.]+|\d{4}-\S+) (?:(?<host>\S+) )?(?<program>[^\s\[]+)"
    r"\[(?:[\w-]+\.)?(?<pid>\d+)\]:?"
    r"(?: \[[A-Z_]+\])?(?: \[\d+(?:-(?<part>\d+))?\])? ?(?<text>.*)"
)


class _Wrapped(PostgresFormat):
    """Its entries are lines: `stamp`, `host`, `pid`, `text`, and whether one `may_open` a message."""

    joint: ClassVar[str]  # goes before a line that has neither a label nor a tab

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        index, label, process = pl.col("index"), pl.col("text").str.extract(_FIRST_LABEL), [HOST, "pid"]
        lines = entries.with_row_index().with_columns(pl.col(HOST, "pid").forward_fill().fill_null(""), label=label)
        opens = pl.col("may_open") & pl.col("label").str.contains(OPENER)
        lines = lines.with_columns(owner=pl.when(opens).then(index).forward_fill().over(process))
        lasts = lines.group_by(process).agg(pl.col("owner").last(), index.last())
        unsure = lasts.filter(index + _STRAGGLE >= len(lines))["owner"].drop_nulls()
        sure = len(lines) if final or not len(unsure) else int(unsure.sort()[0])
        messages = self._messages(lines.filter(pl.col("owner") < sure))
        queries, done = super().assemble(messages, final) if len(messages) else (messages, 0)
        done = int(messages["owner"][done]) if done < len(messages) else sure
        self._count_orphans(lines, done)
        return queries, done

    def identify(self, entries: pl.DataFrame) -> pl.DataFrame:
        entries = or_stamped(self.prefixes.read(entries), self._with_year(entries["stamp"]))
        return entries.with_columns(session=pl.coalesce("session", "pid"))

    def _messages(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Join each message's lines as the server first wrote them, and read that."""
        breaks = pl.col("label").is_not_null() | pl.col("text").str.starts_with("\t")
        lines = lines.sort("owner", maintain_order=True)
        texts = lines.select(pl.when(breaks).then(pl.lit("\n")).otherwise(pl.lit(self.joint)) + pl.col("text"))
        data, offsets = joined(texts.to_series())
        piece = piece_of(data)
        parsed = parse_stderr(piece, prefixes_suffice=False)
        firsts = lines[offsets.searchsorted(piece.starts[parsed.lines], "right") - 1]
        return parsed.entries.hstack(firsts.select("owner", "stamp", HOST, "pid", LINE))

    def _count_orphans(self, lines: pl.DataFrame, done: int) -> None:
        """Lines that continue no message, unless it was one that an earlier call has read."""
        read_to = int(self.context.settled.get("read to line", 0))
        orphans = lines[:done].filter(pl.col("owner").is_null(), pl.col(LINE) > read_to)[LINE]
        self.context.count(orphans, "Lines that belong to no PostgreSQL message")
        if len(taken := lines.filter(pl.col("owner") < done)[LINE]):
            self.context.settled["read to line"] = str(max(taken[-1], read_to))

    def _with_year(self, stamps: pl.Series) -> pl.Series:
        return stamps


class Syslog(_Wrapped):
    joint = ""  # a long line is split between words, and keeps its spaces

    def parse(self, piece: Piece) -> Parsed:
        lines = piece.lines().column().str.replace(SYSLOG_5424, "$1 $2 $3[$4]: ")
        fields = lines.str.extract_groups(_SYSLOG).struct.unnest()
        # journalctl shows a tab as spaces, and indents the further lines of a message in place of a prefix.
        fields = fields.with_columns(
            text=pl.col("text").str.replace("^ {8}", "\t").fill_null("\t" + lines.str.extract(r"^(?: {20,}|\t)(.*)"))
        )
        # Containers, which go by their own names, number their processes alike.
        container = pl.when(~pl.col("program").str.contains("^(?:postgres|postmaster|app)$")).then("program")
        host = pl.concat_str("host", container, separator=" ", ignore_nulls=True)
        matched = fields["text"].is_not_null().to_numpy()
        entries = fields.filter(matched).with_columns(
            pl.when(pl.col("pid").is_not_null()).then(host).alias(HOST),
            pl.col("text").str.replace_many(["#011", "#012", "#015"], ["\t", "\n", "\r"]),
            may_open=pl.col("part").fill_null("1") == "1",
        )
        return Parsed(entries, np.flatnonzero(matched), np.flatnonzero(~matched & piece.filled()))

    def _with_year(self, stamps: pl.Series) -> pl.Series:
        yearless = stamps.str.contains("^[A-Z]").fill_null(False)
        if not yearless.any():
            return stamps
        self.context.note("syslog gives no year, so each date is taken as the latest such day.")
        latest = datetime.now() + timedelta(days=1)
        years = range(latest.year, latest.year - 5, -1)  # far enough back for 29 February
        layout = "%Y %b %e %H:%M:%S%.f"
        guesses = [
            (f"{year} " + pl.lit(stamps)).str.to_datetime(layout, time_unit="us", strict=False) for year in years
        ]
        dated = pl.coalesce(pl.when(guess <= latest).then(guess) for guess in guesses).dt.to_string("iso")
        return pl.select(pl.when(yearless).then(dated).otherwise(stamps)).to_series()


class _Resource(msgspec.Struct):
    labels: dict[str, str] = {}


class _CloudEntry(msgspec.Struct, rename="camel"):
    text_payload: str | None = None
    timestamp: str | None = None
    resource: _Resource = msgspec.field(default_factory=_Resource)


class CloudSql(_Wrapped):
    joint = "\n\t"
    record_ends = (b"}",)

    def parse(self, piece: Piece) -> Parsed:
        records, lines, unreadable = decode_lines(piece, msgspec.json.Decoder(_CloudEntry).decode)
        rows = [(entry.timestamp, entry.resource.labels.get("database_id"), entry.text_payload) for entry in records]
        entries = pl.DataFrame(rows, dict.fromkeys(("stamp", HOST, "text"), pl.String), orient="row").with_columns(
            pl.col(HOST).str.replace("^.*:", ""),
            pid=pl.col("text").str.extract(r"^(?:\d[^\[\n]*)?\[(\d+)\]"),
            may_open=True,
        )
        has_text = entries["text"].is_not_null().to_numpy()
        return Parsed(entries.filter(has_text), lines[has_text], np.append(unreadable, lines[~has_text]))
