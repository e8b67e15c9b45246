"""PostgreSQL's csvlog: no header, and fields in fixed places."""

import re

import numpy as np

from goalseg.logs.csv_records import split_records
from goalseg.logs.line_format import Parsed, Piece
from goalseg.logs.postgres.messages import read_fields
from goalseg.logs.postgres.queries import PostgresFormat
from goalseg.logs.signatures import CSVLOG

_FIELDS = {"stamp": 0, "user": 1, "source": 2, "session": 5, "severity": 11, "message": 13, "detail": 14}
_FIELDS |= {"context": 18, "statement": 19, "application": 22}
_FEWEST_FIELDS = 22  # later versions add theirs at the end


class Csvlog(PostgresFormat):
    # Inside a quoted field these quotes would be doubled, so SQL cannot pass for such a line.
    record_start = re.compile(rb'^"?\d{4}-\d\d-\d\d [^,\n]{8,40},"[^"\n]+","[^"\n]+",\d+,', re.MULTILINE)
    record_ends = (b'"', b",0")

    def preamble(self, data: bytes) -> int:
        """A spreadsheet may have saved the log again, with a separator of its own."""
        if "separator" not in self.context.settled and (first := re.search(CSVLOG.encode(), data)):
            self.context.settled["separator"] = first["separator"].decode()
        return 0

    def parse(self, piece: Piece) -> Parsed:
        records = split_records(piece.data, self.context.settled.get("separator", ","), max(_FIELDS.values()) + 1)
        lines = piece.line_at(records.bounds[:-1])
        whole = np.flatnonzero(records.widths >= _FEWEST_FIELDS)
        entries, rows = read_fields({name: records.field(index, whole) for name, index in _FIELDS.items()})
        broken = (records.widths < _FEWEST_FIELDS) & piece.filled()[lines]
        return Parsed(entries, lines[whole[rows]], lines[broken])
