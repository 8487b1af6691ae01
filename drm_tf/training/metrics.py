"""What is measured on each clip, and the scores that a stage is judged by."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from keras import ops

from drm_tf.data.sampling import STORED_HEIGHT, STORED_WIDTH
from drm_tf.layers import Warp
from drm_tf.layers.maps import Tensor, masked_mean, per_frame, shrink
from drm_tf.models.encoders import Tensors
from drm_tf.models.objective import signed_frames
from drm_tf.runs.results import Score
from drm_tf.settings import InputSettings

CLIP_AXES = (1, 2, 3, 4)

# Each array is `[clips, excerpts, ...]`.
Measured = Mapping[str, np.ndarray]


def measure_masks(found: Tensors) -> Tensors:
    mask, reference = found["masks"] > 0.5, found["reference_masks"] > 0.5
    areas = {"overlap": mask & reference, "union": mask | reference, "reference": reference}
    return {name: ops.mean(ops.cast(area, "float32"), CLIP_AXES) for name, area in areas.items()}


def measure_focus(found: Tensors) -> Tensors:
    """The share of Eq. 2's weight that falls on the person. It needs no decoder or threshold."""
    reference, weights = found["reference_masks"][:, 1:], found["pooling_masks"]
    person = per_frame(shrink, reference, factor=reference.shape[2] // weights.shape[2])
    return {"focus": ops.mean(per_frame(masked_mean, person, weights), (1, 2))}


def rebuild_frames(found: Tensors) -> Tensor:
    """Frames 1 onward, each rebuilt from the one before, in [-1, 1]."""
    return per_frame(
        Warp(), [signed_frames(found)[:, :-1], found["transforms"], found["local_flow"]]
    )


def measure_motion(found: Tensors) -> Tensors:
    previous, current = signed_frames(found)[:, :-1], signed_frames(found)[:, 1:]
    return {
        "rebuilt_error": ops.mean(ops.abs(current - rebuild_frames(found)), CLIP_AXES),
        "copied_error": ops.mean(ops.abs(current - previous), CLIP_AXES),
        "transforms": found["transforms"],
    }


def measure_classes(found: Tensors) -> Tensors:
    return {"probabilities": ops.softmax(found["logits"]), "label": found["label"]}


def mask_iou(measured: Measured, majority: int) -> Score:
    """Overlap over union, each summed over all frames, against an empty or a full mask."""
    union = measured["union"].sum()
    value = float(measured["overlap"].sum() / union) if union else 1.0
    # Any stray pixel beats an empty mask, unless nobody is ever in view.
    constant = float(measured["reference"].mean()) or 1.0
    return Score(value, constant, value > constant, (value,))


def reconstruction_error(measured: Measured, majority: int) -> Score:
    """Eq. 5 over whole frames, against copying the previous frame."""
    value, copied = (float(measured[name].mean()) for name in ("rebuilt_error", "copied_error"))
    return Score(value, copied, value < copied, (-value,))


def accuracy(measured: Measured, majority: int) -> Score:
    """Against always naming the majority class. Ties are common, so the loss breaks them."""
    probabilities, labels = measured["probabilities"].mean(axis=1), measured["label"][:, 0]
    value = float(np.mean(probabilities.argmax(axis=1) == labels))
    likelihood = np.log(probabilities[np.arange(len(labels)), labels] + 1e-12).mean()
    guess = float(np.mean(labels == majority))
    return Score(value, guess, value > guess, (value, float(likelihood)))


@dataclass(frozen=True)
class Metric:
    measure: Callable[[Tensors], Tensors]
    score: Callable[[Measured, int], Score]
    doing_nothing: str


METRICS = {
    "mask_iou": Metric(measure_masks, mask_iou, "an empty or a full mask"),
    "reconstruction_error": Metric(measure_motion, reconstruction_error, "no motion"),
    "accuracy": Metric(measure_classes, accuracy, "the majority class"),
}


def true_transforms(poses: np.ndarray, size: InputSettings) -> np.ndarray:
    """Stored camera poses `[..., frames, 2, 3]`, as T `[..., steps, 2, 3]` at the input size."""
    x, y = STORED_WIDTH / size.width, STORED_HEIGHT / size.height
    to_stored = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    last_rows = np.broadcast_to([0.0, 0.0, 1.0], (*poses.shape[:-2], 1, 3))
    to_scene = np.concatenate([poses, last_rows], axis=-2) @ to_stored
    return (np.linalg.inv(to_scene[..., :-1, :, :]) @ to_scene[..., 1:, :, :])[..., :2, :]


def camera_error(found: np.ndarray, true: np.ndarray, size: InputSettings) -> float:
    """The mean distance in pixels between where two sets of T send an even grid of points."""
    x, y = np.meshgrid(np.linspace(0, size.width - 1, 16), np.linspace(0, size.height - 1, 8))
    grid = np.stack([x.ravel(), y.ravel(), np.ones(x.size)])
    return float(np.linalg.norm((found - true) @ grid, axis=-2).mean())
