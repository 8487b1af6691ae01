"""Ridge regression on one-hot labels, with held-out scores, and their calibration."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize, special

PENALTY = 0.3
MIN_GROUPS = 3
# Weak pulls towards zero, on each scale and on the spread of the logits that it gives.
# A perfect score on a few clips doesn't prove certainty.
SCALE_PRIOR, SPREAD_PRIOR = 0.01, 0.1


def split_parts(labels: np.ndarray, groups: Sequence[object], count: int) -> np.ndarray:
    """Each clip's part, from 0 to `count` - 1, with the classes spread as evenly as they can be.

    A group stays in one part. Clips are dealt singly if there are fewer than three groups, and
    so are those of a class that only one group has, which could otherwise never be tested.
    """
    units = np.unique(np.asarray(groups), return_inverse=True)[1]
    classes = labels.max() + 1
    groups_with_class = np.bincount(np.unique(np.c_[labels, units], axis=0)[:, 0])
    single = (groups_with_class[labels] < 2) | (units.max() + 1 < MIN_GROUPS)
    units = np.where(single, len(units) + np.arange(len(units)), units)
    units = np.unique(units, return_inverse=True)[1]
    shares = np.zeros((units.max() + 1, classes))
    np.add.at(shares, (units, labels), 1 / np.bincount(labels)[labels])
    loads, part_of_unit = np.zeros((count, classes)), np.zeros(len(shares), int)
    for unit in np.argsort(-shares.sum(axis=1), kind="stable"):
        part_of_unit[unit] = np.lexsort([loads.sum(axis=1), (loads @ shares[unit]).round(9)])[0]
        loads[part_of_unit[unit]] += shares[unit]
    return part_of_unit[units]


def held_out_scores(
    kernel: np.ndarray, targets: np.ndarray, weights: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """Scores each row by the fit that never saw its part. For few rows, of any length.

    Args:
        kernel: The products of all pairs of rows, `[rows, rows]`.
        targets: `[rows, classes]`.
        weights: `[rows]`. A row of weight zero is scored, and not learnt from.
    """
    scores = np.zeros(targets.shape)
    for part in np.unique(parts):
        held, kept = parts == part, (parts != part) & (weights > 0)
        columns = kernel[:, kept] + 1.0  # The constant stands for a bias.
        system = columns[kept] + np.diag(PENALTY / weights[kept])
        scores[held] = columns[held] @ _solve(system, targets[kept])
    return scores


class RidgeSystem:
    """The same regression for any number of short rows, in linear time and constant memory."""

    def __init__(self, size: int, classes: int, parts: int) -> None:
        self.products = np.zeros((parts, size + 1, size + 1))
        self.targets = np.zeros((parts, size + 1, classes))

    def add(self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, part: int) -> None:
        root = np.sqrt(weights)[:, None]
        design = np.c_[rows, np.ones(len(rows))] * root
        self.products[part] += design.T @ design
        self.targets[part] += design.T @ (targets * root)

    def solve(self, without: int | None = None) -> np.ndarray:
        """Coefficients `[size + 1, classes]`, with the bias last, from all parts or all but one."""
        kept = np.arange(len(self.products)) != without
        system = np.tensordot(kept, self.products, 1) + PENALTY * np.eye(self.products.shape[1])
        return _solve(system, np.tensordot(kept, self.targets, 1))


def fit_scales(
    scores: Sequence[np.ndarray], labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """The non-negative scales whose sum of `[clips, classes]` scores makes the likeliest logits.

    Also returns the loss that is left, summed over the clips, in nats.
    """
    stack = np.stack(scores, axis=-1)
    true = stack[np.arange(len(labels)), labels]
    prior = SCALE_PRIOR + SPREAD_PRIOR * stack.var(axis=1).mean(axis=0)

    def loss(scales: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = special.log_softmax(stack @ scales, axis=1)
        expected = np.einsum("nc,ncs->ns", np.exp(log_probabilities), stack)
        value = -weights @ log_probabilities[np.arange(len(labels)), labels]
        slope = weights @ (expected - true)
        return value + prior @ scales**2 / 2, slope + prior * scales

    bounds = [(0, None)] * len(scores)
    found = optimize.minimize(loss, np.ones(len(scores)), jac=True, bounds=bounds)
    return found.x, float(found.fun)


def _solve(system: np.ndarray, right: np.ndarray) -> np.ndarray:
    return linalg.cho_solve(linalg.cho_factor(system, check_finite=False), right)
