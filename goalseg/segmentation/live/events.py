"""What a stream reports. Replaying the events in order gives each query's latest label and goal."""

import msgspec
import numpy as np

from goalseg.compiled import Array
from goalseg.segmentation.labels import LABELS, Label


class Event(msgspec.Struct, frozen=True, tag_field="event", gc=False):
    sequence: int  # the event's number, from 0
    index: int  # the query's number in order of arrival, from 0
    label: Label
    goal: int  # the index of its Initial

    @property
    def event(self) -> str:
        return str(self.__struct_config__.tag)


class Labelled(Event, frozen=True, tag="label"):
    """A query has arrived."""


class Relabelled(Event, frozen=True, tag="relabel"):
    """An earlier query's label or goal has changed."""


class Final(Event, frozen=True, tag="final"):
    """A query's label and goal can no longer change. Every query gets exactly one."""


class GoalClosed(Event, frozen=True, tag="goal"):
    """A goal is complete, and all its queries are final. `index` and `label` are those of its last query."""

    queries: int


LABELLED, RELABELLED, FINAL, GOAL_CLOSED = range(4)
EVENT = np.dtype([("kind", "u1"), ("label", "u1"), ("shape", "i4"), ("index", "i8"), ("goal", "i8"), ("queries", "i8")])
_CLASSES = (Labelled, Relabelled, Final)


def as_objects(events: Array, first_sequence: int) -> list[Event]:
    return [
        GoalClosed(sequence, index, LABELS[label], goal, queries)
        if kind == GOAL_CLOSED
        else _CLASSES[kind](sequence, index, LABELS[label], goal)
        for sequence, (kind, label, _, index, goal, queries) in enumerate(events.tolist(), first_sequence)
    ]
