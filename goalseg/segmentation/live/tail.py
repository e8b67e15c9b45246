"""Bytes as they come from an input that is read once from its start: a pipe, or a file that is not followed."""

import logging
import os
import select
import stat
import sys
import time
import zlib
from enum import Enum
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec
import polars as pl

from goalseg.errors import InputError
from goalseg.logs import Account, ReaderState
from goalseg.logs.inputs import STANDARD_INPUT, name_of, read_chunks

CHUNK = 4 << 20
PAUSE = 0.1  # seconds without input after which what has come is taken to be whole
NOT_THE_SAME = "The input is not the one that the checkpoint was reading, so it is read from its start."
_HEAD = 1024


class Signal(Enum):
    PAUSE = "no input for now"
    ROTATED = "another file begins"
    END = "no more input"


class Mark(msgspec.Struct, frozen=True):
    """Tells an input again by the checksum of its first bytes."""

    size: int = 0
    checksum: int = 0

    def fits(self, head: bytes) -> bool:
        return len(head) >= self.size and zlib.crc32(head[: self.size]) == self.checksum


class Tail:
    """`mark` and `offset` say where an earlier run stopped."""

    def __init__(self, name: str, mark: Mark, offset: int, account: Account) -> None:
        self.name, self._head = name_of(name), b""
        self._file = sys.stdin.buffer if name == STANDARD_INPUT else open_log(Path(name))
        is_pipe = not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        self.is_behind = not is_pipe  # whether more was ready than the last read gave
        self._chunks = None if is_pipe else read_chunks(name, on_damage=partial(account.count_damage, self.name))
        self._unread, self._skip = b"", offset
        self._restarts, self._resumed = False, Mark()
        if offset:
            self._resume(mark)
            self._resumed = Mark() if self._restarts else mark

    @property
    def mark(self) -> Mark:
        return Mark(len(self._head), zlib.crc32(self._head)) if self._head else self._resumed

    def read(self) -> bytes | Signal:
        if self._restarts:
            self._restarts = False
            return Signal.ROTATED
        data = self._next()
        if isinstance(data, Signal):
            return data
        self._head += data[: _HEAD - len(self._head)]
        skipped = min(self._skip, len(data))
        self._skip -= skipped
        return data[skipped:]

    def sift(self, queries: pl.DataFrame) -> pl.DataFrame:
        return queries

    def turn(self, state: ReaderState) -> ReaderState:
        return ReaderState(secrets=state.secrets)

    def close(self) -> list[str]:
        if self.name != name_of(STANDARD_INPUT):
            self._file.close()
        return []

    def _next(self) -> bytes | Signal:
        if self._unread:
            data, self._unread = self._unread[:CHUNK], self._unread[CHUNK:]
            return data
        if self._chunks:
            self._unread = next(self._chunks, b"")
            return b"" if self._unread else Signal.END
        return self._read_pipe()

    def _read_pipe(self) -> bytes | Signal:
        """A pipe hands over little at a time, so take all that is ready: large batches are much the cheaper."""
        parts: list[bytes] = []
        size, wait, deadline = 0, PAUSE, time.monotonic() + 2 * PAUSE
        self.is_behind = False
        while not self.is_behind and select.select([self._file], [], [], wait)[0]:
            parts.append(os.read(self._file.fileno(), CHUNK))
            if not parts[-1]:
                return b"".join(parts) or Signal.END
            size, wait = size + len(parts[-1]), PAUSE / 20
            self.is_behind = size >= CHUNK or time.monotonic() >= deadline
        return b"".join(parts) or Signal.PAUSE

    def _resume(self, mark: Mark) -> None:
        while len(self._unread) < mark.size:
            pending, self._unread = self._unread, b""
            data = self._next()
            self._unread = pending + (b"" if isinstance(data, Signal) else data) + self._unread
            if data is Signal.END:
                break
        if not (mark.size and mark.fits(self._unread)):
            logging.getLogger("goalseg").warning(NOT_THE_SAME)
            self._skip, self._restarts = 0, True


def open_log(path: Path) -> BinaryIO:
    try:
        return path.open("rb", buffering=0)
    except OSError as error:
        raise InputError(f"cannot read: {error.strerror}", path) from None
