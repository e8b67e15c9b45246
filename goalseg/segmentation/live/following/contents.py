"""A log's contents are known by their bytes, since a name or an inode may stand for others at any time."""

import os
import zlib

import msgspec
import polars as pl

from goalseg.errors import InputError
from goalseg.logs import LineReader, ReaderState, ReadOptions, formats
from goalseg.segmentation.live.following.log_file import HEAD, LogFile

_LAYOUT = ("separator", "header", "export")  # what a table settles for one file alone


class Content(msgspec.Struct, eq=False, omit_defaults=True):
    """What was written to one file between its creation or truncation and the next. Any number of files may hold it."""

    name: str  # where it was first found
    inode: int
    opening: int = 0  # as in `LogFile`
    checksums: dict[int, int] = {}  # likewise
    size: int = 0  # how much of it has been seen
    ending: int = 0  # the checksum of the last bytes of that
    read: int = 0
    lines: int = 0  # in what was read, as of when it was left
    format: str | None = None  # None until it shows one
    layout: dict[str, str] = {}
    has_times: bool = True
    files: dict[str, int] = {}  # the length that each file holds, by its version
    missed: int = 0  # looks in a row in which no file had all of it
    is_mourned: bool = False

    def shared_with(self, file: LogFile) -> int:
        """How many of its bytes a file holds, as a copy, a part or a continuation. 0 if it holds others."""
        common = min(len(file.head), next(reversed(self.checksums)))
        if common not in self.checksums:
            common = file.head.rfind(b"\n", 0, common) + 1
        if self.checksums.get(common) != (file.checksums.get(common) or zlib.crc32(file.head[:common])):
            return 0
        ending = zlib.crc32(file.before(self.size))
        return file.length if file.length < self.size else self.size * (ending == self.ending)

    def grow(self, file: LogFile, size: int, ending: bytes) -> None:
        """Take note of a file that holds it, and has these bytes before `size`."""
        if size > self.size:
            self.opening = file.opening
            self.checksums, self.size, self.ending = file.checksums, size, zlib.crc32(ending)

    def pass_over(self) -> None:
        """Leave out what it has by now."""
        self.read = max([self.size, *self.files.values()])

    def recognise(self, file: LogFile, options: ReadOptions) -> None:
        """Find its format, if it is a log. A JSON line or a stated format proves nothing until a query is read."""
        head = file.head
        if b"\0" in head[:64]:
            return
        if not (shown := formats.detect(head + b"\n", options)) and len(head) == HEAD:
            head = file.read(0, formats.HEAD_SIZE)
            shown = formats.detect(head, options)
        name = formats.recognise(head, options, ended=True)
        if name and (name in formats.TABLES or name != shown):
            reader = LineReader(options, ReaderState(settled={"format": name}))
            try:
                queries = pl.concat([reader.feed(head), reader.close()], how="diagonal_relaxed")
                if name != shown and not len(queries):
                    return
                self.has_times = "time" in queries
            except InputError:
                if "export" not in reader.state().settled:
                    return  # else it is a log with a bad value, which the real reader will report
            self.layout = {key: value for key, value in reader.state().settled.items() if key in _LAYOUT}
        self.format = name

    def settled(self, earlier: dict[str, str]) -> dict[str, str]:
        """What a reader that goes on in it takes over from one that has read the file before."""
        if self.format is None:
            return earlier
        kept = {key: value for key, value in earlier.items() if key not in _LAYOUT}
        own = {"format": self.format, **(self.layout if self.read else {})}
        return kept | own if earlier.get("format") == self.format else own

    def queries_at(self, file: LogFile, offset: int, options: ReadOptions) -> pl.DataFrame:
        """A few, to tell when they were written."""
        settled = {"format": self.format, **self.layout} if self.format else {}
        reader = LineReader(options, ReaderState(settled=settled))
        try:
            return pl.concat([reader.feed(file.read(offset, HEAD)), reader.flush()], how="diagonal_relaxed")
        except InputError:
            return pl.DataFrame()

    @property
    def is_unread(self) -> bool:
        return any(length > self.read for length in self.files.values())

    @property
    def is_whole(self) -> bool:
        """Whether a file has all that was seen of it."""
        return any(length >= self.size for length in self.files.values())


def version_of(status: os.stat_result) -> str:
    """It stays the same while a file is only renamed."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def times_of(queries: pl.DataFrame) -> list[int]:
    """In microseconds."""
    return queries["time"].dt.epoch("us").drop_nulls().to_list() if "time" in queries else []
