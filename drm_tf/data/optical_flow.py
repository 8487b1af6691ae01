"""The input of two-stream's temporal network: stacks of flow fields between sampled frames."""

from itertools import pairwise

import cv2
import numpy as np

FIELDS_PER_STACK = 10
STACK_CHANNELS = 2 * FIELDS_PER_STACK
# Four stacks cover all 19 fields.
STACK_STARTS = (0, 3, 6, 9)
MAX_PIXELS = 20
# Brings typical flow to the spread of the normalised pixels that the backbone was trained on.
PIXELS_PER_UNIT = 4


def flow_stacks(frames: np.ndarray) -> np.ndarray:
    """uint8 `[20, height, width, 3]` to `[4, height, width, 20]`: x and y of ten fields in turn."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    fields = [estimator.calc(a, b, None) for a, b in pairwise(greys)]  # type: ignore[call-overload]
    stacks = [np.concatenate(fields[n : n + FIELDS_PER_STACK], axis=-1) for n in STACK_STARTS]
    return np.clip(stacks, -MAX_PIXELS, MAX_PIXELS) / np.float32(PIXELS_PER_UNIT)
