"""Ridge regression on one-hot labels, with held-out scores, and their calibration."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize, special

PENALTY = 0.3
# Weak pulls towards zero, on each scale and on the spread of the logits that it gives.
# A perfect score on a few clips doesn't prove certainty.
SCALE_PRIOR, SPREAD_PRIOR = 0.01, 0.1
NEWTON_STEPS = 10


def held_out_scores(
    kernel: np.ndarray, targets: np.ndarray, weights: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """Scores each row by the fit that never saw its part. For few rows, of any length.

    Args:
        kernel: The products of all pairs of rows, `[rows, rows]`.
        targets: `[rows, classes]`.
    """
    # The constant stands for a bias. One inverse gives every part's errors.
    inverse = np.linalg.inv(kernel + 1.0 + np.diag(PENALTY / weights))
    scores, coefficients = targets.copy(), inverse @ targets
    for part in np.unique(parts):
        held = parts == part
        scores[held] -= np.linalg.solve(inverse[held][:, held], coefficients[held])
    return scores


def solve_by_part(
    rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, parts: np.ndarray, count: int
) -> np.ndarray:
    """The same regression for many short rows, in linear time.

    Returns:
        Coefficients `[count + 1, size + 1, classes]`, with the bias last: without each part in
        turn, and then from all.
    """
    products, sums = [], []
    for part in range(count):
        own = parts == part
        root = np.sqrt(weights[own], dtype="float32")[:, None]
        design = np.c_[rows[own], np.ones_like(root)] * root
        products.append(design.T @ design)
        sums.append(design.T @ (targets[own] * root).astype("float32"))
    system = sum(products, PENALTY * np.eye(rows.shape[1] + 1))
    right = sum(sums, np.zeros(sums[0].shape))
    without = [_solve(system - a, right - b) for a, b in zip(products, sums, strict=True)]
    return np.stack([*without, _solve(system, right)])


def fit_scales(scores: Sequence[np.ndarray], labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The non-negative scales whose sum of `[rows, classes]` scores makes the likeliest logits."""
    stack = np.stack(scores, axis=-1)
    true, prior = stack[np.arange(len(labels)), labels], _prior(np.stack(scores))

    def loss(scales: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = special.log_softmax(stack @ scales, axis=1)
        expected = np.einsum("nc,ncs->ns", np.exp(log_probabilities), stack)
        value = -weights @ log_probabilities[np.arange(len(labels)), labels]
        slope = weights @ (expected - true)
        return value + prior @ scales**2 / 2, slope + prior * scales

    bounds = [(0, None)] * len(scores)
    return optimize.minimize(loss, np.ones(len(scores)), jac=True, bounds=bounds).x


def least_losses(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each of `[candidates, rows, classes]`, its loss at its best scale, summed in nats.

    A fit tries hundreds, so they take Newton's steps together.
    """
    prior = _prior(scores)
    # With the classes first, sums over them are quick.
    scores = np.ascontiguousarray(np.moveaxis(scores - scores.max(axis=2, keepdims=True), 2, 0))
    true, scales = scores[labels, :, np.arange(len(labels))].T, np.ones(len(prior))
    for _ in range(NEWTON_STEPS):
        shares = np.exp(scales[:, None] * scores)
        shares /= shares.sum(axis=0)
        expected = (shares * scores).sum(axis=0)
        slope = (expected - true) @ weights + prior * scales
        curvature = ((shares * scores**2).sum(axis=0) - expected**2) @ weights + prior
        scales = np.clip(scales - slope / curvature, scales / 4, scales * 4)
    totals = np.log(np.exp(scales[:, None] * scores).sum(axis=0))
    return (totals - scales[:, None] * true) @ weights + prior * scales**2 / 2


def _prior(scores: np.ndarray) -> np.ndarray:
    return SCALE_PRIOR + SPREAD_PRIOR * scores.var(axis=2).mean(axis=1)


def _solve(system: np.ndarray, right: np.ndarray) -> np.ndarray:
    return linalg.cho_solve(linalg.cho_factor(system, check_finite=False), right)
