"""A stream's state as one file: a zip of plain arrays and a JSON header, each under the zip's checksum."""

import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec
import numpy as np

from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.features import counts, habits
from goalseg.features.counts import Counts
from goalseg.files import replacing
from goalseg.segmentation.live.stream import Stream
from goalseg.sql.shape import Column, Constraint, Shape, junction
from goalseg.sql.sightings import Sightings

FORMAT_VERSION = 3  # 1 and 2 have a list of constraints for a shape's predicate; 1 has other attachments of a watcher


class _Version(msgspec.Struct):
    format: Literal["goalseg-checkpoint"]
    version: int


class _Header(_Version):
    model: int
    window: int
    by: list[str]
    queries: int
    sequence: int
    late: int
    sightings: Sightings
    shapes: list[Shape]


class _FlatShape(msgspec.Struct):
    constraints: list[tuple[Column, str, int, bool]]


class _FlatHeader(msgspec.Struct):
    shapes: list[_FlatShape]


def save(stream: Stream, path: str | Path, attachments: Mapping[str, bytes]) -> None:
    """`attachments` are the caller's own, and `restore` returns them."""
    with replacing(path) as draft, draft.open("wb") as file:
        write(stream, file, attachments)
        file.flush()
        os.fsync(file.fileno())


def restore(stream: Stream, path: str | Path) -> dict[str, bytes]:
    """Load a checkpoint into a new stream."""
    return read(stream, lambda: Path(path).open("rb"), path)


def write(stream: Stream, file: BinaryIO, attachments: Mapping[str, bytes]) -> None:
    engine, shelf = stream.engine, stream.shelf
    shelf.compact_values()
    header = _Header(
        "goalseg-checkpoint",
        FORMAT_VERSION,
        stream.model.checksum,
        int(engine.status[0]["window"]),
        stream.by,
        stream.queries,
        stream.sequence,
        stream.late,
        stream.workload.sightings,
        shelf.book.shapes,
    )
    places = np.flatnonzero(engine.windows.lanes["key"])
    arrays: dict[str, Any] = {f"windows.{name}": array[places] for name, array in engine.windows._asdict().items()}
    for name, table in _tables(stream).items():
        used = np.flatnonzero(table.keys != 0)
        arrays |= {f"{name}.keys": table.keys[used], f"{name}.rows": table.rows[used]}
    arrays |= {"values": shelf.store.values[: shelf.values_used], "clock": engine.tracker.clock}
    arrays["shape_keys"] = np.array(list(shelf.book.numbers), np.uint64)
    texts = {"header": msgspec.json.encode(header), **{f"attached.{name}": text for name, text in attachments.items()}}
    arrays |= {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
    np.savez(file, **arrays)


def read(stream: Stream, open_file: Callable[[], BinaryIO], name: object) -> dict[str, bytes]:
    """`name` stands for the file in messages."""
    try:
        with open_file() as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        version = msgspec.json.decode(arrays["header"].data, type=_Version).version
        if not 1 <= version <= FORMAT_VERSION:
            raise InputError(f"the checkpoint has format {version}; this goalseg reads up to {FORMAT_VERSION}", name)
        header = msgspec.json.decode(arrays["header"].data, type=_Header)
        if version < 3:
            header.shapes = _with_predicates(header.shapes, arrays["header"])
        if problem := _mismatch(header, stream):
            raise InputError(f"the checkpoint was made with {problem}; use the same, or another checkpoint", name)
        _load(stream, header, arrays)
    except (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or no goalseg checkpoint"
        raise InputError(f"cannot resume from this file: {reason}", name) from error
    return {key.partition(".")[2]: array.tobytes() for key, array in arrays.items() if key.startswith("attached.")}


def _with_predicates(shapes: list[Shape], header: Array) -> list[Shape]:
    flat = msgspec.json.decode(header.data, type=_FlatHeader).shapes
    trees = (junction(True, [Constraint(*each) for each in shape.constraints]) for shape in flat)
    return [msgspec.structs.replace(shape, predicate=tree) for shape, tree in zip(shapes, trees, strict=True)]


def _mismatch(header: _Header, stream: Stream) -> str | None:
    if header.model != stream.model.checksum:
        return "another model"
    if header.window != stream.engine.status[0]["window"]:
        return f"a window of {header.window}"
    return None if header.by == stream.by else f"lanes by {', '.join(header.by) or 'the default rule'}"


def _load(stream: Stream, header: _Header, arrays: Mapping[str, Array]) -> None:
    engine, shelf = stream.engine, stream.shelf
    stream.queries, stream.sequence = header.queries, header.sequence
    lane_keys = arrays["windows.lanes"]["key"]
    for name, array in engine.windows._asdict().items():
        array[: len(lane_keys)] = arrays[f"windows.{name}"]
    engine.status["free"] -= len(lane_keys)
    engine.status["used"] = len(lane_keys)
    engine.status["late"], engine.tracker.clock[:] = header.late, arrays["clock"]
    places = np.column_stack([np.zeros(len(lane_keys)), np.arange(len(lane_keys))])
    counts.add(engine.places, Counts(lane_keys.copy(), places))
    for name, table in _tables(stream).items():
        counts.add(table, Counts(arrays[f"{name}.keys"], arrays[f"{name}.rows"].reshape(-1, table.rows.shape[1])))
    habits.update_paces(engine.habits)
    stream.workload.sightings.merge(header.sightings)
    shelf.book.shapes = header.shapes
    shelf.book.numbers = {key: number for number, key in enumerate(arrays["shape_keys"].tolist())}
    shelf.values_used = len(arrays["values"])
    shelf.encode_all(arrays["values"])


def _tables(stream: Stream) -> dict[str, Counts]:
    engine = stream.engine
    return {
        "votes": engine.votes,
        "clients": engine.habits.clients,
        "shapes": engine.habits.shapes,
        "latest": engine.tracker.latest,
        "successors": engine.tracker.successors,
    }
