"""From what a user names to streams of plain bytes."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from goalseg.errors import InputError
from goalseg.files import list_folder, paths_among
from goalseg.logs.line_format import count_newlines

CHUNK_SIZE = 16 << 20
STANDARD_INPUT = "-"
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)  # what reading a compressed file can raise
COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zst)$", re.IGNORECASE)
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(_in_steps(file), "zstd"),
}
_STEP, _ZSTD_STEP = 64 << 10, 4 << 10
# A byte order mark, or ASCII with a zero in every other byte.
_WIDE_TEXT = re.compile(rb"\xff\xfe|(?:\0\0)?\xfe\xff|\0{0,3}(?:[\t-~]\0(?:\0\0)?){3}")
_MARK_BYTES = "goalseg.mark"
DAMAGED = "the compressed data is damaged or cut short"
BAD_BYTES = "bytes that are not UTF-8 are shown by their codes, first in line {line}; convert it to UTF-8."


def _mark_bytes(error: Any) -> tuple[str, int]:
    return "".join(f"\ufffd{byte:02x}" for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARK_BYTES, _mark_bytes)


class ArrowStream(Protocol):
    """As pandas frames, Arrow tables and DuckDB relations are."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Input = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | ArrowStream
Inputs = Input | Sequence[Input]


def files_in(given: str | os.PathLike[str]) -> list[str]:
    """The files of a folder or of a pattern, or else the file itself."""
    if os.fspath(given) == STANDARD_INPUT or not Path(given).is_dir():
        return paths_among(given)
    if files := list_folder(Path(given)).inputs:
        return list(map(str, files))
    raise InputError("the folder has no files to read", given)


def name_of(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def read_chunks(
    path: str, chunk_size: int | None = None, on_damage: Callable[[int], None] | None = None
) -> Iterator[bytes]:
    """A file's bytes, decompressed if need be.

    A damaged one gives its whole lines. The first that is lost goes to `on_damage`, or else into an error.
    """
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(Path(path).open("rb"))
            if not hasattr(file, "peek"):
                file = io.BufferedReader(file)
            if read := decompressing(file):
                if lost := (yield from _decompressed(read, chunk_size or CHUNK_SIZE)):
                    if on_damage is None:
                        raise InputError(DAMAGED, name_of(path), lost)
                    on_damage(lost)
                return
            while chunk := file.read(chunk_size or CHUNK_SIZE):
                yield chunk
    except OSError as error:
        raise InputError(f"cannot read: {error.strerror}", name_of(path)) from None


def as_text(data: bytes | memoryview) -> str:
    """Each byte that is not UTF-8 becomes U+FFFD and its two hex digits: distinct, and harmless in SQL and JSON."""
    return str(data, "utf-8", _MARK_BYTES)


def refuse_wide_text(head: bytes, name: str) -> None:
    if _WIDE_TEXT.match(head):
        raise InputError("this is UTF-16 or UTF-32, not UTF-8; save it as UTF-8", name)


def _in_steps(file: Any) -> Any:
    """Given much at once, Arrow decodes a megabyte ahead, and loses it to a fault."""
    return SimpleNamespace(read=lambda size: file.read(min(size, _ZSTD_STEP)), closed=False, close=lambda: None)


def decompressing(file: Any) -> Callable[[], bytes] | None:
    """How to read a buffered file, if compressed. A read that fails loses what it had decoded, so each is short."""
    for magic, decompress in _DECOMPRESSORS.items():
        if file.peek(8).startswith(magic):
            file = decompress(file)
            return partial(file.read, _ZSTD_STEP) if isinstance(file, pa.NativeFile) else partial(file.read1, _STEP)
    return None


def _decompressed(read: Callable[[], bytes], chunk_size: int) -> Generator[bytes, None, int]:
    """Return the first line that is lost, or 0."""
    rest, lines = b"", 0
    while True:
        parts, size, is_damaged = [rest], 0, False
        try:
            while size < chunk_size and (part := read()):
                parts.append(part)
                size += len(part)
        except DAMAGE:
            is_damaged = True
        chunk = b"".join(parts)
        end = chunk.rfind(b"\n") + 1
        is_one_line = not end and not lines  # as JSON often is
        if is_one_line or (size < chunk_size and not is_damaged):
            end = len(chunk)
        chunk, rest, lines = chunk[:end], chunk[end:], lines + count_newlines(np.frombuffer(chunk, np.uint8))
        if chunk:
            yield chunk
        if is_damaged or size < chunk_size:
            return lines + 1 if is_damaged else 0
