"""PostgreSQL's fields as JSON: its own jsonlog, and CloudNativePG's records."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.logs.json_records import decode_lines
from goalseg.logs.line_format import Parsed, Piece
from goalseg.logs.postgres.messages import read_fields
from goalseg.logs.postgres.queries import PostgresFormat
from goalseg.logs.spans import spans_of

# Our names for the fields, and their keys.
_KEYS = {name: name for name in ("user", "message", "detail", "context", "statement")}
_KEYS |= {"stamp": "timestamp", "source": "dbname", "session": "session_id", "severity": "error_severity"}
_KEYS |= {"application": "application_name"}
_POD_KEYS = _KEYS | {"stamp": "log_time", "user": "user_name", "source": "database_name", "statement": "query"}
_AUDIT_KEYS = "audit_type statement_id substatement_id class command object_type object_name statement parameter"


class Jsonlog(PostgresFormat):
    def parse(self, piece: Piece) -> Parsed:
        table, lines, unreadable = _read_objects(piece)
        entries, rows = read_fields({name: spans_of(table[key]) for name, key in _KEYS.items()})
        foreign = lines[table[_KEYS["severity"]].is_null().to_numpy()]
        return Parsed(entries, lines[rows], np.append(unreadable, foreign))


class _PodLine(msgspec.Struct):
    record: dict[str, Any] = {}  # the operator's own messages have none


class CloudNativePG(PostgresFormat):
    def parse(self, piece: Piece) -> Parsed:
        objects, lines, unreadable = decode_lines(piece, msgspec.json.Decoder(_PodLine).decode)
        table = _as_table([_with_audit_message(line.record) for line in objects], _POD_KEYS)
        entries, rows = read_fields({name: spans_of(table[key]) for name, key in _POD_KEYS.items()})
        return Parsed(entries, lines[rows], unreadable)


def _read_objects(piece: Piece) -> tuple[pl.DataFrame, Array, Array]:
    """Polars is several times quicker, but cannot say which line is bad or blank."""
    with suppress(pl.exceptions.PolarsError):
        table = pl.read_ndjson(piece.data.tobytes(), schema=dict.fromkeys(_KEYS.values(), pl.String))
        if len(table) == len(piece.stops):
            return table, np.arange(len(table)), np.empty(0, np.int64)
    objects, lines, unreadable = decode_lines(piece, msgspec.json.Decoder(dict[str, Any]).decode)
    return _as_table(objects, _KEYS), lines, unreadable


def _as_table(objects: list[dict[str, Any]], keys: Mapping[str, str]) -> pl.DataFrame:
    columns = {key: [str(fields[key]) if fields.get(key) else None for fields in objects] for key in keys.values()}
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _with_audit_message(record: dict[str, Any]) -> dict[str, Any]:
    """The operator takes pgAudit's message apart. Put it together again."""
    if isinstance(audit := record.get("audit"), dict):
        values = (str(audit.get(key, "")).replace('"', '""') for key in _AUDIT_KEYS.split())
        record["message"] = "AUDIT: " + ",".join(f'"{value}"' for value in values)
    return record
