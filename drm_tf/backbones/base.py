"""What every backbone declares, and how pretrained weights reach it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors
from keras import ops

from drm_tf.errors import UserError
from drm_tf.hub import PUBLISHED, RANDOM, HubModel
from drm_tf.layers.maps import Tensor

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], "float32") * 255
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], "float32") * 255


class Backbone(keras.Model):
    """Turns `[images, height, width, 3]` into a dict of maps. `call` begins with `preprocess`.

    Attributes:
        channels: The size of each output, by name. A map `[images, h, w, channels]` is named
            after its stride, as in "stride32".
        runs_in_bfloat16: Whether a bfloat16 copy may stand in for it where that is faster.
    """

    channels: dict[str, int]
    runs_in_bfloat16 = False

    def preprocess(self, images: Tensor) -> Tensor:
        """From RGB in 0 to 255 to what the weights expect: by default, ImageNet's statistics."""
        return (ops.cast(images, "float32") - IMAGENET_MEAN) / IMAGENET_DEVIATION

    def load_pretrained(self, weights: str) -> None:
        """Loads what `backbone.weights` names. By default it is born with its published ones."""
        if weights not in (*PUBLISHED, RANDOM):
            self.load_weights(Path(weights).expanduser())


@contextmanager
def pretrained_tensors(weights: str, published: HubModel | None) -> Iterator[Any]:
    """Opens the safetensors that `backbone.weights` names. A misfit is reported as such."""
    if published is None and weights in PUBLISHED:
        raise UserError(
            f"This backbone has no published weights. Set backbone.weights = '{RANDOM}'."
        )
    path = published.download() if published and weights in PUBLISHED else Path(weights)
    try:
        with safetensors.safe_open(path.expanduser(), "numpy") as tensors:
            yield tensors
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        kind = published.name if published else "this backbone"
        raise UserError(
            f"backbone.weights: {path} is not a safetensors file of {kind} ({error})."
        ) from error
