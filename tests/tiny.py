"""A model small enough for tests, and batches for it."""

from pathlib import Path

import numpy as np

from drm_tf.config import load_settings
from drm_tf.models.model import build_model
from drm_tf.training.devices import Devices
from drm_tf.training.job import Workspace

ROOT = Path(__file__).parents[1]
TINY_GIN = ROOT / "tests" / "tiny.gin"


def tiny_settings(*bindings, variant=None):
    variants = [Path(f"variants/{variant}.gin")] if variant else []
    return load_settings(files=[TINY_GIN, *variants], bindings=bindings)


def tiny_model(*bindings, variant=None):
    """Three classes. T and D don't start at zero, so that every weight has a gradient."""
    model = build_model(tiny_settings(*bindings, variant=variant), classes=3)
    motion = model.extractor.motion
    randomize(motion.to_transform, scale=0.05)
    randomize(motion.to_field, scale=0.05)
    return model


def randomize(layer, scale=0.3):
    random = np.random.default_rng(0)
    for weight in layer.weights:
        weight.assign(random.normal(0, scale, weight.shape))


def random_batch(model, clips=2):
    random = np.random.default_rng(1)
    coarse = random.integers(256, size=(2, clips, 20, 8, 16, 3), dtype=np.uint8)
    frames, second_frames = coarse.repeat(4, axis=3).repeat(4, axis=4)
    return {
        "frames": frames,
        "second_frames": second_frames,
        "reference_masks": (frames[..., :1] > 127).astype("float32"),
        "label": np.arange(clips, dtype="int32") % 3,
        "weight": np.ones(clips, "float32"),
        "class_weight": np.ones(clips, "float32"),
        "noise": random.random((clips, model.head.noise_size), "float32"),
    }


def workspace(records, run, devices=None):
    return Workspace(records, run, run / "cache", devices or Devices())
