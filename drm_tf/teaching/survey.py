"""A sample of the footage's moments, from which questions are chosen. It knows no labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drm_tf.data.recordings import Recording
from drm_tf.fitting.estimator import SAMPLE_SIZE, with_statistics
from drm_tf.fitting.examples import Windows
from drm_tf.fitting.moments import windows_of
from drm_tf.fitting.stretches import Stretch
from drm_tf.modern.head import FittedHead
from drm_tf.teaching.videos import StudyVideo

CANDIDATES, RENEWED, LONG_SECONDS = 3000, 200, 3600
# The footage is covered on this many candidates, by so many questions.
COVERED, COVERING = 1000, 60
# The variance of an answer, beside a moment's own of 1.
NOISE = 0.1

# A video, and a second in it.
Moment = tuple[StudyVideo, float]


@dataclass(frozen=True)
class Survey:
    """The candidates are spread evenly over the analysed time.

    Attributes:
        sources: `[candidates]`, each one's index into `videos`.
        descriptors: `[candidates, values]`, of unit length.
        covering: Candidates, each of which is the next to tell the most about all the others.
    """

    videos: Sequence[StudyVideo]
    step: float
    sources: np.ndarray
    seconds: np.ndarray
    windows: Windows
    head: FittedHead
    descriptors: np.ndarray
    covering: Sequence[int]

    @staticmethod
    def of(
        videos: Sequence[StudyVideo],
        step: float,
        inputs: Sequence[str],
        known: Sequence[Moment],
        seed: Sequence[int],
    ) -> "Survey":
        """The footage about the `known` moments needs no covering."""
        random = np.random.default_rng(seed)
        moments = [moments_in(video.shown(step), step) for video in videos]
        sources = np.repeat(np.arange(len(videos)), list(map(len, moments)))
        count = min(CANDIDATES, len(sources))
        chosen = ((np.arange(count) + random.random(count)) * len(sources) / count).astype(int)
        chosen = np.unique(chosen)
        sources, seconds = sources[chosen], np.concatenate(moments)[chosen] * step
        windows = _windows([(videos[n], at) for n, at in zip(sources, seconds, strict=True)], step)
        sample = np.sort(random.permutation(len(chosen))[:SAMPLE_SIZE])
        head, _ = with_statistics(FittedHead(tuple(inputs), True, {}), windows[sample], None)
        descriptors = _descriptors(head, windows)
        covered = random.permutation(len(chosen))[:COVERED]
        rows = [descriptors[covered]]
        rows += [_descriptors(head, _windows(known[-COVERED // 4 :], step))] if known else []
        covering = covered[_covering(np.concatenate(rows), len(covered))].tolist()
        return Survey(videos, step, sources, seconds, windows, head, descriptors, covering)

    def moment(self, candidate: int) -> Moment:
        return self.videos[self.sources[candidate]], float(self.seconds[candidate])

    def probabilities(self, head: FittedHead, earlier: np.ndarray | None, turn: int) -> np.ndarray:
        """`[candidates, classes]`. In long footage, most keep those of an earlier head.

        Windows that share no steps are slow, so there it renews only those in most doubt, and a
        sample of the others.
        """
        if earlier is None or sum(video.seconds for video in self.videos) < LONG_SECONDS:
            return self.windows.label(head)[0]
        second, first = np.sort(earlier, axis=1)[:, -2:].T
        others = np.random.default_rng(turn).permutation(len(earlier))
        chosen = np.union1d(np.argsort(first - second)[:RENEWED], others[:RENEWED])
        renewed = earlier.copy()
        renewed[chosen] = self.windows[chosen].label(head)[0]
        return renewed

    def likeness(self, moment: Moment) -> np.ndarray:
        """Each candidate's cosine with it."""
        return self.descriptors @ _descriptors(self.head, _windows([moment], self.step))[0]


def moments_in(times: Sequence[tuple[float, float]], step: float) -> np.ndarray:
    edges = np.ceil(np.reshape(times, (-1, 2)) / step).astype(int)
    return np.concatenate([np.zeros(0, int), *(np.arange(*each) for each in edges)])


def whole_of(video: StudyVideo, step: float, truth: Recording | None = None) -> Stretch:
    assert video.steps is not None
    truth = truth or Recording(video.name, (), 0.0, 0.0)
    return Stretch.whole(truth, video.name, video.steps, 0.0, step)


def _windows(moments: Sequence[Moment], step: float) -> Windows:
    videos = list(dict.fromkeys(video for video, _ in moments))
    wholes = [whole_of(video, step) for video in videos]
    counts = np.cumsum([0, *(len(each.moments) for each in wholes)])
    first = dict(zip(videos, counts.tolist(), strict=False))
    places = [first[v] + min(round(at / step), len(v.steps or ())) for v, at in moments]
    return windows_of(wholes)[np.array(places)]


def _descriptors(head: FittedHead, windows: Windows) -> np.ndarray:
    rows = np.concatenate(list(map(head.descriptor, windows.chunks(head))))
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


def _covering(rows: np.ndarray, unknown: int) -> list[int]:
    """Greedily, those of the first rows whose labels most reduce the variance of all of those.

    The labels of the further rows are known from the start.
    """
    covariance, order = rows @ rows.T, list[int]()

    def learn(row: int) -> None:
        column = covariance[row] / np.sqrt(covariance[row, row] + NOISE)
        covariance[:] -= np.outer(column, column)

    for row in range(unknown, len(rows)):
        learn(row)
    for _ in range(min(COVERING, unknown)):
        own = covariance[:unknown, :unknown]
        gains = np.einsum("ij,ij->i", own, own) / (own.diagonal() + NOISE)
        gains[order] = -1
        order.append(int(gains.argmax()))
        learn(order[-1])
    return order
