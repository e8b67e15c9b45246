"""One file of a log, as the plain bytes that were written to it."""

import os
import time
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from goalseg.logs.inputs import DAMAGE, decompressing

HEAD = 64 << 10
WINDOW = 1 << 10
UNKNOWN = 1 << 62  # the length of a compressed file, until its end is reached


class LogFile:
    """`head`, `length` and `ending` are as they were when it was opened, or last refreshed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_damaged = False
        self._raw = path.open("rb")
        self._step = decompressing(self._raw)
        self.is_compressed = self._step is not None
        self._buffer, self._at = bytearray(), 0  # the decompressed bytes at hand, and where they begin
        self.length, self._hole = UNKNOWN, 0
        self._hole = self._leading_zeros()
        self.refresh()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._raw.close()

    def refresh(self) -> None:
        self.status = os.fstat(self._raw.fileno())
        if not self.is_compressed:
            self.length = max(self.status.st_size - self._hole, 0)
        self.head = self.read(0, min(HEAD, self.length))
        self.ending = self.before(self.known_length)
        vars(self).pop("checksums", None)

    @property
    def known_length(self) -> int:
        return len(self.head) if self.is_compressed else self.length

    @property
    def age(self) -> float:
        """Seconds since it was written to."""
        return time.time() - self.status.st_mtime

    @property
    def opening(self) -> int:
        """The checksum of its first line, or 0 until that is whole. It tells most files apart at once."""
        return zlib.crc32(self.head[: self.head.find(b"\n") + 1])

    @cached_property
    def checksums(self) -> dict[int, int]:
        """Of its first n bytes, for each n at which a line of the head ends."""
        found, size, checksum = {}, 0, 0
        for line in self.head.splitlines(keepends=True):
            size, checksum = size + len(line), zlib.crc32(line, checksum)
            found[size] = checksum
        return found

    def has_kept_its_head(self) -> bool:
        """If not, it was truncated while it was being read."""
        return self.is_compressed or self.read(0, len(self.head)) == self.head

    def before(self, offset: int) -> bytes:
        """The last bytes up to an offset."""
        return self.read(max(offset - WINDOW, 0), min(offset, WINDOW))

    def read(self, offset: int, size: int) -> bytes:
        return self._read(self._hole + offset, size)

    def _read(self, start: int, size: int) -> bytes:
        if not self.is_compressed:
            return os.pread(self._raw.fileno(), size, start)
        if start < self._at:
            self._raw = os.fdopen(self._rewound(), "rb")
            self._step, self._buffer, self._at = decompressing(self._raw), bytearray(), 0
        while True:
            dropped = min(max(start - WINDOW - self._at, 0), len(self._buffer))
            del self._buffer[:dropped]
            self._at += dropped
            if self._at + len(self._buffer) >= start + size or not self._decompress_more():
                return bytes(self._buffer[start - self._at : start - self._at + size])

    def _rewound(self) -> int:
        """A second descriptor, since a decompressor may close its file when it is dropped."""
        descriptor = os.dup(self._raw.fileno())
        self._raw.close()
        os.lseek(descriptor, 0, os.SEEK_SET)
        return descriptor

    def _decompress_more(self) -> bool:
        try:
            more = self._step() if self._step else b""
        except DAMAGE:
            more, self.is_damaged = b"", True
        self._buffer += more
        if not more:
            self.length = self._at + len(self._buffer) - self._hole
        return bool(more)

    def _leading_zeros(self) -> int:
        """A writer that does not append goes on at its old offset after a truncation, which leaves a hole."""
        at = 0
        if not self.is_compressed:
            with suppress(OSError):
                at = os.lseek(self._raw.fileno(), 0, os.SEEK_DATA)
        while (block := self._read(at, WINDOW * 8)) and not block.lstrip(b"\0"):
            at += len(block)
        at += len(block) - len(block.lstrip(b"\0"))
        self.length -= at * (self.length != UNKNOWN)
        return at
