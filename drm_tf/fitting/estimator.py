"""Fitting a head in closed form, with every choice made by held-out training examples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from drm_tf.data.windows import REACH
from drm_tf.fitting.basis import Basis
from drm_tf.fitting.examples import PARTS, Examples, Windows, sample_by_class, standing_for
from drm_tf.fitting.growth import Effort, measure_growth
from drm_tf.fitting.ridge import fit_scales, held_out_scores, least_losses, solve_by_part
from drm_tf.modern import descriptors
from drm_tf.modern.head import SLIDING, FittedHead, channel_scales
from drm_tf.runs.results import Growth

BLOCK_WEIGHTS, SEARCH_ROUNDS = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0), 2
# The deviation of a block weight's logarithm, before any evidence.
WEIGHT_SPREAD = 1.5
# For moments, a search for each block's own gains nothing. The live heads are linear.
MOMENT_BLOCK_WEIGHT, LIVE_BLOCK_WEIGHT = 0.75, 0.25
# Statistics and choices come from a sample, and the fit is exact up to this many examples.
SAMPLE_SIZE, BASIS_SIZE, LIVE_BASIS_SIZE = 512, 2048, 768
# The steps by which the sliding head sees each clip shifted. They would cost clips accuracy.
SLIDES, SLIDING_SAMPLE_SIZE = (-3, 0, 3), 192
# In nats: the evidence at which names are as likely as not to mean something.
NAMES_DOUBT = 3.0
# The least scale of the scores, which keeps their ranking when nothing could be tested. Moments
# need more, or no span would ever pay for its change of label.
MIN_SCALE, MIN_MOMENT_SCALE = 0.1, 2.0
ABSENT_LOGIT = -1e4
# The feature that names are held against.
NAMED = "global_appearance"


@dataclass(frozen=True)
class Fit:
    """A head, and what holding out showed.

    Attributes:
        without: For each part, the head that never saw it.
        held_out_logits: `[examples, classes]`, each from such a head.
        names_weight: How far the names usually move a logit, if it was given any.
    """

    head: FittedHead
    block_weights: dict[str, float]
    without: tuple[FittedHead, ...]
    held_out_logits: np.ndarray
    names_weight: float | None
    growth: Growth | None


def fit_head(
    examples: Examples,
    inputs: Sequence[str],
    labels_moments: bool,
    names: np.ndarray | None = None,
    effort: Effort | None = None,
) -> Fit:
    """Takes the head's statistics from a sample, and weighs its blocks, before the ridge.

    Args:
        names: `[classes, size]`, the direction of each class's name among the global appearances.
        effort: With it, the score's growth with the labels is measured too.
    """
    labels = np.unique(examples.labels, return_inverse=True)[1]
    sample = sample_by_class(labels, SAMPLE_SIZE)
    head = FittedHead(tuple(inputs), labels_moments, {})
    head, blocks = with_statistics(head, examples.windows[sample], names)
    if labels_moments:
        weights = dict.fromkeys(blocks, MOMENT_BLOCK_WEIGHT)
    else:
        weights = _weigh(blocks, _Trial(labels, examples.weights, examples.parts).of(sample))
    return _fit_ridge(examples, head, weights, BASIS_SIZE, not labels_moments, effort)


def fit_live(examples: Examples, fit: Fit, ahead: int) -> dict[str, np.ndarray]:
    """The further weights of a head for windows that end this many steps past their middle."""
    seen = replace(examples, windows=examples.windows.seeing(ahead))
    weights = dict.fromkeys(fit.block_weights, LIVE_BLOCK_WEIGHT)
    return _named(_fit_ridge(seen, fit.head, weights, LIVE_BASIS_SIZE, is_linear=True), ahead)


def fit_sliding(examples: Examples, fit: Fit) -> dict[str, np.ndarray]:
    """The further weights of a head of clips for windows that slide, and are seldom centred."""
    each = np.repeat(np.arange(len(examples.labels)), len(SLIDES))
    places = examples.windows.places[each]
    places[:, 1] += np.resize(SLIDES, len(each))
    shifted = Examples(
        replace(examples.windows, places=places),
        examples.labels[each],
        examples.weights[each] / len(SLIDES),
        examples.class_weights,
        examples.parts[each],
    )
    head, labels = fit.head, np.unique(shifted.labels, return_inverse=True)[1]
    sample = sample_by_class(labels, SLIDING_SAMPLE_SIZE)
    blocks = head.normalize(head.describe(np.concatenate([*shifted.windows[sample].chunks(head)])))
    weights = _weigh(blocks, _Trial(labels, shifted.weights, shifted.parts).of(sample))
    return _named(_fit_ridge(shifted, head, weights, BASIS_SIZE, is_linear=True), SLIDING)


def _named(fit: Fit, suffix: object) -> dict[str, np.ndarray]:
    own = fit.head.weights
    return {f"{name}/{suffix}": own[name] for name in ("kernel", "bias", "trust") if name in own}


def _fit_ridge(
    examples: Examples,
    head: FittedHead,
    weights: dict[str, float],
    size: int,
    is_linear: bool,
    effort: Effort | None = None,
) -> Fit:
    """Fits the ridge in the span of `size` examples, and the scales that calibrate its scores."""
    present, labels = np.unique(examples.labels, return_inverse=True)
    trial = _Trial(labels, examples.weights, examples.parts)
    is_basis = np.isin(np.arange(len(labels)), sample_by_class(labels, size))
    basis = Basis(head, examples.windows, is_basis, weights, is_linear)
    edges = np.zeros((len(labels), 0)) if examples.edges is None else examples.edges[:, None]
    targets = np.c_[trial.targets, edges - edges.mean(axis=0)]
    both = solve_by_part(basis.rows, targets, trial.weights, trial.parts, PARTS).astype("float32")
    solutions, edge_solutions = np.split(both, [len(present)], axis=2)
    scores = np.zeros(trial.targets.shape)
    for part, solution in enumerate(solutions[:-1]):
        scores[trial.parts == part] = basis.rows[trial.parts == part] @ solution[:-1] + solution[-1]
    # With more values than clips the ridge fits every clip, whatever its weight. So the class
    # weights also shift the logits, as far as the weighted evidence asks.
    shift = np.log(examples.class_weights[present])
    named = basis.name_scores[:, present] if "names" in head.weights else np.zeros_like(scores)
    usual = np.average(named, axis=0, weights=trial.weights)
    scale, share, trust = trial.scales(scores, np.tile(shift, (len(labels), 1)), named - usual)
    scale = max(scale, MIN_MOMENT_SCALE if head.labels_moments else MIN_SCALE)
    shift = share * shift - trust * usual

    def for_all_classes(values: np.ndarray, absent: float) -> np.ndarray:
        filled = np.full((*values.shape[:-1], len(examples.class_weights)), absent, "float32")
        filled[..., present] = values
        return filled

    def head_with(solution: np.ndarray, for_edges: np.ndarray) -> FittedHead:
        own = basis.weights_for(np.c_[for_all_classes(scale * solution[:-1], 0), for_edges[:-1]])
        bias = for_all_classes(scale * solution[-1] + shift, ABSENT_LOGIT)
        own["bias"] = np.r_[bias, for_edges[-1]]
        if "names" in head.weights:
            own["trust"] = np.array([trust], "float32")
        return replace(head, weights={**head.weights, **own})

    def to_logits(found: np.ndarray) -> np.ndarray:
        return for_all_classes(scale * found + trust * named + shift, ABSENT_LOGIT)

    *without, whole = map(head_with, solutions, edge_solutions)
    names_weight = trust * _spread(named - usual) if "names" in head.weights else None
    solved = basis.rows, trial.targets, scores
    growth = measure_growth(effort, examples, *solved, to_logits) if effort else None
    return Fit(whole, weights, tuple(without), to_logits(scores), names_weight, growth)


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

    def losses(self, kernels: Iterable[np.ndarray]) -> np.ndarray:
        scores = [held_out_scores(own, self.targets, self.weights, self.parts) for own in kernels]
        return least_losses(np.stack(scores), self.labels, self.evidence)

    def scales(self, scores: np.ndarray, shifts: np.ndarray, named: np.ndarray) -> list[float]:
        """What each of these `[examples, classes]` counts for in the logits."""
        plain = np.r_[fit_scales([scores, shifts], self.labels, self.evidence), 0]
        if not (spread := _spread(named)):
            return plain.tolist()
        # Beside a few clips, any names get some weight by chance. So they first have to beat
        # guessing on their own, which needs no holding out.
        guessing = self.weights.sum() * np.log(named.shape[1])
        gain = guessing - least_losses(named[None] / spread, self.labels, self.weights)[0]
        belief = special.expit(gain - NAMES_DOUBT)
        joint = fit_scales([scores, shifts, named / spread], self.labels, self.evidence)
        return (belief * joint / [1, 1, spread] + (1 - belief) * plain).tolist()


def _spread(scores: np.ndarray) -> float:
    return float(np.sqrt(scores.var(axis=1).mean()))


def with_statistics(
    head: FittedHead, sample: Windows, names: np.ndarray | None
) -> tuple[FittedHead, dict[str, np.ndarray]]:
    """The head up to its descriptor, and the sample's blocks."""
    weights: dict[str, np.ndarray] = {}
    head = replace(head, weights=weights)
    # A few windows lend more of their steps.
    offsets = np.linspace(-REACH, REACH, SAMPLE_SIZE // len(sample) + 2, dtype=int)[1:-1]
    for name in head.inputs if head.labels_moments else ():
        if name != "global_motion":
            weights[f"axes/{name}"] = _axes(name, sample.steps_at(offsets, name))
    windows = np.concatenate(list(sample.chunks(head)))
    sizes = [head.reduce(name, sample[:1].steps_at([0], name)).shape[1] for name in head.inputs]
    near = windows[:, max(sample.reach - REACH, 0) : sample.reach + REACH + 1]
    for name, steps in zip(head.inputs, np.split(near, np.cumsum(sizes)[:-1], 2), strict=True):
        mean, variance = (each(steps, (0, 1), "float64") for each in (np.mean, np.var))
        if f"axes/{name}" in weights:  # Whitening would make the faint components' noise count.
            variance[:] = variance.mean()
        weights[f"mean/{name}"] = mean.astype("float32")
        weights[f"scale/{name}"] = channel_scales(variance).astype("float32")
    if names is not None:
        weights["names"] = _on_steps(head, names, sample.steps_at(offsets, NAMED))
    blocks = head.describe(windows)
    for name, block in blocks.items():
        weights[f"centre/{name}"] = block.mean(axis=0, dtype="float64").astype("float32")
    return head, head.normalize(blocks)


def _axes(name: str, steps: np.ndarray) -> np.ndarray:
    """`[size, components]`, from a feature to its principal components."""

    def leading(values: np.ndarray, count: int) -> np.ndarray:
        scales = channel_scales(values.var(axis=0))
        axes = linalg.svd((values - values.mean(axis=0)) * scales, full_matrices=False)[2]
        return np.ascontiguousarray((axes[:count] * scales).T)

    if "appearance" in name:
        return leading(steps, descriptors.LOOK_COMPONENTS)
    places, path = np.split(steps, [-descriptors.PATH_SIZE], axis=1)
    return linalg.block_diag(
        leading(places, descriptors.PLACE_COMPONENTS), leading(path, descriptors.PATH_COMPONENTS)
    )


def _on_steps(head: FittedHead, names: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """The names' directions as a map `[size, outputs]` from what the head keeps of a step."""
    own = names.T
    if head.labels_moments:
        looks = looks - looks.mean(axis=0)
        own = linalg.lstsq(head.reduce(NAMED, looks), looks @ own, cond=1e-4)[0]
        own = np.pad(own, ((0, 0), (0, 1)))  # Names say nothing of edges.
    parts = (own if k == NAMED else np.zeros((n, own.shape[1])) for k, n in head.sizes.items())
    return np.concatenate(list(parts), dtype="float32")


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
        losses = trial.losses(rest + each * kernels[name] for each in BLOCK_WEIGHTS)
        weights[name] = float(np.exp(special.softmax(-prior - losses) @ logarithms))
    return weights
