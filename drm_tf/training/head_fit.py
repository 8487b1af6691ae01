"""Fitting a `MixedHead` in closed form, with every choice made by held-out training clips.

First `plan_head`. Then each LSTM member learns without its part of `split_parts`, and scores that
part. Then `fit_head`. Clips are read a few at a time, so memory doesn't grow with them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from keras import ops
from scipy import linalg, special
from threadpoolctl import threadpool_limits

from drm_tf.models.mixed_head import MixedHead
from drm_tf.training.ridge import RidgeSystem, fit_scales, held_out_scores, split_parts

PARTS = 5
BLOCK_WEIGHTS, SEARCH_ROUNDS = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0), 2
# The deviation of a block weight's logarithm, before any evidence.
WEIGHT_SPREAD = 1.5
# In nats: the held-out likelihood that mirrors must gain, to count as more than noise.
MIN_GAIN = 1.0
# How many standard errors make two classes each other's mirror image.
SWAP_ERRORS = 2.0
# Choices are made on a sample of the clips, and the fit is exact up to this many rows.
SEARCH_CLIPS, BASIS_ROWS = 512, 2048
CHUNK_CLIPS = 256
# The least scale of the linear path, which keeps its ranking when nothing could be tested.
MIN_SCALE = 0.1
ABSENT_LOGIT = -1e4

# From the numbers of some clips to the head's inputs, each `[clips, steps, size]`.
Sequences = Callable[[np.ndarray], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class TrainingClips:
    """The whole training side of a fold.

    Attributes:
        labels: Class indices, `[clips]`.
        groups: Each clip's subject or recording.
        mirrored: The features of the mirrored clips, unless mirroring is ruled out.
        class_weights: `[classes]`, positive for each class that has clips.
        redundancy: How many of them say no more than one clip would.
    """

    features: Sequences
    labels: np.ndarray
    groups: Sequence[object]
    mirrored: Sequences | None = None
    class_weights: np.ndarray | None = None
    redundancy: float = 1.0

    @property
    def weights(self) -> np.ndarray:
        """Each clip's weight, with a mean of one."""
        if self.class_weights is None:
            return np.ones(len(self.labels))
        weights = np.asarray(self.class_weights, "float64")[self.labels]
        return weights / weights.mean()


@dataclass(frozen=True)
class HeadPlan:
    """What the training side chose: each block's weight, and whether to learn from mirrors."""

    block_weights: dict[str, float]
    mirror: bool


@dataclass(frozen=True)
class HeadFit:
    """Each path's scale, and the mix's held-out logits `[clips, classes]`."""

    linear_scale: float
    member_scale: float
    held_out_logits: np.ndarray


# Its systems are so small that threads only wait for each other.
@threadpool_limits.wrap(1, "blas")
def plan_head(head: MixedHead, clips: TrainingClips) -> HeadPlan:
    """Sets the head's statistics, which the members need too, and makes the plan."""
    chosen = _sample(clips.labels, SEARCH_CLIPS)
    _set_statistics(head, clips.features, chosen)
    labels = np.unique(clips.labels, return_inverse=True)[1]
    parts = split_parts(labels, clips.groups, PARTS)[chosen]
    # The sample favours rare classes, and the weights undo that.
    shares = np.bincount(labels) / np.bincount(labels[chosen]) * len(chosen) / len(labels)
    labels, count = labels[chosen], len(chosen)
    worth = min(len(clips.labels) / clips.redundancy / count, 1.0)
    weights = clips.weights[chosen] * shares[labels] * worth
    trial = _Trial(labels, weights, parts)

    blocks = _blocks(head, clips.features, chosen)
    block_weights = _weigh_blocks({name: rows @ rows.T for name, rows in blocks.items()}, trial)
    if clips.mirrored is None:
        return HeadPlan(block_weights, mirror=False)

    mirrored = _blocks(head, clips.mirrored, chosen)
    rows = np.concatenate([_rows(each, block_weights) for each in (blocks, mirrored)])
    kernel = rows @ rows.T
    without, with_mirrors = (trial.scores(kernel, share) for share in (0.0, 1.0))
    helps = trial.loss(with_mirrors[:count]) < trial.loss(without[:count]) - MIN_GAIN
    # A gain on the other classes must not pay for mixing up one pair.
    return HeadPlan(block_weights, helps and not _swaps_classes(without, labels))


def fit_head(
    head: MixedHead, clips: TrainingClips, plan: HeadPlan, member_logits: np.ndarray
) -> HeadFit:
    """Sets the linear path, and the scales that mix and calibrate both paths.

    Args:
        member_logits: `[clips, classes]`, each from the member that never saw that clip.
    """
    present, labels = np.unique(clips.labels, return_inverse=True)
    copies = [clips.features, *([clips.mirrored] if plan.mirror and clips.mirrored else [])]

    def read(chosen: np.ndarray) -> list[np.ndarray]:
        return [_rows(_blocks(head, each, chosen), plan.block_weights) for each in copies]

    # The solution is sought in the span of a sample of the rows, which bounds the cost of each.
    basis = np.concatenate(read(_sample(labels, BASIS_ROWS // len(copies))))
    products = (basis @ basis.T).astype("float64")
    jitter = 1e-4 * products.diagonal().mean() + 1e-9
    factor = linalg.cholesky(products + jitter * np.eye(len(basis)), lower=True)
    basis = linalg.solve_triangular(factor.astype("float32"), basis, lower=True)

    trial = _Trial(
        labels, clips.weights / clips.redundancy, split_parts(labels, clips.groups, PARTS)
    )
    chunks = [
        (part, chunk)
        for part in range(PARTS)
        for chunk in _chunks(np.flatnonzero(trial.parts == part))
    ]
    system = RidgeSystem(len(basis), len(present), PARTS)
    for part, chunk in chunks:
        for rows in read(chunk):
            system.add(rows @ basis.T, trial.targets[chunk], trial.weights[chunk], part)
    coefficients, without = system.solve(), [system.solve(part) for part in range(PARTS)]
    scores = np.zeros(trial.targets.shape)
    for part, chunk in chunks:
        rows = _rows(_blocks(head, clips.features, chunk), plan.block_weights)
        scores[chunk] = rows @ (basis.T @ without[part][:-1].astype("float32")) + without[part][-1]
    if "linear" not in head.settings.paths:
        coefficients[:], scores[:] = 0, 0
    # With more values than clips the ridge fits every clip, whatever its weight. So the class
    # weights also shift the logits, as far as the weighted evidence asks.
    shift = np.log(np.bincount(labels, clips.weights) / np.bincount(labels))
    paths = [scores, member_logits[:, present], np.tile(shift, (len(labels), 1))]
    (linear_scale, member_scale, shift_scale), _ = fit_scales(paths, labels, trial.evidence)
    linear_scale, shift = max(linear_scale, MIN_SCALE), shift_scale * shift

    ones = {name: np.ones((1, *centre.shape)) for name, centre in head.normalize.centres.items()}
    kernel = np.zeros(head.classifier.kernel.shape, "float32")
    kernel[:, present] = _rows(ones, plan.block_weights).T * (basis.T @ coefficients[:-1])
    bias = np.full(head.classes, ABSENT_LOGIT)
    bias[present] = linear_scale * coefficients[-1] + shift
    head.classifier.set_weights([linear_scale * kernel, bias])
    head.member_weight.assign(member_scale)
    held_out = np.full((len(labels), head.classes), ABSENT_LOGIT)
    held_out[:, present] = linear_scale * paths[0] + member_scale * paths[1] + shift
    return HeadFit(float(linear_scale), float(member_scale), held_out)


class _Trial:
    """Cross-validation on some clips, whose labels leave no class out."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray, parts: np.ndarray) -> None:
        self.labels, self.weights, self.parts = labels, weights, parts
        classes = labels.max() + 1
        self.targets = np.eye(classes)[labels] - 1 / classes
        # A class that lies wholly in one part is missed by every choice, and judges none.
        parts_with_class = np.bincount(np.unique(np.c_[labels, parts], axis=0)[:, 0])
        self.evidence = weights * (parts_with_class[labels] > 1)

    def repeated(self, copies: int) -> list[np.ndarray]:
        """Targets, weights and parts. A mirrored copy is held out together with its clip."""
        return [
            np.concatenate([each] * copies) for each in (self.targets, self.weights, self.parts)
        ]

    def scores(self, kernel: np.ndarray, mirror_share: float = 0.0) -> np.ndarray:
        """Held-out scores of the clips, and then of their mirrors if the kernel has those."""
        targets, weights, parts = self.repeated(len(kernel) // len(self.labels))
        weights[len(self.labels) :] *= mirror_share
        return held_out_scores(kernel, targets, weights, parts)

    def loss(self, scores: np.ndarray) -> float:
        return fit_scales([scores], self.labels, self.evidence)[1]


def _weigh_blocks(kernels: Mapping[str, np.ndarray], trial: _Trial) -> dict[str, float]:
    """Sets each weight in turn to the mean of the candidates, by their held-out likelihood.

    Taking the best candidate instead would follow the noise of a few clips.
    """
    logarithms = np.log(BLOCK_WEIGHTS)
    prior = (logarithms / WEIGHT_SPREAD) ** 2 / 2
    weights = dict.fromkeys(kernels, 1.0)
    for name in [*kernels] * SEARCH_ROUNDS:
        rest = sum(weights[other] * kernels[other] for other in kernels if other != name)
        losses = [trial.loss(trial.scores(rest + each * kernels[name])) for each in BLOCK_WEIGHTS]
        weights[name] = float(np.exp(special.softmax(-prior - losses) @ logarithms))
    return weights


def _swaps_classes(scores: np.ndarray, labels: np.ndarray) -> bool:
    """Whether what tells some pair of classes apart points the other way in their mirrors.

    Args:
        scores: Of the clips and then of their mirrors, held out from a fit without mirrors.
    """
    counts = np.bincount(labels)
    contrasts = []
    for half in np.split(scores, 2):
        margins = half[np.arange(len(labels)), labels, None] - half
        by_class = [margins[labels == label] for label in range(len(counts))]
        mean = np.array([each.mean(axis=0) for each in by_class])
        variance = np.array([each.var(axis=0) / max(len(each) - 1, 1) for each in by_class])
        contrasts.append((mean + mean.T) / np.sqrt(variance + variance.T + 1e-12))
    tested = np.outer(counts > 1, counts > 1)
    return bool(np.any(tested & (contrasts[0] > 0) & (contrasts[1] < -SWAP_ERRORS)))


def _set_statistics(head: MixedHead, features: Sequences, chosen: np.ndarray) -> None:
    for name, values in features(chosen).items():
        moments = [each(values, (0, 1), "float64") for each in (np.mean, np.var)]
        for reader in (head, *head.members):
            if name in reader.sizes:
                reader.standardizers[name].calibrate(*moments)
    for name, block in _describe(head, features, chosen).items():
        head.normalize.centres[name].assign(block.mean(axis=0, dtype="float64"))


def _describe(head: MixedHead, features: Sequences, chosen: np.ndarray) -> dict[str, np.ndarray]:
    chunks = [head.describe(features(chunk)) for chunk in _chunks(chosen)]
    return {
        name: np.concatenate([ops.convert_to_numpy(chunk[name]) for chunk in chunks])
        for name in chunks[0]
    }


def _blocks(head: MixedHead, features: Sequences, chosen: np.ndarray) -> dict[str, np.ndarray]:
    blocks = head.normalize(_describe(head, features, chosen))
    return {name: ops.convert_to_numpy(block) for name, block in blocks.items()}


def _rows(blocks: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """The blocks side by side in the head's order, scaled so that their products are weighted."""
    return np.concatenate([blocks[name] * weights[name] ** 0.5 for name in sorted(blocks)], axis=1)


def _sample(labels: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` clips, drawn from each class in turn, and two of each class at the least."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    ranks = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(ranks, kind="stable")[: max(count, np.sum(ranks < 2))]])


def _chunks(chosen: np.ndarray) -> Iterator[np.ndarray]:
    return (chosen[start : start + CHUNK_CLIPS] for start in range(0, len(chosen), CHUNK_CLIPS))
