"""Reading the fields of a log_line_prefix."""

import re

import polars as pl

from goalseg.distinct import distinct_values
from goalseg.errors import InputError
from goalseg.logs.postgres.messages import IDENTITY, NO_NAME
from goalseg.logs.spans import spans_of
from goalseg.logs.times import read_stamps

_REMEMBERED = 1000
_STAMP = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?"
_ZONE = r"[A-Za-z]{1,5}|[+-]\d\d(?::?\d\d)?"
_SESSION = r"[0-9a-f]{8}\.[0-9a-f]+"
_ESCAPES = {
    **dict.fromkeys("mt", rf"(?<stamp>{_STAMP}) (?<zone>{_ZONE})"),
    **dict.fromkeys("lxQP", r"-?\d*"),
    **dict.fromkeys("rhLbiev", ".*?"),
    "n": r"(?<epoch>\d+\.\d+)",
    "s": rf"{_STAMP} (?:{_ZONE})",
    "u": "(?<user>[^@]*?(?:@[^@]*?)*)",  # a user's name is likelier than a database's to hold an @
    "d": "(?<source>.*?)",
    "a": "(?<application>.*?)",
    "p": r"(?<pid>\d+)",
    "c": f"(?<session>{_SESSION})",
    "%": "%",
}
# Prefixes whose fields only their position explains: Debian's, Ubuntu's older one, and pgreplay's.
_POSITIONAL = ("%m [%p] %u@%d ", "%t [%p-%l] %u@%d ", "%m|%u|%d|%c|")
_QUOTED = "'[^']*'|\"[^\"]*\""
_VALUE = rf"({_QUOTED}|\[unknown\]|[^,\s\]]*)"
# In any other prefix a field is found by its form or its label. The first pattern that matches counts.
_LABELLED = {
    "stamp": [f"({_STAMP})"],
    "zone": [rf"{_STAMP} ({_ZONE})\b", rf"^ ({_ZONE})\b"],
    "epoch": [r"^(\d{10}\.\d{3})\b"],
    "session": [rf"\b({_SESSION})\b"],
    "pid": [r"\[(\d+)\]", r"""\b(?:pid|proc|process)=["']?(\d+)"""],
    "user": [rf"\b(?:user|usr|username|u)={_VALUE}", r"(\[unknown\]|[^\s:,|=\[\]]+)@"],
    "source": [rf"\b(?:db|database|dbname|d)={_VALUE}", r".*@(\[unknown\]|[^\s:,|/(\[\]]+)"],
    "application": [rf"\b(?:app|appli|application|application_name|a)=({_QUOTED}|[^,]*?)(?:,| \w+=| ?$)"],
}


class Prefixes:
    """Reads each distinct prefix once, and remembers the latest ones, as a live log repeats them in every batch."""

    def __init__(self, stated: str | None, name: str) -> None:
        self._stated, self._name = stated, name
        self._known = pl.DataFrame(schema={"prefix": pl.String})

    def read(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Add the fields of the `prefix` column, from which a leading stamp has already been taken."""
        firsts, numbers = distinct_values(entries["prefix"])
        distinct = entries["prefix"][firsts]
        fields = self._known.filter(pl.col("prefix").is_in(distinct.implode()))
        if not len(fields) or len(fields) < len(distinct):
            fields = self._fields_of(distinct.to_frame())
            self._known = pl.concat([fields, self._known], how="diagonal").head(_REMEMBERED).unique("prefix")
        rows = distinct.replace_strict(fields["prefix"], pl.int_range(len(fields), dtype=pl.UInt32, eager=True))[
            numbers
        ]
        entries = entries.with_columns(
            field.new_from_index(0, len(rows)) if field.n_unique() == 1 else field[rows]
            for field in fields.drop("prefix")
        )
        if not fields["inner_clock"].count():
            return entries
        clocks = ("inner_clock", "clock") if (self._stated or "").startswith("%s") else ("clock", "inner_clock")
        return entries.with_columns(clock=pl.coalesce(clocks))

    def _fields_of(self, distinct: pl.DataFrame) -> pl.DataFrame:
        fields = _guessed_fields(distinct) if self._stated is None else _extract(distinct, _pattern(self._stated))
        if self._stated is not None and not distinct["prefix"].str.contains(_pattern(self._stated)).any():
            raise InputError(f"its lines do not begin as --prefix {self._stated!r} says", self._name)
        stamps, _ = read_stamps(spans_of(fields["stamp"]))
        epochs = (pl.col("epoch").cast(pl.Float64) * 1000).round().cast(pl.Int64, strict=False) * 1000
        return fields.select(
            "prefix",
            pl.col(*IDENTITY).replace(NO_NAME, None),
            inner_clock=stamps.fill_null(fields.select(epochs.cast(pl.Datetime("us"))).to_series()),
            zone=pl.when(pl.col("epoch").is_null()).then("zone").otherwise(pl.lit("UTC")),
            session=pl.coalesce("session", "pid"),
        )


def _guessed_fields(distinct: pl.DataFrame) -> pl.DataFrame:
    known = []
    for prefix in _POSITIONAL:
        # A label or a further field means another prefix, which this one's wildcards would swallow.
        fits = distinct["prefix"].str.contains(_pattern(prefix)) & ~distinct["prefix"].str.contains(r"=|\] \[|@.* .")
        known.append(_extract(distinct.filter(fits), _pattern(prefix)))
        distinct = distinct.filter(~fits)
        if not len(distinct):
            return pl.concat(known)
    prefixes = pl.col("prefix")
    labelled = {field: pl.coalesce(map(prefixes.str.extract, patterns)) for field, patterns in _LABELLED.items()}
    return pl.concat([*known, distinct.with_columns(**labelled).with_columns(pl.col(*IDENTITY).str.strip_chars("'\""))])


def _extract(distinct: pl.DataFrame, pattern: str) -> pl.DataFrame:
    groups = distinct["prefix"].str.extract_groups(pattern).struct.unnest()
    return distinct.with_columns(
        (groups[field] if field in groups else pl.lit(None, pl.String)).alias(field) for field in _LABELLED
    )


def _pattern(prefix: str) -> str:
    """A regular expression for the lines of a log_line_prefix, less a leading stamp."""
    pattern, closing = "", ""
    for literal, padding, letter in re.findall(r"([^%]+)|%(-?\d*)(.)", prefix.rstrip()):
        if literal:
            part = pl.escape_regex(literal)
        elif letter == "q":  # background processes stop here
            part, closing = "(?:", closing + ")?"
        elif not pattern and letter in "mts":
            part = f" (?<zone>{_ZONE})"
        else:
            part = _ESCAPES.get(letter, "")
            part = f" *{part} *" if padding else part
        for group in re.findall(r"\?<\w+>", pattern):  # a field may come twice
            part = part.replace(group, "?:")
        pattern += part
    return rf"^{pattern}{closing}\s*$"
