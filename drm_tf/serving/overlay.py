"""A video of what the model sees in a recording, at the moments when it looks."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from drm_tf.data.preparation import shrink_by_area
from drm_tf.data.video.writing import ENCODERS, write_gif, write_video
from drm_tf.errors import UserError
from drm_tf.serving.grid import TimeGrid
from drm_tf.serving.panels import compose
from drm_tf.serving.recognizer import Recognizer

GIF = ".gif"
# Pillow holds every frame of a GIF until it has the last.
MAX_GIF_FRAMES = 600


def write_overlay(
    recognizer: Recognizer, video: str | Path, target: str | Path, window: float | None = None
) -> None:
    """Renders `video` to a new `.mp4`, `.webm` or `.gif` file, which plays in real time."""
    target = Path(target)
    suffix = target.suffix.lower()
    if suffix not in (*ENCODERS, GIF):
        raise UserError(f"Can't write {target}. End its name with {', '.join(ENCODERS)} or {GIF}.")
    if target.exists():
        raise UserError(f"{target} exists, so it is left alone. Remove it, or choose another name.")
    grid = recognizer.grid(video, window)
    if suffix == GIF and any(True for _ in islice(grid.frames(), MAX_GIF_FRAMES + 1, None)):
        raise UserError(
            f"A GIF holds at most {MAX_GIF_FRAMES} frames, which is the first "
            f"{MAX_GIF_FRAMES * grid.step:.0f} s of {video}. Write .mp4 or .webm, or cut the video."
        )
    write = write_gif if suffix == GIF else write_video
    write(target, _render(recognizer, grid), 1 / grid.step)


def _render(recognizer: Recognizer, grid: TimeGrid) -> Iterator[np.ndarray]:
    # A moment's probabilities depend on later frames, so they take a pass of their own.
    model = recognizer.model
    timeline = recognizer.timeline_on(grid, label_unfamiliar=True)
    classes, probabilities = timeline.classes, timeline.probabilities
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    moment = 0
    for chunk in grid.chunks(
        "Drawing", lambda image: (shrink_by_area(image), model.prepare(image))
    ):
        frames, pictures = zip(*(pairs := [*pairs[-1:], *chunk]), strict=True)
        for frame, seen in zip(frames[1:], model.explain(pictures), strict=True):
            moment += 1
            seconds = moment * grid.step
            yield compose(frame, seen, model.mask_title, classes, probabilities[moment], seconds)
