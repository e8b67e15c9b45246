"""A log's bytes as they come, each once, whichever file they are in by then."""

import time
from contextlib import suppress
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from goalseg.logs import ReaderState, ReadOptions
from goalseg.segmentation.live import tail
from goalseg.segmentation.live.following.choosing import Chooser
from goalseg.segmentation.live.following.contents import Content, times_of, version_of
from goalseg.segmentation.live.following.ledger import MISSES, Ledger, LedgerState, logger
from goalseg.segmentation.live.following.log_file import LogFile
from goalseg.segmentation.live.following.names import storable
from goalseg.segmentation.live.tail import Mark, Signal

_PAUSES_IN_A_LINE = 20  # for which a writer may stop in the middle of one
_REST_A_LOOK = 5  # a look at a large folder is followed by this many times as long without one


class Follower:
    """Call `start` or `resume` first. Without `follow`, it ends when all is read."""

    is_behind = True  # what it has given but is not yet taken in, it can give again after a restart

    def __init__(self, log: Path, state: LedgerState, options: ReadOptions, *, follow: bool) -> None:
        self.ledger = Ledger(log.absolute(), state, options)
        self.chooser = Chooser(self.ledger, options)
        self._follow = follow
        self._file: LogFile | None = None
        self._coming: Content | None = None
        self._read_at = self._next_look = 0.0
        self._is_in_a_line = False

    @property
    def mark(self) -> Mark:
        current = self.ledger.current
        return Mark(*next(reversed(current.checksums.items()))) if current else Mark()

    @property
    def name(self) -> str:
        return self.ledger.current.name if self.ledger.current else str(self.ledger.log)

    def start(self) -> None:
        self.ledger.state.log = storable(self.ledger.log)
        self.ledger.look()
        self.chooser.start()

    def resume(self, offset: int) -> None:
        ledger, current = self.ledger, self.ledger.current
        if current:
            current.read = offset
        if ledger.state.log != storable(ledger.log):
            ledger.state.log, ledger.state.patterns = storable(ledger.log), []
            ledger.widen()
            if not (current and current.files):
                logger.warning(tail.NOT_THE_SAME)
                ledger.state.contents = list(ledger.holders)
                ledger.state.has_current, ledger.state.format, ledger.state.clock = False, None, None
                self.chooser.start()

    def read(self) -> bytes | Signal:
        quiet = self._quiet()
        data = self._read_on()
        # A backlog gets its looks too, or a file could come and go unseen.
        if time.monotonic() >= self._next_look + bool(data):
            self._look()
        if data:
            return data
        current = self.ledger.current
        self._coming = self.chooser.next()
        if self._coming and self._coming is current:
            if self._open(current):
                return b""
        elif current and self._file is None and 0 < current.missed < MISSES:
            pass  # it may yet be found
        elif not self._follow or quiet >= tail.PAUSE * (_PAUSES_IN_A_LINE if self._is_in_a_line else 1):
            if self._coming:
                return Signal.ROTATED
            if not self._follow:
                return Signal.END
            time.sleep(tail.PAUSE)
            return Signal.PAUSE if self._is_still() else b""
        time.sleep(tail.PAUSE)
        return b""

    def sift(self, queries: pl.DataFrame) -> pl.DataFrame:
        """Of the queries in what was read, those that are new."""
        state = self.ledger.state
        if state.is_repeating and "time" in queries:
            queries = queries.filter((pl.col("time").dt.epoch("us") > state.clock).fill_null(False).cum_max())
        if len(queries):
            state.clock, state.is_repeating = max([state.clock or 0, *times_of(queries)]), False
        return queries

    def turn(self, state: ReaderState) -> ReaderState:
        """After ROTATED: from the state of the reader that has ended, that of the next."""
        content = self._coming
        assert content
        if left := self.ledger.current:
            left.lines = state.lines
        self._close_file()
        self.ledger.make_current(content)
        self._is_in_a_line = False
        settled = content.settled(state.settled)
        sessions = state.sessions
        if settled.get("format") != state.settled.get("format"):
            sessions, self.ledger.state.is_repeating = {}, self.ledger.is_folder and bool(self.ledger.state.clock)
        return replace(state, consumed=content.read, lines=content.lines, settled=settled, sessions=sessions)

    def close(self) -> list[str]:
        """Return notes on what was left out."""
        for _ in range(MISSES):
            self._look()
        self._close_file()
        holders = self.ledger.holders
        others = [holder.path for content, holder in holders.items() if not self.chooser.is_followed(content)]
        kind = f"{self.ledger.state.format} log" if self.ledger.state.format else "known kind of log"
        return [f"Files left out as no {kind}: {len(others):,} (first {others[0]})."] if others else []

    def _quiet(self) -> float:
        """Seconds since the current file was last written to, as far as is known."""
        since_read = time.monotonic() - self._read_at
        return max(since_read, self._file.age) if self._file else since_read

    def _is_still(self) -> bool:
        if self._file and not self._file.is_compressed:
            length = self._file.length
            self._file.refresh()
            return self._file.length == length
        return True

    def _open(self, content: Content) -> bool:
        self._close_file()
        with suppress(OSError):
            self._file = LogFile(self.ledger.holders[content].path)
            version = version_of(self._file.status)
            if version in content.files if self._file.is_compressed else content.shared_with(self._file):
                return True
            content.files.pop(version, None)
        self._close_file()
        self._next_look = 0
        return False

    def _read_on(self) -> bytes:
        file, content = self._file, self.ledger.current
        if file is None or content is None:
            return b""
        if file.is_compressed:
            data = file.read(content.read, tail.CHUNK)
            if data:
                content.grow(file, content.read + len(data), file.before(content.read + len(data)))
            elif version_of(file.status) in content.files:
                content.files[version_of(file.status)] = file.length
        else:
            file.refresh()
            data = file.read(content.read, max(min(tail.CHUNK, file.length - content.read), 0))
            # Checked after the read, since a truncation can come at any moment.
            if file.length < content.read or not (content.shared_with(file) and file.has_kept_its_head()):
                self._close_file()
                return b""
            content.grow(file, file.length, file.ending)
        if data:
            content.read += len(data)
            self._read_at, self._is_in_a_line = time.monotonic(), not data.endswith(b"\n")
        return data

    def _look(self) -> None:
        started = time.monotonic()
        self.ledger.look()
        self._next_look = time.monotonic() + _REST_A_LOOK * (time.monotonic() - started)
        current = self.ledger.current
        for content in self.ledger.state.contents:
            is_open = content is current and self._file is not None
            if content.missed >= MISSES and not (content.is_mourned or is_open) and self.chooser.is_followed(content):
                content.is_mourned = True
                if content.read < content.size:
                    logger.warning("%s was deleted or truncated before all of it was read.", content.name)
                elif content is current:
                    logger.warning(
                        "%s was deleted or truncated. Whatever was added after it was last read is lost.", content.name
                    )

    def _close_file(self) -> None:
        if self._file:
            if self._file.is_damaged:
                logger.warning("%s is damaged or cut short. What it holds up to there was read.", self._file.path)
            self._file.close()
            self._file, self._next_look = None, 0
