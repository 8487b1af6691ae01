"""What a head learns from: labelled windows of steps, in parts that are held out in turn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from drm_tf.features.extractor import Steps
from drm_tf.modern.head import FittedHead

PARTS = 5
MIN_GROUPS = 3
CHUNK = 256


@dataclass(frozen=True)
class Windows:
    """Each reaches `reach` steps to either side of a step. They are made a few at a time.

    Attributes:
        places: `[windows, 4]`: an index into `sources`, the middle step there, and the first and
            the last step that may be read. Those two stand in for any beyond them.
    """

    sources: Sequence[Steps]
    places: np.ndarray
    reach: int

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Windows":
        return Windows(self.sources, self.places[chosen], self.reach)

    def steps_at(self, offsets: Sequence[int] | np.ndarray, name: str) -> np.ndarray:
        """One feature at these distances from each middle, `[windows * offsets, size]`."""
        steps = np.clip(self.places[:, 1:2] + offsets, self.places[:, 2:3], self.places[:, 3:])
        places = zip(self.places[:, 0], steps, strict=True)
        return np.concatenate([self.sources[n].at(own, [name])[name] for n, own in places])

    def chunks(self, head: FittedHead) -> Iterator[np.ndarray]:
        """`[windows, 2 * reach + 1, size]`, as the head reads them."""
        offsets = np.arange(-self.reach, self.reach + 1)
        for start in range(0, len(self), CHUNK):
            places = self.places[start : start + CHUNK]
            parts, rows, count = [], [], 0
            for own in np.split(places, np.flatnonzero(np.diff(places[:, 0])) + 1):
                steps = np.clip(own[:, 1:2] + offsets, own[:, 2:3], own[:, 3:])
                needed, own_rows = np.unique(steps, return_inverse=True)
                rows.append(own_rows + count)
                parts.append(head.steps(self.sources[own[0, 0]].at(needed, head.inputs)))
                count += len(needed)
            yield np.concatenate(parts)[np.concatenate(rows)]

    def label(self, head: FittedHead) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities `[windows, classes]`, and the evidence of an edge `[windows]`."""
        probabilities, edges = zip(*map(head.label, self.chunks(head)), strict=True)
        return np.concatenate(probabilities), np.concatenate(edges)

    def seeing(self, ahead: int) -> "Windows":
        """As a stream has them, which has come only so many steps past each middle."""
        _, middles, firsts, lasts = self.places.T
        lasts = np.clip(middles + ahead, firsts, lasts)
        return Windows(self.sources, np.c_[self.places[:, :3], lasts], self.reach)


@dataclass(frozen=True)
class Examples:
    """The training side of a fold.

    Attributes:
        labels: Class indices.
        weights: What each example counts for in the fit. One independent clip counts for one.
        class_weights: `[classes]`, by how much those favour each class.
        parts: From 0 to `PARTS` - 1. Whatever shares frames is in one part.
        edges: For moments, how near each is to a change of label, from 0 to 1.
    """

    windows: Windows
    labels: np.ndarray
    weights: np.ndarray
    class_weights: np.ndarray
    parts: np.ndarray
    edges: np.ndarray | None = None


def split_parts(labels: np.ndarray, groups: np.ndarray, bundles: np.ndarray) -> np.ndarray:
    """Each example's part, with the classes spread as evenly as they can be.

    A group, such as a subject, stays in one part. With fewer than three, or for a class that only
    one group has and that could otherwise never be tested, bundles are dealt in their place.

    Args:
        groups: A number for each example.
        bundles: Likewise. Examples that share frames have the same one, within one group.
    """
    groups_with_class = np.bincount(np.unique(np.c_[labels, groups], axis=0)[:, 0])
    is_loose = (groups_with_class[labels] < 2) | (len(np.unique(groups)) < MIN_GROUPS)
    units = np.where(np.isin(bundles, bundles[is_loose]), groups.max() + 1 + bundles, groups)
    units = np.unique(units, return_inverse=True)[1]
    shares = np.zeros((units.max() + 1, labels.max() + 1))
    np.add.at(shares, (units, labels), 1 / np.bincount(labels)[labels])
    loads, part_of_unit = np.zeros((PARTS, shares.shape[1])), np.zeros(len(shares), int)
    for unit in np.argsort(-shares.sum(axis=1), kind="stable"):
        part_of_unit[unit] = np.lexsort([loads.sum(axis=1), (loads @ shares[unit]).round(9)])[0]
        loads[part_of_unit[unit]] += shares[unit]
    return part_of_unit[units]


def linked(
    names: Sequence[str], keys: Sequence[str], pairs: Iterable[tuple[str, str]]
) -> np.ndarray:
    """A number for each name, which is the same for those that a key or a pair of names joins."""
    key_of, joined = dict(zip(names, keys, strict=True)), DisjointSet(keys)
    for one, other in pairs:
        if one in key_of and other in key_of:
            joined.merge(key_of[one], key_of[other])
    return np.unique([joined[key] for key in keys], return_inverse=True)[1]


def balanced(labels: np.ndarray, classes: int) -> np.ndarray:
    """For each class, the weight that makes all count the same."""
    return len(labels) / classes / np.maximum(np.bincount(labels, minlength=classes), 1)


def sample_by_class(labels: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` examples, drawn from each class in turn, and two of each class at the least."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    ranks = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(ranks, kind="stable")[: max(count, np.sum(ranks < 2))]])


def standing_for(labels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """How many examples of its class each chosen one stands for."""
    own = labels[chosen]
    return np.bincount(labels)[own] / np.bincount(own)[own]
