"""The modern model's head: from the features of steps to logits. `drm_tf.fitting` fits it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, count, takewhile
from types import ModuleType

import numpy as np

from drm_tf.data.windows import REACH, pooling_matrix, wide_matrix
from drm_tf.modern import Array
from drm_tf.modern.descriptors import describe_clips, describe_widely, unit_length

# Added to each variance, as a share of their mean, so that a nearly dead channel stays small.
VARIANCE_FLOOR = 0.1
# Names are held against the mean look of this many steps to either side, which is a whole clip.
NAMED_REACH = 9
SLIDING = "sliding"


def channel_scales(variance: np.ndarray) -> np.ndarray:
    """What standardises channels with these variances."""
    return 1 / np.sqrt(variance + VARIANCE_FLOOR * variance.mean() + 1e-12)


def likeness(xp: ModuleType, cosines: Array) -> Array:
    """The non-linear kernel. With it, what one cue means can depend on another."""
    return xp.exp(cosines - 1)


@dataclass(frozen=True)
class FittedHead:
    """A ridge regression on the descriptor of a clip, or of the window about a moment.

    Attributes:
        inputs: The features that it reads, in the order in which `steps` joins them.
        weights: For each input a `mean/` and a `scale/`, and `axes/` if it is reduced to its
            principal components. For each block a `centre/`. And the `kernel` and the `bias`,
            which for moments have one more column, for edges. For moments the kernel maps the
            descriptor's likeness to each of some `landmarks`. `names` maps a step to how well each
            class's name fits it, and that counts as much as `trust` says. `kernel/5`, `bias/5` and
            `trust/5` are those of a live head, which is linear and sees only five steps ahead.
            A head of clips may have `kernel/sliding` and so on, for timelines. The heads of several
            tiers are held together under `tier0/`, `tier1/` and so on. Their steps and logits lie
            side by side.
    """

    inputs: tuple[str, ...]
    labels_moments: bool
    weights: Mapping[str, Array]
    xp: ModuleType = np

    @staticmethod
    def joined(heads: Sequence["FittedHead"]) -> "FittedHead":
        weights = {
            f"tier{number}/{name}": values
            for number, head in enumerate(heads)
            for name, values in head.weights.items()
        }
        return replace(heads[0], weights=weights) if len(heads) > 1 else heads[0]

    @property
    def tiers(self) -> list["FittedHead"]:
        """The heads that it holds together, or none if it is one itself."""
        parts = (
            {k.removeprefix(own): v for k, v in self.weights.items() if k.startswith(own)}
            for own in map("tier{}/".format, count())
        )
        return [replace(self, weights=weights) for weights in takewhile(bool, parts)]

    @property
    def sliding(self) -> "FittedHead":
        """The head for windows that slide over a recording, or this one if it has no other."""
        end = f"/{SLIDING}"
        own = {k.removesuffix(end): v for k, v in self.weights.items() if k.endswith(end)}
        return replace(self, weights={**self.weights, **own})

    @property
    def sizes(self) -> dict[str, int]:
        if tiers := self.tiers:
            return {f"tier{number}": sum(head.sizes.values()) for number, head in enumerate(tiers)}
        return {name: self.weights[f"mean/{name}"].shape[0] for name in self.inputs}

    def steps(self, features: Mapping[str, Array]) -> Array:
        """What it keeps of each step, `[..., size]`. Windows that overlap can share it."""
        if tiers := self.tiers:
            return self.xp.concatenate([head.steps(features) for head in tiers], -1)
        return self.xp.concatenate([self.reduce(name, features[name]) for name in self.inputs], -1)

    def reduce(self, name: str, feature: Array) -> Array:
        axes = self.weights.get(f"axes/{name}")
        return feature if axes is None else self.xp.matmul(feature, axes)

    def describe(self, windows: Array) -> dict[str, Array]:
        """The blocks of `[batch, steps, size]`, as they are before centring."""
        xp, sizes = self.xp, self.sizes
        if self.labels_moments:
            steps = windows.shape[1]
            windows = xp.matmul(np.r_[pooling_matrix(steps), wide_matrix(steps)], windows)
        standardized = {
            name: (windows[..., end - sizes[name] : end] - self.weights[f"mean/{name}"])
            * self.weights[f"scale/{name}"]
            for name, end in zip(sizes, accumulate(sizes.values()), strict=True)
        }
        blocks = (describe_widely if self.labels_moments else describe_clips)(xp, standardized)
        return dict(sorted(blocks.items()))

    def normalize(self, blocks: Mapping[str, Array]) -> dict[str, Array]:
        return {
            name: unit_length(self.xp, block - self.weights[f"centre/{name}"])
            for name, block in blocks.items()
        }

    def descriptor(self, windows: Array) -> Array:
        """`[batch, steps, size]` to `[batch, values]`."""
        return self.xp.concatenate(list(self.normalize(self.describe(windows)).values()), axis=-1)

    def name_scores(self, windows: Array) -> Array:
        """`[batch, steps, size]` to `[batch, outputs]`."""
        middle = windows.shape[1] // 2
        near = windows[:, max(middle - NAMED_REACH, 0) : middle + NAMED_REACH + 1]
        return self.xp.matmul(self.xp.mean(near, axis=1), self.weights["names"])

    def outputs(self, windows: Array, live: str = "") -> Array:
        xp, weights, values = self.xp, self.weights, self.descriptor(windows)
        if "landmarks" in weights and not live:
            values = likeness(xp, xp.matmul(values, weights["landmarks"]))
        scores = xp.matmul(values, weights[f"kernel{live}"]) + weights[f"bias{live}"]
        if "names" in weights:
            scores += weights[f"trust{live}"] * self.name_scores(windows)
        return scores

    def logits(self, windows: Array) -> Array:
        """`[batch, steps, size]` to `[batch, classes]`."""
        if tiers := self.tiers:
            own = self.xp.split(windows, list(accumulate(self.sizes.values()))[:-1], axis=-1)
            return self.xp.concatenate(list(map(FittedHead.logits, tiers, own)), -1)
        return self.outputs(windows)[:, :-1] if self.labels_moments else self.outputs(windows)

    def label(
        self, windows: np.ndarray, ahead: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """In NumPy: probabilities `[batch, classes]`, and the evidence of an edge `[batch]`.

        Args:
            ahead: How many steps after each window's middle have come so far, in a stream. Each
                window gets the head that sees furthest within that. The full head does without
                the furthest of its wide means.
        """
        if ahead is not None and self.labels_moments:
            outputs = self._outputs_so_far(windows, ahead)
        else:
            outputs = self.outputs(windows)
        logits = outputs[:, :-1] if self.labels_moments else outputs
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True), outputs[:, -1] * self.labels_moments

    def _outputs_so_far(self, windows: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        live = [int(name[5:]) for name in self.weights if name.startswith("bias/")]
        reaches, steps = np.array([*sorted(live), REACH]), windows.shape[1]
        chosen = reaches[(np.searchsorted(reaches, ahead, "right") - 1).clip(0)]
        outputs = np.empty((len(windows), len(self.weights["bias"])), "float32")
        for own in np.unique(chosen).tolist():
            if own == REACH:
                outputs[chosen == own] = self.outputs(windows[chosen == own])
            else:
                seen = np.minimum(np.arange(steps), steps // 2 + own)
                outputs[chosen == own] = self.outputs(windows[chosen == own][:, seen], f"/{own}")
        return outputs
