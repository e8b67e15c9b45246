"""Many strings in one buffer: the form in which kernels read and write text."""

from collections.abc import Sequence
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
import pyarrow as pa

from goalseg.compiled import Array


class Texts(NamedTuple):
    """Text i is the UTF-8 in `data[offsets[i]:offsets[i + 1]]`."""

    data: Array  # uint8, read-only, so that every caller shares one compiled kernel
    offsets: Array  # int64

    def text(self, index: int) -> str:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes().decode(errors="replace")


def pack(strings: Sequence[str]) -> Texts:
    """Pack a few Python strings."""
    encoded = [string.encode(errors="replace") for string in strings]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int64)
    return Texts(np.frombuffer(b"".join(encoded), np.uint8), offsets)


def from_series(series: pl.Series) -> Texts:
    """Pack a Polars string column. A null becomes the empty text."""
    filled = series.fill_null("") if series.has_nulls() else series
    array = filled.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offsets, data = array.buffers()
    text_bytes = np.frombuffer(data, np.uint8)
    text_bytes.flags.writeable = False
    return Texts(text_bytes, np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1].copy())


def to_series(texts: Texts, present: Array | None = None) -> pl.Series:
    """Unpack into a Polars string column, null where not `present`. The bytes must be valid UTF-8."""
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [validity, pa.py_buffer(texts.offsets), pa.py_buffer(texts.data)]
    array = pa.Array.from_buffers(pa.large_string(), len(texts.offsets) - 1, buffers)
    # Given the array itself, Polars would import pyarrow.compute, which is slow.
    return pl.Series(cast(Any, SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__)))
