"""A table with one JSON object a line."""

import polars as pl

from goalseg.logs.json_records import parse_objects
from goalseg.logs.line_format import LineFormat, Parsed, Piece
from goalseg.logs.tables.conversion import to_queries


class JsonLines(LineFormat):
    likely_cause = "no line is a JSON object with a query"

    def parse(self, piece: Piece) -> Parsed:
        return parse_objects(piece)

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        return to_queries(entries, self.context), len(entries)
