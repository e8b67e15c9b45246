"""The plain way to decode a stream, kept as the reference that `Stream` is timed against.

sqlglot reads each query, the paper's features are computed in Python, and CRFsuite tags the whole window again. It is
given every easy saving: each pair of queries is compared once, and it has only the paper's 14 observations.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import sklearn_crfsuite
import sqlglot
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify

_LOCAL = 4
_TIMEOUT_SECONDS = 300
_SHIFTS = range(-2, 3)


@dataclass
class _Query:
    attributes: set[str]
    constraints: set[str]
    bound: set[str]
    source: str | None
    time: Any
    links: dict[str, int] = field(default_factory=dict)  # each relation's distance to the nearest query that has it
    timeouts: list[str] = field(default_factory=list)


class PlainStream:
    def __init__(self, training: Iterable[Mapping[str, Any]], window: int = 50) -> None:
        self._windows: defaultdict[object, deque[_Query]] = defaultdict(lambda: deque(maxlen=window))
        chains, labels = [], []
        recent: deque[str] = deque(maxlen=window)
        for number, query in enumerate(training, 1):
            lane = self._add({**query, "user": "training"})
            recent.append(query["label"])
            if number % window == 0:
                chains.append(_features(lane))
                labels.append(list(recent))
        self._crf = sklearn_crfsuite.CRF(c2=0.1, max_iterations=30).fit(chains, labels)

    def push(self, query: Mapping[str, Any]) -> list[str]:
        """The labels of the query's window."""
        return list(self._crf.predict_single(_features(self._add(query))))

    def _add(self, fields: Mapping[str, Any]) -> deque[_Query]:
        lane, query = self._windows[fields.get("user")], _read(fields)
        for distance, earlier in enumerate(reversed(lane), 1):
            for relation in _relations(earlier, query):
                query.links.setdefault(relation, distance)
                earlier.links[relation] = min(earlier.links.get(relation, distance), distance)
        if len(lane) > 1:
            pause, before = (
                (query.time - lane[-1].time).total_seconds(),
                (lane[-1].time - lane[-2].time).total_seconds(),
            )
            query.timeouts = ["absolute"] * (pause > _TIMEOUT_SECONDS) + ["relative"] * (pause > 5 * before)
        lane.append(query)
        return lane


def _read(fields: Mapping[str, Any]) -> _Query:
    try:
        tree = qualify(sqlglot.parse_one(fields["sql"], fields["dialect"]), validate_qualify_columns=False)
    except sqlglot.errors.SqlglotError:
        tree = exp.Null()
    selected = tree.selects if isinstance(tree, exp.Query) else []
    return _Query(
        {column.name for output in selected for column in output.find_all(exp.Column)},
        {predicate.sql() for predicate in tree.find_all(exp.Predicate)},
        {equality.left.name for equality in tree.find_all(exp.EQ)},
        fields.get("source"),
        fields["time"],
    )


def _relations(earlier: _Query, later: _Query) -> list[str]:
    shared = earlier.attributes & later.attributes
    found = {
        "joinable": any(name.endswith("id") for name in shared),
        "recursive": bool(earlier.attributes & later.bound),
        "overlap": bool(shared),
        "complete": earlier.attributes == later.attributes,
        "constraint": bool(earlier.constraints & later.constraints),
        "source": earlier.source == later.source,
    }
    return [name for name, holds in found.items() if holds]


def _features(lane: deque[_Query]) -> list[list[str]]:
    """Every conjunction of the observations in one scope, at each shift."""
    own = []
    for query in lane:
        scopes = {
            "local": sorted(name for name, far in query.links.items() if far <= _LOCAL),
            "global": sorted(query.links),
        }
        holding = {scope: [*names, *query.timeouts] for scope, names in scopes.items()}
        own.append(
            [
                f"{scope}:{'&'.join(part)}"
                for scope, names in holding.items()
                for size in range(1, 9)
                for part in combinations(names, size)
            ]
        )
    return [
        [f"{shift}:{name}" for shift in _SHIFTS if 0 <= at + shift < len(own) for name in own[at + shift]]
        for at in range(len(own))
    ]
