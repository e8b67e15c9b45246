"""What every line-based format provides.

A file is cut between records into pieces. `parse` turns each piece into entries, on any thread and with no memory of
other pieces. `assemble` then turns entries into queries, in order, and may leave the last ones for its next call.
"""

import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import Array, kernel
from goalseg.logs.context import Context
from goalseg.logs.spans import NEWLINE, RETURN, Spans, find_byte
from goalseg.sql.texts import from_series

if TYPE_CHECKING:
    from goalseg.logs.secrets.masking import Secrets

PIECE_SIZE = 4 << 20


class Piece(NamedTuple):
    """Valid UTF-8. Line i is `data[starts[i]:stops[i]]`, without its ending; `starts` ends with the piece's size."""

    data: Array
    starts: Array
    stops: Array

    def lines(self) -> Spans:
        return Spans(self.data, self.starts[:-1], self.stops)

    def filled(self) -> Array:
        """Whether each line has anything in it."""
        return np.greater(self.stops, self.starts[:-1])

    def line_at(self, positions: Array) -> Array:
        return np.searchsorted(self.starts, positions, side="right") - 1


def piece_of(data: Array) -> Piece:
    count = count_newlines(data) + (len(data) > 0 and int(data[-1]) != NEWLINE)
    piece = Piece(data, np.zeros(count + 1, np.int64), np.empty(count, np.int64))
    _find_lines(piece)
    return piece


def joined(texts: pl.Series) -> tuple[Array, Array]:
    """The bytes of texts one after another, and where each begins in them, with their end."""
    packed = from_series(texts)
    return packed.data[packed.offsets[0] : packed.offsets[-1]], packed.offsets - packed.offsets[0]


@kernel
def count_newlines(data: Array) -> int:
    count = 0
    for at in range(len(data)):
        count += data[at] == NEWLINE
    return count


@kernel
def _find_lines(piece: Piece) -> None:
    data, at = piece.data, 0
    for line in range(len(piece.stops)):
        at = find_byte(data, at, len(data), NEWLINE)
        piece.stops[line] = at - (at > piece.starts[line] and data[at - 1] == RETURN)
        piece.starts[line + 1] = at = min(at + 1, len(data))


class Parsed(NamedTuple):
    entries: pl.DataFrame
    lines: Array  # where each entry begins, counted from 0 in the piece
    unreadable: Array  # lines, likewise


class LineFormat(ABC):
    dialect: ClassVar[str | None] = None
    is_server_log: ClassVar[bool] = False
    likely_cause: ClassVar[str] = "the table has no rows"  # of finding no query
    # Matches only where a record surely begins. It need not match at every record.
    record_start: ClassVar[re.Pattern[bytes]] = re.compile(rb"^", re.MULTILINE)
    record_ends: ClassVar[tuple[bytes, ...]] = ()  # a last line that ends so is whole even without its newline

    def __init__(self, context: Context) -> None:
        self.context = context

    def preamble(self, data: bytes) -> int:
        """How many of these bytes come before the first record."""
        return 0

    def cuts(self, data: bytes, paused: bool) -> list[int]:
        """Ascending positions between records. After a pause, a whole line is taken to end its record."""
        end = data.rfind(b"\n") + 1 if paused else self._last_start(data)
        cuts = [0]
        while cuts[-1] + PIECE_SIZE < end and (found := self.record_start.search(data, cuts[-1] + PIECE_SIZE, end)):
            cuts.append(found.start())
        return [*cuts[1:], end]

    @abstractmethod
    def parse(self, piece: Piece) -> Parsed: ...

    @abstractmethod
    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        """Return the queries of the first entries, and how many entries are done with: all of them if `final`."""

    def is_cut(self, last: bytes) -> bool:
        """Whether a log's last record is cut short. Where no sign ends a record, only what is left open shows that."""
        if self.record_ends:
            return not last.endswith(self.record_ends)
        return last.count(b"'") % 2 == 1 or last.count(b"(") > last.count(b")")

    def mask_state(self, sessions: dict[str, dict[str, str]], secrets: "Secrets") -> None:  # noqa: B027
        """Mask the secrets in a copy of what this format knows about sessions, before it is stored."""

    def _last_start(self, data: bytes) -> int:
        window = 1 << 10
        while True:
            starts = [found.start() for found in self.record_start.finditer(data, max(len(data) - window, 0))]
            if starts or window >= len(data):
                return starts[-1] if starts else 0
            window *= 8
