"""Profiling the goals of a stream as they close: what `goalseg watch --profile` adds."""

from typing import Any

import msgspec

from goalseg.compiled import Array
from goalseg.profiling.goal_schemas import attributes_of
from goalseg.profiling.panes import Pane
from goalseg.profiling.profiler import Profiler, ProfilerState
from goalseg.segmentation.live.events import FINAL, GOAL_CLOSED
from goalseg.segmentation.live.stream import LabelStream

_MAX_ATTRIBUTES = 1000  # of one goal, which may never end


class LiveProfile:
    """A `Companion` of a watcher."""

    def __init__(self, stream: LabelStream, period: int | None = None) -> None:
        self._stream = stream
        self._profiler = Profiler(period=period)
        self._open: dict[int, set[str]] = {}  # the attributes of each goal's final queries
        self._panes: list[Pane | None] = []
        stream.on_events = self._follow

    def reports(self, ended: bool) -> list[dict[str, Any]]:
        panes, self._panes = [*self._panes, self._profiler.close() if ended else None], []
        return [{"event": "pane", **msgspec.to_builtins(pane)} for pane in panes if pane]

    def state(self) -> bytes:
        return msgspec.msgpack.encode((self._profiler.state, self._open))

    def restore(self, state: bytes) -> None:
        profiler, self._open = msgspec.msgpack.decode(state, type=tuple[ProfilerState, dict[int, set[str]]])
        self._profiler = Profiler.resume(profiler)

    def _follow(self, events: Array) -> None:
        shapes, known = self._stream.live_store.registry.shapes, {}
        for kind, shape, goal in events[events["kind"] >= FINAL][["kind", "shape", "goal"]].tolist():
            if kind == GOAL_CLOSED:
                if attributes := self._open.pop(goal, None):
                    self._panes.append(self._profiler.update(attributes))
            elif len(self._open.setdefault(goal, set())) < _MAX_ATTRIBUTES:
                if shape not in known:
                    known[shape] = attributes_of(self._stream.live_store.catalog.names.identify(shapes[shape]))
                self._open[goal] |= known[shape]
