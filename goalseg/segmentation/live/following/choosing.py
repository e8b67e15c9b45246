"""Which of a log's contents to read, and in what order. One server may write the same queries in several formats."""

import time
from collections.abc import Sequence
from contextlib import suppress

from goalseg.logs import ReadOptions, formats
from goalseg.logs.formats import DESTINATIONS
from goalseg.logs.rotations import generation_of
from goalseg.segmentation.live.following.contents import Content, times_of
from goalseg.segmentation.live.following.ledger import Ledger
from goalseg.segmentation.live.following.log_file import HEAD, LogFile

_LATEST = 16  # files, by when they were written to, among which the newest is sought
_ALIVE = 60  # seconds by which a format's last write may come before another's
_LAG = 1  # seconds for which a query may be in one destination alone


class Chooser:
    def __init__(self, ledger: Ledger, options: ReadOptions) -> None:
        self._ledger, self._state, self._options = ledger, ledger.state, options
        self._times: dict[tuple[Content, int, int], list[int]] = {}
        self._ahead_since: dict[object, float] = {}  # when another destination was first seen to have more than this

    def start(self) -> None:
        """Begin with the newest file, and pass over what the others have by now."""
        holders = self._ledger.holders
        newest = [content for content, holder in holders.items() if holder.path == self._ledger.log]
        for name in {content.format for content in holders} if self._ledger.is_folder else ():
            alike = sorted((content for content in holders if content.format == name), key=self._written)[-_LATEST:]
            newest.append(self.in_order(alike, by_end=True)[-1])
        for content in holders.keys() - newest:
            content.pass_over()

    def next(self) -> Content | None:
        self._state.format = self._state.format or self.first_format()
        if not (unread := self._unread()):
            self._change_format()
            unread = self._unread()
        if not unread:
            return None
        return self._ledger.current if self._ledger.current in unread else self.in_order(unread)[0]

    def is_followed(self, content: Content) -> bool:
        """A file that shows no format, such as a table without its header, is followed if its name says so."""
        current = self._ledger.current
        if content.format:
            return content.format == self._state.format
        return not self._ledger.is_folder or (current is not None and current.name == content.name)

    def in_order(self, contents: Sequence[Content], *, by_end: bool = False) -> list[Content]:
        """Oldest first: by the times of their next queries, or of their last. Failing that, by name and age."""
        holders = self._ledger.holders
        among = set(contents)
        contents = [content for content in holders if content in among]
        contents.sort(key=lambda content: (-generation_of(holders[content].path), self._written(content)))
        if len(contents) > 1:
            times = {content: self._times_in(content, at_end=by_end) for content in contents}
            timed = iter(sorted(filter(times.get, contents), key=lambda content: times[content][-by_end]))
            contents = [next(timed) if times[content] else content for content in contents]
        return contents

    def _unread(self) -> list[Content]:
        return [content for content in self._ledger.holders if content.is_unread and self.is_followed(content)]

    def _logs_with_news(self) -> list[Content]:
        """A table counts only where there is no server's log."""
        logs = [content for content in self._ledger.holders if content.format]
        logs = [
            content for content in logs if content.format not in formats.TABLES or not self._ledger.is_folder
        ] or logs
        return [content for content in logs if content.is_unread]

    def first_format(self) -> str | None:
        logs = self._logs_with_news()
        last = max(map(self._written, logs), default=0)
        alive = {content.format for content in logs if self._written(content) >= last - _ALIVE}
        # By this order MySQL's general log comes before its slow log, which may have only some of the queries.
        return next((name for name in (*DESTINATIONS, *formats.FORMATS) if name in alive), None)

    def _change_format(self) -> None:
        """Go over to another format, if the named file now has it or the server now writes its queries there alone."""
        ledger, state, others = self._ledger, self._state, self._logs_with_news()
        if not ledger.is_folder:
            state.format = next((c.format for c in others if ledger.holders[c].path == ledger.log), state.format)
            return
        rivals = [other for other in others if state.clock is None or {other.format, state.format} <= {*DESTINATIONS}]
        rival = max(rivals, key=self._written, default=None)
        if rival is None or max(self._times_in(rival, at_end=True), default=0) <= (state.clock or 0):
            return
        # A reader waits for outcomes, so another destination is often ahead. That counts once this one stands still.
        last = max(map(self._written, filter(self.is_followed, ledger.holders)), default=0)
        place, now = (state.clock, last), time.monotonic()
        self._ahead_since = {place: self._ahead_since.get(place, now)}
        if now - self._ahead_since[place] > _LAG:
            state.format = rival.format
            for content in filter(self.is_followed, others):
                if self._written(content) < last - _ALIVE:
                    content.pass_over()

    def _written(self, content: Content) -> float:
        return self._ledger.holders[content].status.st_mtime

    def _times_in(self, content: Content, *, at_end: bool) -> list[int]:
        """Of its next few queries, or of its last few."""
        key = content, content.size, max(content.size - HEAD, 0) if at_end else min(content.read, content.size)
        if key not in self._times:
            self._times = {old: times for old, times in self._times.items() if old[0].files and old[0] is not content}
            with suppress(OSError), LogFile(self._ledger.holders[content].path) as file:
                if content.shared_with(file):
                    times = times_of(content.queries_at(file, key[2], self._options))
                    self._times[key] = times and [times[0], max(times)]
        return self._times.get(key, [])
