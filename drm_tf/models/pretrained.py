"""ImageNet weights for the backbone, from Hugging Face or from a local file."""

from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.numpy

from drm_tf.errors import UserError
from drm_tf.models.backbone import ARCHITECTURES, ResNet
from drm_tf.settings import Backbone

NORM_EPSILON = 1e-5
HUB_FILE = "model.safetensors"


def load_pretrained(resnet: ResNet, settings: Backbone) -> None:
    """Loads the weights that the settings name, or stops. Only 'random' leaves them random."""
    if settings.weights == "random":
        return
    path = _download(settings) if settings.weights == "imagenet" else Path(settings.weights)
    try:
        tensors = safetensors.numpy.load_file(path.expanduser())
        for conv in resnet.convolutions():
            kernel, bias = _fold(tensors, *conv.source)
            if conv is resnet.stem and conv.kernel.shape[2] != kernel.shape[2]:
                # For flow stacks, every input channel starts as the mean of the colour filters.
                kernel = np.repeat(kernel.mean(2, keepdims=True), conv.kernel.shape[2], axis=2)
            conv.kernel.assign(kernel)
            conv.bias.assign(bias)
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise UserError(
            f"backbone.weights: {path} is not a safetensors file of timm's "
            f"{settings.architecture} ({error})."
        ) from error


def _download(settings: Backbone) -> Path:
    name = ARCHITECTURES[settings.architecture].hub_name
    if name is None:
        raise UserError(
            f"There are no ImageNet weights for {settings.architecture!r}. "
            "Set backbone.weights = 'random'."
        )
    cached = huggingface_hub.try_to_load_from_cache(name, HUB_FILE)
    try:
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, HUB_FILE)
        )
    except Exception as error:  # The hub's errors share no base class.
        raise UserError(
            f"Could not download the ImageNet weights ({error}). Fetch {HUB_FILE} from "
            f"https://huggingface.co/{name}, and pass GIN=\"backbone.weights='/path/{HUB_FILE}'\"."
        ) from error


def _fold(tensors: dict[str, np.ndarray], conv: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
    """The kernel `[h, w, in, out]` and bias that equal a convolution followed by its norm."""
    scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + NORM_EPSILON)
    kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale
    return kernel, tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale
