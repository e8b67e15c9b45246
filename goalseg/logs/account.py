"""What a run read, and what it could not."""

from dataclasses import dataclass, field


@dataclass
class Tally:
    """How often something happened, and where first."""

    count: int
    file: str
    line: int | None

    def __str__(self) -> str:
        place = f"in {self.file}" if self.line is None else f"at {self.file}:{self.line}"
        return f"{self.count:,} (first {place})"


_UNREADABLE = "Unreadable records"


@dataclass
class Account:
    read: int = 0
    failed: int = 0  # on the server
    truncated: int = 0
    masked: int = 0  # queries in which a secret was replaced
    tallies: dict[str, Tally] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def unreadable(self) -> int:
        return self.first_unreadable.count if self.first_unreadable else 0

    @property
    def first_unreadable(self) -> Tally | None:
        return self.tallies.get(_UNREADABLE)

    def count(self, count: int, file: str, line: int | None, what: str = _UNREADABLE) -> None:
        self.tallies.setdefault(what, Tally(0, file, line)).count += count

    def count_damage(self, file: str, line: int) -> None:
        self.count(1, file, line, "Compressed files that are damaged or cut short, read up to there")

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def lines(self) -> list[str]:
        """The account in words, for standard error."""
        counts = {"failed on the server": self.failed, "truncated": self.truncated, "with secrets masked": self.masked}
        details = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        total = f"Read {self.read:,} {'query' if self.read == 1 else 'queries'}{details and ': '}{details}."
        return [total, *(f"{what}: {tally}." for what, tally in self.tallies.items()), *self.notes]
