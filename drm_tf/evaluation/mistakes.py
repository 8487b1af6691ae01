"""Pictures of a model's mistakes, for a report."""

from collections.abc import Sequence
from contextlib import suppress

import cv2
import numpy as np

from drm_tf import drawing
from drm_tf.data.preparation import Preparation
from drm_tf.data.records import Records
from drm_tf.data.sampling import FRAMES, JPEG_QUALITY, STORED_HEIGHT, STORED_WIDTH, Sampling
from drm_tf.data.video import Span, sample_clip
from drm_tf.errors import UserError
from drm_tf.runs.origin import Origin
from drm_tf.runs.results import FoldResult
from drm_tf.runs.run import Run, fold_folder, mistake_picture

STRIP_FRAMES = slice(2, None, 4)
SHOWN = Preparation(STORED_HEIGHT, STORED_WIDTH, as_records=False)


def strip(frames: Sequence[np.ndarray] | np.ndarray, masks: np.ndarray | None = None) -> bytes:
    """A JPEG of five of a clip's frames, above the same with their masks `[frames, h, w]`."""
    rows = [list(frames[STRIP_FRAMES])]
    if masks is not None:
        rows = [[cv2.resize(frame, masks.shape[:0:-1]) for frame in rows[0]]]
        rows.append(list(map(drawing.tint_mask, rows[0], masks[STRIP_FRAMES])))
    picture = cv2.cvtColor(np.vstack([np.hstack(row) for row in rows]), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def picture_of(run: Run, result: FoldResult, rank: int) -> bytes | None:
    """Of a fold's confident mistake. A modern run holds no frames, so they come from its data."""
    stored = mistake_picture(fold_folder(run.folder, result.fold), rank)
    if stored.exists():
        return stored.read_bytes()
    origin, clip = Origin.of(run.folder), result.confident_mistakes()[rank].clip
    if origin and origin.items:
        with suppress(UserError, OSError, KeyError):  # The data have moved or changed.
            return strip(_frames(run, origin, clip))
    return None


def _frames(run: Run, origin: Origin, clip: str) -> Sequence[np.ndarray] | np.ndarray:
    if origin.options is None:
        jpegs, samplings = Records(origin.place(run.folder)).frames(clip)
        return [SHOWN.from_jpeg(jpegs[number]) for number in samplings[len(samplings) // 2]]
    if step := run.description.data.step:
        name, _, start = clip.rpartition("@")
        item = origin.items[name]
        span = Span(float(start), min(float(start) + FRAMES * step, item.start + item.seconds))
    else:
        item = origin.items[clip]
        span = Span(item.start, item.start + item.seconds)
    return sample_clip(origin.video(run.folder, item), Sampling(count=1), SHOWN, span)[0]
