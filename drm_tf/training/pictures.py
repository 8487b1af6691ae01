"""Pictures of what the model sees, as RGB uint8 arrays."""

from collections.abc import Mapping

import numpy as np
from keras import ops

from drm_tf import drawing
from drm_tf.models.encoders import Tensors
from drm_tf.training.metrics import rebuild_frames

# Local motion of this share of the frame's width is drawn at full colour.
FULL_FLOW = 1 / 32


def explain(found: Tensors) -> Tensors:
    """What `figure` draws, for the middle step of each clip."""
    n = found["frames"].shape[1] // 2
    return {
        "previous": found["frames"][:, n - 1],
        "frame": found["frames"][:, n],
        "reference": found["reference_masks"][:, n, :, :, 0],
        "mask": found["masks"][:, n, :, :, 0],
        "rebuilt": ops.round((rebuild_frames(found)[:, n - 1] + 1) * 127.5),
        "flow": found["local_flow"][:, n - 1],
    }


def figure(step: Mapping[str, np.ndarray]) -> np.ndarray:
    """One step, like the paper's Figures 7 and 8. `FIGURE_LEGEND` names the panels."""
    frame, previous, rebuilt = step["frame"], step["previous"], step["rebuilt"].astype(np.uint8)

    def error(other: np.ndarray) -> np.ndarray:
        return np.clip(3 * np.abs(frame.astype(int) - other), 0, 255).astype(np.uint8)

    masks = [drawing.tint_mask(frame, step[name]) for name in ("reference", "mask")]
    # The flow points back to the frame before, so the interactor moved the other way.
    flow = drawing.flow_colors(-step["flow"], FULL_FLOW * frame.shape[1])
    rows = [[previous, frame, *masks], [error(previous), error(rebuilt), rebuilt, flow]]
    return np.vstack([np.hstack(row) for row in rows])


FIGURE_LEGEND = (
    "Above: frame n-1, frame n, reference mask, learned mask. Below: error of copying frame n-1, "
    "error of the reconstruction, the reconstruction, local motion (red is right, cyan is left)."
)
