"""The extractor: frames in, and four vectors a step out, with masks and motion on request."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from keras import ops, tree

from drm_tf.layers import AttentionHead, Correlation, MotionLayer
from drm_tf.layers.attention import DEEPEST_STRIDE
from drm_tf.layers.correlation import normalize_features
from drm_tf.layers.maps import Tensor, masked_mean, shrink
from drm_tf.models.backbone import ResNet, normalize_frames
from drm_tf.settings import SECOND_VIEW

PARTS = ("global_appearance", "global_motion", "local_appearance", "local_motion")


@dataclass(frozen=True)
class Extractor:
    backbone: ResNet
    attention: AttentionHead
    correlation: Correlation
    motion: MotionLayer
    pool_with_reference: bool


class Intermediates:
    """Every named result of the extractor for one batch, each computed on first use.

    An entry of `batch` stands in for the result of that name. So a cached `deep_map` skips the
    deep layers, and a loss or a head runs only the parts that it reads. All tensors are
    `[batch, time, ...]`, where time counts frames, or else steps: the pairs (n-1, n).
    """

    frames: Tensor  # uint8 RGB at the model's input size.
    reference_masks: Tensor  # In [0, 1], with one channel.
    flow_stacks: Tensor | None = None  # Fed to the backbone in place of the frames.

    def __init__(self, extractor: Extractor, batch: Mapping[str, Tensor]) -> None:
        self.extractor, self.batch = extractor, batch
        self._maps: dict[int, Tensor] = {}
        vars(self).update(batch)

    def __getitem__(self, name: str) -> Tensor:
        if name.startswith(SECOND_VIEW):
            return getattr(self._second_view, name.removeprefix(SECOND_VIEW))
        return getattr(self, name)

    @cached_property
    def _second_view(self) -> "Intermediates":
        names = [name for name in self.batch if name.startswith(SECOND_VIEW)]
        batch = {name.removeprefix(SECOND_VIEW): self.batch[name] for name in names}
        return Intermediates(self.extractor, batch)

    def _map(self, stride: int) -> Tensor:
        if stride == 1:
            return normalize_frames(self.frames) if self.flow_stacks is None else self.flow_stacks
        if stride not in self._maps:
            descend = self.extractor.backbone.descend
            self._maps[stride] = per_frame(lambda x: descend(x, stride), self._map(stride // 2))
        return self._maps[stride]

    @cached_property
    def images(self) -> Tensor:
        """The frames in [-1, 1]."""
        return ops.cast(self.frames, "float32") / 127.5 - 1

    @cached_property
    def deep_map(self) -> Tensor:
        """The paper's basic feature f, at stride 32."""
        return self._map(DEEPEST_STRIDE)

    @cached_property
    def _located(self) -> tuple[Tensor, Tensor]:
        return per_frame(self.extractor.attention.locate, self.deep_map)

    @cached_property
    def mask_logits(self) -> list[Tensor]:
        """M0 to M3, for each frame."""
        attention = self.extractor.attention
        skips = [self._map(stride) for stride in attention.skip_strides]
        return [self._located[1], *per_frame(attention.refine, *self._located, skips)]

    @cached_property
    def masks(self) -> Tensor:
        """M3, for each frame."""
        return ops.sigmoid(self.mask_logits[-1])

    @cached_property
    def pooling_masks(self) -> Tensor:
        """M0, for each step."""
        if self.extractor.pool_with_reference:
            return per_frame(lambda x: shrink(x, DEEPEST_STRIDE), self.reference_masks[:, 1:])
        return ops.sigmoid(self._located[1][:, 1:])

    @cached_property
    def frame_appearance(self) -> Tensor:
        """Eq. 3, for each frame."""
        return ops.mean(self.deep_map, axis=(2, 3))

    @cached_property
    def global_appearance(self) -> Tensor:
        """Eq. 3, for each step."""
        return self.frame_appearance[:, 1:]

    @cached_property
    def local_appearance(self) -> Tensor:
        """Eq. 2, for each step."""
        return per_frame(masked_mean, self.deep_map[:, 1:], self.pooling_masks)

    @cached_property
    def correlation(self) -> Tensor:
        """Frame n against frame n-1, for each step."""
        features = per_frame(normalize_features, self._map(self.extractor.motion.stride))
        return per_frame(self.extractor.correlation, [features[:, 1:], features[:, :-1]])

    @cached_property
    def _motion_embedding(self) -> Tensor:
        return per_frame(self.extractor.motion.embed, self.correlation)

    @cached_property
    def _local_map(self) -> Tensor:
        return per_frame(self.extractor.motion.local_branch, self._motion_embedding)

    @cached_property
    def global_motion(self) -> Tensor:
        return per_frame(self.extractor.motion.global_motion, self._motion_embedding)

    @cached_property
    def local_motion(self) -> Tensor:
        return per_frame(self.extractor.motion.local_motion, self._local_map, self.pooling_masks)

    @cached_property
    def transforms(self) -> Tensor:
        """T `[batch, steps, 2, 3]`."""
        return per_frame(self.extractor.motion.transform, self.global_motion)

    @cached_property
    def fields(self) -> Tensor:
        """D `[batch, steps, height, width, 2]`."""
        return per_frame(self.extractor.motion.field, self._local_map)

    @cached_property
    def local_flow(self) -> Tensor:
        """M3 * D, for each step."""
        return self.masks[:, 1:] * self.fields


def per_frame(function: Callable[..., Any], *arguments: Any) -> Any:
    """Applies a function of `[batch, ...]` tensors to `[batch, time, ...]` ones, in one call."""
    time = ops.shape(tree.flatten(arguments)[0])[1]
    folded = tree.map_structure(lambda x: ops.reshape(x, (-1, *x.shape[2:])), arguments)
    return tree.map_structure(lambda x: ops.reshape(x, (-1, time, *x.shape[1:])), function(*folded))
