"""SQL Server's procedures that carry a query and its values, such as `sp_executesql`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from goalseg.sql.tokens import COMMENT, QUOTED, STRING

# The arguments that come before a query's values.
_ARGUMENTS = {
    "sp_executesql": "stmt params",
    "sp_prepare": "handle params stmt",
    "sp_prepexec": "handle params stmt",
    "sp_execute": "handle",
    "sp_unprepare": "handle",
    "sp_cursoropen": "cursor stmt scrollopt ccopt rowcount params",
    "sp_cursorprepare": "handle params stmt",
    "sp_cursorprepexec": "handle cursor params stmt scrollopt ccopt rowcount",
    "sp_cursorexecute": "handle cursor scrollopt ccopt rowcount",
    "sp_cursorunprepare": "handle",
}
PROCEDURE = rf"\b(?:{'|'.join(_ARGUMENTS)})\b"
_STRING = rf"N?(?>{STRING}(?!')|'(?:[^']|'')*+)"  # a trace may cut it short
_OPAQUE = rf"{_STRING}|{COMMENT}|/\*.*"
_VALUE = rf"{_STRING}|\{{[^}}]*\}}|[-+]?[\w$@.]+(?:(?<=\dE)[-+]\d+)?"
_EXEC = r"\bexec(?:ute)?\s+(?:@\w+\s*=\s*)?"
_CALL = re.compile(
    rf"(?is)(?:{_EXEC}|^\s*)(?:\[?\w*\]?\.){{0,2}}\[?(?P<procedure>{PROCEDURE})\]?"
    rf"|\bset\s+(?P<variable>@p\d+)\s*=\s*(?P<value>{_VALUE})|{_OPAQUE}"
)
_ARGUMENT = re.compile(rf"(?is)\s*(?:(@\w+)\s*=\s*)?({_VALUE})(?:\s+out(?:put)?\b)?(\s*,)?")
# A trace puts each output argument in a variable, with its value after the call.
_WRAPPING = re.compile(
    rf"(?is)\bdeclare\s+@p\d+\s+\S+|\bset\s+@p\d+\s*=\s*(?:{_VALUE})|\bselect\s+@p\d+(?:\s*,\s*@p\d+)*[\s;]*$"
)
# A variable that is assigned to, or that names a procedure's argument, stands for no value.
_USE = re.compile(rf"(?is)(?:,|\bset|\bselect|{_EXEC}[\w.\[\]]*)\s*@\w+\s*=|{_OPAQUE}|{QUOTED}|(?<![\w@])(@[\w$#@]+)")


class Call(NamedTuple):
    start: int
    stop: int
    procedure: str
    handle: str | None
    prepared: str | None  # the names of a query's parameters, a line break, and its text
    arguments: list[tuple[str | None, str]]  # each value as SQL, after its name if it has one

    def values(self, prepared: str) -> dict[str, str]:
        names = prepared.partition("\n")[0].split()
        by_place = {name: value for name, (own, value) in zip(names, self.arguments, strict=False) if not own}
        return by_place | {name.lower(): value for name, value in self.arguments if name}

    def query(self, prepared: str) -> str:
        values = self.values(prepared)
        return "".join(values.get(name, text) for text, name in _pieces(prepared))


def calls_in(sql: str) -> Iterator[Call]:
    variables: dict[str, str] = {}
    at = 0
    while found := _CALL.search(sql, at):
        at = found.end()
        if found["variable"]:
            variables[found["variable"].lower()] = found["value"]
        elif procedure := (found["procedure"] or "").lower():
            arguments, more = [], True
            while more and (argument := _ARGUMENT.match(sql, at)):
                name, value, comma = argument.groups()
                arguments.append((name, _closed(variables.get(value.lower(), value) if value[0] == "@" else value)))
                at, more = argument.end(), bool(comma)
            roles = _ARGUMENTS[procedure].split()
            own = dict(zip(roles, (value for _, value in arguments), strict=False))
            prepared = _prepared(own.get("params", ""), own.get("stmt", ""))
            yield Call(found.start(), at, procedure, own.get("handle"), prepared, arguments[len(roles) :])


def follow_calls(sql: str, known: dict[str, str], prefix: str) -> str | None:
    """The queries that a request runs, with their values. `known` keeps the prepared ones, by `prefix` and handle."""
    parts, at, runs = [], 0, False
    for call in calls_in(sql):
        parts.append(_WRAPPING.sub("", sql[at : call.start]))
        at, key = call.stop, f"{prefix}{call.handle}"
        if call.handle and call.prepared:
            known[key] = call.prepared
        if call.procedure.endswith("unprepare"):
            known.pop(key, None)
        elif not call.procedure.endswith("prepare"):
            prepared = call.prepared or known.get(key)
            parts.append(call.query(prepared) if prepared else sql[call.start : at])
            runs |= bool(prepared)
    if not runs:
        return None
    parts.append(_WRAPPING.sub("", sql[at:]))
    return "\n;".join(filter(None, (part.strip("; \t\r\n") for part in parts)))


def _closed(value: str) -> str:
    return value + "'" * (value.count("'") % 2)


@lru_cache(maxsize=4096)
def _prepared(declarations: str, statement: str) -> str | None:
    if not statement.endswith("'"):  # a variable
        return None
    names = re.findall(r"@[\w$#@]+", declarations.lower())
    return " ".join(names) + "\n" + statement.partition("'")[2][:-1].replace("''", "'")


@lru_cache(maxsize=4096)
def _pieces(prepared: str) -> list[tuple[str, str]]:
    """A query's text in pieces, each with the name of the parameter that it is, if any."""
    text, pieces, at = prepared.partition("\n")[2], [], 0
    for found in _USE.finditer(text):
        if found[1]:
            pieces += [(text[at : found.start()], ""), (found[1], found[1].lower())]
            at = found.end()
    return [*pieces, (text[at:], "")]
