"""Which contents a log's files hold, and how much of each has been read."""

import logging
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from goalseg.logs import ReadOptions
from goalseg.logs.formats import HEAD_SIZE
from goalseg.segmentation.live.following import names
from goalseg.segmentation.live.following.contents import Content, version_of
from goalseg.segmentation.live.following.log_file import HEAD, LogFile

MISSES = 2  # looks in a row, since one can miss a file that is being renamed
_COPYING = 3  # seconds since its last write in which a copy may be unfinished
_DETAILED = 8  # contents of which even a few lines are known again
_REMEMBERED = 64  # contents that no file holds; one may come back
logger = logging.getLogger("goalseg")


class LedgerState(msgspec.Struct, omit_defaults=True):
    log: str = ""
    contents: list[Content] = []  # the one that is being read comes last
    has_current: bool = False
    format: str | None = None
    patterns: list[str] = []  # of names to which the log was seen to be rotated
    clock: int | None = None  # the latest time of a query that was read; 0 if they have none
    is_repeating: bool = False  # the log went on in another format, whose queries up to `clock` are known


class Holder(NamedTuple):
    path: Path
    status: os.stat_result


class Ledger:
    def __init__(self, log: Path, state: LedgerState, options: ReadOptions) -> None:
        self.log, self.state, self.is_folder = log, state, log.is_dir()
        self.holders: dict[Content, Holder] = {}  # at the last look: the file with the most of each
        self._options = options
        self._refused: set[Path] = set()

    @property
    def current(self) -> Content | None:
        return self.state.contents[-1] if self.state.has_current else None

    def make_current(self, content: Content) -> None:
        self.state.contents.remove(content)
        self.state.contents.append(content)
        self.state.has_current = True

    def look(self) -> None:
        """Find out what each file holds, and what no file does."""
        self._survey()
        current = self.current
        may_have_moved = current and current.format and not (current.is_whole or current.missed or self.is_folder)
        if current and may_have_moved and self._learn_name(current):
            self.widen()
        for content in self.state.contents:
            content.missed = 0 if content.is_whole or content.is_unread else content.missed + 1
        for content in self.state.contents[:-_DETAILED]:
            content.checksums = dict([next(reversed(content.checksums.items()))])
        gone = [content for content in self.state.contents[:-1] if content.missed > MISSES and not content.files]
        for content in gone[:-_REMEMBERED]:
            self.state.contents.remove(content)

    def widen(self) -> None:
        """Other names have come into view. Pass over their files that were finished before the current one."""
        known = set(self.state.contents)
        self._survey()
        if self.current and (own := self.holders.get(self.current)):
            for content in self.holders.keys() - known:
                if self.holders[content].status.st_mtime_ns < own.status.st_mtime_ns:
                    content.pass_over()

    def _survey(self) -> None:
        contents, files = self.state.contents, []
        with suppress(OSError):
            files = self._statuses(names.files_of(self.log, self.state.patterns))
        known = {version: (content, length) for content in contents for version, length in content.files.items()}
        for content in contents:
            content.files = {}
        self.holders = {}
        inodes = {content.inode for content in contents}
        # What is surest comes first, since a file's place can depend on what others hold.
        for file in sorted(files, key=lambda f: (version_of(f.status) not in known, f.status.st_ino not in inodes)):
            if found := known.get(version_of(file.status)):
                self._hold(*found, file)
            else:
                self._identify(file.path)
        order = {file.path: place for place, file in enumerate(files)}
        self.holders = dict(sorted(self.holders.items(), key=lambda item: order[item[1].path]))

    def _statuses(self, paths: Iterable[Path]) -> list[Holder]:
        files = []
        for path in paths:
            with suppress(OSError):
                status = path.stat()
                if stat.S_ISREG(status.st_mode) and status.st_size:
                    files.append(Holder(path, status))
        return files

    def _hold(self, content: Content, length: int, file: Holder) -> None:
        if length > max(content.files.values(), default=-1):
            self.holders[content] = file
        content.files[version_of(file.status)] = length

    def _identify(self, path: Path) -> None:
        try:
            with LogFile(path) as file:
                if not file.head or self._is_unfinished_copy(file):
                    return
                content = self._content_of(file)
                if not file.has_kept_its_head():
                    return
                content = content or self._add(file)
                may_show_more = content.size < min(file.known_length, HEAD_SIZE)
                content.grow(file, file.known_length, file.ending)
                if content.format is None and may_show_more:
                    content.recognise(file, self._options)
                file.read(content.size, 1)  # a compressed file then knows whether it ends here
                self._hold(content, file.length, Holder(path, file.status))
        except FileNotFoundError:
            pass
        except OSError as error:
            if path not in self._refused:
                self._refused.add(path)
                logger.warning("%s: cannot read: %s. It is left out until that changes.", path, error.strerror)

    def _is_unfinished_copy(self, file: LogFile) -> bool:
        """Too little of it may be there to tell whose it is. And a growing archive is not unpacked again and again."""
        if abs(file.age) > _COPYING or file.path == self.log:
            return False
        if file.is_damaged or (b"\n" not in file.head and len(file.head) < HEAD):
            return True
        return file.is_compressed and any(
            holder.path == file.path.with_suffix("") and content.checksums.items() <= file.checksums.items()
            for content, holder in self.holders.items()
        )

    def _content_of(self, file: LogFile) -> Content | None:
        def closeness(content: Content) -> tuple[bool, int, bool]:
            is_own = content.inode == file.status.st_ino and not (file.is_compressed or content.has_times)
            return is_own, shared[content], shared[content] == content.size

        openings = (0, file.opening)
        shared = {c: c.shared_with(file) for c in self.state.contents if c.opening in openings or not openings[1]}
        fitting = [content for content, size in shared.items() if size]
        fitting = [c for c in fitting if not (self._is_succeeded(c, file) or self._differs_later(c, file))]
        return max(fitting, key=closeness, default=None)

    def _is_succeeded(self, content: Content, file: LogFile) -> bool:
        """Without times, new queries can look like old ones. They are new where the old file was cut or moved away."""
        if content.has_times or content.name != names.storable(file.path) or file.is_compressed:
            return False
        holder = self.holders.get(content)
        has_moved = holder is not None and holder.status.st_ino == content.inode != file.status.st_ino
        return has_moved or file.length < content.size

    def _differs_later(self, content: Content, file: LogFile) -> bool:
        """Checksums cannot show that of a file which is longer than a head and shorter than the content."""
        if not (HEAD < file.length < content.size and content in self.holders):
            return False
        with suppress(OSError), LogFile(self.holders[content].path) as whole:
            return whole.before(file.length) != file.before(file.length) and content.shared_with(whole) == content.size
        return False

    def _add(self, file: LogFile) -> Content:
        contents, inode = self.state.contents, file.status.st_ino
        for content in contents:
            if content.inode == inode:
                content.inode = 0
        contents.insert(len(contents) - self.state.has_current, added := Content(names.storable(file.path), inode))
        return added

    def _learn_name(self, content: Content) -> bool:
        """Seek a content that has left the names known so far. Others that are rotated will go the same way."""
        with suppress(OSError):
            for path, _ in self._statuses(names.files_near(self.log)):
                pattern = names.pattern_of(path, self.log)
                with suppress(OSError), LogFile(path) as file:
                    if content.shared_with(file) == content.size and pattern not in self.state.patterns:
                        self.state.patterns.append(pattern)
                        return True
        return False
