"""Lines of JSON as columns. Types are taken value by value, never guessed from a sample."""

from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl

from goalseg.logs.line_format import Parsed, Piece
from goalseg.logs.options import JSON_COLUMNS

_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeError)
_NULL = msgspec.Raw(b"null")
_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def parse_json_lines(piece: Piece, keys: Sequence[str] | None = None) -> Parsed:
    """An entry for each object, with the given keys or all that occur. Nested values become JSON text."""
    view = memoryview(piece.data)
    wanted = tuple(keys or ())
    decode = _decoder(wanted, keys is None).decode
    records, lines, unreadable = [], [], []
    for line, (start, stop) in enumerate(zip(piece.starts.tolist(), piece.stops.tolist(), strict=False)):
        try:
            records.append(decode(view[start:stop]))
        except _ERRORS:
            text = bytes(view[start:stop])
            try:
                wanted = tuple(dict.fromkeys([*wanted, *_KEYS.decode(text)])) if keys is None else wanted
                decode = _decoder(wanted, keys is None).decode
                records.append(decode(text))
            except _ERRORS:
                unreadable += [line] * bool(text.strip())
                continue
        lines.append(line)
    columns = [_column(key, records, f"field{index}") for index, key in enumerate(wanted)]
    return Parsed(pl.DataFrame(columns), np.array(lines, np.int64), np.array(unreadable, np.int64))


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
def _decoder(keys: tuple[str, ...], only_these: bool) -> msgspec.json.Decoder[Any]:
    fields = [
        (f"field{index}", *((msgspec.Raw, _NULL) if key in JSON_COLUMNS else (Any, None)))
        for index, key in enumerate(keys)
    ]
    names = {f"field{index}": key for index, key in enumerate(keys)}
    return msgspec.json.Decoder(
        msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=only_these, gc=False)
    )


def _column(key: str, records: list[Any], field: str) -> pl.Series:
    try:
        values = list(map(attrgetter(field), records))
    except AttributeError:  # the key first came after some records
        values = [getattr(record, field, _NULL if key in JSON_COLUMNS else None) for record in records]
    if key in JSON_COLUMNS:
        return pl.Series(key, list(map(bytes, values)), pl.Binary).cast(pl.String).replace("null", None)
    return column_of(key, values)
