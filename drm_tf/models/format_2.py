"""Runs the weights of a modern model that was stored in format 2. Nothing here trains.

That model pooled with a learnt mask too, and added three small LSTMs to its linear path.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import keras
from keras import layers, ops

from drm_tf.layers import AttentionHead
from drm_tf.layers.maps import Shape, Tensor, any_map, per_frame
from drm_tf.models.building import build_backbone
from drm_tf.models.encoders import DEEP_MAP
from drm_tf.models.heads import Head, InteractiveHead
from drm_tf.models.model import DualRelationModel
from drm_tf.models.modern import ModernEncoder, movement, resize_maps
from drm_tf.modern.descriptors import describe_clips, describe_moments, unit_length
from drm_tf.modern.looks import MOTION_SIZE, MOVEMENT_FLOOR, STEPS_PER_LOOK
from drm_tf.settings import Settings

MEMBERS, MASK_FLOOR, MASK_GRID = 3, 0.5, (8, 16)


@keras.saving.register_keras_serializable("drm_tf")
class SolvedEncoder(ModernEncoder):
    def __init__(
        self, attention: AttentionHead, channels: Mapping[str, int], **kwargs: Any
    ) -> None:
        read = {name: channels[name] for name in (DEEP_MAP, "summary") if name in channels}
        super().__init__(read, **kwargs)
        self.attention = attention

    @property
    def modules(self) -> dict[str, keras.Layer]:
        return {"attention": self.attention}

    def pooling_weights(self, cells: Tensor, fields: Tensor) -> Tensor:
        speed = ops.pad(movement(fields, cells.shape[2:4]), ((0, 0), (1, 1), (0, 0), (0, 0)))
        nearby = ((speed[:, :-2] + speed[:, 1:-1] + speed[:, 2:]) / 3)[:, ::STEPS_PER_LOOK]
        return (nearby + MOVEMENT_FLOOR) * (ops.sigmoid(self._m0(cells))[..., 0] + MASK_FLOOR)

    def masks(self, cells: Tensor, weights: Tensor, steps: Tensor) -> Tensor:
        look = ops.minimum(ops.arange(steps + 1) // STEPS_PER_LOOK, ops.shape(cells)[1] - 1)
        logits = ops.take(resize_maps(self._m0(cells), MASK_GRID), look, axis=1)
        return ops.sigmoid(resize_maps(logits, MOTION_SIZE))

    def _m0(self, cells: Tensor) -> Tensor:
        return per_frame(self.attention, [cells], refine=False)[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "attention": self.attention}


@keras.saving.register_keras_serializable("drm_tf")
class MixedHead(Head):
    """Its classifier is the linear path, to which a share of the members' mean logits is added."""

    def __init__(self, *args: Any, with_members: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.normalize = _BlockNormalizer(name="normalize", dtype="float32")
        motions = [[each for each in block if "motion" in each] for block in self.settings.blocks]
        blocks = tuple(tuple(block) for block in motions if block) or self.settings.blocks
        sizes = {each: self.sizes[each] for block in blocks for each in block}
        settings = replace(self.settings, blocks=blocks)
        self.members = [
            InteractiveHead(settings, sizes, self.classes, name=f"member{number}")
            for number in range(MEMBERS * with_members)
        ]
        self.member_weight = self.add_weight(
            shape=(), initializer="zeros", trainable=False, name="member_weight"
        )

    def call(self, features: Mapping[str, Tensor], training: bool = False) -> Tensor:
        describe = describe_moments if self.labels_moments else describe_clips
        logits = self.classifier(self.normalize(describe(ops, self.standardize(features))))
        for member in self.members:
            logits += self.member_weight / len(self.members) * member(features)
        return logits

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "with_members": bool(self.members)}


def build_model(
    settings: Settings, classes: int, labels_moments: bool, stored: Collection[str]
) -> DualRelationModel:
    """With random weights, and a place for each of those whose names are `stored`."""
    backbone = build_backbone(settings)
    attention = AttentionHead(settings.attention.width, skip_strides=(), name="attention")
    attention.build([any_map(backbone.channels[DEEP_MAP])])
    encoder = SolvedEncoder(attention, backbone.channels)
    sizes = {name: encoder.sizes[name] for name in settings.head.inputs}
    with_members = any("/member0/" in name for name in stored)
    head = MixedHead(settings.head, sizes, classes, labels_moments, with_members=with_members)
    head.build()
    return DualRelationModel(backbone, encoder, head, name="dual_relation_model")


class _BlockNormalizer(layers.Layer):
    def build(self, input_shape: Mapping[str, Shape]) -> None:
        self.centres = {
            name: self.add_weight(shape=shape[1:], initializer="zeros", trainable=False, name=name)
            for name, shape in sorted(input_shape.items())
        }

    def call(self, blocks: Mapping[str, Tensor]) -> Tensor:
        centred = [blocks[name] - self.centres[name] for name in sorted(blocks)]
        return ops.concatenate([unit_length(ops, block) for block in centred], axis=-1)
