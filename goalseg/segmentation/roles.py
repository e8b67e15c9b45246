"""Rule-labelled roles, for training on logs whose truth gives only the goals."""

import numpy as np

from goalseg.compiled import Array, Record, inlined, kernel
from goalseg.features.records import NO_TIME, Store
from goalseg.features.relations import COMPLETE_OVERLAP, RUN_GAP, SAME_NAMES, SAME_SOURCE, SAME_TABLE
from goalseg.segmentation.feeding import PAUSE_MS, observe_feeding
from goalseg.segmentation.labels import INITIAL, RECURSION, SUBGOAL, UNION


def rule_labels(queries: Array, store: Store, opens: Array) -> Array:
    """Label related queries, given which of them open a goal. Every lane's first must."""
    series, numbers, _ = observe_feeding(queries, store, opens)
    of_series = np.empty(len(series), np.uint8)
    _label_series(series, queries, of_series)
    labels = of_series[numbers]
    labels[_asked_of_two_sources(queries["links"][:, 0], series["reads"][numbers] & (labels != RECURSION), opens)] = (
        UNION
    )
    labels[opens] = INITIAL
    return labels


@inlined
def label_of(series: Record, queries: Array) -> int:
    """The role of a series' queries."""
    if not series["reads"] or series["turns"] < 2:
        return SUBGOAL
    if series["parents"]:
        return RECURSION
    is_close = series["last"] - series["first"] <= RUN_GAP * (series["turns"] - 1)
    ranges = series["varying"] & ~series["bound"]
    is_keyed, is_window = series["varying"] != 0 and ranges == 0, ranges & ranges >> 1 != 0  # both ends move
    # Turns that differ in a range or an offset are pieces if nobody stopped to look, and otherwise refinements.
    is_hurried = series["pause"] < PAUSE_MS and queries[series["first"]]["start"] != NO_TIME
    return UNION if is_close and (is_keyed or is_hurried or is_window) else SUBGOAL


@kernel
def _label_series(series: Array, queries: Array, labels: Array) -> None:
    for number in range(len(series)):
        labels[number] = label_of(series[number], queries)


def _asked_of_two_sources(links: Array, eligible: Array, opens: Array) -> Array:
    """The queries that ask for the same as the one before or after them, of another source. `links` go one back."""
    alike = (links & (SAME_NAMES | SAME_SOURCE) == SAME_NAMES) & (links & (COMPLETE_OVERLAP | SAME_TABLE) != 0)
    later: Array = alike & eligible & np.roll(eligible, 1) & ~opens
    return later | np.roll(later, -1)
