"""Reading one file or frame, whatever its format."""

import re
from collections.abc import Iterator
from itertools import chain

import polars as pl

from goalseg.errors import InputError, NoQueriesError
from goalseg.logs import formats
from goalseg.logs.context import SPANS, Context
from goalseg.logs.finishing import finish
from goalseg.logs.inputs import COMPRESSED, DAMAGED, read_chunks, refuse_wide_text
from goalseg.logs.line_reader import LineReader, ReaderState
from goalseg.logs.options import ReadOptions
from goalseg.logs.rotations import Member
from goalseg.logs.scripts import looks_like_script, read_script
from goalseg.logs.secrets.masking import Secrets
from goalseg.logs.tables import documents, frames
from goalseg.logs.tables.exports import EXPORTS

_SLOW_MS = 1  # a full log has queries quicker than this
_BARE_RETURN = re.compile(rb"\r(?!\n)")


class Source:
    """`earlier` is the state in which the same server's file before this one ended.

    `spans` is what is known of the latest OpenTelemetry spans, whose partners may be in any other file.
    """

    def __init__(
        self, member: Member, context: Context, secrets: Secrets, earlier: ReaderState | None, spans: dict[str, str]
    ) -> None:
        self.member, self._context, self._secrets, self._earlier = member, context, secrets, earlier
        self.spans = spans
        self.server_format: str | None = None
        self.reader: LineReader | None = None
        self.continues = False  # from `earlier`
        self.is_damaged = False
        self._rest: Iterator[bytes] = iter(())

    def batches(self) -> Iterator[pl.DataFrame]:
        context, path = self._context, self.member.path
        batches = (
            map(self._finish, frames.read_frame(self.member.given, context)) if path is None else self._read_file(path)
        )
        is_empty, unreadable_before, spans_before = True, context.account.unreadable, self.spans
        try:
            for batch in filter(len, batches):
                is_empty = False
                yield batch
        except InputError:
            next(self._rest, None)  # damage may come right after a head that made no sense
            if not (self.is_damaged and is_empty):
                raise
        if is_empty and self.spans == spans_before:
            cause = self.reader.format.likely_cause if self.reader and self.reader.format else "it has no rows"
            cause = DAMAGED if self.is_damaged else cause
            if unreadable := context.account.unreadable - unreadable_before:
                cause += f" (unreadable records: {unreadable:,})"
            raise NoQueriesError(f"no queries: {cause}", context.name)

    def _finish(self, table: pl.DataFrame) -> pl.DataFrame:
        return finish(table, self._context, self._secrets)

    def _count_damage(self, line: int) -> None:
        self.is_damaged = True
        self._context.account.count_damage(self._context.name, line)

    def _read_file(self, path: str) -> Iterator[pl.DataFrame]:
        context, options = self._context, self._context.options
        self._rest = read_chunks(path, on_damage=self._count_damage)
        head = next(self._rest, b"")
        chunks: Iterator[bytes] = chain([head], self._rest)
        if not re.search(rb"\S", head):
            raise NoQueriesError("the file is empty", context.name)
        refuse_wide_text(head, context.name)
        name = _recognise(path, head, options)
        if name != "parquet" and _has_bare_returns(head, name):
            head, chunks = _BARE_RETURN.sub(b"\n", head), (_BARE_RETURN.sub(b"\n", chunk) for chunk in chunks)
            name = _recognise(path, head, options)
        if name is None:
            raise NoQueriesError(formats.why_unknown(head), context.name)
        if name == "parquet":
            yield from map(self._finish, frames.read_parquet(path, chunks, context))
        elif name == "sql":
            yield self._finish(read_script(b"".join(chunks), context))
        else:
            if name == "json" or (name in ("otel", "wrapped-json", "azure") and _is_document(head, options)):
                head = b"".join(chunks)
                head = documents.as_lines(_closed(head) if self.is_damaged else head, context)
                chunks, name = iter([head]), formats.detect(head, options) or "jsonl"
            if name in ("cloudsql", "cloudnativepg", "wrapped-json") and documents.runs_backwards(head):
                context.note("its newest entries come first, so it was read from the end.")
                chunks = iter([b"\n".join(b"".join(chunks).split(b"\n")[::-1]) + b"\n"])
            del head
            yield from self._read_lines(chunks, name)

    def _read_lines(self, chunks: Iterator[bytes], name: str) -> Iterator[pl.DataFrame]:
        context = self._context
        state = ReaderState(settled={"format": name}, sessions={SPANS: self.spans} if name == "otel" else {})
        if self._earlier and self._earlier.settled["format"] == name:
            # The last stamp may be later than this file's start, if the two overlap.
            sessions = {topic: known for topic, known in self._earlier.sessions.items() if topic != "stamp"}
            self.continues, state = True, ReaderState(settled=self._earlier.settled, sessions=sessions)
        self.server_format = None if name in formats.TABLES else name
        self.reader = LineReader(
            context.options, state, name=context.name, account=context.account, secrets=self._secrets
        )
        durations = []
        for batch in self.reader.read_all(chunks):
            if len(batch) and self.server_format:
                durations.append(_shortest_duration(batch))
            yield batch
        if name == "otel":
            self.spans = self.reader.state().sessions[SPANS]
        if _SLOW_MS <= min(durations, default=0) < float("inf"):
            context.note(
                f"no query took under {min(durations):g} ms. If only slow ones are logged, goals will be partial."
            )


def _recognise(path: str, head: bytes, options: ReadOptions) -> str | None:
    if options.format in (None, *EXPORTS):
        if head.startswith(b"PAR1"):
            return "parquet"
        if COMPRESSED.sub("", path).lower().endswith(".sql"):
            return "sql"
        if _is_document(head, options):
            return "json"
    return formats.recognise(head, options, ended=True) or ("sql" if looks_like_script(head) else None)


def _has_bare_returns(head: bytes, name: str | None) -> bool:
    """As line ends, which a Mac's spreadsheet may write. A table's queries may hold LF even so, and any log's CR."""
    is_table = name in (None, "csv", "csvlog", "jsonl")
    first_line = rb'(?:[^\0\r\n"]|"[^"]*")*+' if name in ("csv", "csvlog") else rb"[^\0\r\n]*"
    return bool(re.match(first_line + rb"\r+[^\r\n]", head)) and (is_table or b"\n" not in head)


def _is_document(head: bytes, options: ReadOptions) -> bool:
    """Azure's event hubs write a list of records on each line."""
    return documents.is_document(head) and formats.detect(head[: head.find(b"\n") + 1], options) != "azure"


def _closed(document: bytes) -> bytes:
    """A JSON list of objects that was cut short, perhaps inside one object, ended after its last whole record."""
    depth = end = 0
    is_wrapped = not document.lstrip().startswith(b"[")
    for token in re.finditer(rb'"(?:[^"\\]|\\.)*+"?|([{\[])|([}\]])', document, re.DOTALL):
        depth += bool(token[1]) - bool(token[2])
        end = token.end() if token[2] == b"}" and depth == 1 + is_wrapped else end
    return document[:end] + (b"]}" if is_wrapped else b"]")


def _shortest_duration(batch: pl.DataFrame) -> float:
    """In ms; 0 if a query was logged however long it took. Failures are logged whatever the threshold."""
    succeeded = batch.filter(pl.col("error").is_null()) if "error" in batch else batch
    if not len(succeeded):
        return float("inf")
    return float(succeeded.select(pl.col("duration_ms").fill_null(0).min()).item()) if "duration_ms" in batch else 0
