"""How one line shows whose log it is from, also behind the prefix that another tool has put before it."""

import re

import msgspec

from goalseg.files import COLOUR
from goalseg.logs.json_records import KEYS, leniently

SEVERITY = r"(?:LOG|ERROR|FATAL|WARNING|DETAIL|STATEMENT): "
TAI = "@[0-9a-f]{24}"  # the stamp of s6 and runit
# RFC 5424's header, whose groups are the stamp, the host, the program and its process.
SYSLOG_5424 = r"^(?:\d+ )?<\d+>1 (\S+) (\S+) (\S+) (\S+) \S+(?: -|(?: ?\[[^\]]*=[^\]]*\])+)? "
CSVLOG = (
    r'"?\d{4}-\d\d-\d\d [\d:.]+ [^,;\t\n]+(?P<separator>[,;\t])'
    r'(?: ?(?:"[^"]*"|[^,;\t\n"]*)(?P=separator)){4} ?"?[0-9a-f]+\.[0-9a-f]+"?(?P=separator)'
)
_COMMAND = r"\d+ (?:Connect|Query|Init DB|Prepare|Execute)\s"
# A quick test that a line may show a server's log.
HINT = rf"LOG: |\d\d:\d\d.*(?:ERROR|FATAL):  |# (?:Time|User@Host|Query_time): |{_COMMAND}|,QUERY,|,LOG,|error_severity"

_JSON_KEYS = {
    "jsonlog": {"error_severity"},
    "cloudnativepg": {"logging_pod"},
    "cloudsql": {"textPayload", "insertId"},
    "otel": {"resourceSpans"},
}
_SIGNATURES = {
    "csvlog": CSVLOG,
    "syslog": r"(?:(?:<\d+>)?(?:\w{3} +\d+ [\d:.]+|\d{4}-\S+T\S+) (?:\S+ )?[^\s\[]+\[(?:[\w-]+\.)?\d+\]:? "
    rf"|(?:\d+ )?<\d+>1 \S+ \S+ \S+ (?:[\w-]+\.)?\d+ ).*{SEVERITY}",
    "mysql-slow": r"# (?:Query_time: |User@Host: |Time: \d)",
    "mysql-general": rf"(?:\d{{6}} +[\d:]+\s|\d{{4}}-[\d-]+[T ][\d:.]+(?:Z|[+-][\d:]+)?|\t| {{8}})\s*{_COMMAND}",
    "mysql-audit": r"(?:\d{16}|\d{8} +[\d:.]+),(?:[^,]*,){3}\d+,\d+,[A-Z_]+,",
    "postgres": rf'(?!\t| *"[@\w]+": ).{{0,1000}}?{SEVERITY}(?: |duration: |statement: )',
}
SERVERS = ("jsonlog", "cloudnativepg", *(name for name in _SIGNATURES if name != "syslog"))
# How a server itself begins a record.
_OPENING = re.compile(
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)? (?:[A-Z]{2,5}|[+-]\d\d)|\{\"|# |\d{16},|\d{8} +[\d:.]+,"
    rf"|(?:\d{{6}} +[\d:]+\s|\d{{4}}-[\d-]+T[\d:.]+(?:Z|[+-][\d:]{{5}})(?:\t| {{0,12}})|\t\t| {{16}}) *{_COMMAND}"
)
_GAP = re.compile(r"^|(?<=[\s:|])")
_ISO = r"\d{4}-\d\d-\d\dT\S+(?:Z|[+-]\d\d:?\d\d)"
# The prefixes of Compose, kubectl, Docker, CRI, journald and s6, which need no opening to show where they end.
_KNOWN = re.compile(
    rf"(?:[\w.@-]+ +\| |\[pod/\S+\] )(?:{_ISO} )?|{_ISO} (?:std(?:out|err) [FP] )?|\[ *\d+\.\d+\] \S+ \S+: |{TAI} "
)
# What PostgreSQL's own prefix may have before its stamp: a process, a user, a label, a session, or no word at all.
_SERVERS_OWN = re.compile(r"\[\d+\]|[@=]|\b[0-9a-f]{8}\.[0-9a-f]+\b|^(?!\d{13}|.*\d:\d\d)[\W\d]*$")
_PG_CTL = r"waiting for server to [a-z ]+\.+"  # which leaves its line open for the server's first
_LONGEST_PREFIX = 400


def plain_format(line: str) -> str | None:
    """The format that a line shows from its first character on; `jsonl` for an object of no known kind."""
    if line.lstrip(" ").startswith("{"):
        keys = keys_of(line)
        return next((name for name, telling in _JSON_KEYS.items() if telling & keys), "jsonl") if keys else None
    name = next((name for name, signature in _SIGNATURES.items() if re.match(signature, line)), None)
    # Applications echo a server's errors, but without its stamp.
    is_echo = name in ("postgres", "syslog") and not re.search("LOG: |STATEMENT: ", line) and not _OPENING.match(line)
    return None if is_echo else name


def keys_of(line: str) -> set[str]:
    try:
        return set(leniently(KEYS.decode, memoryview(line.encode())))
    except (msgspec.DecodeError, RecursionError):
        return set()


def tool_prefix(line: str, is_prefix_stated: bool) -> str:
    """What another tool has put before a server's line; empty if nothing. PostgreSQL's own prefix may be stated."""
    line = re.sub(f"{COLOUR}|{_PG_CTL}", "", line).replace("#011", "\t")
    if line[:1].isspace() or line.startswith("# Time: ") or not re.search(HINT, line):
        return ""
    known = _KNOWN.match(line)
    for gap in _GAP.finditer(line, 0, _LONGEST_PREFIX):
        prefix, rest = line[: gap.end()], line[gap.end() :]
        if re.search(f'"|{SEVERITY}', prefix):
            break
        if _OPENING.match(rest) and (name := plain_format(rest)) in SERVERS:
            inner = prefix[known.end() if known else 0 :]
            if not (name == "postgres" and inner and (is_prefix_stated or _SERVERS_OWN.search(inner))):
                return prefix
            break
    return known[0] if known and plain_format(line[known.end() :]) == "postgres" else ""
