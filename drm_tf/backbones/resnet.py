"""ResNet as torchvision and timm define it, with batch norm folded into the convolutions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from drm_tf.backbones.base import Backbone, pretrained_tensors
from drm_tf.hub import RANDOM, HubModel
from drm_tf.layers.maps import Shape, Tensor, any_map

NORM_EPSILON = 1e-5
GROUP_MAPS = ("stride4", "stride8", "stride16", "stride32")


@dataclass(frozen=True)
class Architecture:
    depths: tuple[int, int, int, int]
    width: int
    bottleneck: bool
    published: HubModel | None


TIMM_RESNET50 = HubModel("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa")
TIMM_RESNET18 = HubModel("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
ARCHITECTURES = {
    "resnet50": Architecture((3, 4, 6, 3), 64, True, TIMM_RESNET50),
    "resnet18": Architecture((2, 2, 2, 2), 64, False, TIMM_RESNET18),
    "tiny": Architecture((1, 1, 1, 1), 8, False, None),
}


class FoldedConv(layers.Conv2D):
    """A convolution and its batch norm in one. The norm lives in the bias, which never trains.

    Args:
        source: The names of the convolution and of its norm in a timm checkpoint.
    """

    def __init__(
        self,
        filters: int,
        size: int,
        stride: int,
        relu: bool,
        source: tuple[str, str],
        **kwargs: Any,
    ) -> None:
        super().__init__(
            filters,
            size,
            stride,
            padding="same" if stride == 1 else "valid",
            activation="relu" if relu else None,
            kernel_initializer="he_uniform",
            name=source[0].replace(".", "_"),
            **kwargs,
        )
        self.source = source

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.bias.trainable = False

    def call(self, inputs: Tensor) -> Tensor:
        # With a stride, "same" pads one side only, which the weights weren't trained for.
        margin = self.kernel_size[0] // 2 if self.padding == "valid" else 0
        return super().call(_pad(inputs, margin))


class ResidualBlock(layers.Layer):
    def __init__(
        self, source: str, width: int, stride: int, bottleneck: bool, **kwargs: Any
    ) -> None:
        super().__init__(name=source.replace(".", "_"), **kwargs)
        self.source, self.stride = source, stride
        plan = (
            [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            if bottleneck
            else [(width, 3, stride), (width, 3, 1)]
        )
        self.path_convs = [
            FoldedConv(*step, n < len(plan), (f"{source}.conv{n}", f"{source}.bn{n}"), **kwargs)
            for n, step in enumerate(plan, 1)
        ]
        self.channels = plan[-1][0]
        self.shortcuts: list[FoldedConv] = []

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1]
        if self.stride > 1 or channels != self.channels:
            source = (f"{self.source}.downsample.0", f"{self.source}.downsample.1")
            self.shortcuts.append(
                FoldedConv(self.channels, 1, self.stride, False, source, dtype=self.dtype_policy)
            )
            self.shortcuts[0].build(any_map(channels))
        for conv in self.path_convs:
            conv.build(any_map(channels))
            channels = conv.filters

    def call(self, inputs: Tensor) -> Tensor:
        residual = inputs
        for conv in self.path_convs:
            residual = conv(residual)
        return ops.relu(residual + (self.shortcuts[0](inputs) if self.shortcuts else inputs))


@keras.saving.register_keras_serializable("drm_tf")
class ResNet(Backbone):
    """Gives maps at strides 2, 4, 8, 16 and 32.

    Args:
        flow_channels: If given, it takes that many channels of optical flow in place of RGB.
    """

    runs_in_bfloat16 = True

    def __init__(
        self, architecture: str = "resnet50", flow_channels: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.architecture, self.flow_channels = architecture, flow_channels
        plan, own = ARCHITECTURES[architecture], {"dtype": self.dtype_policy}
        self.stem = FoldedConv(plan.width, 7, 2, True, ("conv1", "bn1"), **own)
        self.groups = [
            [
                ResidualBlock(
                    f"layer{group + 1}.{block}",
                    plan.width << group,
                    2 if group > 0 and block == 0 else 1,
                    plan.bottleneck,
                    **own,
                )
                for block in range(depth)
            ]
            for group, depth in enumerate(plan.depths)
        ]
        self.channels = {"stride2": plan.width} | {
            name: group[-1].channels for name, group in zip(GROUP_MAPS, self.groups, strict=True)
        }

    def build(self, input_shape: Shape) -> None:
        self.stem.build(any_map(self.flow_channels or 3))
        channels = self.stem.filters
        for group in self.groups:
            for block in group:
                block.build(any_map(channels))
                channels = block.channels

    def call(self, images: Tensor) -> dict[str, Tensor]:
        maps = {"stride2": self.stem(images if self.flow_channels else self.preprocess(images))}
        features = ops.max_pool(_pad(maps["stride2"], 1), 3, 2)
        for name, group in zip(GROUP_MAPS, self.groups, strict=True):
            for block in group:
                features = block(features)
            maps[name] = features
        return maps

    def load_pretrained(self, weights: str) -> None:
        """From a safetensors file with timm's names."""
        if weights == RANDOM:
            return
        with pretrained_tensors(weights, ARCHITECTURES[self.architecture].published) as tensors:
            for conv in self._convolutions():
                kernel, bias = _fold(tensors, *conv.source)
                if conv is self.stem and self.flow_channels:
                    # Every channel of flow starts as the mean of the colour filters.
                    kernel = np.repeat(kernel.mean(2, keepdims=True), self.flow_channels, axis=2)
                conv.set_weights([kernel, bias])

    def get_config(self) -> dict[str, Any]:
        own = {"architecture": self.architecture, "flow_channels": self.flow_channels}
        return {**super().get_config(), **own}

    def _convolutions(self) -> Iterator[FoldedConv]:
        yield self.stem
        for group in self.groups:
            for block in group:
                yield from (*block.path_convs, *block.shortcuts)


def _fold(tensors: Any, conv: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
    """The kernel `[h, w, in, out]` and bias that equal a convolution followed by its norm."""
    read = tensors.get_tensor
    scale = read(f"{norm}.weight") / np.sqrt(read(f"{norm}.running_var") + NORM_EPSILON)
    kernel = read(f"{conv}.weight").transpose(2, 3, 1, 0) * scale
    return kernel, read(f"{norm}.bias") - read(f"{norm}.running_mean") * scale


def _pad(maps: Tensor, margin: int) -> Tensor:
    return ops.pad(maps, [(0, 0), (margin, margin), (margin, margin), (0, 0)]) if margin else maps
