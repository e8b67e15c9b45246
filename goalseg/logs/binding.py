"""Putting bound values in the place of their placeholders."""

import re

import msgspec
import numpy as np
import polars as pl

from goalseg.compiled import Array, blocks, in_threads, inlined, kernel
from goalseg.distinct import distinct
from goalseg.logs.context import Row, text_column
from goalseg.logs.json_fields import find_members, unescape
from goalseg.logs.literals import scan_column, styles_of
from goalseg.logs.spans import copy
from goalseg.sql import lexing as lex
from goalseg.sql.dialects import DEFAULT, style
from goalseg.sql.scanner import PLACEHOLDER, STRING, Scan, hash_values, scan
from goalseg.sql.texts import Texts, from_series, pack, to_series

_BLOCK = 32_768
_OPEN_BRACE, _NINE = b"{9"
_NULL = np.frombuffer(b"NULL", np.uint8)


def query_texts(table: pl.DataFrame) -> pl.Series:
    """The text to analyse for each query: what it really ran, with its `params` bound.

    A list binds `$1`, `?1` and `:1` by number and `?` and `%s` in turn; an object binds `:name` and `%(name)s`.
    A placeholder without a value stays.
    """
    texts = table["sql"].clone()
    if len(rows := text_column(table, "effective_sql").is_not_null().arg_true()):
        texts.scatter(rows, table["effective_sql"][rows])
    if len(rows := text_column(table, "params").is_not_null().arg_true()):
        columns = texts, table["params"], text_column(table, "dialect").fill_null(DEFAULT)
        shares = [rows[start:stop] for start, stop in blocks(len(rows), _BLOCK)]
        texts.scatter(rows, pl.concat(in_threads(lambda share: _bind(*(column[share] for column in columns)), shares)))
    return texts


def query_text(row: Row) -> str:
    """As `query_texts`, for one query."""
    sql: str = row.get("effective_sql") or row["sql"]
    if "params" not in row:
        return sql
    texts, styles = pack([sql]), np.array([style(row["dialect"])])
    return _bound(texts, scan(texts, styles), np.zeros(1, np.int32), styles, pack([row["params"]])).text(0)


def bind_hashes(text: Texts, literals: Array, params: str) -> None:
    """Give the placeholders among one query's literals the hashes that binding `params` and scanning would."""
    try:
        given = msgspec.json.decode(params)
    except (msgspec.DecodeError, RecursionError):
        return
    values = given if isinstance(given, dict) else dict(enumerate(given if isinstance(given, list) else ()))
    bound = {}
    for position, at in enumerate(np.flatnonzero(literals["kind"] == PLACEHOLDER).tolist()):
        _, start, stop, *_ = literals[at].item()
        key = placeholder_key(text.data[start:stop].tobytes().decode(), position)
        value = values.get(key, values.get(str(key + 1)) if isinstance(key, int) else None)
        if value is not None and not isinstance(value, bool):
            bound[at] = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    literals["value"][list(bound)], literals["kind"][list(bound)] = hash_values(pack(list(bound.values()))), STRING


def placeholder_key(placeholder: str, position: int) -> int | str:
    """Which of a query's params a placeholder takes, if `position` placeholders come before it."""
    name = re.sub(r"^%\(|\)s$|^%s$|^[$?:]", "", placeholder)
    return position if not name else int(name) - 1 if name.isascii() and name.isdigit() and len(name) < 10 else name


def bind_arguments(prepared: str, arguments: str, dialect: str) -> str:
    """Bind the SQL expressions that an EXECUTE lists."""
    values = _split_arguments(arguments, dialect)
    text, parts, at = prepared.encode(), [], 0
    placeholders = [literal for literal in _literals(prepared, dialect) if literal["kind"] == PLACEHOLDER]
    for position, literal in enumerate(placeholders):
        key = placeholder_key(text[literal["start"] : literal["stop"]].decode(), position)
        if isinstance(key, int) and 0 <= key < len(values):
            parts += [text[at : literal["start"]], values[key]]
            at = literal["stop"]
    return b"".join([*parts, text[at:]]).decode()


def _literals(text: str, dialect: str) -> Array:
    return scan(pack([text]), np.array([style(dialect)])).literals


def _split_arguments(arguments: str, dialect: str) -> list[bytes]:
    text = arguments.encode()
    outline = bytearray(text)
    for literal in _literals(arguments, dialect):
        outline[literal["start"] : literal["stop"]] = b"0" * (literal["stop"] - literal["start"])
    values, depth, start = [], 0, 0
    for found in re.finditer(rb"[(\[,\])]", outline + b","):
        depth += (found[0] in b"([") - (found[0] in b")]")
        if found[0] == b"," and depth == 0:
            values.append(text[start : found.start()].strip())
            start = found.end()
    return values if arguments.strip() else []


def _bind(sql: pl.Series, params: pl.Series, dialects: pl.Series) -> pl.Series:
    # Prepared statements repeat, so each text is scanned once.
    values, styles = from_series(params), styles_of(dialects)
    firsts, text_of = distinct(sql.hash().to_numpy() + styles.view(np.uint64))
    return to_series(_bound(*scan_column(sql[firsts], dialects[firsts]), text_of, styles, values))


def _bound(texts: Texts, scanned: Scan, text_of: Array, styles: Array, values: Texts) -> Texts:
    members = np.empty((np.diff(values.offsets).max() // 2 + 1, 4), np.int64)
    size = np.diff(texts.offsets)[text_of].sum() + 2 * len(values.data)
    bound = Texts(np.empty(size, np.uint8), np.zeros(len(text_of) + 1, np.int64))
    while not _bind_all(texts, scanned, text_of, styles, values, members, bound):
        bound = bound._replace(data=np.empty(4 * len(bound.data) + 64, np.uint8))
    return bound._replace(data=bound.data[: bound.offsets[-1]])


@kernel
def _bind_all(
    texts: Texts, scanned: Scan, text_of: Array, styles: Array, values: Texts, members: Array, bound: Texts
) -> bool:
    """Return False if the result does not fit."""
    size = 0
    for index, text in enumerate(text_of):
        count = find_members(values.data, values.offsets[index], values.offsets[index + 1], members)
        at, end, position = texts.offsets[text], texts.offsets[text + 1], 0
        for literal in scanned.literals[scanned.offsets[text] : scanned.offsets[text + 1]]:
            if literal["kind"] != PLACEHOLDER:
                continue
            member = _choose(texts.data, literal["start"], literal["stop"], position, values.data, members[:count])
            position += 1
            if 0 <= member < count:
                start, stop = members[member, 2], members[member, 3]
                if size + end - at + 2 * (stop - start) + 4 > len(bound.data):
                    return False
                size = copy(texts.data, at, literal["start"], bound.data, size)
                size = _write_literal(values.data, start, stop, styles[index], bound.data, size)
                at = literal["stop"]
        if size + end - at > len(bound.data):
            return False
        bound.offsets[index + 1] = size = copy(texts.data, at, end, bound.data, size)
    return True


@inlined
def _choose(text: Array, start: int, stop: int, position: int, data: Array, members: Array) -> int:
    """The member that a placeholder takes, as `placeholder_key` says; -1 if none."""
    start, stop = (start + 2, max(stop - 2, start + 2)) if text[start] == lex.PERCENT else (start + 1, stop)
    if len(members) and members[0, 1] > members[0, 0]:
        for member in range(len(members)):
            same = members[member, 1] - members[member, 0] == stop - start
            for index in range(stop - start if same else 0):
                same &= data[members[member, 0] + index] == text[start + index]
            if same:
                return member
        return -1
    number = 0
    for at in range(start, stop):
        if not lex.ZERO <= text[at] <= _NINE or stop - start >= 10:
            return position
        number = number * 10 + int(np.int64(text[at])) - lex.ZERO
    return number - 1 if stop > start else position


@inlined
def _write_literal(data: Array, at: int, end: int, style: int, target: Array, size: int) -> int:
    """Append a JSON value as SQL. A list or an object becomes a string."""
    is_string = data[at] == lex.DOUBLE_QUOTE
    if data[at] == _NULL[0] | 32:
        return copy(_NULL, 0, len(_NULL), target, size)
    if not is_string and data[at] not in (lex.OPEN_BRACKET, _OPEN_BRACE):
        if data[at] == lex.DASH and size and target[size - 1] == lex.DASH:  # two dashes would open a comment
            target[size], size = lex.SPACE, size + 1
        return copy(data, at, end, target, size)
    first = size + 1
    last = unescape(data, at + 1, end - 1, target, first) if is_string else copy(data, at, end, target, first)
    also_doubled = lex.BACKSLASH if style & lex.BACKSLASH_ESCAPES else lex.QUOTE
    closing = last
    for index in range(first, last):
        closing += target[np.uint64(index)] in (lex.QUOTE, also_doubled)
    target[size] = target[closing] = lex.QUOTE
    place = closing
    while place > last:  # spread the value out from its end
        last, place = last - 1, place - 1
        target[place] = target[last]
        if target[last] in (lex.QUOTE, also_doubled):
            place -= 1
            target[place] = target[last]
    return closing + 1
