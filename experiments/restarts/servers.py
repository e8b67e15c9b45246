"""Made-up servers that write numbered queries, and the ways in which their logs are rotated."""

import bz2
import gzip
import json
import lzma
import os
import random
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

NUMBER = re.compile(r"WHERE id = (\d+) ORDER BY a$")  # a query that is cut short does not match
_START = datetime(2025, 1, 6, tzinfo=UTC)
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_BANNER = f"/usr/sbin/mysqld, Version: 8.0.36 ({'a long name ' * 100}). started with:\nTime  Id Command  Argument\n"
COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def _sql(number: int) -> str:
    return f"SELECT a\nFROM t{number % 3}\nWHERE id = {number} ORDER BY a"


def _time(number: int) -> datetime:
    return _START + timedelta(milliseconds=70 * number)


def stderr(number: int) -> str:
    prefix = f"{_time(number):%F %T.%f} UTC [{7 + number % 2}] app@shop "
    text = _sql(number).replace("\n", "\n\t")
    if number % 5 == 0:
        return f"{prefix}ERROR:  deadlock detected\n{prefix}STATEMENT:  {text}\n"
    return f"{prefix}LOG:  statement: {text}\n{prefix}LOG:  duration: 0.100 ms\n"


def csvlog(number: int) -> str:
    start = f'{_time(number):%F %T.%f} UTC,"app","shop",7,"[local]",a.{number % 2},1,"SELECT",,3/4,0,LOG,00000'
    return f'{start},"statement: {_sql(number)}",,,,,,,,,"app"\n'


def general(number: int) -> str:
    return f"{_time(number):%FT%T.%f}Z\t    8 Query\t{_sql(number)}\n"


def json_line(number: int) -> str:
    return json.dumps({"sql": _sql(number), "dialect": "postgres"}) + "\n"


def csv_row(number: int) -> str:
    return f'{_time(number):%FT%T.%f}Z,postgres,"{_sql(number)}"\n'


# For each of a server's destinations: its files' suffix, what they begin with, and a query's record.
SERVERS: dict[str, list[tuple[str, str, Callable[[int], str]]]] = {
    "stderr": [(".log", "", stderr)],
    "stderr and csvlog": [(".csv", "", csvlog), (".log", "", stderr)],
    "csvlog and a stub": [
        (".log", f"{_START:%F %T} UTC [1] LOG:  ending log output to stderr\n", lambda _: ""),
        (".csv", "", csvlog),
    ],
    "general": [(".log", _BANNER, general)],
    "JSON without times": [(".jsonl", "", json_line)],
    "CSV": [(".csv", "time,dialect,sql\n", csv_row)],
}
KEEPING_THE_NAME = ("numbered", "copied", "copied, not appending", "dated", "moved away")
ROTATIONS = (*KEEPING_THE_NAME, "new names", "weekdays", "weekdays, appending")


class Destination:
    """One series of files. No rotation destroys anything: a file whose name is needed again is compressed first."""

    def __init__(self, folder: Path, suffix: str, banner: str, record: Callable[[int], str], rotation: str) -> None:
        self._folder, self._suffix, self._banner, self._record = folder, suffix, banner, record
        self._rotation, self._turn = rotation, 0
        self._old: list[Path] = []  # newest last
        self._unwritten = b""
        self.path = self._live_path()
        self._file = self._begin()

    def write(self, numbers: range, *, hold_back: int = 0) -> None:
        """`hold_back` bytes stay in its buffer until the next call."""
        data = self._unwritten + "".join(map(self._record, numbers)).encode()
        cut = max(len(data) - hold_back, 0)
        cut += data[cut - 1 : cut] == b"\n" and cut < len(data)  # a pause after a whole line would end a record
        self._file.write(data[:cut])
        self._unwritten = data[cut:]

    def rotate(self, late: range, between: Callable[[], None]) -> None:
        """`late` are written before the server learns of it. `between` is called wherever the steps may be apart."""
        self.write(range(0))
        self._turn += 1
        if self._rotation.startswith("copied"):
            self.write(late)
            data, copy = self.path.read_bytes(), self._free_first_number(between)
            _write_in_parts(copy, data, between)
            os.truncate(self.path, 0)
            self._old.append(copy)
            self._file.write(self._banner.encode())
            return
        if self._rotation in KEEPING_THE_NAME:
            self.path = self.path.rename(self._rotated_path(between))
            between()
        self.write(late)
        self.close()
        self._old.append(self.path)
        self.path = self._live_path()
        if self.path in self._old:
            self._old.remove(self.path)
            if self._rotation == "weekdays":
                archive = self.path.with_name(f"week{self._turn}-{self.path.name}.gz")
                _write_in_parts(archive, gzip.compress(self.path.read_bytes()), between)
                os.truncate(self.path, 0)
        self._file = self._begin()

    def compress(self, chance: random.Random, between: Callable[[], None]) -> None:
        """One of the old files, keeping its time or not."""
        plain = [at for at, path in enumerate(self._old) if path.suffix not in COMPRESSORS]
        if plain and not self._rotation.startswith("weekdays"):
            at, suffix = chance.choice(plain), chance.choice(list(COMPRESSORS))
            old = self._old[at]
            self._old[at], status = old.with_name(old.name + suffix), old.stat()
            _write_in_parts(self._old[at], COMPRESSORS[suffix](old.read_bytes()), between)
            if chance.random() < 0.5:
                os.utime(self._old[at], ns=(status.st_atime_ns, status.st_mtime_ns))
            old.unlink()

    def close(self) -> None:
        self._file.close()

    def _begin(self) -> BinaryIO:
        file = self.path.open("wb" if self._rotation == "copied, not appending" else "ab", buffering=0)
        file.write(b"" if file.tell() else self._banner.encode())
        return file

    def _live_path(self) -> Path:
        if self._rotation in KEEPING_THE_NAME:
            return self._folder / f"app{self._suffix}"
        stem = f"{self._turn * 7919 % 1000}" if self._rotation == "new names" else _DAYS[self._turn % len(_DAYS)]
        return self._folder / f"app-{stem}{self._suffix}"

    def _rotated_path(self, between: Callable[[], None]) -> Path:
        if self._rotation == "numbered":
            return self._free_first_number(between)
        if self._rotation == "dated":
            return self.path.with_name(f"{self.path.name}-{_START + timedelta(days=self._turn):%Y%m%d}")
        (self._folder / "attic").mkdir(exist_ok=True)
        return self._folder / "attic" / f"part{self._turn}{self._suffix}.txt"

    def _free_first_number(self, between: Callable[[], None]) -> Path:
        for at, path in enumerate(self._old):
            suffix = path.suffix if path.suffix in COMPRESSORS else ""
            self._old[at] = path.rename(path.with_name(f"{self.path.name}.{len(self._old) - at + 1}{suffix}"))
        between()
        return self.path.with_name(f"{self.path.name}.1")


def _write_in_parts(path: Path, data: bytes, between: Callable[[], None]) -> None:
    with path.open("wb", buffering=0) as file:
        for part in (data[: len(data) // 2], data[len(data) // 2 :]):
            file.write(part)
            between()
