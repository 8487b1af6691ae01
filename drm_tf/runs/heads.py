"""A modern model's head on disk, where it is all of a fold's own weights."""

from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy

from drm_tf import files
from drm_tf.errors import UserError
from drm_tf.modern.head import FittedHead


def save_head(path: Path, head: FittedHead) -> None:
    """Landmarks are most of it. They were fitted at half precision, and are stored so."""
    # One entry, because their order would vary, and with it the hash that names the model.
    about = {"head": msgspec.json.encode((head.inputs, head.labels_moments)).decode()}
    weights = {
        name: np.ascontiguousarray(values, "float16" if name.endswith("landmarks") else None)
        for name, values in head.weights.items()
    }
    files.write_bytes(path, safetensors.numpy.save(weights, about))


def load_head(path: Path) -> FittedHead:
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            about = msgspec.json.decode(
                stored.metadata()["head"], type=tuple[tuple[str, ...], bool]
            )
            weights = {name: stored.get_tensor(name).astype("float32") for name in stored.keys()}  # noqa: SIM118
            return FittedHead(*about, weights)
    except (safetensors.SafetensorError, FileNotFoundError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or make it again.") from error
