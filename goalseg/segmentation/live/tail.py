"""Bytes as they come: from standard input, or from a log that grows, is rotated or is truncated."""

import glob
import os
import select
import stat
import sys
import time
import zlib
from enum import Enum
from pathlib import Path
from typing import BinaryIO

import msgspec

from goalseg.errors import InputError
from goalseg.logs.inputs import STANDARD_INPUT, files_in, read_chunks

CHUNK = 4 << 20
PAUSE = 0.1  # seconds without input after which what has come is taken to be whole
_HEAD = 1024
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


class Signal(Enum):
    PAUSE = "no input for now"
    ROTATED = "a new file begins"
    END = "no more input"


class Mark(msgspec.Struct, frozen=True):
    """Tells a file again, whatever it is called by then, by the checksum of its first bytes."""

    size: int = 0
    checksum: int = 0

    def fits(self, head: bytes) -> bool:
        return len(head) >= self.size and zlib.crc32(head[: self.size]) == self.checksum


class Tail:
    """`mark` and `offset` say where an earlier run stopped."""

    def __init__(self, name: str, *, follow: bool, mark: Mark, offset: int) -> None:
        self.notes: list[str] = []
        self._name, self._follow = name, follow and name != STANDARD_INPUT
        if self._follow and Path(name).suffix in _COMPRESSED:
            raise InputError("cannot follow a compressed file; leave out --follow", name)
        if not follow and Path(name).is_dir():
            raise InputError("to watch a folder, add --follow", name)
        self._head = b""
        self._path = self._series()[-1] if self._follow else Path(name)
        self._file = sys.stdin.buffer if name == STANDARD_INPUT else self._open(self._path)
        self._is_pipe = not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        self._chunks = read_chunks(name) if not self._is_pipe and not self._follow else None
        self._unread, self._skip = b"", offset
        self._restarts = False
        if offset:
            self._resume(mark)

    @property
    def mark(self) -> Mark:
        return Mark(len(self._head), zlib.crc32(self._head))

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

    def close(self) -> None:
        if self._name != STANDARD_INPUT:
            self._file.close()

    def _next(self) -> bytes | Signal:
        if self._unread:
            data, self._unread = self._unread[:CHUNK], self._unread[CHUNK:]
            return data
        if self._chunks:
            self._unread = next(self._chunks, b"")
            return b"" if self._unread else Signal.END
        return self._read_pipe() if self._is_pipe else self._read_file()

    def _read_pipe(self) -> bytes | Signal:
        """A pipe hands over little at a time, so take all that is ready: large batches are much the cheaper."""
        parts: list[bytes] = []
        size, wait, deadline = 0, PAUSE, time.monotonic() + 2 * PAUSE
        while size < CHUNK and time.monotonic() < deadline and select.select([self._file], [], [], wait)[0]:
            parts.append(os.read(self._file.fileno(), CHUNK))
            if not parts[-1]:
                return b"".join(parts) or Signal.END
            size, wait = size + len(parts[-1]), PAUSE / 20
        return b"".join(parts) or Signal.PAUSE

    def _read_file(self) -> bytes | Signal:
        if not self._is_truncated() and (data := self._file.read(CHUNK)):
            return data
        successor = self._successor()
        time.sleep(PAUSE)  # a writer may still add to a file that was just renamed
        if not self._is_truncated():
            if data := self._file.read(CHUNK):
                return data
            if not successor:
                return Signal.PAUSE
        self._file.close()
        self._path = successor or self._path
        self._file, self._head = self._open(self._path), b""
        return Signal.ROTATED

    def _is_truncated(self) -> bool:
        number = self._file.fileno()
        return os.fstat(number).st_size < self._file.tell() or os.pread(number, len(self._head), 0) != self._head

    def _series(self) -> list[Path]:
        """The files of this log, oldest first: a folder's by name, or else `name.2`, `name.1`, `name`."""
        named = Path(self._name)
        if named.is_dir():
            files = [path for path in files_in(named) if path.suffix not in _COMPRESSED]
            return [path for path in files if path.suffix == files[0].suffix] or [named]
        rotated = [path for path in named.parent.glob(f"{glob.escape(named.name)}[.-]*") if path.name[-1].isdigit()]
        return [*sorted(rotated, key=lambda path: path.stat().st_mtime_ns), named]

    def _successor(self) -> Path | None:
        """The next file, once it has content: until then the writer may not have left this one."""
        try:
            files = [(path, path.stat()) for path in self._series()]
        except FileNotFoundError:  # a rotation is under way
            return None
        current = os.fstat(self._file.fileno())
        own = next((at for at, (_, found) in enumerate(files) if os.path.samestat(found, current)), len(files) - 2)
        return next((path for path, found in files[own + 1 :] if found.st_size), None)

    def _resume(self, mark: Mark) -> None:
        """Go on in the marked file, also if that has since been rotated away."""
        if self._follow and not self._is_pipe:
            for path in reversed(self._series()):
                with self._open(path) as file:
                    head = file.read(_HEAD)
                if mark.fits(head) and path.stat().st_size >= self._skip:
                    self._file.close()
                    self._path, self._file, self._head = path, self._open(path), head[: self._skip]
                    self._file.seek(self._skip)
                    self._skip = 0
                    return
        else:
            while len(self._unread) < mark.size:
                pending, self._unread = self._unread, b""
                data = self._next()
                self._unread = pending + (b"" if isinstance(data, Signal) else data) + self._unread
                if data is Signal.END or not mark.size:
                    break
            if mark.fits(self._unread):
                return
        self.notes.append("The input is not the one that the checkpoint was reading, so it is read from its start.")
        self._skip, self._restarts = 0, True

    @staticmethod
    def _open(path: Path) -> BinaryIO:
        try:
            return path.open("rb", buffering=0)
        except OSError as error:
            raise InputError(f"cannot read: {error.strerror}", path) from None
