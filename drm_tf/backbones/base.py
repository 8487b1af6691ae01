"""What every backbone declares, and how pretrained weights reach it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import keras
import numpy as np
import safetensors
from keras import ops

from drm_tf.errors import UserError
from drm_tf.layers.maps import Tensor
from drm_tf.usage import option

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], "float32") * 255
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], "float32") * 255
HUB_FILE = "model.safetensors"
# The values of `backbone.weights` that don't name a file.
PUBLISHED, RANDOM = ("pretrained", "imagenet"), "random"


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


@dataclass(frozen=True)
class HubModel:
    """A model on Hugging Face, at one revision, so that its weights never change under a run."""

    name: str
    revision: str

    def download(self) -> Path:
        # With a full revision, a file that is in the cache needs no network.
        try:
            return Path(
                huggingface_hub.hf_hub_download(self.name, HUB_FILE, revision=self.revision)
            )
        except Exception as error:  # The hub's errors share no base class.
            binding = f"backbone.weights='/path/{HUB_FILE}'"
            raise UserError(
                f"Could not download the pretrained weights ({error}). Fetch {HUB_FILE} from "
                f"https://huggingface.co/{self.name}, and pass "
                f"{option('--gin_param', binding)}."
            ) from error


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
