"""Splitting CSV into fields. Unlike a library's reader, this one says where each record is and survives a bad one."""

from typing import NamedTuple

import numpy as np

from goalseg.compiled import Array, inlined, kernel
from goalseg.logs.line_format import count_newlines
from goalseg.logs.spans import DOUBLE_QUOTE, DOUBLED_QUOTES, NEWLINE, RETURN, SPACE, Spans, find_byte


class Records(NamedTuple):
    """Record i spans `data[bounds[i]:bounds[i + 1]]`. Its first fields are `data[starts[:, i]:stops[:, i]]`."""

    data: Array
    bounds: Array
    widths: Array  # the number of fields, or one of the two below
    starts: Array
    stops: Array

    def field(self, index: int, rows: Array) -> Spans:
        """An empty field is null unless it is quoted."""
        return Spans(self.data, self.starts[index][rows], self.stops[index][rows], DOUBLED_QUOTES)


MALFORMED, UNFINISHED = -1, -2


def split_records(data: Array, separator: str, fields: int, ended: bool = True) -> Records:
    """Where the input has not `ended`, the last record may be UNFINISHED. A MALFORMED one is given one line."""
    most = count_newlines(data) + 1
    spans = np.full((2, fields, most), -1)
    records = Records(data, np.zeros(most + 1, np.int64), np.zeros(most, np.int64), spans[0], spans[1])
    count = _split(records, ord(separator), ended)
    return records._replace(bounds=records.bounds[: count + 1], widths=records.widths[:count])


@kernel
def _split(records: Records, separator: int, ended: bool) -> int:
    data, count, at = records.data, 0, 0
    while at < len(data):
        width, at = _split_one(records, count, at, separator)
        if width == UNFINISHED and ended:
            width = MALFORMED
        if width == MALFORMED:
            at = find_byte(data, records.bounds[count], len(data), NEWLINE)
        if at >= len(data) and not ended:
            width = UNFINISHED
        at = min(at + 1, len(data))
        records.widths[count], records.bounds[count + 1] = width, at
        count += 1
    return count


@inlined
def _split_one(records: Records, record: int, at: int, separator: int) -> tuple[int, int]:
    """Return the record's width and the position of its newline."""
    data, end, width = records.data, len(records.data), 0
    while True:
        start = at
        while at < end and data[at] == SPACE:
            at += 1
        quoted = at < end and data[at] == DOUBLE_QUOTE
        if quoted:
            start = at = at + 1
            while at < end:
                if data[np.uint64(at)] == DOUBLE_QUOTE:
                    if at + 1 == end or data[np.uint64(at + 1)] != DOUBLE_QUOTE:
                        break
                    at += 1
                at += 1
            if at == end:
                return UNFINISHED, end
            stop, at = at, at + 1
            while at < end and data[at] in (RETURN, SPACE):
                at += 1
            if at < end and data[at] != separator and data[at] != NEWLINE:
                return MALFORMED, at
        else:
            start = at if at == end or data[at] in (RETURN, NEWLINE) else start
            while at < end and data[np.uint64(at)] != separator and data[np.uint64(at)] != NEWLINE:
                at += 1
            stop = at
            while stop > start and data[stop - 1] == RETURN:
                stop -= 1
        if width < len(records.starts):
            records.starts[width, record], records.stops[width, record] = start if quoted or stop > start else -1, stop
        width += 1
        if at == end or data[at] == NEWLINE:
            return width, at
        at += 1
