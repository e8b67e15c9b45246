"""PostgreSQL's fields as JSON: its own jsonlog, and CloudNativePG's records."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl

from goalseg.logs.json_records import decode_lines
from goalseg.logs.line_format import Parsed, Piece
from goalseg.logs.postgres.messages import read_fields
from goalseg.logs.postgres.queries import PostgresFormat
from goalseg.logs.spans import spans_of

_SHARED_KEYS = {"session": "session_id", "severity": "error_severity", "application": "application_name"}


class _Fields(msgspec.Struct, gc=False, rename=_SHARED_KEYS | {"stamp": "timestamp", "source": "dbname"}):
    stamp: str | None = None
    user: str | None = None
    source: str | None = None
    session: str | None = None
    application: str | None = None
    severity: str | None = None
    message: str | None = None
    detail: str | None = None
    context: str | None = None
    statement: str | None = None


class _PodFields(_Fields, gc=False):
    stamp: str | None = msgspec.field(default=None, name="log_time")
    user: str | None = msgspec.field(default=None, name="user_name")
    source: str | None = msgspec.field(default=None, name="database_name")
    statement: str | None = msgspec.field(default=None, name="query")
    audit: dict[str, Any] | None = None


class _PodLine(msgspec.Struct, gc=False):
    record: _PodFields = msgspec.field(default_factory=_PodFields)


_AUDIT_KEYS = "audit_type statement_id substatement_id class command object_type object_name statement parameter"


class Jsonlog(PostgresFormat):
    def parse(self, piece: Piece) -> Parsed:
        records, lines, unreadable = decode_lines(piece, msgspec.json.Decoder(_Fields).decode)
        entries, rows = _read_records(records)
        return Parsed(entries, lines[rows], unreadable)


class CloudNativePG(PostgresFormat):
    def parse(self, piece: Piece) -> Parsed:
        records, lines, unreadable = decode_lines(piece, msgspec.json.Decoder(_PodLine).decode)
        entries, rows = _read_records([_with_audit_message(line.record) for line in records])
        return Parsed(entries, lines[rows], unreadable)


def _with_audit_message(record: _PodFields) -> _PodFields:
    """The operator takes pgAudit's message apart. Put it together again."""
    if record.audit:
        values = (str(record.audit.get(key, "")).replace('"', '""') for key in _AUDIT_KEYS.split())
        record.message = "AUDIT: " + ",".join(f'"{value}"' for value in values)
    return record


def _read_records(records: Sequence[_Fields]) -> tuple[pl.DataFrame, np.ndarray]:
    columns = {
        name: pl.Series(list(map(attrgetter(name), records)), dtype=pl.String) for name in _Fields.__struct_fields__
    }
    return read_fields({name: spans_of(column) for name, column in columns.items()})
