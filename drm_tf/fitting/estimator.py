"""Fitting a head in closed form, with every choice made by held-out training examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special
from sklearn.utils.extmath import randomized_svd

from drm_tf.fitting.examples import PARTS, Examples, Windows, sample_by_class, standing_for
from drm_tf.fitting.ridge import fit_scales, held_out_scores, solve_by_part
from drm_tf.modern.head import FittedHead, channel_scales

BLOCK_WEIGHTS, SEARCH_ROUNDS = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0), 2
# The deviation of a block weight's logarithm, before any evidence.
WEIGHT_SPREAD = 1.5
# For moments, a search for each block's own gains nothing.
MOMENT_BLOCK_WEIGHT = 1 / 3
# Statistics and choices come from a sample, and the fit is exact up to this many examples.
SAMPLE_SIZE, BASIS_SIZE = 512, 2048
# For moments, which are many, each look is reduced to this many principal components.
LOOK_COMPONENTS = 96
# The least scale of the scores, which keeps their ranking when nothing could be tested.
MIN_SCALE = 0.1
ABSENT_LOGIT = -1e4


@dataclass(frozen=True)
class Fit:
    """A head, and what holding out showed.

    Attributes:
        without: For each part, the head that never saw it.
        held_out_logits: `[examples, classes]`, each from such a head.
    """

    head: FittedHead
    block_weights: dict[str, float]
    without: tuple[FittedHead, ...]
    held_out_logits: np.ndarray


def fit_head(examples: Examples, inputs: Sequence[str], labels_moments: bool) -> Fit:
    """Takes the head's statistics from a sample, and weighs its blocks, before the ridge."""
    labels = np.unique(examples.labels, return_inverse=True)[1]
    sample = sample_by_class(labels, SAMPLE_SIZE)
    head = FittedHead(tuple(inputs), labels_moments, {})
    head, blocks = _with_statistics(head, examples.windows[sample])
    if labels_moments:
        return fit_ridge(examples, head, dict.fromkeys(blocks, MOMENT_BLOCK_WEIGHT))
    trial = _Trial(labels, examples.weights, examples.parts)
    return fit_ridge(examples, head, _weigh(blocks, trial.of(sample)))


def fit_ridge(examples: Examples, head: FittedHead, weights: dict[str, float]) -> Fit:
    """Fits the ridge on a head's weighted blocks, and the scale that calibrates its scores."""
    present, labels = np.unique(examples.labels, return_inverse=True)
    trial = _Trial(labels, examples.weights, examples.parts)
    stretch = np.repeat(
        [*weights.values()], [len(head.weights[f"centre/{name}"]) for name in weights]
    )
    basis, rows = _in_a_basis(head, examples.windows, labels, np.sqrt(stretch, dtype="float32"))
    edges = np.zeros((len(labels), 0)) if examples.edges is None else examples.edges[:, None]
    targets = np.c_[trial.targets, edges - edges.mean(axis=0)]
    both = solve_by_part(rows, targets, trial.weights, trial.parts, PARTS)
    solutions, edge_solutions = np.split(both, [len(present)], axis=2)
    scores = np.zeros(trial.targets.shape)
    for part, solution in enumerate(solutions[:-1].astype("float32")):
        scores[trial.parts == part] = rows[trial.parts == part] @ solution[:-1] + solution[-1]
    # With more values than clips the ridge fits every clip, whatever its weight. So the class
    # weights also shift the logits, as far as the weighted evidence asks.
    shift = np.log(examples.class_weights[present])
    (scale, share), _ = fit_scales(
        [scores, np.tile(shift, (len(labels), 1))], labels, trial.evidence
    )
    scale, shift = max(scale, MIN_SCALE), share * shift

    def for_all_classes(values: np.ndarray, absent: float) -> np.ndarray:
        filled = np.full((*values.shape[:-1], len(examples.class_weights)), absent, "float32")
        filled[..., present] = values
        return filled

    def head_with(solution: np.ndarray, for_edges: np.ndarray) -> FittedHead:
        classes = for_all_classes(scale * solution[:-1], 0)
        kernel = basis.T @ np.c_[classes, for_edges[:-1]].astype("float32")
        bias = np.r_[for_all_classes(scale * solution[-1] + shift, ABSENT_LOGIT), for_edges[-1]]
        return replace(head, weights={**head.weights, "kernel": kernel, "bias": bias.astype("f")})

    *without, whole = map(head_with, solutions, edge_solutions)
    return Fit(
        whole, weights, tuple(without), for_all_classes(scale * scores + shift, ABSENT_LOGIT)
    )


class _Trial:
    """Cross-validation on some examples, whose labels leave no class out."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray, parts: np.ndarray) -> None:
        self.labels, self.weights, self.parts = labels, weights, parts
        classes = labels.max() + 1
        self.targets = np.eye(classes)[labels] - 1 / classes
        # A class that lies wholly in one part is missed by every choice, and judges none.
        parts_with_class = np.bincount(np.unique(np.c_[labels, parts], axis=0)[:, 0])
        self.evidence = weights * (parts_with_class[labels] > 1)

    def of(self, sample: np.ndarray) -> "_Trial":
        """The sample favours rare classes, and its weights undo that."""
        shares = standing_for(self.labels, sample) * len(sample) / len(self.labels)
        return _Trial(self.labels[sample], self.weights[sample] * shares, self.parts[sample])

    def loss(self, kernel: np.ndarray) -> float:
        scores = held_out_scores(kernel, self.targets, self.weights, self.parts)
        return fit_scales([scores], self.labels, self.evidence)[1]


def _with_statistics(head: FittedHead, sample: Windows) -> tuple[FittedHead, dict[str, np.ndarray]]:
    """The head up to its descriptor, and the sample's blocks."""
    weights: dict[str, np.ndarray] = {}
    head = replace(head, weights=weights)
    for name in head.inputs:
        if head.labels_moments and "appearance" in name:
            looks = sample.middles(name)
            scales = channel_scales(looks.var(axis=0))
            standardized = (looks - looks.mean(axis=0)) * scales
            axes = randomized_svd(standardized, LOOK_COMPONENTS, n_iter=2, random_state=0)[2]
            weights[f"axes/{name}"] = np.ascontiguousarray((axes * scales).T)
    windows = np.concatenate(list(sample.chunks(head)))
    sizes = [head.reduce(name, sample[:1].middles(name)).shape[1] for name in head.inputs]
    for name, steps in zip(head.inputs, np.split(windows, np.cumsum(sizes)[:-1], 2), strict=True):
        mean, variance = (each(steps, (0, 1), "float64") for each in (np.mean, np.var))
        if f"axes/{name}" in weights:  # Whitening would make the faint components' noise count.
            variance[:] = variance.mean()
        weights[f"mean/{name}"] = mean.astype("float32")
        weights[f"scale/{name}"] = channel_scales(variance).astype("float32")
    blocks = head.describe(windows)
    for name, block in blocks.items():
        weights[f"centre/{name}"] = block.mean(axis=0, dtype="float64").astype("float32")
    return head, head.normalize(blocks)


def _weigh(blocks: Mapping[str, np.ndarray], trial: _Trial) -> dict[str, float]:
    """Sets each block's weight in turn to the mean of the candidates, by held-out likelihood.

    Taking the best candidate instead would follow the noise of a few clips.
    """
    kernels = {name: (rows @ rows.T).astype("float64") for name, rows in blocks.items()}
    logarithms = np.log(BLOCK_WEIGHTS)
    prior = (logarithms / WEIGHT_SPREAD) ** 2 / 2
    weights = dict.fromkeys(kernels, 1.0)
    for name in [*kernels] * SEARCH_ROUNDS:
        rest = sum(weights[other] * kernels[other] for other in kernels if other != name)
        losses = [trial.loss(rest + each * kernels[name]) for each in BLOCK_WEIGHTS]
        weights[name] = float(np.exp(special.softmax(-prior - losses) @ logarithms))
    return weights


def _in_a_basis(
    head: FittedHead, windows: Windows, labels: np.ndarray, stretch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The solution is sought in the span of a sample, which bounds the cost of each example.

    Returns:
        A map `[size, values]` from descriptors to coordinates, and each example's `[size]`.
    """
    is_basis = np.isin(np.arange(len(labels)), sample_by_class(labels, BASIS_SIZE))
    basis = np.concatenate(list(map(head.descriptor, windows[is_basis].chunks(head)))) * stretch
    products = (basis @ basis.T).astype("float64")
    jitter = 1e-4 * products.diagonal().mean() + 1e-9
    factor = linalg.cholesky(products + jitter * np.eye(len(basis)), lower=True)
    rows = np.empty((len(labels), len(basis)), "float32")
    rows[is_basis] = linalg.solve_triangular(factor, products, lower=True).T
    basis = linalg.solve_triangular(factor.astype("float32"), basis, lower=True) * stretch
    others = np.flatnonzero(~is_basis)
    for chunk in windows[others].chunks(head):
        own, others = np.split(others, [len(chunk)])
        rows[own] = head.descriptor(chunk) @ basis.T
    return basis, rows
