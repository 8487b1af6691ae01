"""Recognising the same footage after it was re-encoded, resized, trimmed or sampled otherwise.

A sketch is a tiny grey film of a clip. Two takes in one still scene look alike, so looks
alone settle nothing: two clips match only if, at some shift in time, they also change alike.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from scipy.spatial import KDTree

from drm_tf.data.sampling import Sampling

# Runs store sketches, so these can't change.
MOMENTS = 32
# In grey levels. It keeps the noise of a blank picture from being stretched into a pattern.
CONTRAST_FLOOR = 5

# Two clips are compared wherever they share half of the shorter. A few moments can agree by
# chance, so a short clip must share most of its own.
HALF, MOST = 0.5, 0.85
MIN_MOMENTS, MIN_MOMENTS_OF_PART = 5, 10
SHIFTS_PER_MOMENT = 4
# In units of a picture's contrast. Copies' scenes differed by 0.04 at most, and a change below
# the floor may be the encoder's.
MAX_SCENE_DIFFERENCE, CHANGE_FLOOR = 0.1, 0.005
# Different takes in one scene reached a likeness of 0.93. Fast motion can bring a copy's below
# that, but a copy stays nearer to the original than that is to its own next moment. Takes don't.
# Chance brings halves and short clips nearer, so the first of each pair of limits is for those.
CERTAIN_LIKENESS, MAX_STRAY = (0.993, 0.975), (0.25, 0.6)
FAIR_LIKENESS = 0.8
# An encoder made still scenes flicker by up to 0.014, and alike in different recordings.
MIN_CHANGE = 0.02

# Only the clips with the nearest keys are compared, until this many have failed.
KEY_SIZE, NEIGHBOURS, MAX_MISSES = 16, 8, 3
PROBES, PHASES, CHANGE_SECONDS = 12, 6, 0.3


@dataclass(frozen=True)
class _Film:
    """`pictures` `[moments, 32]`, each of mean 0 and about unit contrast, at rising `times`."""

    times: np.ndarray
    pictures: np.ndarray

    @staticmethod
    def unpack(packed: bytes) -> "_Film":
        times, scene, scale, changes = msgspec.msgpack.decode(packed)
        mean = np.frombuffer(scene, "<f2").astype(np.float32)
        pictures = mean + np.frombuffer(changes, np.int8).reshape(-1, len(mean)) * np.float32(scale)
        return _Film(np.frombuffer(times, "<f4"), pictures)

    def pack(self) -> bytes:
        scene = self.pictures.mean(axis=0).astype("<f2")
        changes = self.pictures - scene
        scale = float(np.abs(changes).max()) / 127 or 1.0
        quantised = np.rint(changes / scale).astype(np.int8)
        times = self.times.astype("<f4")
        return msgspec.msgpack.encode(
            (times.tobytes(), scene.tobytes(), scale, quantised.tobytes())
        )

    @cached_property
    def step(self) -> float:
        return float(np.median(np.diff(self.times)))

    @property
    def change(self) -> float:
        return float(self.pictures.var(axis=0).mean() ** 0.5)

    @property
    def is_comparable(self) -> bool:
        changes = self.change > CHANGE_FLOOR
        return bool(len(self.times) >= MIN_MOMENTS and self.step > 0 and changes)

    def at(self, times: np.ndarray) -> np.ndarray:
        """The pictures `[..., 32]` between moments."""
        places = np.interp(times, self.times, np.arange(len(self.times)))
        before = np.minimum(places.astype(int), len(self.times) - 2)
        share = (places - before).astype(np.float32)[..., None]
        return self.pictures[before] + share * np.diff(self.pictures, axis=0)[before]

    def covers(self, times: np.ndarray) -> np.ndarray:
        """False outside the film, and between the windows that a capped step leaves."""
        after = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        inside = (times > self.times[0] - self.step / 4) & (times < self.times[-1] + self.step / 4)
        return inside & (np.diff(self.times)[after - 1] < 3 * self.step)


def sketch(
    thumbnails: np.ndarray, samplings: np.ndarray, sampling: Sampling, frames: int, seconds: float
) -> bytes:
    """At most 1.3 kB, from the sampled frames of a clip that has `frames` in `seconds`.

    Args:
        thumbnails: `[sampled frames, 32]`, from `preparation.thumbnail`.
        samplings: `[count, 20]` positions among them.
    """
    pictures = np.array(thumbnails, float)
    pictures -= pictures.mean(axis=1, keepdims=True)
    pictures /= np.hypot(pictures.std(axis=1, keepdims=True), CONTRAST_FLOOR)

    positions = np.ravel(samplings)
    places = np.bincount(positions, sampling.indices(frames).ravel() + 0.5) / np.bincount(positions)
    _, moment_of = np.unique((places * MOMENTS / frames).astype(int), return_inverse=True)
    members = moment_of == np.arange(moment_of.max() + 1)[:, None]
    means = members / members.sum(axis=1, keepdims=True)
    return _Film(means @ places * seconds / frames, means @ pictures).pack()


def change_in(packed: bytes) -> float:
    """How much a sketch's pictures vary over time, in units of their contrast."""
    return _Film.unpack(packed).change


class SketchIndex:
    """Sketches made ready to be searched, which takes longer than a search for a few."""

    def __init__(self, sketches: Sequence[bytes]) -> None:
        self.films = [_Film.unpack(each) for each in sketches]
        self.first_place = {packed: n for n, packed in reversed(list(enumerate(sketches)))}
        comparable = {n: film for n, film in enumerate(self.films) if film.is_comparable}
        searches = ((_clip_keys, 1), (_moment_keys, PROBES)) if comparable else ()
        self.trees = [_KeyTree(comparable, keys, probes) for keys, probes in searches]


def matches(ones: Sequence[bytes], others: SketchIndex | None = None) -> list[tuple[int, int]]:
    """Pairs of a place in `ones` and a place in `others` whose sketches show the same footage.

    Without `others`, pairs within `ones`, the lower place first. A clip with very many copies is
    paired with the nearest of them. The time grows about linearly with the two lengths.
    """
    within = others is None
    others = others or SketchIndex(ones)
    films = others.films if within else [_Film.unpack(each) for each in ones]
    # A clip in which nothing moves can be told from another take only by being exactly the same.
    first_place = others.first_place
    verdicts = {
        (first_place[packed], one) if within else (one, first_place[packed]): True
        for one, packed in enumerate(ones)
        if packed in first_place and films[one].pictures.any()
    }
    comparable = {place: film for place, film in enumerate(films) if film.is_comparable}
    for tree in others.trees:
        for one, film in comparable.items():
            misses = 0
            for other in tree.nearest(film):
                pair = (min(one, other), max(one, other)) if within else (one, other)
                if pair not in verdicts:
                    verdicts[pair] = _is_same(film, others.films[other])
                misses += not verdicts[pair]
                if misses == MAX_MISSES:
                    break
    return sorted((a, b) for (a, b), same in verdicts.items() if same and not (within and a == b))


def _clip_keys(film: _Film) -> np.ndarray:
    """One key, for copies of about the whole clip: its scene, and how that changes by phase."""
    times = np.linspace(film.times[0], film.times[-1], PHASES * MOMENTS)
    phases = film.at(times).reshape(PHASES, MOMENTS, -1).mean(axis=1)
    scene = phases.mean(axis=0)
    return np.concatenate([scene / 2, _unit((phases - scene).ravel())])[None]


def _moment_keys(film: _Film) -> np.ndarray:
    """A key for each moment, for cuts that overlap: its picture, and the change to either side."""
    around = film.at(film.times[:, None] + [-CHANGE_SECONDS, CHANGE_SECONDS])
    changes = (around - film.pictures[:, None]).reshape(len(film.times), -1)
    return np.concatenate([film.pictures, _unit(changes) / 2], axis=1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + CHANGE_FLOOR)


class _KeyTree:
    """Finds the films that have a key near one of so many `probes` among another film's."""

    def __init__(
        self, films: Mapping[int, _Film], keys: Callable[[_Film], np.ndarray], probes: int
    ) -> None:
        self._keys, self._probes = keys, probes
        listed = list(map(keys, films.values()))
        self._owners = np.repeat(list(films), list(map(len, listed)))
        points = np.concatenate(listed)
        # A tree is quick only in few dimensions, so keep those in which these clips differ most.
        centred = points - points.mean(axis=0)
        self._axes = np.linalg.eigh(centred.T @ centred)[1][:, -KEY_SIZE:]
        self._tree = KDTree(points @ self._axes)

    def nearest(self, film: _Film) -> list[int]:
        """Their places, the likeliest first."""
        own = self._keys(film)
        chosen = own[((np.arange(self._probes) + 0.5) * len(own) / self._probes).astype(int)]
        # A film's own keys come first if it is among the others.
        count = min(NEIGHBOURS + len(own), len(self._owners))
        distances, found = self._tree.query(chosen @ self._axes, range(1, count + 1), eps=1)
        votes: dict[int, float] = defaultdict(float)
        for row, near in zip(self._owners[found].tolist(), distances.tolist(), strict=True):
            for other, distance in dict(zip(row[::-1], near[::-1], strict=True)).items():
                votes[other] += 1 / (distance + CHANGE_FLOOR) ** 2
        return sorted(votes, key=votes.__getitem__, reverse=True)


def _is_same(one: _Film, other: _Film) -> bool:
    sparse, dense = (one, other) if one.step >= other.step else (other, one)
    nearest = np.square(sparse.pictures[:, None] - dense.pictures).mean(axis=-1).min() ** 0.5
    if nearest > 3 * MAX_SCENE_DIFFERENCE:
        return False
    times, shared, share = _alignments(sparse, dense)
    weights = (shared / shared.sum(axis=1, keepdims=True)).astype(np.float32)

    def mean(values: np.ndarray) -> np.ndarray:
        """`[alignments, moments]` to `[alignments]`, over the moments that are shared."""
        return (weights * values).sum(axis=1)

    theirs = dense.at(times)
    our_scene, their_scene = (weights @ sparse.pictures)[:, None], weights[:, None] @ theirs
    ours, theirs = sparse.pictures - our_scene, theirs - their_scene
    error = np.square(ours - theirs).mean(axis=-1)
    change = mean((np.square(ours) + np.square(theirs)).mean(axis=-1))
    likeness = 1 - mean(error) / np.maximum(change, 1e-12)
    pace = np.square(np.diff(sparse.pictures, axis=0)).mean(axis=-1) ** 0.5
    pace = (np.append(pace, pace[-1]) + np.append(pace[0], pace)) / 2
    # The geometric mean lets quiet moments count, where a large gesture would drown them.
    stray = np.exp(mean(np.log(np.sqrt(error) / (pace + 1e-5) + 0.05)))
    share = np.minimum(share, shared.sum(axis=1) / (2 * MIN_MOMENTS_OF_PART))
    alike = likeness >= np.interp(share, (HALF, MOST), CERTAIN_LIKENESS)
    alike |= (likeness >= FAIR_LIKENESS) & (stray <= np.interp(share, (HALF, MOST), MAX_STRAY))
    same_scene = np.square(our_scene - their_scene).mean(axis=(1, 2)) <= MAX_SCENE_DIFFERENCE**2
    return bool((alike & same_scene & (change > 2 * CHANGE_FLOOR**2)).any())


def _alignments(sparse: _Film, dense: _Film) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the sparse film's moments may lie in the dense one, and which of them do lie in it.

    Returns:
        Both as `[alignments, moments]`, and the share of the shorter film that each one covers.
    """
    ours, theirs = sparse.times - sparse.times[0], dense.times - dense.times[0]
    stride = max(dense.step, (ours[-1] + theirs[-1]) / (4 * MOMENTS)) / SHIFTS_PER_MOMENT
    shifts = stride * np.arange(-round(ours[-1] / stride), round(theirs[-1] / stride))
    # A copy as a folder of frames has lost its rate.
    stretched = ours * theirs[-1] / ours[-1]
    times = dense.times[0] + np.vstack([ours + shifts[:, None], stretched])
    shared = dense.covers(times)
    shorter = min(len(ours), len(theirs) * dense.step / sparse.step)
    enough = shared.sum(axis=1) >= max(
        MIN_MOMENTS, HALF * shorter, min(MIN_MOMENTS_OF_PART, int(MOST * shorter))
    )
    return times[enough], shared[enough], shared[enough].sum(axis=1) / shorter
