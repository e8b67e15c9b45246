from functools import cache
from itertools import combinations
from random import Random

import numpy as np
import pytest
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score, silhouette_score

from goalseg.clustering import algorithms, scores
from goalseg.clustering.measures import RADII, represent
from goalseg.clustering.neighbours import close_pairs
from goalseg.clustering.space import distance_matrix
from goalseg.errors import InputError
from tests.clustering.test_measures import members_of

SIZE = 300


def random_condition(rng, depth):
    if depth and rng.random() < 0.5:
        joined = rng.choice([" AND ", " AND ", " OR "]).join(random_condition(rng, depth - 1) for _ in range(2))
        return f"{rng.choice(['', '', 'NOT '])}({joined})"
    column, value = rng.choice("xy"), rng.randint(-20, 20)
    return rng.choice(
        [
            *[f"{column} BETWEEN {value} AND {value + rng.choice([-1, 0, 1, 3, 10, 30])}"] * 3,
            f"{column} {rng.choice(['<', '>=', '=', '<>'])} {value}",
            f"tag IN ('{rng.choice('abc')}', '{rng.choice('abcd')}')",
            f"day > '2024-01-{rng.randint(10, 28)}'",
            "x + 1 > y",
        ]
    )


@cache
def random_members():
    rng = Random(0)
    sources = ["t", "t", "t JOIN u ON u.k = t.k", "v"]
    queries = [
        f"SELECT {rng.choice(['a', 'b', 'a, b', 'max(a)'])} FROM {rng.choice(sources)} WHERE {random_condition(rng, 2)}"
        for _ in range(SIZE - 30)
    ]
    queries += [*rng.sample(queries, 27), "SELECT a FROM t", "SELECT 1", "not ( sql"]
    answers = {query: [{"a": rng.randrange(40)} for _ in range(rng.randrange(4))] for query in queries}
    return members_of(queries, [answers[query] for query in queries])


@pytest.fixture(scope="module", params=RADII)
def found(request):
    return represent(random_members(), request.param, None, None)


def test_similarity_is_symmetric_within_range_and_1_for_an_item_itself(found):
    # A matrix is filled from one side and its diagonal is never computed, so each item goes in twice.
    size = found.space.size
    forwards = np.arange(size)
    across = 1 - distance_matrix(found.space.take(np.concatenate([forwards, forwards])))[size:, :size]
    assert across == pytest.approx(across.T, abs=1e-6)
    assert across.min() >= 0 and across.max() <= 1
    assert across.diagonal() == pytest.approx(1, abs=1e-6)
    assert ((across > 0.01) & (across < 0.99)).sum() > size


@pytest.mark.parametrize("radius", [0, 0.1, 0.5, 0.7, 0.95])
def test_the_index_finds_every_close_pair_and_dbscan_equals_scikit_learns(found, radius):
    close = distance_matrix(found.space) <= radius + 2e-7
    first, second, _ = close_pairs(found.space, radius)
    assert sorted(zip(first, second, strict=True)) == [(a, b) for a, b in np.argwhere(close) if a != b]
    for least in (2, 6):
        labels, is_core = algorithms.dbscan(found.space, np.bincount(found.items), radius, least)
        rival = DBSCAN(eps=radius + 2e-7, min_samples=least, metric="precomputed")
        rival.fit(distance_matrix(found.space.take(found.items)))
        assert np.flatnonzero(is_core[found.items]).tolist() == rival.core_sample_indices_.tolist()
        assert labels[found.items].tolist() == rival.labels_.tolist()


@pytest.fixture(scope="module")
def ranges():
    """Three groups of intervals, with no two distances alike."""
    rng = Random(0)
    starts = [100 * (number % 3) + rng.uniform(0, 20) for number in range(18)]
    queries = [f"SELECT a FROM t WHERE x BETWEEN {start} AND {start + rng.uniform(5, 30)}" for start in starts]
    return represent(members_of(queries), "closeness", None, None).space


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_k_medoids_finds_the_best_weighted_medoids(ranges, count):
    distances, weights = distance_matrix(ranges), np.arange(1, 19) ** 2
    best = min(combinations(range(18), count), key=lambda own: distances[list(own)].min(axis=0) @ weights)
    assert adjusted_rand_score(algorithms.k_medoids(ranges, weights, count), distances[list(best)].argmin(axis=0)) == 1


@pytest.mark.parametrize(("radius", "count"), [(0.4, None), (0.7, None), (0.7, 5)])
def test_complete_link_equals_scikit_learns(ranges, radius, count):
    rival = AgglomerativeClustering(
        count, distance_threshold=None if count else radius, metric="precomputed", linkage="complete"
    )
    expected = rival.fit_predict(distance_matrix(ranges))
    assert adjusted_rand_score(algorithms.complete_link(ranges, radius, count), expected) == 1


def test_a_method_that_cannot_fit_offers_a_sample(ranges, monkeypatch):
    monkeypatch.setattr(algorithms, "_memory", lambda: 2400)
    with pytest.raises(InputError, match="--sample 17"):
        algorithms.k_medoids(ranges, np.ones(18), 2)
    with pytest.raises(InputError, match="--sample 10"):
        algorithms.complete_link(ranges, 0.5, None)


def test_agreement_counts_pairs_with_noise_alone():
    truth = np.array([0, 0, 0, 1, 1, 1])
    agreement = scores.agreement(truth, np.array([0, 0, 1, 1, -1, -1]))
    assert agreement.pair_jaccard == pytest.approx(1 / 7)
    assert agreement.adjusted_rand == pytest.approx(adjusted_rand_score(truth, [0, 0, 1, 1, 2, 3]))


def test_validity_weighs_repeats_and_leaves_noise_out(ranges):
    items = np.array([*range(18), 0, 0, 1])
    labels = np.where(items == 17, -1, items % 3)
    validity = scores.validity(ranges, items, labels)
    items, labels = items[labels >= 0], labels[labels >= 0]
    distances, pairs = distance_matrix(ranges)[np.ix_(items, items)], list(combinations(range(len(items)), 2))
    within, between = (
        np.mean([distances[a, b] for a, b in pairs if (labels[a] == labels[b]) == same]) for same in (True, False)
    )
    assert validity.beta_cv == pytest.approx(within / between)
    assert validity.silhouette == pytest.approx(silhouette_score(distances, labels, metric="precomputed"))
