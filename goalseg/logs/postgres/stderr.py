"""PostgreSQL's plain log: a prefix, a severity and a message, whose further lines begin with a tab."""

import re

import numpy as np
import polars as pl

from goalseg.compiled import Array, inlined, kernel
from goalseg.logs.line_format import Parsed, Piece
from goalseg.logs.postgres.messages import IGNORED, SEVERITIES, Messages, after_space, read_messages
from goalseg.logs.postgres.queries import PostgresFormat
from goalseg.logs.spans import SPACE, TAB, TABBED_LINES, Spans, constant, find_byte, has_word, spans_of
from goalseg.logs.times import has_stamp, read_stamps
from goalseg.sql.lexing import COLON

_OPENERS = {**SEVERITIES, **dict.fromkeys(("WARNING", "NOTICE", "INFO", "DEBUG"), IGNORED)}
# The parts of a record. Labelled lines that follow a message add to its record.
_TEXT, _DETAIL, _CONTEXT, _STATEMENT, _UNUSED = range(5)
_FOLLOWERS = {"DETAIL": _DETAIL, "CONTEXT": _CONTEXT, "STATEMENT": _STATEMENT}
_FOLLOWERS |= dict.fromkeys(("HINT", "QUERY", "LOCATION", "BACKTRACE"), _UNUSED)
OPENER, FOLLOWER = (f"(?:{'|'.join(labels)}): " for labels in (_OPENERS, _FOLLOWERS))
_LONGEST_PREFIX = 1000
_CLOCK = 19  # bytes of a leading stamp, whose colons end no label

_LABELS = list(dict.fromkeys(["LOG", "DETAIL", *_OPENERS, *_FOLLOWERS]))  # the commonest first
_WORDS = np.array([constant(label.ljust(10)) for label in _LABELS])
_LENGTHS = np.array([len(label) for label in _LABELS])
_PARTS = np.array([_FOLLOWERS.get(label, _TEXT) for label in _LABELS])
_SEVERITIES = np.array([_OPENERS.get(label, IGNORED) for label in _LABELS])
# The columns of a record, which go on with the start and stop of each part.
_LINE, _SEVERITY, _PREFIX_STOP, _SPANS = range(4)
_WIDTH = _SPANS + 2 * (_UNUSED + 1)


class Stderr(PostgresFormat):
    record_start = re.compile(
        rf"^(?!\t)(?:(?!{FOLLOWER}).){{0,{_LONGEST_PREFIX - 20}}}?{OPENER}".encode(), re.MULTILINE
    )

    def parse(self, piece: Piece) -> Parsed:
        return parse_stderr(piece)

    def identify(self, entries: pl.DataFrame) -> pl.DataFrame:
        entries = self.prefixes.read(entries)
        return or_stamped(entries, entries["collected_at"]) if "collected_at" in entries else entries


def or_stamped(entries: pl.DataFrame, stamps: pl.Series) -> pl.DataFrame:
    """Where the server's prefix has no time, take that of the tool which collected the log."""
    clocks, zones = read_stamps(spans_of(stamps))
    zone = pl.when(pl.col("clock").is_null()).then(zones.column()).otherwise("zone")
    return entries.with_columns(clock=pl.col("clock").fill_null(clocks), zone=zone)


def parse_stderr(piece: Piece, *, prefixes_suffice: bool = True) -> Parsed:
    """Under syslog, the prefixes may not suffice to tell sessions apart."""
    most = np.count_nonzero(piece.data[piece.starts[:-1]] != TAB)
    records, unreadable = np.full((_WIDTH, most), -1), np.zeros(len(piece.stops), bool)
    records = records[:, : _find_records(piece, records, unreadable)]
    text, detail, context, statement = (
        Spans(piece.data, records[row], records[row + 1], TABBED_LINES) for row in range(_SPANS, _WIDTH - 2, 2)
    )
    clocks, prefixes = read_stamps(Spans(piece.data, piece.starts[records[_LINE]], records[_PREFIX_STOP]))
    senders = prefixes if prefixes_suffice else prefixes._replace(stops=prefixes.starts)
    entries, rows, firsts = read_messages(Messages(records[_SEVERITY], text, detail, context, statement, senders))
    entries = entries.hstack([clocks[rows].alias("clock"), prefixes.take(rows).column().alias("prefix")])
    return Parsed(entries, records[_LINE][firsts], np.flatnonzero(unreadable))


@kernel
def _find_records(piece: Piece, records: Array, unreadable: Array) -> int:
    count, span = 0, -1  # `span` is the row of the part that a further line would extend
    for line in range(len(piece.stops)):
        start, stop = piece.starts[line], piece.stops[line]
        if start == stop:
            continue
        label, colon = (-1, 0) if piece.data[start] == TAB else _find_label(piece.data, start, stop)
        if label >= 0 and _PARTS[label] == _TEXT:
            records[_LINE, count], records[_SEVERITY, count] = line, _SEVERITIES[label]
            records[_PREFIX_STOP, count] = colon - _LENGTHS[label]
            count += 1
        if label >= 0 and count:
            span = _SPANS + 2 * _PARTS[label]
            records[span, count - 1] = after_space(piece.data, after_space(piece.data, colon + 1, stop), stop)
        elif span < 0 or piece.data[start] not in (TAB, SPACE):
            unreadable[line], span = True, -1
            continue
        records[span + 1, count - 1] = stop
    return count


@inlined
def _find_label(data: Array, start: int, stop: int) -> tuple[int, int]:
    """The first label such as `LOG: ` in a line, and where its colon is; -1 if there is none."""
    end = min(stop - 1, start + _LONGEST_PREFIX)
    at = find_byte(data, start + _CLOCK * has_stamp(data, start, stop), end, COLON)
    while at < end:
        if after_space(data, at + 1, stop) > at + 1:
            for label in range(len(_LENGTHS)):
                word = _WORDS[label, : _LENGTHS[label]]
                if at - start >= len(word) and has_word(data, at - len(word), at, word):
                    return label, at
        at = find_byte(data, at + 1, end, COLON)
    return -1, 0
