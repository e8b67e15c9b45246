"""The rows that a query returned, as hashes to compare with later queries' literals."""

import re
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.features import records as r
from goalseg.features.shapes import hash_name
from goalseg.logs.columns import NO_VALUE
from goalseg.sql.scanner import CONSTANT, STRING, hash_values
from goalseg.sql.texts import pack


class Answer(NamedTuple):
    row_count: int = -1  # -1 if the answer is unknown
    cells: Array = np.empty(0, np.uint64)  # in the form of `Store.values`


def read_answer(answer: str | None) -> Answer:
    """Anything but a JSON list of {column: value} is unknown."""
    try:
        rows = answer and msgspec.json.decode(answer)
    except (msgspec.DecodeError, RecursionError):
        return Answer()
    if not isinstance(rows, list):
        return Answer()
    cells: dict[tuple[str, str], None] = {}
    for row in rows:
        if not isinstance(row, dict):
            return Answer()
        cells.update(((name, str(value)), None) for name, value in row.items() if value is not None)
        if len(cells) >= r.MAX_ANSWER_VALUES:
            break
    names = np.array([hash_name(name.lower()) for name, _ in cells], np.uint64)
    hashes = hash_values(pack([value for _, value in cells]))
    return Answer(len(rows), np.sort((hashes >> np.uint64(32) << np.uint64(32) | names)[: r.MAX_ANSWER_VALUES]))


def use_value_hashes(literals: Array, hashes: Any) -> None:
    """Compare a recorded query's literals by their keyed hashes, as its answer's values are written."""
    words = re.findall(r"\w+", hashes) if isinstance(hashes, str) else [] if hashes is None else list(map(str, hashes))
    if len(words) == len(literals):
        literals["value"] = hash_values(pack(words))
        literals["kind"] = np.where([word == NO_VALUE for word in words], CONSTANT, STRING)


def read_answers(column: pl.Series) -> tuple[Array, Array]:
    """Each answer's numbers of rows and cells, and all the cells."""
    sizes = np.tile((-1, 0), (len(column), 1))
    answers = [read_answer(rows) for rows in column.drop_nulls()]
    if answers:
        sizes[column.is_not_null().to_numpy()] = [(count, len(cells)) for count, cells in answers]
    return sizes, np.concatenate([Answer().cells, *(answer.cells for answer in answers)])
