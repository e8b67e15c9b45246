"""Rule-labelled roles, for training on logs whose truth gives only the goals."""

import numpy as np

from goalseg.compiled import Array, inlined, kernel
from goalseg.features import relations
from goalseg.features.records import REACH, YES
from goalseg.features.relations import COMPLETE_OVERLAP, OTHER_VALUES, RUN_GAP, SAME_NAMES, SAME_SOURCE, SAME_TABLE
from goalseg.segmentation.labels import INITIAL, RECURSION, SUBGOAL, UNION
from goalseg.sql.shape import Kind

_READ, _PROBE = int(Kind.READ), int(Kind.PROBE)


def rule_labels(queries: Array, shapes: Array, opens: Array) -> Array:
    """Label related queries, given which of them open a goal. Every lane's first must."""
    labels = np.full(len(queries), SUBGOAL, np.uint8)
    _label_all(queries, shapes, opens, labels)
    labels[opens] = INITIAL
    return labels


@kernel
def _label_all(queries: Array, shapes: Array, opens: Array, labels: Array) -> None:
    first = 0
    for position in range(len(queries)):
        first = position if opens[position] else first
        query = queries[position]
        if shapes[query["shape"]]["kind"] not in (_READ, _PROBE) or not shapes[query["shape"]]["parsed"]:
            continue
        for distance in range(1, min(position - first, RUN_GAP) + 1):
            found, sibling = query["links"][distance - 1], position - distance
            if query["failed"] == YES or queries[sibling]["failed"] == YES:
                break
            looping = labels[sibling] == RECURSION or _is_fed(queries, position, first)
            elsewhere = found & SAME_NAMES and not found & SAME_SOURCE and found & (COMPLETE_OVERLAP | SAME_TABLE)
            if found & OTHER_VALUES and looping:
                labels[position] = labels[sibling] = RECURSION
            elif distance == 1 and (found & OTHER_VALUES or elsewhere) and labels[sibling] != RECURSION:
                labels[position] = labels[sibling] = UNION
            elif found & relations.REPEAT and labels[sibling] == RECURSION:
                labels[position] = RECURSION
            else:
                continue
            break


@inlined
def _is_fed(queries: Array, position: int, first: int) -> bool:
    fed = False
    for distance in range(1, min(position - first, REACH) + 1):
        fed |= relations.feeds(queries[position - distance], queries[position]["links"][distance - 1])
    return fed
