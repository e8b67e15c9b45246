"""Lines of JSON as columns. Types are taken value by value, never guessed from a sample."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.logs.columns import JSON_COLUMNS
from goalseg.logs.line_format import Parsed, Piece

Record = TypeVar("Record")
_MOST_KEYS = 1000
_UNUSABLE_KEY = re.compile(r'[\x00-\x1f"\\]|^$')  # msgspec takes no such names
_NOT_A_NUMBER = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN|-?Infinity')
_NULL = msgspec.Raw(b"null")
KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def leniently(decode: Callable[[memoryview], Record], line: memoryview) -> Record:
    """Python's json module writes NaN for a missing number. Take that, and Infinity, for null."""
    try:
        return decode(line)
    except msgspec.DecodeError:
        return decode(memoryview(_NOT_A_NUMBER.sub(lambda found: found[1] or b"null", line)))


def decode_lines(piece: Piece, decode: Callable[[memoryview], Record]) -> tuple[list[Record], Array, Array]:
    """Return the records, their lines, and the lines that are neither readable nor blank."""
    view = piece.data.data
    records, lines, unreadable = [], [], []
    for line, (start, stop) in enumerate(zip(piece.starts.tolist(), piece.stops.tolist(), strict=False)):
        try:
            records.append(leniently(decode, view[start:stop]))
            lines.append(line)
        except (msgspec.DecodeError, RecursionError):
            if bytes(view[start:stop]).strip():
                unreadable.append(line)
    return records, np.array(lines, np.int64), np.array(unreadable, np.int64)


def parse_objects(piece: Piece) -> Parsed:
    """A row for each line, and a column for each key that occurs. Nested values become JSON text."""
    keys: tuple[str, ...] = ()
    decode_known = _decoder(keys).decode

    def decode(line: memoryview) -> Any:
        nonlocal keys, decode_known
        try:
            return decode_known(line)
        except msgspec.ValidationError:
            more = tuple(dict.fromkeys([*keys, *KEYS.decode(line)]))
            if len(more) > _MOST_KEYS or any(_UNUSABLE_KEY.search(key) for key in more):
                raise
            keys = more
            decode_known = _decoder(keys).decode
            return decode_known(line)

    with suppress(msgspec.DecodeError, RecursionError):  # most pieces have no key that their first line lacks
        decode(piece.data.data[: piece.stops[0]])
        records = _decoder(keys).decode_lines(piece.data.data)
        if len(records) == len(piece.stops):
            return Parsed(_table(keys, records), np.arange(len(records)), np.empty(0, np.int64))
    records, lines, unreadable = decode_lines(piece, decode)
    return Parsed(_table(keys, records), lines, unreadable)


def column_of(name: str, values: list[Any]) -> pl.Series:
    """Values of one plain type keep it. Any other mix becomes text: strings as they are, the rest as JSON."""
    kinds = set(map(type, values)) - {type(None)}
    for allowed, kind in (({str}, pl.String), ({bool}, pl.Boolean), ({int}, pl.Int64), ({int, float}, pl.Float64)):
        if kinds and kinds <= allowed:
            try:
                return pl.Series(name, values, kind, strict=kind != pl.Float64)
            except (OverflowError, TypeError):  # an integer of more than 64 bits
                break
    texts = [value if value is None or isinstance(value, str) else encode(value) for value in values]
    return pl.Series(name, texts, pl.String if kinds else pl.Null)


def encode(value: Any) -> str:
    return msgspec.json.encode(
        value, enc_hook=lambda other: other.tolist() if hasattr(other, "tolist") else str(other)
    ).decode()


@lru_cache(maxsize=64)
def _decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Decoding into a struct is several times quicker than into a dict."""
    names = {f"field{at}": key for at, key in enumerate(keys)}
    fields = [
        (field, msgspec.Raw, _NULL) if key in JSON_COLUMNS else (field, Any, None) for field, key in names.items()
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False))


def _table(keys: tuple[str, ...], records: list[Any]) -> pl.DataFrame:
    return pl.DataFrame([_column(key, records, f"field{at}") for at, key in enumerate(keys)])


def _column(key: str, records: list[Any], field: str) -> pl.Series:
    try:
        values = list(map(attrgetter(field), records))
    except AttributeError:  # the key first came after some records
        values = [getattr(record, field, _NULL if key in JSON_COLUMNS else None) for record in records]
    if key in JSON_COLUMNS:
        return pl.Series(key, list(map(bytes, values)), pl.Binary).cast(pl.String).replace("null", None)
    return column_of(key, values)
