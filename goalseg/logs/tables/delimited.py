"""CSV and its kin: any common separator, with titles above the header and empty rows anywhere."""

import re

import msgspec
import numpy as np
import polars as pl

from goalseg.errors import InputError
from goalseg.logs import formats
from goalseg.logs.csv_records import UNFINISHED, split_records
from goalseg.logs.line_format import PIECE_SIZE, LineFormat, Parsed, Piece
from goalseg.logs.tables.conversion import to_queries
from goalseg.logs.tables.headers import find_separator, split_header
from goalseg.logs.writing import FORMULA


class Delimited(LineFormat):
    likely_cause = "the table has no rows, or none that is a finished query"

    def preamble(self, data: bytes) -> int:
        """Settle the separator and the names, once the header has arrived."""
        if "header" in self.context.settled:
            return 0
        for found in re.finditer(rb"[^\n]*\n", data[: data.rfind(b"\n") + 1]):
            line = found[0].decode(errors="replace")
            if separator := find_separator(line, self.context.options):
                names = split_header(line, separator)
                if repeated := [name for name in names if name.strip() and names.count(name) > 1]:
                    raise InputError(f"two columns are named {repeated[0]!r}", self.context.name)
                self.context.settled |= {"separator": separator, "header": msgspec.json.encode(names).decode()}
                return found.end()
        return 0

    def cuts(self, data: bytes, paused: bool) -> list[int]:
        settled = self.context.settled
        if "header" not in settled:
            return [0]
        records = split_records(np.frombuffer(data, np.uint8), settled["separator"], 0, ended=False)
        ends = np.append(0, records.bounds[1:][records.widths != UNFINISHED])
        return [*ends[np.flatnonzero(np.diff(ends // PIECE_SIZE))].tolist(), int(ends[-1])]

    def parse(self, piece: Piece) -> Parsed:
        settled = self.context.settled
        if "header" not in settled:
            raise InputError(formats.why_unknown(piece.data.tobytes()), self.context.name)
        names = msgspec.json.decode(settled["header"], type=list[str])
        records = split_records(piece.data, settled["separator"], len(names) + 1)
        lines = piece.line_at(records.bounds[:-1])
        filled = (records.starts[:, : len(lines)] >= 0) & (records.stops > records.starts)[:, : len(lines)]
        blank = ~filled.any(axis=0) & (records.widths > 0)
        # A separator at the end of each row is harmless; any other width would put values in the wrong columns.
        fits = (records.widths == len(names)) | ((records.widths > len(names)) & ~filled[-1])
        fits |= (records.widths >= len(names) - _unnamed_tail(names)) & (records.widths < len(names))
        rows = np.flatnonzero(fits & ~blank)
        columns = {name: records.field(index, rows).column() for index, name in enumerate(names) if name.strip()}
        entries = pl.DataFrame(columns).with_columns(pl.all().str.replace(f"^'({FORMULA})", "$1"))
        return Parsed(entries, lines[rows], lines[~fits & ~blank])

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        names = [name for name in entries.columns if not name.startswith("\0")]
        # The header comes again where files were joined or rotated.
        is_header = pl.all_horizontal(entries[name].str.strip_chars().eq_missing(name.strip()) for name in names)
        return to_queries(entries.filter(~is_header), self.context), len(entries)


def _unnamed_tail(names: list[str]) -> int:
    return next((count for count, name in enumerate(reversed(names)) if name.strip()), 0)
