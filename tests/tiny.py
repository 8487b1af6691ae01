"""A model small enough for tests, and batches for it."""

from pathlib import Path

import numpy as np

from drm_tf.config import Recipe
from drm_tf.data import excerpts
from drm_tf.models.building import build_model
from drm_tf.training.devices import Devices
from drm_tf.training.initial import initial_model
from drm_tf.training.job import Training, Workspace
from drm_tf.training.preflight import fit_to

ROOT = Path(__file__).parents[1]
TINY_GIN = ROOT / "tests" / "tiny.gin"
TINY_MODERN = ("backbone.architecture = 'tiny'", "backbone.weights = 'random'")
NO_DROPOUT = "head.dropout = 0.0\nhead.feature_dropout = 0.0"


def tiny_recipe(*bindings, variant=None):
    variants = [Path(f"variants/{variant}.gin")] if variant else []
    return Recipe(files=[TINY_GIN, *variants], bindings=bindings)


def tiny_settings(*bindings, variant=None):
    return tiny_recipe(*bindings, variant=variant).settings()


def tiny_model(*bindings, variant=None):
    """Three classes."""
    return set_in_motion(build_model(tiny_settings(*bindings, variant=variant), classes=3))


def tiny_job(space, *bindings, variant=None, fold="1"):
    settings = fit_to(space, tiny_settings(*bindings, variant=variant))
    training = Training(space, settings, fold, 0, "job")
    return training.begin(set_in_motion(initial_model(training)))


def set_in_motion(model):
    """T and D don't start at zero, so that every weight has a gradient."""
    if motion := model.modules.get("motion"):
        randomize(motion.to_transform, scale=0.05)
        randomize(motion.to_field, scale=0.05)
    return model


def randomize(layer, scale=0.3):
    random = np.random.default_rng(0)
    for weight in layer.weights:
        weight.assign(random.normal(0, scale, weight.shape))


def random_frames(clips=2, seed=1):
    coarse = np.random.default_rng(seed).integers(256, size=(clips, 20, 8, 16, 3), dtype=np.uint8)
    return coarse.repeat(4, axis=2).repeat(4, axis=3)


def random_batch(clips=2):
    frames = random_frames(clips)
    return {
        "views": ({"frames": frames, "reference_masks": (frames[..., :1] > 127).astype("f")},),
        "label": np.arange(clips, dtype="int32") % 3,
        "weight": np.ones(clips, "float32"),
    }


def first_batch(feed, frames=20, start=0):
    """All of a feed's versions."""
    stream = excerpts.in_order(feed.versions, [start])
    return next(iter(feed.batches(stream, len(feed.versions), frames)))


def workspace(records, run, devices=None):
    return Workspace(records, run, run / "cache", devices or Devices())
