"""The similarity measures by name."""

from dataclasses import dataclass

import numpy as np

from goalseg.clustering.areas import Areas, access_areas
from goalseg.clustering.features import jaccard_space, weighted_space
from goalseg.clustering.groups import QueryGroups
from goalseg.clustering.space import CLOSENESS, OVERLAP, Space, collapse
from goalseg.clustering.witnesses import witness_space
from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.options import File

# Each measure's default `eps`. All but the first are the paper's (Section 6.6.1).
RADII = {"features": 0.1, "jaccard": 0.1, "witness": 0.7, "overlap": 0.7, "closeness": 0.7}


@dataclass
class Represented:
    space: Space  # of distinct items
    items: Array  # by member
    notes: list[str]
    areas: Areas | None  # where the measure needed them


def check_measure(similarity: str) -> None:
    if similarity not in RADII:
        raise InputError(f"unknown similarity {similarity!r}; choose from {', '.join(RADII)}")


def represent(members: QueryGroups, similarity: str, database: File | None, statistics: File | None) -> Represented:
    check_measure(similarity)
    items: Array = np.arange(len(members))
    notes: list[str] = []
    areas = None
    if similarity == "witness":
        space, notes = witness_space(members, database)
    elif similarity in ("overlap", "closeness"):
        areas = access_areas(members, database, statistics)
        space, notes = areas.space(OVERLAP if similarity == "overlap" else CLOSENESS), areas.notes
    else:
        space, items = weighted_space(members) if similarity == "features" else jaccard_space(members)
    space, numbers = collapse(space)
    return Represented(space, numbers[items], notes, areas)
