"""Weights for a given list of features, by L-BFGS on Eq. 2 under a Gaussian prior."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse
import sklearn_crfsuite

from goalseg.compiled import Array
from goalseg.crf.decoding import infer
from goalseg.crf.model import LABEL_COUNT

_NEVER = -30.0  # the bias of a label that training never shows


class Parameters(NamedTuple):
    weights: Array  # [feature, label]
    transitions: Array


class Examples(NamedTuple):
    design: scipy.sparse.csr_array  # [position, feature]: 1 where the feature holds. Feature 0 is the bias.
    starts: Array
    labels: Array


def fit_crfsuite(examples: Examples, variance: float, iterations: int) -> tuple[Parameters, sklearn_crfsuite.CRF]:
    """Fit from nothing. Also return CRFsuite's own model, whose attributes and labels are numbers in text."""
    crf = sklearn_crfsuite.CRF(
        algorithm="lbfgs",
        c1=0,
        c2=1 / (2 * variance),
        max_iterations=iterations,
        all_possible_states=True,
        all_possible_transitions=True,
    )
    labels = examples.labels.astype(str).tolist()
    crf.fit(attribute_lists(examples), (labels[start:stop] for start, stop in pairwise(examples.starts)))
    fitted = Parameters(np.zeros((examples.design.shape[1], LABEL_COUNT)), np.zeros((LABEL_COUNT, LABEL_COUNT)))
    for table, found in zip(fitted, (crf.state_features_, crf.transition_features_), strict=True):
        for (row, label), weight in found.items():
            table[int(row), int(label)] = weight
    fitted.weights[0, np.bincount(examples.labels, minlength=LABEL_COUNT) == 0] = _NEVER
    return fitted, crf


def attribute_lists(examples: Examples) -> Iterator[list[list[bytes]]]:
    """Each chain as CRFsuite takes it."""
    design = examples.design
    names = np.array([b"%d" % feature for feature in range(design.shape[1])], object)
    for start, stop in pairwise(examples.starts):
        yield [names[design.indices[begin:end]].tolist() for begin, end in pairwise(design.indptr[start : stop + 1])]


def refit(examples: Examples, initial: Parameters, centre: Parameters, variances: Array, iterations: int) -> Parameters:
    """Fit from `initial`, with the prior's mean at `centre`. CRFsuite can do neither; rounds and adapting need both.

    `variances` has one for each feature, and then one for the transitions from each label.
    """
    variance = variances[:, None]
    # Steps are taken in units of each weight's rough standard error, which L-BFGS otherwise learns slowly.
    sizes = np.concatenate([examples.design.sum(axis=0), np.full(LABEL_COUNT, len(examples.labels) / LABEL_COUNT)])
    units = 1 / np.sqrt(0.01 * sizes[:, None] + 1 / variance)
    mean = np.vstack(centre)

    def objective(scaled: Array) -> tuple[float, Array]:
        stacked = scaled.reshape(-1, LABEL_COUNT) * units
        loss, gradient = negative_log_likelihood(examples, _split(stacked))
        away = stacked - mean
        return loss + (away**2 / (2 * variance)).sum(), ((np.vstack(gradient) + away / variance) * units).ravel()

    start = (np.vstack(initial) / units).ravel()
    found = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations})
    return _split(found.x.reshape(-1, LABEL_COUNT) * units)


def negative_log_likelihood(examples: Examples, parameters: Parameters) -> tuple[float, Parameters]:
    """Minus Eq. 2, and its gradient."""
    design, starts, labels = examples
    scores = design @ parameters.weights.astype(np.float32)
    marginals, expected, log_partition = infer(scores, starts, parameters.transitions)
    moves = np.delete(labels[:-1] * LABEL_COUNT + labels[1:], starts[1:-1] - 1)
    taken = np.bincount(moves, minlength=LABEL_COUNT**2).reshape(LABEL_COUNT, LABEL_COUNT)
    true = np.arange(len(labels)), labels
    marginals[true] -= 1
    loss = log_partition - scores[true].sum(dtype=float) - (taken * parameters.transitions).sum()
    return loss, Parameters(design.T @ marginals.astype(np.float32), expected - taken)


def _split(stacked: Array) -> Parameters:
    return Parameters(stacked[:-LABEL_COUNT], stacked[-LABEL_COUNT:])
