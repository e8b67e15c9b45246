"""Finding the slow log's entries, and the fields of their headers."""

import numpy as np

from goalseg.compiled import Array, inlined, kernel
from goalseg.logs.line_format import Piece
from goalseg.logs.spans import SPACE, Spans, constant, find_byte, has_word, word_index
from goalseg.sql.lexing import CLOSE_BRACKET, COLON, COMMA, DOT, OPEN_BRACKET, ZERO, peek
from goalseg.sql.texts import Texts, pack

_FIELDS = ["stamp", "user", "session", "source", "cache", "seconds", "sent", "affected", "errno", "rate", "client"]
_FIELDS += ["used", "epoch", "sql", "succeeded", "internal"]
_STAMP, _USER, _SESSION, _USED, _EPOCH, _SQL = map(_FIELDS.index, ("stamp", "user", "session", "used", "epoch", "sql"))
# The labels that can begin a line before Query_time's, then the others.
_LEADING = {"Time": "stamp", "User@Host": "user", "User": "user", "Thread_id": "session", "Schema": "source"}
_LEADING |= {"Client": "client", "Txn_start_ts": "client", "Conn_ID": "session"}
_LABELS = _LEADING | {"Query_time": "seconds", "Id": "session", "QC_hit": "cache", "Rows_sent": "sent"}
_LABELS |= {"Rows_affected": "affected", "Errno": "errno", "Last_errno": "errno", "Log_slow_rate_limit": "rate"}
_LABELS |= {"DB": "source", "Result_rows": "sent", "Succ": "succeeded", "Is_internal": "internal"}  # TiDB's
_WORDS, _FIELD_OF = pack(list(_LABELS)), np.array([_FIELDS.index(field) for field in _LABELS.values()])
_TIME, _USER_AT_HOST, _QUERY_TIME = map(list(_LABELS).index, ("Time", "User@Host", "Query_time"))
_MOST_BEFORE_QUERY_TIME = 5
_USE, _SET, _TIMESTAMP, _LAST, _INSERT_ID = map(constant, ("use ", "SET ", "timestamp=", "last_", "insert_id="))
_PREVIOUS = constant("# Prev_stmt: ")  # TiDB's, with the text of another query
_HASH, _SEMICOLON, _NINE = b"#;9"


def find_openings(piece: Piece) -> Array:
    """SQL can have `#` lines too. A header is one that leads to Query_time, or follows the end of a query."""
    opens = np.zeros(len(piece.stops), bool)
    _find_openings(piece, _WORDS, opens)
    return opens


def read_headers(piece: Piece, firsts: Array, lasts: Array) -> dict[str, Spans]:
    """The fields of the entries that run from these first lines to these last ones."""
    starts, stops = np.full((2, len(_FIELDS), len(firsts)), -1)
    _read_headers(piece, _WORDS, firsts, lasts, starts, stops)
    return {name: Spans(piece.data, starts[at], stops[at]) for at, name in enumerate(_FIELDS)}


@kernel
def _find_openings(piece: Piece, labels: Texts, opens: Array) -> None:
    leading, after_query = 0, True  # how many lines in a row may lead to Query_time
    in_header = False  # one that has opened, and has not come to its Query_time
    for line in range(len(opens)):
        start, stop = piece.starts[line], piece.stops[line]
        label, value = _first_label(piece.data, labels, start, stop)
        if label == _QUERY_TIME:
            opens[line - min(leading, _MOST_BEFORE_QUERY_TIME)] |= not in_header
        elif after_query:
            opens[line] = label == _USER_AT_HOST or (label == _TIME and ZERO <= peek(piece.data, value, stop) <= _NINE)
        is_comment = peek(piece.data, start, stop) == _HASH
        in_header = label != _QUERY_TIME and (opens[line] or (in_header and is_comment and label != _TIME))
        after_query = _semicolon(piece, line) >= 0
        leading = leading + 1 if 0 <= label < _QUERY_TIME and not after_query else 0


@inlined
def _first_label(data: Array, labels: Texts, start: int, stop: int) -> tuple[int, int]:
    """Of a line such as `# Time: `, and where its value begins; -1 if it has none."""
    if peek(data, start, stop) != _HASH or peek(data, start + 1, stop) != SPACE:
        return -1, 0
    colon = find_byte(data, start, stop, COLON)
    return word_index(labels, data, start + 2, colon) if peek(data, colon + 1, stop) == SPACE else -1, colon + 2


@kernel
def _read_headers(piece: Piece, labels: Texts, firsts: Array, lasts: Array, starts: Array, stops: Array) -> None:
    data = piece.data
    for entry in range(len(firsts)):
        line, last = firsts[entry], lasts[entry]
        # A comment that opens the query is header-like too, but only where no SET line parts the two.
        while line < last and data[piece.starts[line]] == _HASH:
            if not has_word(data, piece.starts[line], piece.stops[line], _PREVIOUS):
                if _semicolon(piece, line) >= 0:
                    break
                _read_labels(data, labels, piece.starts[line], piece.stops[line], starts[:, entry], stops[:, entry])
            line += 1
        if line < last and has_word(data, piece.starts[line], _semicolon(piece, line), _USE):
            starts[_USED, entry], stops[_USED, entry] = piece.starts[line] + len(_USE), _semicolon(piece, line)
            line += 1
        if line < last:
            is_servers, epoch = _read_set(data, piece.starts[line], _semicolon(piece, line))
            if is_servers:
                starts[_EPOCH, entry], stops[_EPOCH, entry] = epoch, _semicolon(piece, line)
                line += 1
        start = piece.starts[line]
        stop = _trimmed(data, start, piece.stops[last])
        starts[_SQL, entry], stops[_SQL, entry] = start, stop - (stop > start and data[stop - 1] == _SEMICOLON)


@inlined
def _read_labels(data: Array, labels: Texts, start: int, stop: int, starts: Array, stops: Array) -> None:
    """The first value of each field counts."""
    word = start
    for at in range(start, stop - 1):
        byte = data[np.uint64(at)]
        if byte <= SPACE:
            word = at + 1
        elif byte == COLON and data[at + 1] == SPACE:
            label = word_index(labels, data, word, at)
            if label >= 0 and starts[_FIELD_OF[label]] < 0:
                field = _FIELD_OF[label]
                starts[field], stops[field] = _value(data, field, at + 2, stop)


@inlined
def _value(data: Array, field: int, at: int, stop: int) -> tuple[int, int]:
    if field == _STAMP:
        return at, stop
    if field == _USER:  # `name[name] @ host`, where either name can be missing
        if peek(data, at, stop) == OPEN_BRACKET:
            return at + 1, find_byte(data, at + 1, stop, CLOSE_BRACKET)
        return at, _trimmed(data, at, find_byte(data, at, stop, OPEN_BRACKET))
    while field == _SESSION and peek(data, at, stop) == SPACE:
        at += 1
    return at, find_byte(data, at, stop, SPACE)


@inlined
def _read_set(data: Array, at: int, stop: int) -> tuple[bool, int]:
    """Whether this is the server's `SET insert_id=1,timestamp=2`, and where its timestamp begins, or -1."""
    if not has_word(data, at, stop, _SET):
        return False, -1
    at += len(_SET)
    while True:
        at += len(_LAST) * has_word(data, at, stop, _LAST)
        is_timestamp = has_word(data, at, stop, _TIMESTAMP)
        if not is_timestamp and not has_word(data, at, stop, _INSERT_ID):
            return False, -1
        value = at = at + (len(_TIMESTAMP) if is_timestamp else len(_INSERT_ID))
        while at < stop and (ZERO <= data[at] <= _NINE or data[at] == DOT):
            at += 1
        if peek(data, at, stop) != COMMA:
            return value < at == stop, value if is_timestamp else -1
        at += 1


@inlined
def _semicolon(piece: Piece, line: int) -> int:
    """The one that ends a line, or -1."""
    stop = _trimmed(piece.data, piece.starts[line], piece.stops[line])
    return stop - 1 if stop > piece.starts[line] and piece.data[stop - 1] == _SEMICOLON else -1


@inlined
def _trimmed(data: Array, start: int, stop: int) -> int:
    while stop > start and data[stop - 1] <= SPACE:
        stop -= 1
    return stop
