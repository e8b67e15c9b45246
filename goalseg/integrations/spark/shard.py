"""One key of a Spark stream's state: a `Stream` for a share of the users, and their queries that are not yet final."""

import io
from dataclasses import dataclass

import msgspec
import polars as pl

from goalseg.crf.model import Model
from goalseg.errors import InputError
from goalseg.integrations.spark.reading import Reading
from goalseg.integrations.spark.tables import INDEX, conformed
from goalseg.logs import ReaderState, Secrets
from goalseg.logs.connections import mask_remembered
from goalseg.logs.finishing import finish
from goalseg.segmentation.live import checkpoint
from goalseg.segmentation.live.events import Event, Final, GoalClosed
from goalseg.segmentation.live.stream import LabelStream
from goalseg.segmentation.pipeline import beside
from goalseg.sql.ddl import Schema
from goalseg.watching.steps import pack, unpack

FORMAT_VERSION = 1  # of what is attached here; the checkpoint around it has its own
SHARD = "_goalseg_shard"  # a column: whose query it is
_PLACE = "Spark's stored state"
_EVENTS = pl.Schema({"event": pl.String, "index": pl.Int64, "goal": pl.Int64, "label": pl.String, "queries": pl.Int64})


@dataclass(frozen=True)
class Settings:
    shards: int
    window: int
    idle: float
    by: list[str]
    model: Model
    schema: Schema
    reading: Reading


class _Version(msgspec.Struct):
    version: int


class _Header(_Version):
    shards: int
    reader: ReaderState


class Shard:
    def __init__(self, number: int, settings: Settings, state: bytes | None) -> None:
        self._number, self._shards = number, settings.shards
        self._stream = LabelStream(window=settings.window, idle=settings.idle, model=settings.model, by=settings.by)
        self._stream.live_store.declare(settings.schema)
        self._context, self._secrets = settings.reading.context(), Secrets()
        self._waiting = (
            settings.reading.sample.clear().drop("rows", strict=False).with_columns(pl.Series(INDEX, dtype=pl.Int64))
        )
        if state is not None:
            self._restore(state)

    def push(self, table: pl.DataFrame) -> pl.DataFrame:
        """Take a micro-batch's queries, and return the events that they settle. Other shards' only inform it."""
        if "time" in table:  # a source's partitions come in no order
            table = table.sort(pl.col("time").forward_fill(), maintain_order=True)
        table = finish(table, self._context, self._secrets).filter(pl.col(SHARD) == self._number)
        if not len(table) and not self._stream.queries:  # the others' are no sample of its own
            self._context.settled.pop("dialect", None)
        # Shards take turns with the numbers, so that none is given twice.
        indexes = (self._stream.queries + pl.int_range(len(table), eager=True)) * self._shards + self._number
        arrived = conformed(table.with_columns(indexes.alias(INDEX)), self._waiting.schema)
        self._waiting = pl.concat([self._waiting, arrived])
        return self._settled(self._stream.push_table(table, indexes.to_numpy(writable=True)))

    def close_idle(self) -> pl.DataFrame:
        return self._settled(self._stream.close_idle(is_behind=True))

    def close(self) -> pl.DataFrame:
        return self._settled(self._stream.close())

    def state(self) -> bytes:
        sessions = mask_remembered(self._context, self._secrets)
        reader = ReaderState(secrets=self._secrets.count, settled=self._context.settled, sessions=sessions)
        header = msgspec.json.encode(_Header(FORMAT_VERSION, self._shards, reader))
        file = io.BytesIO()
        checkpoint.write(self._stream, file, {"shard": header, "waiting": pack(self._waiting)})
        return file.getvalue()

    def _restore(self, state: bytes) -> None:
        attachments = checkpoint.read(self._stream, lambda: io.BytesIO(state), _PLACE)
        version = msgspec.json.decode(attachments["shard"], type=_Version).version
        if version != FORMAT_VERSION:
            raise InputError(f"it has format {version}, and this goalseg reads {FORMAT_VERSION}", _PLACE)
        header = msgspec.json.decode(attachments["shard"], type=_Header)
        if header.shards != self._shards:
            raise InputError(f"it was made with {header.shards} shards; use the same, or another checkpoint", _PLACE)
        self._context.settled, self._context.sessions = header.reader.settled, header.reader.sessions
        self._secrets = Secrets(header.reader.secrets)
        self._waiting = conformed(unpack(attachments["waiting"]), self._waiting.schema)

    def _settled(self, events: list[Event]) -> pl.DataFrame:
        settled = [event for event in events if isinstance(event, Final | GoalClosed)]
        rows = [
            (event.event, event.index, event.goal, event.label.value, getattr(event, "queries", None))
            for event in settled
        ]
        found = pl.DataFrame(rows, _EVENTS, orient="row")
        finals = found.select(pl.when(pl.col("event") == "final").then("index").alias(INDEX))
        queries = finals.join(self._waiting, on=INDEX, how="left", maintain_order="left").drop(INDEX)
        self._waiting = self._waiting.join(finals, on=INDEX, how="anti", maintain_order="left")
        return beside(found, _with_figures(queries, settled))


def _with_figures(queries: pl.DataFrame, events: list[Final | GoalClosed]) -> pl.DataFrame:
    """A goal's row gets its own figures in these columns of the queries, where the source has them."""
    own = {
        name: pl.Series([getattr(event, name, None) for event in events], dtype=queries.schema[name])
        for name in ("time", "user", "duration_ms")
        if name in queries
    }
    return queries.with_columns(queries[name].fill_null(figures) for name, figures in own.items())
