"""Lines behind a tool's prefix: that of Compose, kubectl, Docker, CRI, journald, a CloudWatch export, or any other."""

import re

import numpy as np
import polars as pl

from goalseg.errors import InputError
from goalseg.files import COLOUR
from goalseg.logs import formats, signatures
from goalseg.logs.collected.origins import Collected
from goalseg.logs.context import HOST
from goalseg.logs.line_format import Parsed, Piece

_PATTERN = "line prefix"
_CALENDAR = r"Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
# What one word of a prefix may be, and how it then looks on other lines. Any other word is a name.
_WORDS = {
    r"\d{4}-\d\d-\d\dT\S+": r"(?P<collected_at>\d{4}-\d\d-\d\dT\S+)",
    r"\S*\d:\d\d:\d\S*": r"\S*\d:\d\d:\d\S*",
    r"\W?\d[\d/-]*(?:\.\d+)?\W?\d?": r"\W? *\d\S*",
    signatures.TAI: signatures.TAI,
    rf"\W?(?:{_CALENDAR}),?": rf"\W?(?:{_CALENDAR}),?",
    r"std(?:out|err)": r"(?P<stream>std(?:out|err))",
    r"[FP]": r"(?P<partial>[FP])",
}


class Prefixed(Collected):
    def preamble(self, data: bytes) -> int:
        """Settle the prefix's form, from the first line that shows it."""
        if _PATTERN not in self.context.settled:
            is_stated = self.context.options.prefix is not None
            prefixes = (signatures.tool_prefix(line, is_stated) for line in formats.head_lines(data))
            if prefix := next(filter(None, prefixes), None):
                self.context.settled[_PATTERN] = _pattern_of(prefix)
        return 0

    def cuts(self, data: bytes, paused: bool) -> list[int]:
        return super().cuts(data, paused) if _PATTERN in self.context.settled else [0]

    def parse(self, piece: Piece) -> Parsed:
        if (pattern := self.context.settled.get(_PATTERN)) is None:
            raise InputError("none of its lines is a server's, behind another tool's prefix", self.context.name)
        lines = piece.lines().column().str.replace_all(COLOUR, "")
        # The text is no group of the pattern, which would then have to be traced through all of each line.
        prefixes = lines.str.extract(pattern, 0)
        fields = prefixes.str.extract_groups(pattern + "()").struct.unnest()
        names = pl.concat_str(pl.lit(""), pl.col(r"^name\d+$"), separator=" ").str.replace(r"\[\d+\]$", "")
        text = pl.lit(lines).str.strip_prefix(pl.lit(prefixes).fill_null(""))
        entries = fields.select(
            pl.when(prefixes.is_not_null()).then(names.str.strip_chars()).alias(HOST),
            pl.col("^(?:collected_at|stream)$"),
            text=text.str.replace_many(["#011", "#012"], ["\t", "\n"]) if ":(?:" in pattern[-12:] else text,
            is_partial=fields["partial"].eq_missing("P") if "partial" in fields else False,
        )
        # Where the tool stamps events and not lines, an event's further lines have no prefix. Others are its own.
        is_event = r"\d" in pattern and r"\|" not in pattern and "stream" not in fields
        is_rest = is_event & ~lines.str.contains("^-- (?:Boot|Logs|Journal) .* --$") | lines.str.starts_with("\t")
        kept = (prefixes.is_not_null() | is_rest).to_numpy()
        return Parsed(entries.filter(kept), np.flatnonzero(kept), np.flatnonzero(~kept & piece.filled()))


def _pattern_of(prefix: str) -> str:
    """A regular expression for the prefixes that have the same words as this one."""
    parts: list[str] = []
    for number, word in enumerate(re.sub(r"^\[ +", "[", prefix).split()):
        part = next((other for own, other in _WORDS.items() if re.fullmatch(own, word)), None)
        if part is None and (name := re.fullmatch(r"(\[?)\W*\w.*?([\]:|]?)", word)):
            opening, closing = name[1], name[2] if name[1] or name[2] != "]" else ""
            part = rf"{pl.escape_regex(opening)}(?P<name{number}>\S+?){pl.escape_regex(closing)}"
        parts.append(
            pl.escape_regex(word) if part is None else re.sub(r"\?P<\w+>", "?:", part) if part in parts else part
        )
    gap = prefix[len(prefix.rstrip()) :]
    return "^" + r"[ \t]+".join(parts) + (f"(?:{gap}|$)" if gap else "")
