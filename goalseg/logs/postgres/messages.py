"""What PostgreSQL's messages say, whichever envelope they came in."""

from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import Array, inlined, kernel, mix
from goalseg.logs.connections import PREPARED
from goalseg.logs.spans import DOUBLE_QUOTE, SPACE, Spans, constant, copy, has_word, only_where, spans_of
from goalseg.logs.times import read_stamps
from goalseg.sql.lexing import BACKSLASH, CLOSE_BRACKET, COLON, COMMA, DOT, OPEN_BRACKET, QUOTE, ZERO, peek
from goalseg.sql.texts import Texts, to_series

# Severities, as far as they matter here.
IGNORED, LOG, ERROR, FATAL = range(4)
SEVERITIES = {"LOG": LOG, "ERROR": ERROR, "FATAL": FATAL, "PANIC": FATAL}
# Kinds of entry. Checkpoints hold these numbers.
OTHER, QUERY, DURATION, FAILURE, CONNECT, DISCONNECT, AUDIT, PARSE, BIND, FETCH = range(10)
# The name of a statement or a portal is a hash, or one of these. The simple protocol has neither.
SIMPLE, UNNAMED = 0, 1
QUICK_MS = 10  # a log with a step this quick has no threshold, and so leaves no run out
IDENTITY = ("user", "source", "application")
_UNKNOWN = "[unknown]"
NO_NAME = ["", _UNKNOWN]

_DURATION, _MS, _STATEMENT, _EXECUTE = map(constant, ("duration:", "ms", "statement:", "execute"))
_PARSE, _BIND, _FETCH, _AUDIT = map(constant, ("parse", "bind", "fetch from ", "AUDIT: "))
_NO_BREAK_SPACE = constant("\u00a0")  # of a log that was copied from a web page
_UNNAMED = constant("<unnamed>")
_CONNECT, _DISCONNECT = constant("connection authorized: "), constant("disconnection: ")
_PARAMETERS, _PREPARE, _NULL, _ESCAPE = map(constant, ("arameters:", "prepare: ", "null", "\\u00"))
_HEX = constant("0123456789abcdef")
_NINE, _EQUALS, _SLASH = b"9=/"
_VALUES_ON_ERROR = r'(?s)portal(?: "[^"]*")? with (parameters: \$.*)'  # with log_parameter_max_length_on_error


class Messages(NamedTuple):
    severities: Array  # int64
    texts: Spans
    details: Spans
    contexts: Spans
    statements: Spans
    senders: Spans  # equal only within one session; empty if unknown


def read_messages(messages: Messages) -> tuple[pl.DataFrame, Array, Array]:
    """Return an entry for each message that bears on queries, that message's index, and that of its first step."""
    texts = messages.texts._replace(starts=messages.texts.starts.copy(), stops=messages.texts.stops.copy())
    kinds, durations = np.zeros(len(texts.starts), np.int8), np.full(len(texts.starts), np.nan)
    names = np.zeros((2, len(kinds)), np.int64)
    _classify(texts.data, texts.starts, texts.stops, messages.severities.copy(), kinds, durations, names)
    # A FATAL outside any statement, such as a refused login, is no query's failure.
    kinds[(messages.severities == FATAL) & (messages.statements.starts < 0)] = OTHER
    firsts = np.arange(len(kinds))
    _join_steps(kinds, durations, names, texts.stops - texts.starts, messages.senders, firsts)
    rows = np.flatnonzero(kinds)
    kinds = kinds[rows]
    details = _of_kind(messages.details, rows, (kinds == QUERY) | (kinds == BIND)).texts()
    entries = pl.DataFrame(
        {
            "kind": kinds,
            "duration_ms": pl.Series(durations[rows], nan_to_null=True),
            "statement_name": names[0][rows],
            "portal_name": names[1][rows],
            "text": texts.take(rows).column(),
            "statement": _of_kind(messages.statements, rows, kinds == FAILURE).column(),
            "context": _of_kind(messages.contexts, rows, kinds == FAILURE).column(),
            **_read_details(details),
        }
    )
    if entries["context"].count():
        values = _read_details(spans_of(entries["context"].str.extract(_VALUES_ON_ERROR)).texts())["params"]
        entries = entries.with_columns(pl.col("params").fill_null(values))
    return entries, rows, firsts[rows]


def read_fields(fields: dict[str, Spans]) -> tuple[pl.DataFrame, Array]:
    """For an envelope that has each thing in a field of its own: the entries, and where each begins."""
    severities = fields["severity"].column().replace_strict(SEVERITIES, default=IGNORED, return_dtype=pl.Int64)
    parts = (fields[name] for name in ("message", "detail", "context", "statement", "session"))
    entries, rows, firsts = read_messages(Messages(severities.to_numpy(), *parts))
    clocks, zones = read_stamps(fields["stamp"].take(rows))
    identity = {name: _names(fields[name].take(rows)) for name in ("session", *IDENTITY)}
    return entries.with_columns(clock=clocks, zone=zones.column(), **identity), firsts


def _names(spans: Spans) -> pl.Series:
    names = spans.column()
    return only_where((spans.stops > spans.starts) & names.ne_missing(_UNKNOWN).to_numpy(), names)


def _of_kind(spans: Spans, rows: Array, wanted: Array) -> Spans:
    return spans._replace(starts=np.where(wanted, spans.starts[rows], -1), stops=spans.stops[rows])


def _read_details(details: Texts) -> dict[str, pl.Series]:
    # A control character grows to six bytes in JSON.
    params = Texts(np.empty(6 * len(details.data), np.uint8), np.zeros_like(details.offsets))
    prepared = np.full(len(details.offsets) - 1, -1)
    _convert_details(details, params, prepared)
    params = params._replace(data=params.data[: params.offsets[-1]].copy())
    return {
        "params": to_series(params, np.diff(params.offsets) > 0),
        PREPARED: Spans(details.data, prepared, details.offsets[1:]).column(),
    }


@kernel
def _classify(
    data: Array, starts: Array, stops: Array, severities: Array, kinds: Array, durations: Array, names: Array
) -> None:
    """Set each kind, duration and pair of names, and move each start past the words that gave them."""
    for index in range(len(starts)):
        at, end = starts[index], stops[index]
        if at < 0 or severities[index] == IGNORED:
            continue
        at = _skip_spaces(data, at, end)
        if peek(data, at + 5, end) == COLON and (ZERO <= data[at + 4] <= _NINE or ZERO <= data[at] <= _NINE):
            at = _skip_spaces(data, at + 6, end)  # the SQLSTATE of verbose mode
        if severities[index] != LOG:
            kinds[index], starts[index] = FAILURE, at
            continue
        if has_word(data, at, end, _DURATION):
            durations[index], at = _decimal(data, _skip_spaces(data, at + len(_DURATION), end), end)
            at = _skip_spaces(data, at, end)
            at = _skip_spaces(data, at + len(_MS) * has_word(data, at, end, _MS), end)
            if at == end:
                kinds[index], starts[index] = DURATION, at
                continue
        kinds[index], starts[index], has_names = _kind(data, at, end)
        if has_names:  # `statement/portal: `
            names[0, index], at = _name(data, starts[index], end, _SLASH)
            names[1, index], at = _name(data, at + 1, end, -1) if peek(data, at, end) == _SLASH else (UNNAMED, at)
            starts[index] = min(after_space(data, at + 1, end), end)


@kernel
def _join_steps(kinds: Array, durations: Array, names: Array, sizes: Array, senders: Spans, firsts: Array) -> None:
    """Most steps come right before the next of their query. Joined here, they spare `linking` two entries in three."""
    for step in range(len(kinds) - 1):
        then, start, stop = step + 1, senders.starts[step], senders.stops[step]
        follows = kinds[step] == BIND and kinds[then] == QUERY and names[1, step] == names[1, then]
        if (
            (follows or (kinds[step] == PARSE and kinds[then] == BIND))
            and names[0, step] == names[0, then]
            and sizes[step] == sizes[then]
            and durations[step] < QUICK_MS
            and durations[then] >= 0
            and 0 < stop - start == senders.stops[then] - senders.starts[then]
            and has_word(senders.data, senders.starts[then], senders.stops[then], senders.data[start:stop])
        ):
            kinds[step], durations[then], firsts[then] = OTHER, durations[then] + durations[step], firsts[step]


@inlined
def _kind(data: Array, at: int, end: int) -> tuple[int, int, bool]:
    """Also return where the words end, and whether names follow them."""
    if has_word(data, at, end, _STATEMENT):
        return QUERY, after_space(data, at + len(_STATEMENT), end), False
    if _is_word(data, at, end, _EXECUTE):
        at = after_space(data, at + len(_EXECUTE), end)
        return (FETCH, at + len(_FETCH), True) if has_word(data, at, end, _FETCH) else (QUERY, at, True)
    if _is_word(data, at, end, _BIND):
        return BIND, after_space(data, at + len(_BIND), end), True
    if _is_word(data, at, end, _PARSE):
        return PARSE, after_space(data, at + len(_PARSE), end), True
    for kind, words in ((AUDIT, _AUDIT), (CONNECT, _CONNECT), (DISCONNECT, _DISCONNECT)):
        if has_word(data, at, end, words):
            return kind, at + len(words), False
    return OTHER, end, False


@inlined
def _name(data: Array, at: int, end: int, other_end: int) -> tuple[int, int]:
    if has_word(data, at, end, _UNNAMED):
        return UNNAMED, at + len(_UNNAMED)
    hashed = np.uint64(0)
    while at < end and data[at] != other_end and not (data[at] == COLON and _is_gap(data, at + 1, end)):
        hashed, at = hashed * np.uint64(131) + data[at], at + 1
    return int(np.int64(mix(hashed, 0)) | 2), at


@inlined
def after_space(data: Array, at: int, end: int) -> int:
    """Past the space that is here, if any."""
    return at + (1 if peek(data, at, end) == SPACE else 2 * has_word(data, at, end, _NO_BREAK_SPACE))


@inlined
def _is_gap(data: Array, at: int, end: int) -> bool:
    return peek(data, at, end) <= SPACE or has_word(data, at, end, _NO_BREAK_SPACE)


@inlined
def _is_word(data: Array, at: int, end: int, word: Array) -> bool:
    return has_word(data, at, end, word) and _is_gap(data, at + len(word), end)


@inlined
def _skip_spaces(data: Array, at: int, end: int) -> int:
    while after_space(data, at, end) > at:
        at = after_space(data, at, end)
    return at


@inlined
def _decimal(data: Array, at: int, end: int) -> tuple[float, int]:
    digits, scale, in_fraction = 0.0, 1.0, False
    while at < end and (ZERO <= data[at] <= _NINE or data[at] == DOT):
        if data[at] == DOT:
            in_fraction = True
        else:
            digits, scale = digits * 10 + (data[at] - ZERO), scale * (10 if in_fraction else 1)
        at += 1
    return digits / scale, at


@kernel
def _convert_details(details: Texts, params: Texts, prepared: Array) -> None:
    """Turn `parameters: $1 = 'a', $2 = NULL` into `["a",null]`, and find the text of each `prepare: `."""
    data, target, size = details.data, params.data, 0
    for index in range(len(prepared)):
        end = details.offsets[index + 1]
        at = _skip_spaces(data, details.offsets[index], end)
        if has_word(data, at, end, _PREPARE):
            prepared[index] = at + len(_PREPARE)
        elif has_word(data, at + 1, end, _PARAMETERS):  # the first letter's case depends on the version
            target[size], size, first = OPEN_BRACKET, size + 1, size + 1
            while at < end:
                if data[at] != _EQUALS:
                    at += 1
                    continue
                if size > first:
                    target[size], size = COMMA, size + 1
                at = after_space(data, at + 1, end)
                if peek(data, at, end) == QUOTE:
                    at, size = _json_string(data, at + 1, end, target, size)
                else:
                    size = copy(_NULL, 0, len(_NULL), target, size)
            target[size], size = CLOSE_BRACKET, size + 1
        params.offsets[index + 1] = size


@inlined
def _json_string(data: Array, at: int, end: int, target: Array, size: int) -> tuple[int, int]:
    """Append the quoted value that begins at `at`. Return where it ends, and the new size."""
    target[size], size = DOUBLE_QUOTE, size + 1
    while at < end:
        byte, at = data[at], at + 1
        if byte == QUOTE:
            if peek(data, at, end) != QUOTE:
                break
            at += 1
        elif byte in (DOUBLE_QUOTE, BACKSLASH):
            target[size], size = BACKSLASH, size + 1
        elif byte < SPACE:
            size = copy(_ESCAPE, 0, len(_ESCAPE), target, size)
            target[size], size, byte = _HEX[byte >> 4], size + 1, _HEX[byte & 15]
        target[size], size = byte, size + 1
    target[size] = DOUBLE_QUOTE
    return at, size + 1
