"""Stretches of a byte buffer, and how they become columns."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numba import types

from goalseg.compiled import Array, inlined, kernel
from goalseg.distinct import distinct_spans
from goalseg.logs.context import nulls
from goalseg.sql.texts import Texts, from_series, to_series

TAB, NEWLINE, RETURN, SPACE, DOUBLE_QUOTE = b'\t\n\r "'
# An escape is a pair of bytes that stands for its first.
VERBATIM, TABBED_LINES, DOUBLED_QUOTES = (0, 0), (NEWLINE, TAB), (DOUBLE_QUOTE, DOUBLE_QUOTE)
_MEMCHR = types.ExternalFunction("memchr", types.intp(types.intp, types.intc, types.intp))


class Spans(NamedTuple):
    """Span i is `data[starts[i]:stops[i]]`. A negative start means null."""

    data: Array
    starts: Array
    stops: Array
    escape: tuple[int, int] = VERBATIM

    def take(self, rows: Array) -> "Spans":
        return self._replace(starts=self.starts[rows], stops=self.stops[rows])

    def texts(self) -> Texts:
        starts, stops = np.ascontiguousarray(self.starts), np.where(self.starts < 0, self.starts, self.stops)
        texts = Texts(np.empty((stops - starts).sum(), np.uint8), np.zeros(len(starts) + 1, np.int64))
        _gather(self.data, starts, stops, self.escape, texts)
        texts.data.flags.writeable = False
        return texts

    def column(self) -> pl.Series:
        present = self.starts >= 0
        if not present.any():
            return nulls(len(present))
        # Logs repeat themselves, so each distinct text is copied once, and its rows share it.
        starts, stops = np.ascontiguousarray(self.starts), np.where(present, self.stops, self.starts)
        firsts, numbers = distinct_spans(self.data, starts, stops)
        return to_series(self.take(firsts).texts())[only_where(present, pl.Series(numbers.view(np.uint32)))]


def spans_of(column: pl.Series) -> Spans:
    texts = from_series(column)
    return Spans(texts.data, np.where(column.is_null().to_numpy(), -1, texts.offsets[:-1]), texts.offsets[1:])


def only_where(present: Array, column: pl.Series) -> pl.Series:
    if present.all():
        return column
    return column.zip_with(pl.Series(present), pl.Series([None], dtype=column.dtype))


def constant(text: str) -> Array:
    """Text in the form that `has_word` takes."""
    return np.frombuffer(text.encode(), np.uint8)


@inlined
def has_word(data: Array, at: int, end: int, word: Array) -> bool:
    if at + len(word) > end or (len(word) and data[np.uint64(at)] != word[0]):
        return False
    differences = np.uint8(0)
    for index in range(len(word)):  # without a branch, many bytes are compared at once
        differences |= np.uint8(data[np.uint64(at + index)] ^ word[index])
    return not differences


@inlined
def find_byte(data: Array, at: int, stop: int, byte: int) -> int:
    """Its first place from `at` on, or else `stop`. The C library looks at many bytes at once."""
    address = np.int64(data.ctypes.data)
    found = _MEMCHR(address + at, np.int32(byte), max(stop - at, 0))
    return int(found - address) if found else max(at, stop)


@inlined
def word_index(words: Texts, data: Array, start: int, stop: int) -> int:
    """Which of the words `data[start:stop]` is, or -1."""
    for index in range(len(words.offsets) - 1):
        first, last = words.offsets[index], words.offsets[index + 1]
        if last - first == stop - start and has_word(data, start, stop, words.data[first:last]):
            return index
    return -1


@inlined
def copy(source: Array, start: int, stop: int, target: Array, size: int) -> int:
    """Append `source[start:stop]` to the `size` bytes in `target`. Return the new size."""
    for index in range(stop - start):  # unsigned indexes let the compiler move many bytes at once
        target[np.uint64(size + index)] = source[np.uint64(start + index)]
    return size + stop - start


@kernel
def _gather(data: Array, starts: Array, stops: Array, escape: tuple[int, int], texts: Texts) -> None:
    first, second = np.uint8(escape[0]), np.uint8(escape[1])
    size = 0
    for index in range(len(starts)):
        start, stop = starts[index], stops[index]
        escaped = False
        for at in range(start, stop if first else start):
            escaped |= data[np.uint64(at)] == first
        if escaped:
            while start < stop:
                texts.data[np.uint64(size)] = byte = data[np.uint64(start)]
                size, start = size + 1, start + 1
                if byte == first and start < stop and data[np.uint64(start)] == second:
                    start += 1
        else:
            size = copy(data, start, stop, texts.data, size)
        texts.offsets[index + 1] = size
