"""A run's weights: named arrays in safetensors files, which hold no code."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import safetensors.numpy

from drm_tf import files
from drm_tf.errors import UserError
from drm_tf.models import DualRelationModel, format_2
from drm_tf.models.building import build_model, modern_model
from drm_tf.runs.heads import load_head
from drm_tf.runs.run import BACKBONE_FILE, GRAPHS, Run
from drm_tf.usage import command

Arrays = dict[str, np.ndarray]
Variables = Mapping[str, keras.Variable]


def trained_model(run: Run, fold: str | None = None) -> DualRelationModel:
    """The fold's model, in float32 however it was trained."""
    fold, settings, data = run.choose_fold(fold), run.description.settings, run.description.data
    if settings.is_fitted:
        model = modern_model(settings, load_head(run.model_file(fold)))
        if (own := run.folder / GRAPHS / BACKBONE_FILE).exists():
            restore(model.named_weights(["backbone"]), load(own))
        else:
            model.backbone.load_pretrained(settings.backbone.weights)
        return model
    arrays, classes, labels_moments = fold_arrays(run, fold), len(data.classes), bool(data.step)
    settings = replace(settings, training=replace(settings.training, precision="float32"))
    if settings.is_modern:
        model = format_2.build_model(settings, classes, labels_moments, arrays)
    else:
        model = build_model(settings, classes, labels_moments=labels_moments)
    restore(model.named_weights(), arrays)
    return model


def fold_arrays(run: Run, fold: str) -> Arrays:
    """All of a finished fold's weights."""
    path, shared = run.model_file(fold), run.folder / BACKBONE_FILE
    arrays = load(path, f"Delete {path.parent}, and rerun {command('train')} to write it.")
    if any(name.startswith("backbone/") for name in arrays):
        return arrays
    remedy = f"Delete it and {path.parents[1]}, and rerun {command('train')} to write them."
    return arrays | load(shared, remedy)


def snapshot(variables: Variables) -> Arrays:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def restore(variables: Variables, arrays: Mapping[str, np.ndarray]) -> None:
    for name, variable in variables.items():
        found = arrays[name].shape if name in arrays else None
        if found != tuple(variable.shape):
            raise UserError(
                f"The stored weights don't fit this model: {name} has shape "
                f"{tuple(variable.shape)} here, and {found} there. Use the same preset and "
                "model settings."
            )
        variable.assign(arrays[name])


def digest(variables: Iterable[keras.Variable]) -> str:
    """A hash of the variables' values."""
    total = hashlib.sha256()
    for variable in variables:
        total.update(np.ascontiguousarray(variable.numpy()).data)
    return total.hexdigest()[:16]


def save(path: Path, arrays: Arrays, digest: str = "") -> None:
    # Written by Python, so that a full disk is an OSError.
    files.write_bytes(path, safetensors.numpy.save(arrays, {"digest": digest}))


def stored_digest(path: Path) -> str | None:
    """What `save` was given, or None if the file is damaged."""
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            return stored.metadata()["digest"]
    except safetensors.SafetensorError:
        return None


def load(path: Path, remedy: str = "") -> Arrays:
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise UserError(f"{path} is damaged ({error}). {remedy}") from error
