"""Named arrays in safetensors files, which hold no code."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import keras
import numpy as np
import safetensors.numpy

from drm_tf import files
from drm_tf.errors import UserError

Arrays = dict[str, np.ndarray]


def snapshot(variables: Iterable[keras.Variable]) -> Arrays:
    return {variable.path: variable.numpy() for variable in variables}


def restore(variables: Iterable[keras.Variable], arrays: Mapping[str, np.ndarray]) -> None:
    for variable in variables:
        found = arrays[variable.path].shape if variable.path in arrays else None
        if found != tuple(variable.shape):
            raise UserError(
                f"The stored weights don't fit this model: {variable.path} has shape "
                f"{tuple(variable.shape)} here, and {found} there. Use the same preset and "
                "model settings."
            )
        variable.assign(arrays[variable.path])


def digest(variables: Iterable[keras.Variable]) -> str:
    """A hash of the variables' values."""
    total = hashlib.sha256()
    for variable in variables:
        total.update(np.ascontiguousarray(variable.numpy()).data)
    return total.hexdigest()[:16]


def save(path: Path, arrays: Arrays) -> None:
    # Written by Python, so that a full disk is an OSError.
    files.write_bytes(path, safetensors.numpy.save(arrays))


def load(path: Path) -> Arrays:
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or train again.") from error
