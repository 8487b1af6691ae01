"""ResNet as torchvision and timm define it, with batch norm folded into the convolutions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import layers, ops

from drm_tf.layers.maps import Shape, Tensor, any_map

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], "float32") * 255
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], "float32") * 255


@dataclass(frozen=True)
class Architecture:
    depths: tuple[int, int, int, int]
    width: int
    bottleneck: bool
    hub_name: str | None


ARCHITECTURES = {
    "resnet50": Architecture((3, 4, 6, 3), 64, True, "timm/resnet50.tv_in1k"),
    "resnet18": Architecture((2, 2, 2, 2), 64, False, "timm/resnet18.a1_in1k"),
    "tiny": Architecture((1, 1, 1, 1), 8, False, None),
}


def normalize_frames(frames: Tensor) -> Tensor:
    """RGB in 0 to 255, as the ImageNet weights expect it."""
    return (ops.cast(frames, "float32") - IMAGENET_MEAN) / IMAGENET_DEVIATION


class FoldedConv(layers.Conv2D):
    """A convolution and its batch norm in one. The norm lives in the bias, which never trains.

    Args:
        source: The names of the convolution and of its norm in a timm checkpoint.
    """

    def __init__(
        self, filters: int, size: int, stride: int, relu: bool, source: tuple[str, str]
    ) -> None:
        super().__init__(
            filters,
            size,
            stride,
            padding="same" if stride == 1 else "valid",
            activation="relu" if relu else None,
            kernel_initializer="he_uniform",
            name=source[0].replace(".", "_"),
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
    def __init__(self, source: str, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__(name=source.replace(".", "_"))
        self.source, self.stride = source, stride
        plan = (
            [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            if bottleneck
            else [(width, 3, stride), (width, 3, 1)]
        )
        self.path_convs = [
            FoldedConv(*step, relu=n < len(plan), source=(f"{source}.conv{n}", f"{source}.bn{n}"))
            for n, step in enumerate(plan, 1)
        ]
        self.channels = plan[-1][0]
        self.shortcuts: list[FoldedConv] = []

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1]
        if self.stride > 1 or channels != self.channels:
            source = (f"{self.source}.downsample.0", f"{self.source}.downsample.1")
            self.shortcuts.append(FoldedConv(self.channels, 1, self.stride, False, source))
            self.shortcuts[0].build(any_map(channels))
        for conv in self.path_convs:
            conv.build(any_map(channels))
            channels = conv.filters

    def call(self, inputs: Tensor) -> Tensor:
        residual = inputs
        for conv in self.path_convs:
            residual = conv(residual)
        return ops.relu(residual + (self.shortcuts[0](inputs) if self.shortcuts else inputs))


class ResNet(layers.Layer):
    """Maps `[batch, height, width, channels]` to features at strides 2, 4, 8, 16 and 32."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stem = FoldedConv(architecture.width, 7, 2, True, ("conv1", "bn1"))
        self.groups = [
            [
                ResidualBlock(
                    f"layer{group + 1}.{block}",
                    architecture.width << group,
                    2 if group > 0 and block == 0 else 1,
                    architecture.bottleneck,
                )
                for block in range(depth)
            ]
            for group, depth in enumerate(architecture.depths)
        ]

    def build(self, input_shape: Shape) -> None:
        self.stem.build(any_map(input_shape[-1]))
        channels = self.stem.filters
        for group in self.groups:
            for block in group:
                block.build(any_map(channels))
                channels = block.channels

    def call(self, images: Tensor) -> dict[int, Tensor]:
        maps = {}
        for stride in (2, 4, 8, 16, 32):
            images = maps[stride] = self.descend(images, stride)
        return maps

    def descend(self, above: Tensor, stride: int) -> Tensor:
        """The map at `stride`, from the one at half that stride."""
        if stride == 2:
            return self.stem(above)
        if stride == 4:
            above = ops.max_pool(_pad(above, 1), 3, 2)
        for block in self._group(stride):
            above = block(above)
        return above

    def channels(self, stride: int) -> int:
        return self.stem.filters if stride == 2 else self._group(stride)[-1].channels

    def convolutions(self) -> Iterator[FoldedConv]:
        yield self.stem
        for group in self.groups:
            for block in group:
                yield from (*block.path_convs, *block.shortcuts)

    def _group(self, stride: int) -> list[ResidualBlock]:
        return self.groups[(4, 8, 16, 32).index(stride)]


def _pad(maps: Tensor, margin: int) -> Tensor:
    return ops.pad(maps, [(0, 0), (margin, margin), (margin, margin), (0, 0)]) if margin else maps
