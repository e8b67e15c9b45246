"""The formats that can be read, and how each is recognised."""

import re
from importlib import import_module

import msgspec

from goalseg.errors import InputError
from goalseg.logs.context import Context
from goalseg.logs.json_records import KEYS, leniently
from goalseg.logs.line_format import LineFormat
from goalseg.logs.options import ReadOptions
from goalseg.logs.tables.exports import EXPORTS
from goalseg.logs.tables.headers import find_separator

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
    "otel": "telemetry:Telemetry",
    "jsonl": "tables.json_lines:JsonLines",
    "csv": "tables.delimited:Delimited",
}
_WHOLE_FILE_FORMATS = ("json", "parquet", "sql")
FORMATS = (*_LINE_FORMATS, *_WHOLE_FILE_FORMATS, *EXPORTS)
HEAD_SIZE = 16 << 20  # a format has to show itself within this many bytes
_HEAD_LINES = 5000

_JSON_KEYS = {
    "jsonlog": {"error_severity"},
    "cloudnativepg": {"logging_pod"},
    "cloudsql": {"textPayload", "insertId"},
    "otel": {"resourceSpans"},
}
_SEVERITY = r"(?:LOG|ERROR|FATAL|WARNING|DETAIL|STATEMENT): "
_SIGNATURES = {
    "csvlog": r'"?\d{4}-\d\d-\d\d [\d:.]+ [^,]+,(?:(?:"[^"]*"|[^,"]*),){2}"?\d+"?,[^,]*,"?[0-9a-f]+\.[0-9a-f]+"?,',
    "syslog": rf"(?:<\d+>)?(?:\w{{3}} +\d+ [\d:.]+|\d{{4}}-\S+T\S+) (?:\S+ )?[^\s\[]+\[[\w.-]*\d\]:? .*{_SEVERITY}",
    "mysql-slow": r"# (?:Query_time|User@Host): ",
    "mysql-general": r"(?:\d{6} +[\d:]+|\d{4}-\S+|\t)\s+\d+ (?:Connect|Query|Init DB|Prepare|Execute)\s",
    "postgres": rf'(?!\t| *"\w+": ).{{0,1000}}?{_SEVERITY}(?: |duration: |statement: )',
}


def stated(options: ReadOptions) -> str | None:
    """The format that the options name. An export's name leaves open whether it is CSV, JSON or Parquet."""
    if options.format is not None and options.format not in FORMATS:
        raise InputError(f"unknown format {options.format!r}; use one of {', '.join(FORMATS)}")
    return None if options.format in EXPORTS else options.format


def detect(head: bytes, options: ReadOptions) -> str | None:
    """Name the format by the first whole line that shows it, so that it does not matter how much more has arrived."""
    for found, _ in zip(re.finditer(rb"[^\n]*\n", head[: head.rfind(b"\n") + 1]), range(_HEAD_LINES), strict=False):
        line = found[0].decode("utf-8-sig", errors="replace")
        if line.lstrip(" ").startswith("{"):
            if keys := _keys_of(line):
                return next((name for name, telling in _JSON_KEYS.items() if telling & keys), "jsonl")
        elif name := next((name for name, signature in _SIGNATURES.items() if re.match(signature, line)), None):
            return name
        elif find_separator(line, options):
            return "csv"
    return None


def why_unknown(head: bytes) -> str:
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


def _keys_of(line: str) -> set[str]:
    try:
        return set(leniently(KEYS.decode, memoryview(line.encode())))
    except (msgspec.DecodeError, RecursionError):
        return set()
