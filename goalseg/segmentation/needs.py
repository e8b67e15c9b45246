"""Which of the costly observations a model needs, so that the others are never computed."""

from msgspec.structs import astuple

from goalseg.compiled import Record, inlined
from goalseg.crf.model import Model
from goalseg.features import observations as o
from goalseg.features import records as r
from goalseg.features.observe import SET_ROWS

HABITS, SETS, TURNS = 1, 2, 4  # bits; three places higher, the same for queries with links or a trace
EVERYTHING = 0b111111
ROWS = {
    HABITS: (*range(o.HABITS, o.HABITS + r.HABIT_OBSERVATIONS), o.SETTING),
    SETS: SET_ROWS.tolist(),
    TURNS: (o.EARLIER_TURNS, o.LATER_TURNS),
}
_GROUP_OF = {o.NAMES[row]: group for group, rows in ROWS.items() for row in rows}


def needs_of(model: Model) -> int:
    needs = 0
    for feature in model.features:
        groups, may_be_linked, may_be_unlinked = 0, True, True
        for name, shift, low, high in map(astuple, feature.tests):
            groups |= _GROUP_OF.get(name, 0)
            if name == o.NAMES[o.FOOTING]:
                may_be_linked, may_be_unlinked = shift != 0 or high >= o.LINKED, shift != 0 or low < o.LINKED
                needs |= HABITS * may_be_unlinked  # they tell the other footings apart
        needs |= groups * may_be_unlinked | groups * may_be_linked << 3
    return needs


@inlined
def is_needed(group: int, query: Record, needs: int) -> bool:
    return bool(needs >> 3 * (query["linked"] > 0 or query["trace"] > 0) & group)
