"""Section 3.2: the rules that split and merge clusters, and the policy that starts afresh."""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from goalseg.compiled import Array
from goalseg.profiling.kmeans import Partition, best_k_means, k_means
from goalseg.profiling.summaries import Summary, as_points, distances_between

_UNUSUAL = 1.25  # times the median, or that much below it
_WORTHWHILE = 0.001  # a smaller gain in silhouette does not justify changing the clusters under their reader
_FIRST_RUNS = 3  # later ones have the updated profile to fall back on, so one is enough
_ALWAYS_TRIED = 5  # clusters, however few the schemas
_MOST_PARTS = 5  # of one split; the rule is applied again if more are needed


class Reviser:
    """Clusters the representatives of one pane's coreset."""

    def __init__(self, summaries: Sequence[Summary], max_clusters: int, random: np.random.Generator) -> None:
        self.points, self.names = as_points(summaries)
        self._summaries = summaries
        self._random = random
        # The paper's bound counts buckets, by which 100 of them could never show 11 kinds.
        self._most = min(max_clusters, max(isqrt(int(self.points.sizes.sum())), _ALWAYS_TRIED))

    def from_scratch(self, runs: int = _FIRST_RUNS) -> Partition:
        return best_k_means(self.points, distances_between(self.points), self._most, self._random, runs)

    def revise(self, labels: Array, *, floor: float) -> tuple[Partition, bool]:
        """Update a profile. OMRk++ is run, which the flag says, if a rule fails or the silhouette is under `floor`."""
        current = k_means(self.points, labels)
        failed = False
        for rule in (self._split, self._merge):
            while (proposed := rule(current)) is not None:
                if not _improves(proposed, current):
                    failed = True
                    break
                current = proposed
        if not failed and current.silhouette >= floor:
            return current, False
        fresh = self.from_scratch(runs=1)
        return fresh if _improves(fresh, current) else current, True

    def _split(self, current: Partition) -> Partition | None:
        """Rule 1: run OMRk++ within the most scattered cluster, if it is unusually so."""
        scatterings, count = current.scatterings(self.points), len(current.sizes)
        widest = int(scatterings.argmax())
        if not 1 < count < self._most or scatterings[widest] <= _UNUSUAL * _median(np.delete(scatterings, widest)):
            return None
        members = np.flatnonzero(current.labels == widest)
        points, _ = as_points([self._summaries[member] for member in members.tolist()])
        most = min(_MOST_PARTS, self._most - count + 1)
        parts = best_k_means(points, distances_between(points), most, self._random, fewest=2).labels
        labels = current.labels.copy()
        labels[members] = np.where(parts == 0, widest, count + parts - 1)
        return k_means(self.points, labels)

    def _merge(self, current: Partition) -> Partition | None:
        """Rule 2: join the nearest two clusters that overlap, if they are unusually near."""
        if len(current.sizes) < 2:
            return None
        firsts, seconds = np.triu_indices(len(current.sizes), 1)
        separations, radii = current.separations()[firsts, seconds], current.scatterings(self.points)
        usual = _median(separations) if len(separations) > 1 else 1.0
        fitting = (separations * _UNUSUAL < usual) & (separations < radii[firsts] + radii[seconds])
        if not fitting.any():
            return None
        pair = np.where(fitting, separations, np.inf).argmin()
        return k_means(self.points, np.where(current.labels == seconds[pair], firsts[pair], current.labels))


def _improves(proposed: Partition, current: Partition) -> bool:
    return proposed.silhouette > current.silhouette + _WORTHWHILE


def _median(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])
