"""A text file as numbered lines, however it was saved."""

import codecs
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from goalseg.errors import InputError
from goalseg.logs.inputs import files_in, name_of, read_chunks


def paths_of(given: str | os.PathLike[str]) -> list[str]:
    """The file itself, or the files of a folder."""
    return [str(file) for file in files_in(Path(given))] if Path(given).is_dir() else [os.fspath(given)]


def text_lines(path: str) -> Iterator[tuple[int, str]]:
    """UTF-8, or UTF-16 with its mark. A line that is neither is read as Windows-1252."""
    for number, line in enumerate(_lines(_chunks(path)), 1):
        try:
            yield number, line.decode().lstrip("\ufeff")
        except UnicodeDecodeError:
            yield number, line.decode("cp1252", errors="replace")


def _chunks(path: str) -> Iterator[bytes]:
    chunks = read_chunks(path)
    head = next(chunks, b"")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return (text.encode() for text in codecs.iterdecode(chain([head], chunks), "utf-16", errors="replace"))
    if b"\0" in head[:64]:
        raise InputError("not a text file", name_of(path))
    return chain([head], chunks)


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).splitlines(keepends=True) or [b""]
        yield from whole
    if rest:
        yield rest
