"""Recognising the header of a delimited table."""

import csv
import re

from goalseg.logs.options import ReadOptions
from goalseg.logs.tables.exports import find_export


def plain_name(name: str) -> str:
    """Fold the spellings of a column's name: `Duration ms`, `DURATION_MS`."""
    return re.sub(r"[\s-]+", "_", name.strip().lstrip("\ufeff")).lower()


def split_header(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.strip("\r\n").replace("\0", "")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def find_separator(line: str, options: ReadOptions) -> str | None:
    """The separator, if this line is the header of a table of queries."""
    wanted = plain_name((options.columns or {}).get("sql", "sql"))
    for separator in ",;\t|":
        names = {plain_name(name) for name in split_header(line, separator)}
        if wanted in names or find_export(names, options.format):
            return separator
    return None
