"""Every observation that the CRF can see: its name, its values, and the words for them.

Each constant is a row of the observation matrix. Value 0 always means "unknown". Saved models refer to observations
by name and to values by number, so neither may change its meaning: declare a new observation instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np

from goalseg.compiled import inlined
from goalseg.features import records as r
from goalseg.features.relations import RELATIONS
from goalseg.features.shapes import FILTERS, SUMMARIES
from goalseg.features.signatures import RELATIONS as SET_RELATIONS
from goalseg.features.signatures import SHARES

MAX_LEVELS = 15


@dataclass(frozen=True)
class Observation:
    name: str
    subject: str  # reads as "<subject>: <value>", with "it" for the query
    values: tuple[str, ...]  # from value 1
    ordered: bool = False
    edges: tuple[float, ...] = ()  # for a measured quantity, where each value after the first begins


OBSERVATIONS: list[Observation] = []


def _declare(name: str, subject: str, values: Sequence[str] = ("no", "yes"), *, ordered: bool = False) -> int:
    OBSERVATIONS.append(Observation(name, subject, tuple(values), ordered))
    return len(OBSERVATIONS) - 1


def _measure(name: str, subject: str, edges: Sequence[float], unit: str = "") -> int:
    def say(amount: float) -> str:
        if unit == "ms" and amount >= 1000:
            return f"{amount / 60_000:g} min" if amount >= 60_000 else f"{amount / 1000:g} s"
        return f"{amount:.0%}" if unit == "%" else f"{amount:g} {unit}".strip()

    def between(low: float, high: float) -> str:
        counts_one = isinstance(low, int) and high == low + 1 and unit not in ("ms", "times")
        return say(low) if counts_one else f"{say(low)} to {say(high)}"

    values = (f"under {say(edges[0])}", *starmap(between, pairwise(edges)), f"{say(edges[-1])} or more")
    OBSERVATIONS.append(Observation(name, subject, values, True, tuple(edges)))
    return len(OBSERVATIONS) - 1


_KINDS = "a read,an insert,a change,a definition,a schema probe,BEGIN,COMMIT,ROLLBACK,a savepoint,driver chatter,other"
_RATES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_RATIOS = (0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1, 1.5, 2.5, 5, 10, 30, 100)
_PAUSES = (1, 3, 10, 30, 100, 500, 2000, 8000, 30_000, 60_000, 120_000, 300_000, 900_000, 3_600_000)

# The query itself.
KIND = _declare("kind", "its kind", _KINDS.split(","))
PARSED = _declare("parsed", "it parses")
FAILED = _declare("failed", "it failed")
ROW_COUNT = _measure("row_count", "its answer", (1, 2, 6), "rows")
FILTER = _declare("filter", "it filters on", FILTERS, ordered=True)
SUMMARY = _declare("summary", "it returns", SUMMARIES)
LIMITED = _declare("limited", "it has a row limit")
TABLE_COUNT = _measure("table_count", "its tables", (1, 2, 3))
TOKEN_COUNT = _measure("token_count", "its length", (5, 7, 10, 14, 20, 30, 60), "tokens")
RUN = _measure("run", "queries of its shape just before it", (1, 2, 4, 16))
RUN_FED = _declare("run_fed", "the run of its shape began with a value from an earlier answer")

# The gap before it.
PAUSE = _measure("pause", "the pause before it", _PAUSES, "ms")  # the paper's absolute timeout, at every scale
RECENT_PAUSE = _measure("recent_pause", "the pause before it, against the recent median", _RATIOS, "times")
NEARBY_PAUSE = _measure("nearby_pause", "the pause before it, against the longest nearby", _RATIOS, "times")
WHOLE_SECONDS = _declare("whole_seconds", "stamps have whole seconds")
IN_TRANSACTION = _declare("in_transaction", "a transaction is open before it")
SAME_CONNECTION = _declare("same_connection", "it uses the previous query's connection")
GROWTH = _measure("growth", "its length, against the previous query's", (0.4, 0.7, 0.99, 1.01, 1.4, 2.5), "times")
OVERLAP = _declare("overlap", "attributes shared with the previous query", SHARES, ordered=True)
CONSTRAINT_OVERLAP = _declare("constraint_overlap", "constraints shared with the previous query", SHARES, ordered=True)
LITERALS = _declare("literals", "values, from the previous query to it", SET_RELATIONS)

# Habits of the client, in the order of `QUERY["habits"]`.
HABITS = len(OBSERVATIONS)
CLIENT_PAUSE = _measure("client_pause", "the pause before it, against the client's long pauses", _RATIOS, "times")
PAUSE_RANK = _measure("pause_rank", "the client's pauses shorter than the one before it", (0.5, 0.7, 0.8, 0.9, 0.96), "%")
CONTRAST = _measure("contrast", "the client's long pauses, against its short ones", (3, 6, 12, 30, 100, 1000), "times")
PAIR_CUTS = _measure("pair_cuts", "a long pause parts the previous shape from its shape", _RATES, "%")
OPENS = _measure("opens", "its shape follows a long pause", _RATES, "%")
CLOSES = _measure("closes", "a long pause follows the previous shape", _RATES, "%")
PAIR_LIFT = _measure("pair_lift", "long pauses between these two shapes, against chance", (0.2, 0.5, 1, 1.5, 3), "times")
PAIR_PAUSE = _measure("pair_pause", "the usual pause between these two shapes, against long ones", _RATIOS, "times")
PAIR_SURPRISE = _measure("pair_surprise", "the pause before it, against the usual one here", (0.3, 0.7, 1.5, 3, 10), "times")
PAIR_SPREAD = _measure("pair_spread", "the pause between these two shapes varies", (1.2, 1.5, 2, 3, 5), "times")
FOLLOWS = _measure("follows", "its shape is the one after the previous shape", _RATES, "%")
PRECEDES = _measure("precedes", "the previous shape is the one before its shape", _RATES, "%")
AFFINITY = _measure("affinity", "these two shapes are adjacent, against chance", (1, 2, 4, 8, 16, 40), "times")
FAMILIARITY = _measure("familiarity", "the client sent its shape", (2, 4, 10, 40), "times")
ROUTINE = _measure("routine", "the client's queries that repeat a pair of shapes", (0.1, 0.3, 0.6, 0.85), "%")
TRANSACTIONAL = _measure("transactional", "the client's queries inside transactions", (0.01, 0.3, 0.7), "%")

# For each set, how the 1, 2 and 4 queries before the gap compare with as many after it.
SETS = len(OBSERVATIONS)
for _set in r.SETS:
    _name = _set.replace(" ", "_")
    _declare(f"{_name}_1", f"{_set}, from the previous query to it", SET_RELATIONS)
    _declare(f"{_name}_2", f"{_set}, from the 2 queries before it to the 2 from it on", SET_RELATIONS)
    for _width, _sides in enumerate(("it and the previous query", "2 queries each side", "4 queries each side")):
        _declare(f"{_name}_shared_{2**_width}", f"{_set} shared by {_sides}", SHARES, ordered=True)
    _declare(f"{_name}_old", f"its {_set} seen in the 2 queries before it", SHARES, ordered=True)
    _declare(f"{_name}_kept", f"the previous query's {_set} seen in the 2 after that", SHARES, ordered=True)
PER_SET = 7

# For each relation, the scope in which it holds: looking back, looking ahead, and across the gap before the query.
LOCAL = 4
SPANS = (1, 2, 4, 8)
_SCOPES = ("none", f"within {r.REACH}", f"within {LOCAL}", "within 2", "adjacent")
_SPAN_SCOPES = ("none", *(f"within {span}" for span in SPANS[:0:-1]), "adjacent")
LINKS = len(OBSERVATIONS)
for _name, (_earlier, _later) in RELATIONS.items():
    _declare(f"{_name}_back", f"an earlier query that {_earlier}", _SCOPES, ordered=True)
    _declare(f"{_name}_ahead", f"a later query that {_later}", _SCOPES, ordered=True)
    _declare(f"{_name}_across", f"a link across the gap before it ({_name.replace('_', ' ')})", _SPAN_SCOPES, ordered=True)

# The user's own columns; a model says which.
CUSTOM = len(OBSERVATIONS)
for _number in range(r.CUSTOM_OBSERVATIONS):
    _declare(f"custom_{_number}", f"custom column {_number}", [str(level) for level in range(MAX_LEVELS)], ordered=True)

NAMES = tuple(observation.name for observation in OBSERVATIONS)

_EDGES = np.full((len(OBSERVATIONS), MAX_LEVELS + 1), np.inf, np.float32)
for _row, _observation in zip(_EDGES, OBSERVATIONS, strict=True):
    _row[: len(_observation.edges)] = _observation.edges


@inlined
def level(observation: int, amount: float) -> int:
    """The value of a measured observation. NaN is unknown."""
    measured = np.float32(amount)
    value = 0
    for step in (8, 4, 2, 1):
        value += step * (_EDGES[observation, np.uint64(value + step - 1)] <= measured)
    return (value + 1) * (measured == measured)
