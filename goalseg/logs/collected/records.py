"""Lines inside a tool's records: the JSON of Docker, journald, CloudWatch and Azure, and CloudWatch's CSV."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.logs.collected.origins import Collected
from goalseg.logs.context import HOST, Context
from goalseg.logs.formats import EVENT_TABLES
from goalseg.logs.json_records import decode_lines
from goalseg.logs.line_format import Parsed, Piece
from goalseg.logs.tables.delimited import Delimited
from goalseg.logs.tables.headers import plain_name

_DECODE = msgspec.json.Decoder(dict[str, Any]).decode
_TEXT_KEYS = ("log", "MESSAGE", "message", "@message")
_NAME_KEYS = ["_HOSTNAME", "CONTAINER_NAME", "SYSLOG_IDENTIFIER", "pod_name", "container_name"]
_NAME_KEYS += ["logStreamName", "@logStream"]
_DOCKER_SPLITS_AT = 16_384  # bytes
_SYSLOG_PART = re.compile(r"\[\d+(?:-\d+)?\] ")
_Line = tuple[str, str, str | None, str, bool]
_SCHEMA = {HOST: pl.String, "stream": pl.String, "collected_at": pl.String, "text": pl.String, "is_partial": pl.Boolean}


class JsonRecords(Collected):
    record_ends = (b"}",)

    def parse(self, piece: Piece) -> Parsed:
        records, lines, unreadable = decode_lines(piece, _DECODE)
        found = [list(self._unwrap(record)) for record in records]
        counts = np.array(list(map(len, found)), np.int64)
        entries = pl.DataFrame([line for some in found for line in some], _SCHEMA, orient="row")
        return _line_by_line(entries, lines.repeat(counts), np.append(unreadable, lines[counts == 0]))

    def _unwrap(self, record: dict[str, Any]) -> Iterator[_Line]:
        if isinstance(pod := record.get("kubernetes"), dict):
            record |= pod
        if isinstance(text := next((record[key] for key in _TEXT_KEYS if key in record), None), str):
            host = " ".join(dict.fromkeys(str(record[key]) for key in _NAME_KEYS if key in record))
            stream = record.get("stream", "")
            if "SYSLOG_PID" in record and (part := _SYSLOG_PART.match(text)):  # processes' lines can be mixed
                stream, text = record["SYSLOG_PID"], text[part.end() :]
            is_partial = "log" in record and not text.endswith("\n") and len(text.encode()) >= _DOCKER_SPLITS_AT - 3
            is_partial |= record.get("CONTAINER_PARTIAL_MESSAGE") == "true"
            yield host, str(stream), str(record.get("time", "")), text, is_partial


class Azure(JsonRecords):
    """Each record is a whole message, which is written out again as the server's plain log has it."""

    def _unwrap(self, record: dict[str, Any]) -> Iterator[_Line]:
        for event in record["records"] if isinstance(record.get("records"), list) else [record]:
            fields = event.get("properties") if isinstance(event, dict) else None
            if not isinstance(fields, dict) or not isinstance(message := fields.get("message"), str):
                continue
            label = f"{fields.get('errorLevel', 'LOG')}: "
            if label not in message.partition("\n")[0][:500]:
                prefix = fields.get("prefix") or f"{fields.get('timestamp', '')} [{fields.get('processId', 0)}] "
                message = f"{prefix}{label} {message}"
            further = (f"{key.upper()}:  {fields[key]}" for key in ("detail", "statement") if fields.get(key))
            host = str(event.get("LogicalServerName") or event.get("resourceId", "")).rpartition("/")[2].lower()
            text = "\n".join(re.sub(r"\n\t?", "\n\t", part.rstrip("\n")) for part in (message, *further))
            yield host, "", str(event.get("time", "")), text, False


class CsvEvents(Collected):
    record_ends = (b'"',)
    likely_cause = "no message is a server's log of a query; if they are bare SQL, give --column sql=NAME"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tables = [Delimited(replace(context, options=options)) for options in EVENT_TABLES]

    def preamble(self, data: bytes) -> int:
        return max(table.preamble(data) for table in self._tables)

    def cuts(self, data: bytes, paused: bool) -> list[int]:
        return self._tables[0].cuts(data, paused)

    def parse(self, piece: Piece) -> Parsed:
        table, lines, unreadable = self._tables[0].parse(piece)
        columns = {plain_name(column.name).lstrip("@").removesuffix("name"): column.fill_null("") for column in table}
        stamps = columns.get("timestamp", pl.Series([""]))
        if (stamps > stamps.shift(-1)).sum() > (stamps < stamps.shift(-1)).sum():
            raise InputError("its newest events come first; export it again, sorted by time", self.context.name)
        events = pl.select(text=columns["message"]).with_columns(pl.lit(columns.get("logstream", "")).alias(HOST))
        return _line_by_line(events, lines, unreadable)


def _line_by_line(events: pl.DataFrame, lines: Array, unreadable: Array) -> Parsed:
    """An event can hold several lines."""
    entries = events.with_columns(pl.col("text").str.strip_suffix("\n").str.split("\n"), line=lines).explode("text")
    entries = entries.with_columns(part=pl.int_range(pl.len()).over("line"))
    return Parsed(entries.drop("line"), entries["line"].to_numpy(), unreadable)
