"""OpenTelemetry database spans, in OTLP's JSON encoding."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from goalseg.logs.context import LINE
from goalseg.logs.json_records import decode_lines, encode
from goalseg.logs.line_format import LineFormat, Parsed, Piece
from goalseg.logs.times import UTC_TIME

_DIALECTS = {
    **{name: name for name in ("mysql", "sqlite", "clickhouse", "trino", "presto", "snowflake", "duckdb", "hive")},
    **{"postgresql": "postgres", "cockroachdb": "postgres", "mariadb": "mysql", "oracle": "oracle"},
    **{"oracle.db": "oracle", "mssql": "tsql", "microsoft.sql_server": "tsql", "teradata": "teradata"},
    **{"redshift": "redshift", "aws.redshift": "redshift"},
}
_NOT_SQL = ("redis", "valkey", "mongodb", "memcached", "elasticsearch", "opensearch", "neo4j", "couchdb", "hbase")
# Our columns, each with the attributes that give it: the current name before those it replaced.
_ATTRIBUTES = {
    "sql": ("db.query.text", "db.statement"),
    "system": ("db.system.name", "db.system"),
    "namespace": ("db.namespace", "db.name"),
    "user": ("enduser.id", "user.id", "user.name", "db.user", "service.name"),
    "application": ("service.name",),
    "row_count": ("db.response.returned_rows",),
    "error_type": ("error.type",),
}
_PARAMETER = "db.query.parameter."
_FAILED = (2, "STATUS_CODE_ERROR")
_COLUMNS = (*_ATTRIBUTES, "id", "parent", "trace", "start", "end", "params", "error")


class _Attribute(msgspec.Struct):
    key: str
    value: dict[str, Any] = {}  # one member, named for its type


class _Status(msgspec.Struct):
    code: int | str = 0
    message: str = ""


class _Attributed(msgspec.Struct, rename="camel"):
    attributes: list[_Attribute] = []

    def by_key(self) -> dict[str, Any]:
        return {attribute.key: next(iter(attribute.value.values()), None) for attribute in self.attributes}


class _Span(_Attributed):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    start_time_unix_nano: int | str | None = None
    end_time_unix_nano: int | str | None = None
    status: _Status = msgspec.field(default_factory=_Status)


class _Scope(msgspec.Struct):
    spans: list[_Span] = []


class _Resource(msgspec.Struct, rename="camel"):
    resource: _Attributed = msgspec.field(default_factory=_Attributed)
    scope_spans: list[_Scope] = []


class _Export(msgspec.Struct, rename="camel"):
    resource_spans: list[_Resource] = []


class Telemetry(LineFormat):
    likely_cause = "no span has SQL in db.query.text or db.statement"

    def parse(self, piece: Piece) -> Parsed:
        exports, lines, unreadable = decode_lines(piece, msgspec.json.Decoder(_Export).decode)
        spans = [list(_database_spans(export)) for export in exports]
        rows = [row for some in spans for row in some]
        entries = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
        return Parsed(entries, np.repeat(lines, np.array([len(some) for some in spans], np.int64)), unreadable)

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        system, namespace = pl.col("system"), pl.col("namespace").str.splitn("|", 2)
        start, end = (pl.col(name).cast(pl.Int64, strict=False).replace(0, None) for name in ("start", "end"))
        # Where an ORM and its driver both report a query, the driver's span is the child. They end together.
        repeated = pl.concat_str("id", "sql", LINE).is_in(pl.concat_str("parent", "sql", LINE).implode())
        wanted = (~system.is_in(_NOT_SQL)).fill_null(True) & ~repeated.fill_null(False)
        self.context.count(entries.filter(~wanted)[LINE], "Spans left out as not SQL, or as repeating their child")
        queries = entries.filter(wanted).select(
            pl.col("id", "user", "application", "trace", "sql", "params"),
            time=(start // 1000).cast(UTC_TIME),
            duration_ms=(end - start) / 1e6,
            source=namespace.struct[0],
            schema=namespace.struct[1],
            dialect=system.replace_strict(_DIALECTS, default=None, return_dtype=pl.String),
            row_count=pl.col("row_count").cast(pl.Int64, strict=False),
            error=pl.coalesce("error", "error_type"),
        )
        return queries, len(entries)


def _database_spans(export: _Export) -> Iterator[list[str | None]]:
    for resource in export.resource_spans:
        shared = resource.resource.by_key()
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            given = shared | span.by_key()
            values = [next((given[key] for key in keys if key in given), None) for keys in _ATTRIBUTES.values()]
            if values[0] is not None:
                error = span.status.message or "failed" if span.status.code in _FAILED else None
                values += [span.span_id, span.parent_span_id, span.trace_id]
                values += [span.start_time_unix_nano, span.end_time_unix_nano, _params(given), error]
                yield [value if value is None else str(value) for value in values]


def _params(attributes: dict[str, Any]) -> str | None:
    params = {key.removeprefix(_PARAMETER): value for key, value in attributes.items() if key.startswith(_PARAMETER)}
    positions = [str(position) for position in range(len(params))]
    if params and set(params) == set(positions):
        return encode([params[position] for position in positions])
    return encode(params) if params else None
