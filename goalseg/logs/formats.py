"""The formats that can be read, and how each is recognised."""

import re
from collections.abc import Iterator
from importlib import import_module
from itertools import count

from goalseg.errors import InputError
from goalseg.logs import signatures
from goalseg.logs.context import Context
from goalseg.logs.inputs import as_text
from goalseg.logs.line_format import LineFormat
from goalseg.logs.options import ReadOptions
from goalseg.logs.scripts import looks_like_script
from goalseg.logs.tables.exports import EXPORTS
from goalseg.logs.tables.headers import find_separator, plain_name

# Modules are imported on first use, so that a run pays for one format only.
_LINE_FORMATS = {
    "postgres": "postgres.stderr:Stderr",
    "csvlog": "postgres.csvlog:Csvlog",
    "jsonlog": "postgres.jsonlog:Jsonlog",
    "cloudnativepg": "postgres.jsonlog:CloudNativePG",
    "syslog": "postgres.wrapped:Syslog",
    "cloudsql": "postgres.wrapped:CloudSql",
    "mysql-general": "mysql.general:GeneralLog",
    "mysql-slow": "mysql.slow:SlowLog",
    "mysql-audit": "mysql.audit:AuditLog",
    "prefixed": "collected.prefixed:Prefixed",
    "wrapped-json": "collected.records:JsonRecords",
    "cloudwatch-csv": "collected.records:CsvEvents",
    "azure": "collected.records:Azure",
    "otel": "telemetry:Telemetry",
    "jsonl": "tables.json_lines:JsonLines",
    "csv": "tables.delimited:Delimited",
}
_WHOLE_FILE_FORMATS = ("json", "parquet", "sql")
TABLES = ("csv", "jsonl", "otel")  # the line formats that are no server's log
DESTINATIONS = ("csvlog", "jsonlog", "postgres")  # PostgreSQL's, the surest to read first
FORMATS = (*_LINE_FORMATS, *_WHOLE_FILE_FORMATS, *EXPORTS)
HEAD_SIZE = 16 << 20  # a format has to show itself within this many bytes
_HEAD_LINES = 5000

EVENT_TABLES = [ReadOptions(columns={"sql": name}) for name in ("message", "@message")]  # as CloudWatch's are read
_WRAPPING_KEYS = {"__CURSOR", "__REALTIME_TIMESTAMP", "_HOSTNAME", "ingestionTime", "logStreamName", "@message"}
_CONTAINER_KEYS = {"stream", "kubernetes", "container_name"}
_WRAPPINGS = ("prefixed", "wrapped-json", "cloudwatch-csv", "azure", "syslog")


def detect(head: bytes, options: ReadOptions) -> str | None:
    """Name the format by the first whole line that shows it, so that it does not matter how much more has arrived."""
    return next(filter(None, (_format_of(line, options) for line in head_lines(head))), None)


def recognise(head: bytes, options: ReadOptions, *, ended: bool) -> str | None:
    """The format that the options name, or else the one that shows. None means not yet, or none.

    A server's format stands for its log inside another tool's too. An export may be CSV, JSON or Parquet.
    """
    name = options.format
    if name is not None and name not in FORMATS:
        raise InputError(f"unknown format {name!r}; use one of {', '.join(FORMATS)}")
    if name not in (None, *EXPORTS, *signatures.SERVERS):
        return name
    found = detect(head + b"\n" if ended and len(head) < HEAD_SIZE else head, options)
    if name not in signatures.SERVERS or (found is None and not ended and head.count(b"\n") < _HEAD_LINES):
        return found
    return found if found in _WRAPPINGS and not (found == "syslog" and options.prefix) else name


def head_lines(head: bytes) -> Iterator[str]:
    """The first whole lines, and then those that may be a server's, since other programs' may fill a file's head."""
    end, at = head.rfind(b"\n") + 1, 0
    for number in count():
        if number >= _HEAD_LINES and at < end:
            hint = re.compile(signatures.HINT.encode()).search(head, at, end) if number < 2 * _HEAD_LINES else None
            at = head.rfind(b"\n", 0, hint.start()) + 1 if hint else end
        if at >= end:
            return
        start, at = at, head.index(b"\n", at) + 1
        yield as_text(head[start:at]).removeprefix("\ufeff")


def why_unknown(head: bytes) -> str:
    if re.match(rb"PAR1|\s*\[\s*\{|[^\0\r\n]*\r[^\r\n]", head) or looks_like_script(head):
        return "Parquet, a JSON list, a SQL script or a file with bare CR line ends cannot be read line by line"
    if b"\0" in head[:4096]:
        return "this is a binary file, or text that is not UTF-8"
    if b"started with:" in head[:4096]:
        return "no queries: the MySQL log has no entries; set general_log = 1 or long_query_time = 0"
    return "no sql column, and not a known kind of log; name the column with --column sql=NAME"


def line_format(name: str, context: Context) -> LineFormat:
    if name not in _LINE_FORMATS:
        raise InputError(f"the {name} format cannot be read line by line", context.name)
    module, _, attribute = _LINE_FORMATS[name].partition(":")
    chosen: type[LineFormat] = getattr(import_module(f"goalseg.logs.{module}"), attribute)
    return chosen(context)


def _format_of(line: str, options: ReadOptions) -> str | None:
    name = signatures.plain_format(line)
    if line.lstrip(" ").startswith("{"):
        return _json_wrapping(line, options) or name if name == "jsonl" else name
    if name != "syslog" and signatures.tool_prefix(line, options.prefix is not None):
        return "prefixed"
    if name is None and find_separator(line, options):
        return "csv"
    if name is None and "timestamp" in line.lower() and any(find_separator(line, table) for table in EVENT_TABLES):
        return "cloudwatch-csv"
    return name


def _json_wrapping(line: str, options: ReadOptions) -> str | None:
    keys = signatures.keys_of(line)
    if options.columns or "sql" in map(plain_name, keys):
        return None
    if keys & {"properties", "records"} and re.search(r'"errorLevel"|"category": ?"PostgreSQL', line):
        return "azure"
    return "wrapped-json" if keys & _WRAPPING_KEYS or ("log" in keys and keys & _CONTAINER_KEYS) else None
