"""Telling apart the programs whose lines are mixed in one file, and reading each server's as its own log."""

from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.logs import formats, signatures
from goalseg.logs.connections import NEW_SESSION
from goalseg.logs.context import HOST, LINE, Context
from goalseg.logs.line_format import LineFormat, joined, piece_of
from goalseg.logs.secrets.masking import Secrets

# The columns of an unwrapped line, with what they hold where the wrapping does not say.
# A line whose HOST is null belongs with the one before.
LINE_COLUMNS = {
    HOST: pl.lit(None, pl.String),
    "stream": pl.lit(None, pl.String),  # of that host, such as stdout
    "collected_at": pl.lit(None, pl.String),
    "part": pl.lit(0),  # which of the lines that one line of the file holds
    "is_partial": pl.lit(False),  # the next line of its stream is the rest of it
}
_PLACE, _PARTS_A_LINE, _END = "place", 1 << 24, 1 << 62
_STRAGGLE = 1000  # lines of other programs that may come between two of one record
_LONGEST_RECORD = 100_000  # lines
_FORMATS, _RESUME = "format of", "resume at"
_ERROR_LOG = r"^\d{4}-\d\d-\d\d[ T] ?[\d:.+Z-]+ (?:\d+ )?\[(?:Note|Warn|Warning|System|ERROR)\] "  # MySQL's
_place = pl.col(_PLACE)


class _Origin(NamedTuple):
    """The lines of one host's stream, as far as they are whole records."""

    name: str
    format: str
    entries: pl.DataFrame
    unreadable: pl.DataFrame
    stop: int  # the place after them
    waits: bool  # for the rest of a record that begins there


class Collected(LineFormat):
    """Its entries are lines, with a `text` and any of LINE_COLUMNS."""

    is_server_log = True
    likely_cause = "none of its lines is a server's log of a query; turn on the logging of statements"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._servers: dict[str, LineFormat] = {}

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        context = self.context
        lines = entries.with_columns(**{name: value for name, value in LINE_COLUMNS.items() if name not in entries})
        lines = lines.with_row_index().with_columns(
            pl.col(HOST, "stream").forward_fill().fill_null(""), place=pl.col(LINE) * _PARTS_A_LINE + pl.col("part")
        )
        resume = context.sessions.setdefault(_RESUME, {})
        origins = []
        for key, own in lines.partition_by(HOST, "stream", as_dict=True).items():
            name = "\0".join(key)
            is_quiet = final or own["index"][-1] + _STRAGGLE < len(lines)
            if len(own := self._of_server(name, own.filter(_place >= int(resume.get(name, 0))))):
                origins.append(self._parse(name, own, is_quiet))
        done = sure = min((origin.stop for origin in origins if origin.waits), default=_END)
        tables = []
        for name in sorted({origin.format for origin in origins}):
            queries, limit = self._assemble(name, [origin for origin in origins if origin.format == name], sure, final)
            tables.append(queries)
            done = min(done, limit)
        context.sessions[_RESUME] = {name: place for name, place in resume.items() if int(place) > done}
        queries = pl.concat([pl.DataFrame(), *filter(len, tables)], how="diagonal_relaxed")
        if NEW_SESSION in queries:
            queries = queries.with_columns(pl.col(NEW_SESSION).fill_null(False))
        return queries, int(lines[_PLACE].search_sorted(done, "left"))

    def mask_state(self, sessions: dict[str, dict[str, str]], secrets: Secrets) -> None:
        for server in self._servers.values():
            server.mask_state(sessions, secrets)

    def _of_server(self, name: str, lines: pl.DataFrame) -> pl.DataFrame:
        """An origin's lines from the first that shows a server's format on."""
        context, first = self.context, 0
        known = context.sessions.setdefault(_FORMATS, {})
        if name not in known and len(lines):
            first = len(lines)
            for row in lines["text"].str.contains(signatures.HINT).arg_true():
                if (found := signatures.plain_format(lines["text"][row] + "\n")) in signatures.SERVERS:
                    known[name], first = found, row
                    break
            context.count(lines[LINE][:first], "Lines of other programs")
            context.sessions[_RESUME][name] = str(lines[_PLACE][first - 1] + 1 if first else 0)
        lines = lines[first:]
        return lines.filter(~pl.col("text").str.contains(_ERROR_LOG)) if "mysql" in known.get(name, "") else lines

    def _parse(self, name: str, lines: pl.DataFrame, is_quiet: bool) -> _Origin:
        kind = self.context.sessions[_FORMATS][name]
        if kind not in self._servers:
            self._servers[kind] = formats.line_format(kind, self.context)
        server = self._servers[kind]
        texts = lines.select(pl.col("text") + pl.when("is_partial").then(pl.lit("")).otherwise(pl.lit("\n")))
        data, offsets = joined(texts.to_series())
        whole = len(lines) if is_quiet else int(offsets.searchsorted(server.cuts(data.tobytes(), False)[-1]))
        whole = len(lines) if len(lines) - whole > _LONGEST_RECORD else whole
        stop = lines[_PLACE][whole] if whole < len(lines) else lines[_PLACE][-1] + 1
        places = lines.select(_PLACE, LINE, HOST, "collected_at")
        if not offsets[whole]:
            return _Origin(name, kind, places.clear(), places.clear(), stop, whole < len(lines))
        piece = piece_of(data[: offsets[whole]])
        parsed = server.parse(piece)
        firsts, bad = (places[offsets.searchsorted(piece.starts[rows], "right") - 1] for rows in parsed[1:])
        return _Origin(name, kind, pl.DataFrame([*parsed.entries, *firsts]), bad, stop, whole < len(lines))

    def _assemble(self, kind: str, origins: list[_Origin], sure: int, final: bool) -> tuple[pl.DataFrame, int]:
        """The queries of one format's servers, and the place from which their lines have to come again."""
        context, server = self.context, self._servers[kind]
        entries = pl.concat([origin.entries for origin in origins], how="diagonal_relaxed")
        entries = entries.filter(_place < sure).sort(_PLACE)
        queries, done = server.assemble(entries, final) if len(entries) else (entries, 0)
        limit = entries[_PLACE][done] if done < len(entries) else sure
        for origin in origins:
            left = origin.entries[_PLACE].to_numpy()
            stop = int(np.append(left[left >= limit], origin.stop)[0])
            context.sessions[_RESUME][origin.name] = str(stop)
            if len(bad := origin.unreadable.filter(_place < stop)[LINE].sort()):
                context.account.count(len(bad), context.name, bad[0])
        dialect = pl.lit(context.options.dialect or server.dialect)
        return queries.with_columns(dialect=dialect) if done else queries, limit
