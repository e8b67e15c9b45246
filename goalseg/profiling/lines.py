"""A text file as numbered lines."""

import io
from collections.abc import Iterator

from goalseg.files import text_of
from goalseg.logs.inputs import name_of, read_chunks


def text_lines(path: str) -> Iterator[tuple[int, str]]:
    texts = (text_of(block, name_of(path)) for block in _whole_lines(read_chunks(path)))
    # Files that were joined have a byte order mark where each began.
    return enumerate((line.lstrip("\ufeff") for text in texts for line in io.StringIO(text, newline=None)), 1)


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        whole, newline, rest = (rest + chunk).rpartition(b"\n")
        yield whole + newline
    yield rest
