"""The similarity measures by name."""

from dataclasses import dataclass, field

from goalseg.clustering import features
from goalseg.clustering.members import Members
from goalseg.clustering.space import Space, collapse
from goalseg.compiled import Array

RADII = {"features": 0.2, "jaccard": 0.1}


@dataclass
class Represented:
    space: Space
    items: Array
    notes: list[str] = field(default_factory=list)


def represent(members: Members, similarity: str, database: object = None, statistics: object = None) -> Represented:
    space, items = (features.weighted_space if similarity == "features" else features.jaccard_space)(members)
    space, numbers = collapse(space)
    return Represented(space, numbers[items])
