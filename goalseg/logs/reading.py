"""Reading files, folders and frames into tables of queries."""

import os
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from goalseg.errors import InputError, NoQueriesError
from goalseg.files import list_folder, listed, paths_among
from goalseg.logs.account import Account
from goalseg.logs.context import Context
from goalseg.logs.finishing import in_order
from goalseg.logs.inputs import Input, Inputs, files_in
from goalseg.logs.line_reader import ReaderState
from goalseg.logs.options import ReadOptions
from goalseg.logs.repeats import Repeats
from goalseg.logs.rotations import Member, arrange
from goalseg.logs.secrets.layouts import TableColumns
from goalseg.logs.secrets.masking import Secrets
from goalseg.logs.sources import Source
from goalseg.logs.spool import Spool

_DEFAULTS = ReadOptions()
_JITTER_MS = 50  # by which one server's stamps may step back


@dataclass(frozen=True)
class Log:
    parts: Spool
    account: Account
    tables: TableColumns = field(default_factory=TableColumns)  # where their secrets go, as far as the log shows

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.parts.whole()


def read_log(inputs: Inputs, options: ReadOptions = _DEFAULTS) -> Log:
    """Read paths, folders, `-` and frames into one table: rows in file order, files in the order given.

    A server's rotated files come oldest first, and a query that several inputs have comes once.
    """
    account, secrets = Account(), Secrets()
    only_files = len(paths_among(inputs)) == len(listed(inputs))  # a frame is held anyway
    return Log(Spool(read_batches(inputs, options, account, secrets), may_spill=only_files), account, secrets.tables)


def read_batches(
    inputs: Inputs, options: ReadOptions, account: Account, secrets: Secrets | None = None
) -> Iterator[pl.DataFrame]:
    """Read as `read_log` does, in bounded memory. No batch is empty, and each has only the columns that it fills."""
    all_given, secrets = listed(inputs), secrets or Secrets()
    if not all_given:
        raise InputError("no log to read")
    groups = [_members(given, account) for given in all_given]
    members = arrange([member for group in groups for member in group], options, account)
    in_folders = {path for group in groups if len(group) > 1 for path in paths_among(group)}
    if len(members) == 1:
        yield from Source(members[0], Context(members[0].name, options, account), secrets, None, {}).batches()
        return
    run, skipped = _Run(options, account, secrets, members), dict[str | None, NoQueriesError]()
    for member in members:
        source = run.open(member)
        try:
            yield from run.read(source)
        except NoQueriesError as error:
            if member.path not in in_folders and not source.is_damaged and not run.has_kin(member):
                raise
            skipped[member.path] = error
            account.note(f"Skipped {error}.")
    for given, group in zip(all_given, groups, strict=True):
        if len(group) > 1 and skipped.keys() >= set(paths := paths_among(group)):
            raise InputError(f"no file in the folder has queries. Skipped {skipped[paths[-1]]}.", given)
    if len(skipped) == len(members):
        raise skipped.popitem()[1]


def _members(given: Input, account: Account) -> Sequence[Input]:
    if isinstance(given, str | os.PathLike) and given != "-" and Path(given).is_dir():
        for path in list_folder(Path(given)).labelled:
            account.note(f"Skipped {path}: it is an output of goalseg segment. Name it to have it read.")
        return files_in(given)
    return [given]


class _Ending(NamedTuple):
    """Of a server's file, for the next one to go on from."""

    member: Member
    state: ReaderState
    time: datetime | None


class _Run:
    """What is known across the inputs of one run."""

    def __init__(self, options: ReadOptions, account: Account, secrets: Secrets, members: list[Member]) -> None:
        self._options, self._account, self._secrets = options, account, secrets
        self._members = members
        self._repeats = Repeats(account)
        self._endings: dict[tuple[int, str], _Ending] = {}
        self._spans: dict[str, str] = {}
        # They go before sessions, since two servers can number theirs alike.
        are_several = len({member.log for member in members}) > 1
        self._prefixes = {member.number: f"{member.log}:" if are_several else "" for member in members}

    def has_kin(self, member: Member) -> bool:
        return any(other.log == member.log and other is not member for other in self._members)

    def open(self, member: Member) -> Source:
        ending = self._endings.get((member.log, member.extension))
        if ending:
            self._prefixes[member.number] = self._prefixes[ending.member.number]
        context = Context(member.name, self._options, self._account)
        return Source(member, context, self._secrets, ending and ending.state, self._spans)

    def read(self, source: Source) -> Iterator[pl.DataFrame]:
        account, member, series = self._account, source.member, (source.member.log, source.member.extension)
        ending = self._endings.get(series)
        before, truncated = deepcopy(account) if ending else account, account.truncated
        latest = ending.time if ending else None
        self._repeats.begin(member)
        try:
            for number, batch in enumerate(source.batches()):
                timed = _with_time(batch, latest) if source.continues else batch
                new, original = self._repeats.drop(batch if "time" in batch else timed, member, source.server_format)
                if number == 0 and original:
                    self._prefixes[member.number] = self._prefixes[original.number]
                elif number == 0 and source.continues and _is_another_server(batch, source, latest):
                    vars(account).update(vars(before))
                    del self._endings[series]
                    self._prefixes[member.number] = f"{member.number}:"
                    yield from self.read(self.open(member))
                    return
                account.truncated = truncated = account.truncated if len(new) else truncated
                if len(new):
                    yield self._with_prefix(_with_time(new, latest) if source.continues else new, source)
                latest = timed["time"][-1] if "time" in timed else None
        except NoQueriesError:
            self._keep(source, latest)  # it may say who connected
            raise
        self._keep(source, latest)

    def _with_prefix(self, batch: pl.DataFrame, source: Source) -> pl.DataFrame:
        prefix = self._prefixes[source.member.number]
        if not (prefix and source.server_format and "session" in batch):
            return batch
        return batch.with_columns(session=prefix + pl.col("session"))

    def _keep(self, source: Source, latest: datetime | None) -> None:
        member, self._spans = source.member, source.spans
        if source.server_format and source.reader:
            self._endings[member.log, member.extension] = _Ending(member, source.reader.state(), latest)


def _with_time(batch: pl.DataFrame, latest: datetime | None) -> pl.DataFrame:
    """MariaDB stamps each second once, so a file may begin in the one that the last file ended in."""
    if latest is None:
        return batch
    return in_order(batch.with_columns(time=pl.col("time").fill_null(latest) if "time" in batch else pl.lit(latest)))


def _is_another_server(first: pl.DataFrame, source: Source, latest: datetime | None) -> bool:
    """A file that begins before the last one ends, with other queries, is no rotation of it, whatever its name."""
    if latest is None or "time" not in first or source.server_format == "mysql-audit":
        return False  # Aurora writes several audit files at once
    row = first.row(first["time"].is_not_null().arg_max() or 0, named=True)
    jitter = _JITTER_MS if row["time"].microsecond else 1000  # a stamp may be cut to its second
    return bool((latest - row["time"]) / timedelta(milliseconds=1) > (row.get("duration_ms") or 0) + jitter)
