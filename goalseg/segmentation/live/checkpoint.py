"""A stream's state as one file: a zip of plain arrays and a JSON header, each under the zip's checksum."""

import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
import numpy as np

from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.features import counts, habits
from goalseg.features.counts import Counts
from goalseg.features.observations import CUSTOM, FOOTING, SETTING
from goalseg.files import replacing
from goalseg.segmentation.live import stored_tangles
from goalseg.segmentation.live.stored_tangles import StoredQueue, copy_fields
from goalseg.segmentation.live.stream import LabelStream
from goalseg.segmentation.options import model_of
from goalseg.sql.shape import Column, Constraint, Shape, junction
from goalseg.sql.sightings import Sightings

FORMAT_VERSION = 3
_WITH_UNTANGLING = 3  # the first such version. 1 and 2 differ only in a watcher's attachments.
_FIRST_SHIPPED_MODEL = 3966033947  # its checksum
_ADDED_OBSERVATIONS = range(FOOTING, CUSTOM)  # by untangling
_ADDED_TABLES = ("users", "traced", "closed", "endings")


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
    # Versions 1 and 2 have none of these.
    has_shipped_model: bool = False
    queues: list[StoredQueue] = []


class _FlatShape(msgspec.Struct):
    constraints: list[tuple[Column, str, int, bool]]


class _FlatHeader(msgspec.Struct):
    shapes: list[_FlatShape]


def save(stream: LabelStream, path: str | Path, attachments: Mapping[str, bytes]) -> None:
    """`attachments` are the caller's own, and `restore` returns them."""
    with replacing(path) as draft, draft.open("wb") as file:
        write(stream, file, attachments)
        file.flush()
        os.fsync(file.fileno())


def restore(stream: LabelStream, path: str | Path) -> dict[str, bytes]:
    """Load a checkpoint into a new stream."""
    return read(stream, lambda: Path(path).open("rb"), path)


def write(stream: LabelStream, file: BinaryIO, attachments: Mapping[str, bytes]) -> None:
    engine, live_store = stream.engine, stream.live_store
    live_store.compact_values()
    queues, arrays = stored_tangles.stored(stream.tangles)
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
        live_store.registry.shapes,
        stream.model == model_of({}),
        queues,
    )
    places = np.flatnonzero(engine.windows.lanes["key"])
    arrays |= {f"windows.{name}": array[places] for name, array in engine.windows._asdict().items()}
    for name, table in _tables(stream).items():
        used = np.flatnonzero(table.keys != 0)
        arrays |= {f"{name}.keys": table.keys[used], f"{name}.rows": table.rows[used]}
    arrays |= {"values": live_store.store.values[: live_store.values_used], "clock": np.array([stream.tracked])}
    arrays["shape_keys"] = np.array(list(live_store.registry.numbers), np.uint64)
    texts = {"header": msgspec.json.encode(header)}
    texts |= {f"goals.{name}": text for name, text in stream.stored_goals().items()}
    texts |= {f"attached.{name}": text for name, text in attachments.items()}
    arrays |= {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
    np.savez(file, allow_pickle=False, **arrays)


def read(stream: LabelStream, open_file: Callable[[], BinaryIO], name: object) -> dict[str, bytes]:
    """`name` stands for the file in messages."""
    try:
        with open_file() as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        version = msgspec.json.decode(arrays["header"].data, type=_Version).version
        if not 1 <= version <= FORMAT_VERSION:
            raise InputError(f"the checkpoint has format {version}; this goalseg reads up to {FORMAT_VERSION}", name)
        header = msgspec.json.decode(arrays["header"].data, type=_Header)
        if version < _WITH_UNTANGLING:
            header.shapes = _with_predicates(header.shapes, arrays["header"])
        if problem := _mismatch(header, stream):
            raise InputError(f"the checkpoint was made with {problem}; use the same, or another checkpoint", name)
        _load(stream, header, _upgraded(arrays) if version < _WITH_UNTANGLING else arrays)
    except (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or no goalseg checkpoint"
        raise InputError(f"cannot resume from this file: {reason}", name) from error
    return _texts(arrays, "attached.")


def _texts(arrays: Mapping[str, Array], prefix: str) -> dict[str, bytes]:
    return {key.removeprefix(prefix): array.tobytes() for key, array in arrays.items() if key.startswith(prefix)}


def _with_predicates(shapes: list[Shape], header: Array) -> list[Shape]:
    flat = msgspec.json.decode(header.data, type=_FlatHeader).shapes
    trees = (junction(True, [Constraint(*each) for each in shape.constraints]) for shape in flat)
    return [msgspec.structs.replace(shape, predicate=tree) for shape, tree in zip(shapes, trees, strict=True)]


def _mismatch(header: _Header, stream: LabelStream) -> str | None:
    is_upgrade = (header.has_shipped_model or header.model == _FIRST_SHIPPED_MODEL) and stream.model == model_of({})
    if header.model != stream.model.checksum and not is_upgrade:
        return "another model"
    if header.window != stream.engine.status[0]["window"]:
        return f"a window of {header.window}"
    return None if header.by == stream.by else f"lanes by {', '.join(header.by) or 'the default rule'}"


def _load(stream: LabelStream, header: _Header, arrays: Mapping[str, Array]) -> None:
    engine, live_store = stream.engine, stream.live_store
    stream.queries, stream.sequence = header.queries, header.sequence
    lane_keys = arrays["windows.lanes"]["key"]
    for name, array in engine.windows._asdict().items():
        copy_fields(arrays[f"windows.{name}"], array)
    engine.status["free"] -= len(lane_keys)
    engine.status["used"] = len(lane_keys)
    engine.status["late"], stream.tracked = header.late, int(arrays["clock"][0])
    stored_tangles.restore(stream.tangles, header.queues, arrays)
    places = np.column_stack([np.zeros(len(lane_keys)), np.arange(len(lane_keys))])
    counts.add(engine.places, Counts(lane_keys.copy(), places))
    for name, table in _tables(stream).items():
        counts.add(table, Counts(arrays[f"{name}.keys"], arrays[f"{name}.rows"].reshape(-1, table.rows.shape[1])))
    if header.version >= _WITH_UNTANGLING:
        stream.restore_goals(_texts(arrays, "goals."))
    habits.update_paces(engine.habits)
    stream.workload.sightings.merge(header.sightings)
    live_store.registry.shapes = header.shapes
    live_store.registry.numbers = {key: number for number, key in enumerate(arrays["shape_keys"].tolist())}
    live_store.values_used = len(arrays["values"])
    live_store.encode_all(arrays["values"])


def _upgraded(arrays: dict[str, Array]) -> dict[str, Array]:
    """Before untangling there were fewer observations, and votes said whose connections were workers."""
    seen = np.insert(arrays["windows.seen"], [FOOTING] * len(_ADDED_OBSERVATIONS), 0, axis=1)
    seen[:, FOOTING] = seen[:, SETTING]
    switches, for_workers, for_pool = arrays["votes.rows"].reshape(-1, 3).T
    nothing = np.zeros(0, np.uint64)
    return arrays | {
        "windows.seen": seen,
        "workers.keys": arrays["votes.keys"],
        "workers.rows": 1.0 * (for_workers - for_pool >= np.maximum(3, 0.02 * switches)),
        "latest.rows": arrays["latest.rows"].reshape(-1, 6) * (np.arange(6) < 4),  # the rest served the votes
        "noted": np.zeros(1),
        **dict.fromkeys(("history", "openings.queries", "openings.arrivals"), nothing),
        **{f"{table}.{part}": nothing for table in _ADDED_TABLES for part in ("keys", "rows")},
    }


def _tables(stream: LabelStream) -> dict[str, Counts]:
    engine = stream.engine
    return {
        "workers": engine.workers,
        "clients": engine.habits.clients,
        "shapes": engine.habits.shapes,
        "closed": engine.closed,
        "endings": engine.endings,
        "latest": stream.connections,
        "users": stream.tangles.users,
        "traced": stream.tangles.openings.traced_users,
    }
