"""How good a clustering is (Section 6.3)."""

from dataclasses import dataclass

import numpy as np

from goalseg.clustering.space import Space, distance_matrix
from goalseg.compiled import Array

SAMPLE_SIZE = 3000


@dataclass(frozen=True)
class Agreement:
    """With true classes. Each item of noise counts as a cluster of its own."""

    pair_jaccard: float
    adjusted_rand: float


@dataclass(frozen=True)
class Validity:
    """By the distances alone, without the noise."""

    within: float  # the mean distance inside clusters
    between: float
    silhouette: float
    sampled: bool

    @property
    def beta_cv(self) -> float:
        return self.within / self.between if self.between else float("nan")


def agreement(truth: Array, labels: Array) -> Agreement:
    from sklearn.metrics import adjusted_rand_score, pair_confusion_matrix

    labels = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    classes = np.unique(truth, return_inverse=True)[1]
    pairs = pair_confusion_matrix(classes, labels)
    together = pairs.sum() - pairs[0, 0]
    return Agreement(float(pairs[1, 1] / together) if together else 1.0, adjusted_rand_score(classes, labels))  # Eq. 19


def validity(space: Space, items: Array, labels: Array) -> Validity | None:
    """`items` and `labels` go by member. None unless there are two clusters, one of them with two members."""
    from sklearn.metrics import silhouette_score

    clustered = np.flatnonzero(labels >= 0)
    chosen = np.random.default_rng(0).permutation(clustered)[:SAMPLE_SIZE]
    labels = labels[chosen]
    if not 1 < len(np.unique(labels)) < len(labels):
        return None
    distinct, numbers = np.unique(items[chosen], return_inverse=True)
    distances = distance_matrix(space.take(distinct))[numbers][:, numbers]
    together = labels[:, None] == labels
    within = distances[together].sum(dtype=float) / (together.sum() - len(labels))
    between = distances[~together].mean(dtype=float)
    silhouette = silhouette_score(distances, labels, metric="precomputed")
    return Validity(float(within), float(between), float(silhouette), len(chosen) < len(clustered))
