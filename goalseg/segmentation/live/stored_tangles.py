"""A stream's untangling as named arrays, for its checkpoint."""

from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from goalseg.compiled import Array
from goalseg.features.counts import Counts
from goalseg.segmentation.live.tangles import Queue, Tangles
from goalseg.segmentation.untangling.search import Manner
from goalseg.segmentation.untangling.untangler import no_knowledge


class StoredQueue(msgspec.Struct):
    user: int
    manner: Manner
    sample_size: int
    placed: int


def stored(tangles: Tangles) -> tuple[list[StoredQueue], dict[str, Array]]:
    queues = []
    arrays = {"history": tangles.history[: tangles.noted[0]], "noted": tangles.noted}
    arrays["openings.queries"], arrays["openings.arrivals"] = tangles.openings.waiting
    for number, queue in enumerate(tangles.queues.values()):
        untangler = queue.untangler
        queues.append(StoredQueue(queue.user, untangler.manner, untangler.sample_size, untangler.placed))
        arrays[f"queue{number}.queries"], arrays[f"queue{number}.arrivals"] = queue.waiting
        for name, part in _parts(queue, f"queue{number}"):
            if isinstance(part, Counts):  # the search holds places in these, so each row keeps its own
                used = np.flatnonzero(part.keys)
                arrays |= {f"{name}.places": used, f"{name}.keys": part.keys[used], f"{name}.rows": part.rows[used]}
            else:
                arrays[name] = part
    return queues, arrays


def restore(tangles: Tangles, queues: list[StoredQueue], arrays: Mapping[str, Array]) -> None:
    copy_fields(arrays["history"], tangles.history)
    tangles.noted[:], tangles.openings.size = arrays["noted"], len(arrays["openings.queries"])
    copy_fields(arrays["openings.queries"], tangles.openings.queries)
    copy_fields(arrays["openings.arrivals"], tangles.openings.arrivals)
    for number, own in enumerate(queues):
        queue = tangles.queues[own.user] = Queue(own.user, no_knowledge(own.manner))
        queue.untangler.sample_size, queue.untangler.placed = own.sample_size, own.placed
        queue.stop = len(arrays[f"queue{number}.queries"])
        copy_fields(arrays[f"queue{number}.queries"], queue.queries)
        copy_fields(arrays[f"queue{number}.arrivals"], queue.arrivals)
        for name, part in _parts(queue, f"queue{number}"):
            if isinstance(part, Counts):
                used = arrays[f"{name}.places"]
                part.keys[used], part.rows[used] = arrays[f"{name}.keys"], arrays[f"{name}.rows"]
            else:
                copy_fields(arrays[name], part)


def copy_fields(source: Array, target: Array) -> None:
    """Into the first rows of `target`. A field that an older version lacks stays as it is."""
    if target.dtype.names is None:
        target[: len(source)] = source
    for name in set(target.dtype.names or ()) & set(source.dtype.names or ()):
        target[name][: len(source)] = source[name]


def _parts(queue: Queue, prefix: str) -> Iterator[tuple[str, Array | Counts]]:
    untangler = queue.untangler
    yield f"{prefix}.indexes", queue.indexes
    for group in (untangler.routines, untangler.bundler, untangler.linker, untangler.linker.search):
        for name, part in group._asdict().items():
            if isinstance(part, np.ndarray | Counts):
                yield f"{prefix}.{type(group).__name__.lower()}.{name}", part
