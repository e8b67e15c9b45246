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
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from goalseg.errors import InputError
from goalseg.files import list_folder
from goalseg.logs.account import Account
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
BAD_BYTES = "bytes that are not UTF-8 are shown by their codes, first in line {line}; convert it to UTF-8."


def _mark_bytes(error: Any) -> tuple[str, int]:
    return "".join(f"\ufffd{byte:02x}" for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARK_BYTES, _mark_bytes)


class DamagedError(InputError):
    """Its `line` is the first that is lost."""

    def count_in(self, account: Account) -> None:
        account.count(1, str(self.file), self.line, "Compressed files that are damaged or cut short, read up to there")


class ArrowStream(Protocol):
    """As pandas frames, Arrow tables and DuckDB relations are."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Input = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | ArrowStream
Inputs = Input | Sequence[Input]


def files_in(folder: Path) -> list[Path]:
    """As `list_folder`, where there has to be one."""
    files = list_folder(folder).inputs
    if not files:
        raise InputError("the folder has no files to read", folder)
    return files


def name_of(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def read_chunks(path: str, chunk_size: int | None = None) -> Iterator[bytes]:
    """A file's bytes, decompressed if need be. A damaged one gives its whole lines, and then a DamagedError."""
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(Path(path).open("rb"))
            if not hasattr(file, "peek"):
                file = io.BufferedReader(file)
            if read := decompressing(file):
                yield from _decompressed(read, name_of(path), chunk_size or CHUNK_SIZE)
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


def _decompressed(read: Callable[[], bytes], name: str, chunk_size: int) -> Iterator[bytes]:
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
        if is_damaged:
            raise DamagedError("the compressed data is damaged or cut short", name, lines + 1)
        if size < chunk_size:
            return
