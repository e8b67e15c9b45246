"""PostgreSQL's fields as JSON: its own jsonlog, and CloudNativePG's records."""

from typing import Any

import msgspec
import numpy as np
import polars as pl

from goalseg.logs.json_fields import pick_strings
from goalseg.logs.json_records import decode_lines
from goalseg.logs.line_format import Parsed, Piece
from goalseg.logs.postgres.messages import read_fields
from goalseg.logs.postgres.queries import PostgresFormat
from goalseg.logs.spans import Spans, spans_of

# Our names for the fields, and their keys.
_KEYS = {name: name for name in ("user", "message", "detail", "context", "statement")}
_KEYS |= {"stamp": "timestamp", "source": "dbname", "session": "session_id", "severity": "error_severity"}
_KEYS |= {"application": "application_name"}
_POD_KEYS = _KEYS | {"stamp": "log_time", "user": "user_name", "source": "database_name", "statement": "query"}
_AUDIT_KEYS = "audit_type statement_id substatement_id class command object_type object_name statement parameter"


class Jsonlog(PostgresFormat):
    record_ends = (b"}",)

    def parse(self, piece: Piece) -> Parsed:
        fields, whole = pick_strings(piece, _KEYS)
        readable = whole & (fields["severity"].starts >= 0)
        fields["severity"].starts[~readable] = -1
        entries, lines = read_fields(fields)
        return Parsed(entries, lines, np.flatnonzero(~readable & piece.filled()))


class _PodLine(msgspec.Struct):
    record: dict[str, Any] = {}  # the operator's own messages have none


class CloudNativePG(PostgresFormat):
    record_ends = (b"}",)

    def parse(self, piece: Piece) -> Parsed:
        objects, lines, unreadable = decode_lines(piece, msgspec.json.Decoder(_PodLine).decode)
        records = [_with_audit_message(line.record) for line in objects]
        entries, rows = read_fields({name: _field(records, key) for name, key in _POD_KEYS.items()})
        return Parsed(entries, lines[rows], unreadable)


def _field(records: list[dict[str, Any]], key: str) -> Spans:
    return spans_of(pl.Series([str(record[key]) if record.get(key) else None for record in records], dtype=pl.String))


def _with_audit_message(record: dict[str, Any]) -> dict[str, Any]:
    """The operator takes pgAudit's message apart. Put it together again."""
    if isinstance(audit := record.get("audit"), dict):
        values = (str(audit.get(key, "")).replace('"', '""') for key in _AUDIT_KEYS.split())
        record["message"] = "AUDIT: " + ",".join(f'"{value}"' for value in values)
    return record
