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
        return f"{100 * amount:.3g}%" if unit == "%" else f"{amount:g} {unit}".strip()

    def between(low: float, high: float) -> str:
        counts_one = isinstance(low, int) and high == low + 1 and unit not in ("ms", "times")
        return say(low) if counts_one else f"{say(low)} to {say(high)}"

    values = (f"under {say(edges[0])}", *starmap(between, pairwise(edges)), f"{say(edges[-1])} or more")
    OBSERVATIONS.append(Observation(name, subject, values, True, tuple(edges)))
    return len(OBSERVATIONS) - 1


_KINDS = "a read,an insert,a change,a definition,a schema probe,BEGIN,COMMIT,ROLLBACK,a savepoint,driver chatter,other"
_RATES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_RATIOS = (0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1, 1.5, 2.5, 5, 10, 30, 100)
_RANKS = (0.3, 0.5, 0.65, 0.78, 0.86, 0.92, 0.96)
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
RUN_FED = _measure(
    "run_fed", "queries in this run of its shape that an earlier answer fed", (0.01, 0.45, 0.7, 0.99), "%"
)

# What there is to go by. Other observations mean different things in each setting.
_SETTINGS = ("text alone", "text and times", "a routine", "a routine with fine times", "a source for each table")
SETTING = _declare("setting", "the log gives", _SETTINGS)

# The gap before it.
PAUSE = _measure("pause", "the pause before it", _PAUSES, "ms")  # the paper's absolute timeout, at every scale
RECENT_PAUSE = _measure("recent_pause", "the pause before it, against the recent median", _RATIOS, "times")
NEARBY_PAUSE = _measure("nearby_pause", "the pause before it, against the longest nearby", _RATIOS, "times")
WHOLE_SECONDS = _declare("whole_seconds", "stamps have whole seconds")
IN_TRANSACTION = _declare("in_transaction", "a transaction is open before it")
CONNECTION = _declare("connection", "its connection", ("the previous query's", "one used before", "new"))
GROWTH = _measure("growth", "its length, against the previous query's", (0.4, 0.7, 0.99, 1.01, 1.4, 2.5), "times")
OVERLAP = _declare("overlap", "attributes shared with the previous query", SHARES, ordered=True)
CONSTRAINT_OVERLAP = _declare("constraint_overlap", "constraints shared with the previous query", SHARES, ordered=True)
LITERALS = _declare("literals", "values, from the previous query to it", SET_RELATIONS)
RESPELT = _measure("respelt", "words in other capitals than the previous query has them", (1, 2, 3, 4))
RESPELT_2 = _measure("respelt_2", "words in other capitals than the query two back has them", (1, 2, 3, 4))
ALIKE = _measure("alike", "words in the same capitals as the previous query has them", (2, 3, 4, 6, 8, 11))
_BRIDGES = ("none", "one of the 4 before it", "the previous query")
KEYSTONE = _declare("keystone", "a later query joins both it and", _BRIDGES, ordered=True)
ANSWER_KEYSTONE = _declare(
    "answer_keystone", "a later answer has keys from the answers of both it and", _BRIDGES, ordered=True
)
ADDED = _measure("added", "tokens that it adds to the previous query", (1, 2, 3, 5, 8))
DROPPED = _measure("dropped", "tokens that it drops from the previous query", (1, 2, 3, 5, 8))
DIP = _measure(
    "dip", "tokens shared across the gap before it, against the gaps around", (0.4, 0.6, 0.8, 1, 1.3, 2), "times"
)

# Habits of the client, in the order of `QUERY["habits"]`: two views of the pair of shapes at the gap, then the rest.
HABITS = len(OBSERVATIONS)


def _pair_habits(prefix: str, earlier: str, later: str) -> list[int]:
    both, lifts = f"{earlier} and {later}", (0.1, 0.3, 0.6, 1, 1.5, 2.5, 5)
    return [
        _measure(f"{prefix}familiarity", f"{both} were seen in a row", (2, 4, 10, 40), "times"),
        _measure(f"{prefix}follows", f"{earlier} leads to {later}", _RATES, "%"),
        _measure(f"{prefix}precedes", f"{later} comes from {earlier}", _RATES, "%"),
        _measure(f"{prefix}affinity", f"{both} come in a row, against chance", (1, 2, 4, 8, 16, 40), "times"),
        _measure(f"{prefix}pair_cuts", f"a long pause parts {both}", _RATES, "%"),
        _measure(f"{prefix}pair_gaps", f"a longish pause parts {both}", _RATES, "%"),
        _measure(f"{prefix}boundary", f"long pauses make a boundary between {both} likely", _RATES, "%"),
        _measure(f"{prefix}weak_boundary", f"longish pauses make a boundary between {both} likely", _RATES, "%"),
        _measure(f"{prefix}opens", f"a long pause comes before {later}", _RATES, "%"),
        _measure(f"{prefix}closes", f"a long pause comes after {earlier}", _RATES, "%"),
        _measure(f"{prefix}opening_lift", f"long pauses before {later}, against chance", lifts, "times"),
        _measure(f"{prefix}closing_lift", f"long pauses after {earlier}, against chance", lifts, "times"),
        _measure(f"{prefix}opening_rank", f"pauses shorter than the usual one before {later}", _RANKS, "%"),
        _measure(f"{prefix}closing_rank", f"pauses shorter than the usual one after {earlier}", _RANKS, "%"),
        _measure(f"{prefix}pair_pause", f"the usual pause between {both}, against long ones", _RATIOS, "times"),
        _measure(f"{prefix}surprise", f"the pause between {both}, against the usual", (0.3, 0.7, 1.5, 3, 10), "times"),
        _measure(
            f"{prefix}spread", f"the pause between {both} varies by", (0.25, 0.5, 0.8, 1.1, 1.5, 2.3), "doublings"
        ),
    ]


(
    FAMILIARITY,
    FOLLOWS,
    PRECEDES,
    AFFINITY,
    PAIR_CUTS,
    PAIR_GAPS,
    BOUNDARY_CHANCE,
    WEAK_BOUNDARY_CHANCE,
    OPENS,
    CLOSES,
    OPENING_LIFT,
    CLOSING_LIFT,
    OPENING_RANK,
    CLOSING_RANK,
    PAIR_PAUSE,
    PAIR_SURPRISE,
    PAIR_SPREAD,
) = _pair_habits("", "the previous shape", "its shape")
WORK_HABITS = _pair_habits("work_", "the last working shape", "the next one")[0]
PER_PAIR = WORK_HABITS - HABITS
CLIENT_PAUSE = _measure("client_pause", "the pause before it, against the client's long pauses", _RATIOS, "times")
CLIENT_GAP = _measure("client_gap", "the pause before it, against the client's longish pauses", _RATIOS, "times")
PAUSE_RANK = _measure("pause_rank", "the client's pauses shorter than the one before it", _RANKS, "%")
CONTRAST = _measure("contrast", "the client's long pauses, against its short ones", (3, 6, 12, 30, 100, 1000), "times")
SURENESS = _measure("sureness", "the client's long pauses recur between the same shapes", _RATES, "%")
CUT_RATE = _measure("cut_rate", "the client's pauses that are long", (0.005, 0.02, 0.05, 0.1, 0.2), "%")
ROUTINE = _measure("routine", "the client's queries that repeat a pair of shapes", (0.1, 0.3, 0.6, 0.85), "%")
TRANSACTIONAL = _measure("transactional", "the client's queries inside transactions", (0.01, 0.3, 0.7), "%")
STEADINESS = _measure("steadiness", "the client's queries that keep to a table", (0.2, 0.4, 0.55, 0.7, 0.8), "%")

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
_AHEAD_SCOPES = ("none", f"within {r.REACH_AHEAD}", *_SCOPES[2:])
_SPAN_SCOPES = ("none", *(f"within {span}" for span in SPANS[:0:-1]), "adjacent")
LINKS = len(OBSERVATIONS)
for _name, (_earlier, _later) in RELATIONS.items():
    _declare(f"{_name}_back", f"an earlier query that {_earlier}", _SCOPES, ordered=True)
    _declare(f"{_name}_ahead", f"a later query that {_later}", _AHEAD_SCOPES, ordered=True)
    _declare(
        f"{_name}_across", f"a link across the gap before it ({_name.replace('_', ' ')})", _SPAN_SCOPES, ordered=True
    )

# `footing` is `setting`, with two more values. The rest is what untangling has found.
FOOTING = _declare("footing", "the log gives", (*_SETTINGS, "several databases in use together", "learned links"))
FEDERATED, SEVERAL_DATABASES, LINKED = range(len(_SETTINGS), len(_SETTINGS) + 3)
ARRANGEMENT = _declare("arrangement", "its user's goals run", ("in turn", "on a connection each", "tangled"))
SERVES = _declare("serves", "it only serves a query beside it")
_BELIEFS = (0.005, 0.02, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92, 0.98, 0.995)
OPENS_BY_LINKS = _measure("opens_by_links", "by the learned links, the chance that it opens a goal", _BELIEFS, "%")
SURE_LINK = _measure("sure_link", "the belief in the link that it was given", _BELIEFS[4:], "%")
OPENER = _measure("opener", "by the learned links, queries of its shape that open a goal", _RATES, "%")
_TURNS = ("none", "neither pieces nor a loop", "pieces of one answer", "a loop over earlier answers")
EARLIER_TURNS = _declare("earlier_turns", "it and earlier queries of its shape look like", _TURNS)
LATER_TURNS = _declare("later_turns", "it and later queries of its shape look like", _TURNS)
AT_ONCE = _declare("at_once", "it ran at the same time as the previous query")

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
    return (value + 1) * bool(measured == measured)
