"""Which takes each step sees: a pure function of the seed, the fold, the stage and the step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from drm_tf import files
from drm_tf.data.augmentation import draw_distortion
from drm_tf.data.description import Description
from drm_tf.data.pipeline import Take
from drm_tf.data.sampling import FRAMES
from drm_tf.settings import Settings

MIN_CACHED_VIEWS, MAX_CACHED_VIEWS = 2, 8
VALIDATION_WINDOWS = 4


def random_for(*facts: object) -> np.random.Generator:
    return np.random.default_rng(int(files.fingerprint(*facts), 16))


class Takes:
    """Draws takes. With a cache, it draws among a few fixed views of each clip."""

    def __init__(self, records: Description, settings: Settings) -> None:
        self.sampling, self.augmentation = records.sampling, settings.augmentation
        budget = settings.training.cached_clips
        views = min(max(budget // len(records.clips), MIN_CACHED_VIEWS), MAX_CACHED_VIEWS)
        # An even number, so that half are flipped.
        self.views = views - views % 2 if budget else 0

    def cached(self, clips: Sequence[str]) -> list[Take]:
        """Every view that training can draw from these clips."""
        return [self._view(clip, view) for clip in clips for view in range(self.views)]

    def training(
        self, clips: Sequence[str], frames: int, seed: str, skip: int = 0
    ) -> Iterator[Take]:
        """Shuffled epochs without end, from take number `skip` on."""
        first_epoch, position = divmod(skip, len(clips))
        for epoch in count(first_epoch):
            for index in random_for(seed, epoch).permutation(len(clips))[position:]:
                clip = clips[index]
                random = random_for(seed, epoch, clip)
                take = (
                    self._view(clip, int(random.integers(self.views)))
                    if self.views
                    else self._augmented(clip, random)
                )
                start = int(random.integers(FRAMES - frames + 1))
                yield replace(take, start=start, seed=int(random.integers(2**62)))
            position = 0

    def evaluation(self, clips: Sequence[str], frames: int = FRAMES) -> list[Take]:
        """The same number of plain takes of each clip, clip by clip."""
        windows = min(VALIDATION_WINDOWS, FRAMES // frames)
        starts = [round((n + 0.5) * (FRAMES - frames) / windows) for n in range(windows)]
        return [
            Take(clip, sampling, start=start)
            for clip in clips
            for sampling in self.sampling.evaluated
            for start in starts
        ]

    def _augmented(self, clip: str, random: np.random.Generator) -> Take:
        sampling = int(random.integers(self.sampling.count))
        return Take(clip, sampling, draw_distortion(self.augmentation, random))

    def _view(self, clip: str, view: int) -> Take:
        """Views ignore the seed and the fold, so all of those share one cache."""
        sampling = (self.sampling.count // 2 + view) % self.sampling.count
        if view == 0:
            return Take(clip, sampling)  # Evaluation needs this one anyway.
        distortion = draw_distortion(self.augmentation, random_for(clip, view))
        flip = bool(view % 2 and self.augmentation.flip)
        return Take(clip, sampling, distortion._replace(flip=flip))
