"""How the held-out score grows with the labels: the same ridge, solved on a share of its rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from drm_tf.fitting.examples import MIN_GROUPS, PARTS, Examples
from drm_tf.fitting.ridge import PENALTY, solve_by_part
from drm_tf.runs.results import Growth

SHARES = (1 / 8, 1 / 4, 1 / 2)
# A few examples are drawn several times over, since they are noisy, and cheap.
MAX_DRAWS, EXAMPLES_IN_ALL_DRAWS = 12, 6000
# Ten seconds of a recording are coded together, or less if that leaves under so many blocks.
BLOCK_STEPS, MIN_BLOCKS = 75, 40


@dataclass(frozen=True)
class Effort:
    """What it took to label a fit's examples: an `amount` of a `unit`, such as 120 clips.

    Attributes:
        groups: `[examples]`, each one's subject or recording. These are coded one after another.
        blocks: `[examples]`, the same for those that are coded at once, as a clip's samplings are.
    """

    unit: str
    amount: float
    groups: np.ndarray
    blocks: np.ndarray

    @staticmethod
    def of_moments(
        examples: Examples, groups: np.ndarray, minutes: float, answers: int
    ) -> "Effort":
        """It counts answers where those outweigh the coded time, and otherwise minutes."""
        steps = np.clip(len(groups) // MIN_BLOCKS, 1, BLOCK_STEPS)
        places = examples.windows.places[:, :2] // [1, steps]
        blocks = np.unique(places, axis=0, return_inverse=True)[1]
        if 2 * answers > examples.weights.sum():
            return Effort("answers", answers, groups, blocks)
        return Effort("minutes", minutes, groups, blocks)


def measure_growth(
    effort: Effort,
    examples: Examples,
    rows: np.ndarray,
    targets: np.ndarray,
    held_out_scores: np.ndarray,
    to_logits: Callable[[np.ndarray], np.ndarray],
) -> Growth | None:
    """Each part is labelled from a share of the others. With too few blocks, there is no result.

    Args:
        rows: `[examples, size]`, on which the ridge of `targets` `[examples, classes]` was solved.
        held_out_scores: Like `targets`, from all of the other parts.
    """
    parts, counts = examples.parts, examples.weights / examples.class_weights[examples.labels]
    if len(np.unique(parts)) < 2 or len(np.unique(effort.blocks)) < 2 * PARTS:
        return None
    counts, random = counts / counts.sum(), np.random.default_rng(0)
    draws = int(np.clip(EXAMPLES_IN_ALL_DRAWS // len(rows), 1, MAX_DRAWS))
    turns = [_turns(effort, parts, counts, random) for _ in range(draws)]
    in_part = np.bincount(parts, counts, PARTS)

    def outcome(is_used: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The share of all labels that a fit had, and then whether each example is right."""
        used = np.bincount(parts, counts * is_used, PARTS)
        return np.r_[in_part @ (used.sum() - used), to_logits(scores).argmax(1) == examples.labels]

    def from_share(is_used: np.ndarray) -> np.ndarray:
        chosen = (each[is_used] for each in (rows, targets, examples.weights, parts))
        scores = np.zeros(targets.shape)
        for part, solution in enumerate(_without_each_part(*chosen).astype("float32")):
            scores[parts == part] = rows[parts == part] @ solution[:-1] + solution[-1]
        return outcome(is_used, scores)

    points = [np.mean([from_share(each < share) for each in turns], axis=0) for share in SHARES]
    points.append(outcome(np.ones(len(rows), bool), held_out_scores))
    shares, right = np.array(points)[:, 0], np.array(points)[:, 1:]
    # With few blocks, two shares can come to the same.
    differs = np.r_[np.diff(shares) > 1e-9, True]
    if not differs[-2]:
        return None
    return Growth(
        effort.unit,
        tuple((effort.amount * shares[differs]).round(2).tolist()),
        tuple((right[differs] @ counts).round(4).tolist()),
        _margin(right[-1] - right[-2], counts, effort),
    )


def _turns(
    effort: Effort, parts: np.ndarray, counts: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """For each example, the share of its part that is coded before its block, in a random order."""
    keys = [random.random(each.max() + 1)[each] for each in (effort.blocks, effort.groups)]
    turns = np.zeros(len(parts))
    for part in np.unique(parts):
        own = np.flatnonzero(parts == part)
        own = own[np.lexsort([key[own] for key in keys])]
        before = (counts[own].cumsum() - counts[own]) / counts[own].sum()
        starts_block = np.r_[True, np.diff(effort.blocks[own]) != 0]
        turns[own] = np.maximum.accumulate(before * starts_block)
    return turns + 1e-9


def _without_each_part(
    rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """Coefficients `[parts, size + 1, classes]`. Fewer rows than columns give a smaller system."""
    if len(rows) > rows.shape[1]:
        return solve_by_part(rows, targets, weights, parts, PARTS)[:-1]
    design = np.c_[rows, np.ones(len(rows), rows.dtype)]
    system = design @ design.T + np.diag(PENALTY / weights)
    duals = np.zeros((PARTS, *targets.shape), rows.dtype)
    for part, own in enumerate(duals):
        kept = parts != part
        own[kept] = linalg.cho_solve(linalg.cho_factor(system[np.ix_(kept, kept)]), targets[kept])
    return design.T @ duals


def _margin(gains: np.ndarray, counts: np.ndarray, effort: Effort) -> float:
    """Half the 95% interval of the mean gain. Examples of one group, or block, vary together."""
    clusters = effort.groups if len(np.unique(effort.groups)) >= MIN_GROUPS else effort.blocks
    clusters = np.unique(clusters, return_inverse=True)[1]
    errors, number = np.bincount(clusters, counts * (gains - gains @ counts)), clusters.max() + 1
    deviation = np.sqrt(errors @ errors * number / (number - 1))
    return round(float(special.stdtrit(number - 1, 0.975) * deviation), 4)
