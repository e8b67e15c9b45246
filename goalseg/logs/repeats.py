"""Leaving out the queries that an earlier input has too."""

import tempfile
import weakref
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import MULTIPLIER, Array
from goalseg.distinct import distinct_values
from goalseg.logs.account import Account
from goalseg.logs.context import text_column
from goalseg.logs.formats import DESTINATIONS
from goalseg.logs.overlaps import ROW, SKEW, also_written, is_paired, pair_up
from goalseg.logs.rotations import Member
from goalseg.logs.spool import reporting_failure

_COMPARED = ("time", "duration_ms", "sql", "session", "id", "params", "user", "source", "rows")
_QUIET = 3_600_000_000  # microseconds within which an earlier stamp is looked for
_IN_MEMORY = 32 << 20  # bytes of rows; more go to a temporary file


class _Part(NamedTuple):
    first: int  # time
    last: int
    offset: int
    size: int


@dataclass(eq=False)
class _Input:
    member: Member
    server_format: str | None
    layout: str  # details are compared only between inputs that have the same
    parts: list[_Part] = field(default_factory=list)
    paired: dict[_Part, Array] = field(default_factory=dict)  # its rows that the current input has repeated


class Repeats:
    """Keeps a few bytes of each query. Only those of a time that a later batch covers are looked at again."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._inputs: dict[int, _Input] = {}
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def begin(self, member: Member) -> None:
        self._inputs.pop(member.number, None)
        for earlier in self._inputs.values():
            earlier.paired.clear()

    def drop(
        self, batch: pl.DataFrame, member: Member, server_format: str | None
    ) -> tuple[pl.DataFrame, Member | None]:
        """Return the batch's new queries, and an input that has any others."""
        details = ["session"] if server_format else [name for name in batch.columns if name not in _COMPARED]
        current = _Input(member, server_format, server_format or str(batch[details].schema))
        rows, repeated, original = _rows(batch, details, server_format), np.zeros(len(batch), bool), None
        unstamped = (batch["time"].is_not_null().arg_max() or 0) if server_format and "time" in batch else 0
        for earlier in self._inputs.values():
            if earlier.member is not member and len(found := self._find(rows, unstamped, current, earlier)):
                repeated[found], original = True, original or earlier.member
        with reporting_failure():
            part = _Part(rows["start"].min(), rows["end"].max(), self._file.seek(0, 2), len(rows))
            self._file.write(rows.tobytes())
        self._inputs.setdefault(member.number, current).parts.append(part)
        if original is None:
            return batch, None
        self._uncount(batch.filter(repeated), member, original)
        new = batch.filter(~repeated)
        return new.select(column for column in new if column.count()), original

    def _find(self, new: Array, unstamped: int, current: _Input, earlier: _Input) -> Array:
        """Which of the new rows the earlier input has. The first may be `unstamped`: MariaDB stamps a second once."""
        first, last = new["start"].min() - (_QUIET if unstamped else SKEW), new["end"].max() + SKEW
        parts = [part for part in earlier.parts if part.first <= last and first <= part.last]
        if not parts or not (new["end"].any() or current.member.plain_path == earlier.member.plain_path):
            return np.empty(0, np.int64)
        is_known = any(paired.any() for paired in earlier.paired.values())
        candidates, places = [], []
        for part in parts:
            self._file.seek(part.offset)
            rows = np.frombuffer(self._file.read(part.size * ROW.itemsize), ROW)
            is_free = ~earlier.paired.setdefault(part, np.zeros(part.size, bool))
            places.append(np.flatnonzero(is_free & (rows["start"] <= last) & (rows["end"] >= first)))
            candidates.append(rows[places[-1]])
        old = np.concatenate(candidates)
        if _are_destinations(current, earlier):
            return also_written(new, old)
        if unstamped and len(before := old["end"][old["end"] < new["end"][unstamped]]):
            new = new.copy()
            new["start"][:unstamped] = new["end"][:unstamped] = before.max()
        if current.layout != earlier.layout:
            old["detail"] = 0
        elif current.member.log == earlier.member.log and current.layout.startswith("mysql"):
            old["source"] = 0  # the new rows have those that their sessions had at the earlier file's end
        covered = min(part.first for part in earlier.parts), max(part.last for part in earlier.parts)
        partners = pair_up(new, old, covered, (current.server_format, earlier.server_format), is_known)
        taken = is_paired(len(old), partners)
        if current.server_format == earlier.server_format is not None and taken.any():
            taken[: taken.argmax()] = True  # what came before the overlap is not in it
        for part, own in zip(parts, places, strict=True):
            earlier.paired[part][own], taken = taken[: len(own)], taken[len(own) :]
        return np.flatnonzero(partners >= 0)

    def _uncount(self, repeated: pl.DataFrame, member: Member, original: Member) -> None:
        account = self._account
        is_masked = pl.any_horizontal(pl.col(pl.String).str.contains("<secret ", literal=True))
        account.read -= len(repeated)
        account.failed -= text_column(repeated, "error").count()
        account.masked -= min(repeated.select(is_masked.sum()).item(), account.masked)
        account.count(
            len(repeated), f"{member.name}, also in {original.name}", None, "Queries given twice, counted once"
        )


def _are_destinations(one: _Input, other: _Input) -> bool:
    """PostgreSQL names them alike but for the extension, and rotates each by its own size."""
    kinds = {one.server_format, other.server_format}
    return one.member.log == other.member.log and len(kinds) == 2 and kinds <= set(DESTINATIONS)


def _rows(batch: pl.DataFrame, details: list[str], server_format: str | None) -> Array:
    rows = np.zeros(len(batch), ROW)
    if "time" in batch:
        rows["start"] = batch["time"].to_physical().forward_fill().backward_fill().fill_null(0).to_numpy()
    rows["end"] = rows["start"]
    if "duration_ms" in batch:
        lengths = (batch["duration_ms"] * 1000).round().cast(pl.Int64, strict=False)
        rows["end"] += lengths.clip(0).fill_null(0).to_numpy() * (rows["start"] != 0)
        rows["ms"] = _hashes(lengths)
    sessions = text_column(batch, "session")
    rows["asked"] = batch["sql"].hash().to_numpy() + MULTIPLIER * _hashes(
        _processes(sessions) if server_format else sessions
    )
    for name in {"id", "params", "user", "source"} & set(batch.columns):
        rows[name] = _hashes(batch[name])
    if details := [name for name in details if name in batch]:
        rows["detail"] = _hashes(batch[details].to_struct())
    return rows


def _hashes(column: pl.Series) -> Array:
    hashes: Array = (column.hash().to_numpy() >> np.uint64(32) | np.uint64(1)) * column.is_not_null().to_numpy()
    return hashes


def _processes(sessions: pl.Series) -> pl.Series:
    """PostgreSQL's plain log names a session by its process, and csvlog by its start and its process, in hex."""
    firsts, numbers = distinct_values(sessions)
    names = sessions[firsts].str.replace("^.*:", "")
    in_hex = names.str.extract(r"^[0-9a-f]+\.([0-9a-f]+)$").str.to_integer(base=16, strict=False)
    return in_hex.cast(pl.String).fill_null(names)[numbers]
