"""The distinct kinds of goal in a log, and how similar they are.

kinds = kinds_of_goal(goals, "features")
kinds.names[kinds.of_goal[0]]     # the kind of the goal whose id is kinds.goals[0]
matrix = kinds.similarities(0.5)  # sparse; kinds by kinds
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from goalseg.clustering.measures import represent
from goalseg.clustering.members import Members, Queries
from goalseg.clustering.neighbours import close_pairs
from goalseg.clustering.space import Space
from goalseg.compiled import Array
from goalseg.grouping.table import GoalTable
from goalseg.options import File

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Kinds:
    """Goals that a measure cannot tell apart are one kind. Kinds are numbered from 0 in order of appearance."""

    goals: Array  # the id of every goal, ascending
    of_goal: Array  # the kind of each of `goals`; -1 for one of transaction control and driver chatter alone
    weights: Array  # by kind: how many goals
    names: list[str]  # by kind; free of literals, and not always unique
    space: Space
    notes: list[str]  # what the measure could not use, counted, for standard error

    def similarities(self, threshold: float) -> "csr_array":
        """The similarities that are positive and at least `threshold`: symmetric, with nothing on the diagonal."""
        from scipy.sparse import csr_array

        first, second, values = close_pairs(self.space, 1 - threshold)
        return csr_array((values, (first, second)), shape=(self.space.size, self.space.size))


def kinds_of_goal(
    table: GoalTable, similarity: str = "features", *, database: File | None = None, statistics: File | None = None
) -> Kinds:
    """`similarity` is features, jaccard, witness, overlap or closeness. The files are as for `goalseg cluster`."""
    queries = Queries(table)
    goals = Members.of(queries, goals=True)
    working = goals.count(queries.works) > 0
    members = goals.keep(working)
    found = represent(members, similarity, database, statistics)
    of_goal = np.full(len(goals), -1)
    of_goal[working] = found.items
    _, examples, weights = np.unique(found.items, return_index=True, return_counts=True)
    return Kinds(goals.ids, of_goal, weights, members.names(examples), found.space, found.notes)
