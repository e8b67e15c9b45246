"""Rule-labelled roles, for training on logs whose truth gives only the goals."""

import numpy as np

from goalseg.compiled import Array
from goalseg.features.records import NO_TIME, Store
from goalseg.features.relations import COMPLETE_OVERLAP, RUN_GAP, SAME_NAMES, SAME_SOURCE, SAME_TABLE
from goalseg.segmentation.feeding import PAUSE_MS, observe_feeding
from goalseg.segmentation.labels import INITIAL, RECURSION, SUBGOAL, UNION


def rule_labels(queries: Array, store: Store, opens: Array) -> Array:
    """Label related queries, given which of them open a goal. Every lane's first must."""
    series, numbers, _ = observe_feeding(queries, store, opens)
    several = series["reads"] & (series["turns"] > 1)
    is_close = series["last"] - series["first"] <= RUN_GAP * (series["turns"] - 1)
    is_keyed = (series["varying"] != 0) & (series["varying"] & ~series["bound"] == 0)
    # Turns that differ in a range or an offset are pieces if nobody stopped to look, and otherwise refinements.
    is_hurried = (series["pause"] < PAUSE_MS) & (queries["start"][series["first"]] != NO_TIME)
    ranges = series["varying"] & ~series["bound"]
    is_window = ranges & ranges >> 1 != 0  # both ends move
    labels = np.full(len(queries), SUBGOAL, np.uint8)
    labels[(several & is_close & (is_keyed | is_hurried | is_window))[numbers]] = UNION
    loops = (several & (series["parents"] != 0))[numbers]
    labels[_asked_of_two_sources(queries["links"][:, 0], series["reads"][numbers] & ~loops, opens)] = UNION
    labels[loops] = RECURSION
    labels[opens] = INITIAL
    return labels


def _asked_of_two_sources(links: Array, eligible: Array, opens: Array) -> Array:
    """The queries that ask for the same as the one before or after them, of another source. `links` go one back."""
    alike = (links & (SAME_NAMES | SAME_SOURCE) == SAME_NAMES) & (links & (COMPLETE_OVERLAP | SAME_TABLE) != 0)
    later: Array = alike & eligible & np.roll(eligible, 1) & ~opens
    return later | np.roll(later, -1)
