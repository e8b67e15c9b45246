"""What the steps that read one input share."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import polars as pl

from goalseg.logs.account import Account
from goalseg.logs.options import ReadOptions

# Where an entry begins in its file. The names cannot clash with a table's own columns.
LINE, OFFSET = "\0line", "\0offset"
HOST = "host"  # which server wrote an entry, where a file holds the logs of several
_NULL = pl.Series([None], dtype=pl.String)
SPANS = "spans"  # the topic under which a context keeps the latest ones
REMEMBERED = 200_000  # sessions; past that, the longest silent are forgotten
Row = dict[str, Any]  # one query's values by column, without those that are missing


@dataclass
class Context:
    name: str
    options: ReadOptions
    account: Account
    settled: dict[str, str] = field(default_factory=dict)  # decided once for the input, such as its dialect
    sessions: dict[str, dict[str, str]] = field(default_factory=dict)  # topic -> session -> value
    sample: list[str] = field(default_factory=list)  # texts, while they are too few to settle the dialect

    def note(self, text: str) -> None:
        self.account.note(f"{self.name}: {text}")

    def count(self, lines: pl.Series, what: str) -> None:
        """Put the entries at these lines in the account."""
        if len(lines):
            self.account.count(len(lines), self.name, lines[0], what)

    def recall(self, topic: str, sessions: pl.Series) -> pl.Series:
        known = self.sessions.get(topic, {})
        found = {session: known[session] for session in sessions.unique() if session in known} if known else {}
        return sessions.replace_strict(found, default=None, return_dtype=pl.String)

    def remember(self, topic: str, sessions: pl.Series, values: pl.Series) -> None:
        """Store each session's last value that is not null. The empty string forgets the session."""
        changes = pl.DataFrame({"session": sessions, "value": values}).drop_nulls()
        self.store(topic, changes.unique("session", keep="last", maintain_order=True).rows())

    def store(self, topic: str, changes: list[tuple[str, str]]) -> None:
        """As `remember`, for pairs of a session and its value."""
        known = self.sessions.setdefault(topic, {})
        for session, value in changes:
            known.pop(session, None)
            if value:
                known[session] = value
        for session in list(islice(known, max(len(known) - REMEMBERED, 0))):
            del known[session]

    def carry(self, topic: str, sessions: pl.Series, changes: pl.Series) -> pl.Series:
        """The value in force at each row: its session's latest change, where the empty string means none."""
        return self._follow(topic, sessions, changes, pl.col("change").forward_fill())

    def previous(self, topic: str, sessions: pl.Series, marks: pl.Series) -> pl.Series:
        """The mark of the row before in each session, where the empty string means none."""
        return self._follow(topic, sessions, marks, pl.col("change").shift())

    def _follow(self, topic: str, sessions: pl.Series, changes: pl.Series, in_session: pl.Expr) -> pl.Series:
        values = self.recall(topic, sessions)
        if changes.count():
            frame = pl.DataFrame({"session": sessions, "change": changes})
            values = frame.select(in_session.over("session").fill_null(values)).to_series()
            self.remember(topic, sessions, changes)
        return values.replace("", None)


def text_column(table: pl.DataFrame, name: str) -> pl.Series:
    """A column of strings, all null where the table lacks it."""
    return table[name] if name in table else nulls(len(table)).alias(name)


def with_hosts(entries: pl.DataFrame) -> pl.DataFrame:
    """Put each entry's host before its session, since two servers can number their sessions alike."""
    if HOST not in entries:
        return entries
    session = pl.col(HOST) + ":" + pl.col("session").fill_null("")
    return entries.with_columns(session=session.str.strip_chars(":").replace("", None))


def nulls(size: int) -> pl.Series:
    """Of strings. `clear(size)` would take a hundred times as long."""
    return _NULL.new_from_index(0, size)


def spread(values: pl.Series, rows: pl.Series, size: int) -> pl.Series:
    """A column of strings with these values at these rows, and null elsewhere."""
    return nulls(size).alias(values.name).scatter(rows, values)
