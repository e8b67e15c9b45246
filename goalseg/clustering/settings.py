"""What to cluster, and how."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from goalseg.clustering.database import open_database
from goalseg.clustering.measures import RADII, check_measure
from goalseg.clustering.statistics import read_statistics
from goalseg.errors import InputError
from goalseg.options import File

_CHOICES = {"of": ("goals", "queries"), "algorithm": ("dbscan", "kmedoids", "complete")}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """As the options of `goalseg cluster`. They are checked at once, so that no log is read in vain."""

    of: str = "goals"
    similarity: str = "features"
    algorithm: str = "dbscan"
    k: int | None = None
    eps: float | None = None
    min_size: int | None = None
    database: File | None = None
    statistics: File | None = None
    sample: float | None = None  # a number of members, or under 1 a share of them
    clean: bool = True
    seed: int = 0

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Settings":
        """From the arguments of a function that has a parameter for each setting."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        check_measure(self.similarity)
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"--{name} takes one of {', '.join(choices)}, not {getattr(self, name)!r}")
        problems = {
            "k-medoids needs the number of clusters: -k N": self.algorithm == "kmedoids" and self.k is None,
            "DBSCAN finds the number of clusters itself; -k goes with --algorithm kmedoids or complete": (
                self.algorithm == "dbscan" and self.k is not None
            ),
            "give -k or --eps, not both": self.k is not None and self.eps is not None,
            "-k must be at least 1": self.k is not None and self.k < 1,
            "--eps must be at least 0 and under 1": not 0 <= self.radius < 1,
            "--min-size must be at least 1": self.min_size is not None and self.min_size < 1,
            "--sample must be a number, or a share, above 0": self.sample is not None and not self.sample > 0,
            "--seed must not be negative": self.seed < 0,
        }
        for problem, holds in problems.items():
            if holds:
                raise InputError(problem)
        if self.statistics:
            read_statistics(self.statistics)
        if self.database:
            with open_database(self.database):
                pass

    @property
    def radius(self) -> float:
        return RADII[self.similarity] if self.eps is None else self.eps

    def least_size(self, members: int) -> int:
        """By default 0.05% of the members (Section 6.6.1), from 2 to 100. With `k`, no cluster is too small."""
        return self.min_size or (1 if self.k else min(max(members // 2000, 2), 100))
