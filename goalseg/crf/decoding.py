"""Inference on a linear chain: the best labels, and each label's probability.

`scores` is [position, label] and `transitions` is [from, to], both in log space. A score of minus infinity forbids.
"""

from typing import NamedTuple

import numpy as np

from goalseg.compiled import Array, kernel
from goalseg.crf.model import LABEL_COUNT


class Inference(NamedTuple):
    marginals: Array  # [position, label]
    expected_transitions: Array  # [from, to], summed over positions
    log_partition: float  # log Z of Eq. 1, summed over chains


def best_labels(scores: Array, starts: Array, transitions: Array) -> Array:
    labels = np.empty(len(scores), np.uint8)
    viterbi(scores, starts, transitions, np.empty(scores.shape, np.uint8), np.empty((2, LABEL_COUNT)), labels)
    return labels


def infer(scores: Array, starts: Array, transitions: Array) -> Inference:
    marginals, expected = np.empty(scores.shape), np.zeros_like(transitions)
    potentials, scratch = np.empty(scores.shape), np.empty((2, LABEL_COUNT))
    log_partition = _forward_backward(scores, starts, np.exp(transitions), potentials, scratch, marginals, expected)
    return Inference(marginals, expected, log_partition)


def replace_by_marginals(scores: Array, starts: Array, transitions: Array) -> None:
    """As `infer`, in the memory and precision of `scores`."""
    scratch, expected = np.empty((2, LABEL_COUNT)), np.zeros_like(transitions)
    _forward_backward(scores, starts, np.exp(transitions), np.empty_like(scores), scratch, scores, expected)


@kernel
def viterbi(scores: Array, starts: Array, transitions: Array, origins: Array, best: Array, labels: Array) -> None:
    """`origins` (like `scores`, in bytes) and `best` [2, label] are scratch."""
    for chain in range(len(starts) - 1):
        first, last = starts[chain], starts[chain + 1] - 1
        for label in range(LABEL_COUNT):
            best[first & 1, label] = scores[first, label]
        # best[t, j] = scores[t, j] + max_i (best[t - 1, i] + transitions[i, j])
        for position in range(first + 1, last + 1):
            before = best[1 - (position & 1)]
            for label in range(LABEL_COUNT):
                top, origin = -np.inf, 0
                for previous in range(LABEL_COUNT):
                    score = before[previous] + transitions[previous, label]
                    top, origin = (score, previous) if score > top else (top, origin)
                best[position & 1, label], origins[position, label] = top + scores[position, label], origin
        labels[last] = 0
        for label in range(LABEL_COUNT):
            if best[last & 1, label] > best[last & 1, labels[last]]:
                labels[last] = label
        for position in range(last, first, -1):
            labels[position - 1] = origins[position, labels[position]]


@kernel
def _forward_backward(
    scores: Array, starts: Array, moves: Array, potentials: Array, scratch: Array, marginals: Array, expected: Array
) -> float:
    """Works on probabilities, rescaled at each step. `marginals` holds the forward values until they are replaced."""
    log_partition = 0.0
    backward, weighted = scratch[0], scratch[1]
    for chain in range(len(starts) - 1):
        first, last = starts[chain], starts[chain + 1] - 1
        # forward[t, j] = potentials[t, j] * sum_i forward[t - 1, i] * moves[i, j]
        for position in range(first, last + 1):
            top = max(scores[position, 0], scores[position, 1], scores[position, 2], scores[position, 3])
            total = 0.0
            for label in range(LABEL_COUNT):
                arriving = 1.0 if position == first else 0.0
                for previous in range(LABEL_COUNT if position > first else 0):
                    arriving += marginals[position - 1, previous] * moves[previous, label]
                potentials[position, label] = np.exp(scores[position, label] - top)
                marginals[position, label] = arriving * potentials[position, label]
                total += marginals[position, label]
            for label in range(LABEL_COUNT):
                marginals[position, label] *= 1 / total
                potentials[position, label] *= 1 / total
            log_partition += top + np.log(total)
        # backward[t - 1, i] = sum_j moves[i, j] * potentials[t, j] * backward[t, j]
        backward[:] = 1
        for position in range(last, first, -1):
            # It is 1 but for rounding, which in single precision would add up along the chain.
            total = marginals[position, 0] + marginals[position, 1] + marginals[position, 2] + marginals[position, 3]
            for label in range(LABEL_COUNT):
                weighted[label] = potentials[position, label] * backward[label] * (1 / total)
            for previous in range(LABEL_COUNT):
                forward, leaving = marginals[position - 1, previous], 0.0
                for label in range(LABEL_COUNT):
                    leaving += moves[previous, label] * weighted[label]
                    expected[previous, label] += forward * moves[previous, label] * weighted[label]
                backward[previous], marginals[position - 1, previous] = leaving, forward * leaving
    return log_partition
