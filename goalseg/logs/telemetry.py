"""OpenTelemetry database spans, in OTLP's JSON encoding."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from goalseg.logs.columns import COLUMNS, TAGS
from goalseg.logs.context import LINE, Context
from goalseg.logs.json_records import decode_lines
from goalseg.logs.line_format import LineFormat, Parsed, Piece
from goalseg.logs.paired_spans import Pairing
from goalseg.logs.span_values import UNREADABLE, params_of, value_of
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
    "route": ("http.route",),
    "action": ("http.request.method", "http.method"),
    "file": ("code.file.path", "code.filepath"),
}
_PLACES = [(place, key) for place, keys in enumerate(_ATTRIBUTES.values()) for key in reversed(keys)]
_WAITING = 1024  # spans: two exports of the usual size
_FAILED = (2, "STATUS_CODE_ERROR")
_SERVER = (2, "SPAN_KIND_SERVER")
_COLUMNS = (*_ATTRIBUTES, "id", "parent", "trace", "library", "start", "end", "params", "error")


class _Attribute(msgspec.Struct):
    key: str
    value: dict[str, Any] = {}


class _Status(msgspec.Struct):
    code: int | str = 0
    message: str = ""


class _Attributed(msgspec.Struct, rename="camel"):
    attributes: list[_Attribute] = []

    def by_key(self) -> dict[str, dict[str, Any]]:
        return {attribute.key: attribute.value for attribute in self.attributes}


class _Span(_Attributed):
    kind: int | str = 0
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    start_time_unix_nano: int | str | None = None
    end_time_unix_nano: int | str | None = None
    status: _Status = msgspec.field(default_factory=_Status)


class _Library(msgspec.Struct):
    name: str = ""


class _Scope(msgspec.Struct):
    scope: _Library = msgspec.field(default_factory=_Library)
    spans: list[_Span] = []


class _Resource(msgspec.Struct, rename="camel"):
    resource: _Attributed = msgspec.field(default_factory=_Attributed)
    scope_spans: list[_Scope] = []


class _Export(msgspec.Struct, rename="camel"):
    resource_spans: list[_Resource] = []


class Telemetry(LineFormat):
    likely_cause = "no span has SQL in db.query.text or db.statement"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._pairing = Pairing(context)
        self._requests: list[pl.DataFrame] = []  # the latest server spans that are done with

    def parse(self, piece: Piece) -> Parsed:
        exports, lines, unreadable = decode_lines(piece, msgspec.json.Decoder(_Export).decode)
        spans = [list(_database_spans(export)) for export in exports]
        rows = [row for some in spans for row in some]
        entries = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
        return Parsed(entries, np.repeat(lines, np.array([len(some) for some in spans], np.int64)), unreadable)

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        # The last lines wait, so that a query has what both of its spans know.
        lines = entries[LINE]
        done = len(entries) if final else lines.search_sorted(lines[max(len(entries) - _WAITING, 0)], "left")
        is_request, is_foreign = entries["sql"].is_null(), entries["system"].is_in(_NOT_SQL).fill_null(False)
        is_sql, is_lost = ~is_request & ~is_foreign, entries["params"].eq_missing(UNREADABLE)
        self.context.count(lines[:done].filter(is_foreign[:done]), "Spans left out as not SQL")
        self.context.count(lines[:done].filter(is_lost[:done]), "Values of params left out as unreadable")
        requests = pl.concat([*self._requests, _converted(entries.filter(is_request))])
        self._requests = [requests[: len(requests) - int(is_request[done:].sum())].tail(_WAITING)]
        if not is_sql[:done].any():
            return entries.clear(), done
        spans = self._pairing.queries(_converted(entries.filter(is_sql)), int(is_sql[:done].sum()))
        self.context.count(spans[LINE].filter(~spans["tells"]), "Spans left out as repeating another's query")
        queries = _with_routes(spans.filter("tells"), requests).with_columns(
            time=(pl.col("start") // 1000).cast(UTC_TIME), duration_ms=(pl.col("end") - pl.col("start")) / 1e6
        )
        kept = [name for name in COLUMNS if name in queries and (name not in TAGS or queries[name].count())]
        return queries[kept], done


def _with_routes(spans: pl.DataFrame, requests: pl.DataFrame) -> pl.DataFrame:
    """A query belongs to the request that its own service began last before it, within its trace."""
    starts = requests.select("trace", "application", "start", "route", "action").drop_nulls("start").sort("start")
    ordered = spans.with_row_index().with_columns(pl.col("start").fill_null(0).alias("at")).sort("at")
    joined = ordered.join_asof(
        starts, left_on="at", right_on="start", by=("trace", "application"), check_sortedness=False
    )
    return joined.sort("index").with_columns(pl.coalesce(name, f"{name}_right") for name in ("route", "action"))


def _converted(spans: pl.DataFrame) -> pl.DataFrame:
    dialect = pl.col("system").replace_strict(_DIALECTS, default=None, return_dtype=pl.String)
    # SQL Server and Oracle put the instance before the database; the others put the schema after it.
    has_instance = dialect.is_in(("tsql", "oracle"))
    namespace = pl.col("namespace").str.splitn("|", 2)
    return spans.select(
        pl.col(LINE, "id", "user", "application", "trace", "sql", "route", "action", "file"),
        pl.col("parent", "library").replace("", None),
        pl.col("params").replace(UNREADABLE, None),
        pl.col("start", "end").cast(pl.Int64, strict=False).replace(0, None),
        pl.col("row_count").cast(pl.Int64, strict=False),
        source=pl.when(has_instance).then("namespace").otherwise(namespace.struct[0]),
        schema=pl.when(has_instance).then(None).otherwise(namespace.struct[1]),
        dialect=dialect,
        error=pl.coalesce("error", "error_type"),
    )


def _database_spans(export: _Export) -> Iterator[list[str | None]]:
    """And, without `sql`, those of the requests that have a route."""
    for resource in export.resource_spans:
        shared = resource.resource.by_key()
        for scope in resource.scope_spans:
            for span in scope.spans:
                given = shared | span.by_key()
                values: list[Any] = [None] * len(_ATTRIBUTES)
                for place, key in _PLACES:
                    if key in given:
                        values[place] = value_of(given[key])
                if values[0] is not None or (span.kind in _SERVER and "http.route" in given):
                    error = span.status.message or "failed" if span.status.code in _FAILED else None
                    values += [span.span_id, span.parent_span_id, span.trace_id, scope.scope.name]
                    values += [span.start_time_unix_nano, span.end_time_unix_nano, params_of(given), error]
                    yield [value if value is None else str(value) for value in values]
