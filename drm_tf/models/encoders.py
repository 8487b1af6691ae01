"""Encoders turn a backbone's maps into the features of each step, and masks and motion if asked.

Tensors go by name, and are `[batch, time, ...]`. Time counts frames, or else steps: the pairs
(n-1, n).
"""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import keras
from keras import ops

from drm_tf.layers import AttentionHead, Correlation, MotionLayer
from drm_tf.layers.attention import DEEPEST_STRIDE
from drm_tf.layers.correlation import normalize_features
from drm_tf.layers.maps import Tensor, masked_mean, per_frame, shrink
from drm_tf.settings import FEATURES

Tensors: TypeAlias = dict[str, Tensor]

DEEP_MAP = f"stride{DEEPEST_STRIDE}"
FRAME_APPEARANCE = "frame_appearance"


class Encoder(keras.Model):
    """Its `call(known, explain=False)` takes the maps, with the frames if they were loaded.

    With `explain`, one that has an attention module also gives `mask_logits` (M0 to M3), `masks`
    (M3), `pooling_masks` (M0 of each step), `transforms` (T), `fields` (D) and `local_flow`
    (M3 * D).

    Attributes:
        sizes: The size of each feature, by name.
        fixed: The tensors that no weight of its own shapes, and from which it can give its
            features. One cache of them serves every stage, fold and seed.
        inputs: What it reads of the records to give its features.
        looks: The frames of a clip that the backbone is given.
    """

    sizes: dict[str, int]
    fixed: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    looks = slice(None)

    def __init__(self, name: str = "encoder", **kwargs: Any) -> None:
        super().__init__(name=name, autocast=False, **kwargs)
        self.built = True

    @property
    def modules(self) -> dict[str, keras.Layer]:
        """Its parts that a stage can train."""
        return {}

    def needs_backbone(self, known: Collection[str], explain: bool) -> bool:
        """Whether it lacks a map when it is given the tensors with these names."""
        return not set(self.fixed) <= set(known)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Encoder":
        return cls(**keras.saving.deserialize_keras_object(config))


@keras.saving.register_keras_serializable("drm_tf")
class LearnedEncoder(Encoder):
    """The left half of the paper's Figure 2: the attention module and the motion module.

    Args:
        channels: Of the deepest map.
        pool_with_reference: Whether the reference mask takes M0's place.
    """

    fixed = (DEEP_MAP, "correlation")

    def __init__(
        self,
        attention: AttentionHead,
        correlation: Correlation,
        motion: MotionLayer,
        channels: int,
        pool_with_reference: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.attention, self.correlation, self.motion = attention, correlation, motion
        self.channels, self.pool_with_reference = channels, pool_with_reference
        self.sizes = dict(zip(FEATURES, (channels, motion.feature_size) * 2, strict=True))
        self.inputs = ("reference_masks",) if pool_with_reference else ()

    @property
    def modules(self) -> dict[str, keras.Layer]:
        return {"attention": self.attention, "motion": self.motion}

    def needs_backbone(self, known: Collection[str], explain: bool) -> bool:
        skips = explain and bool(self.attention.skip_strides)
        return skips or super().needs_backbone(known, explain)

    def call(self, known: Mapping[str, Tensor], explain: bool = False) -> Tensors:
        deep_map = ops.cast(known[DEEP_MAP], self.compute_dtype)
        skips = [known[f"stride{each}"] for each in self.attention.skip_strides] if explain else []
        mask_logits = per_frame(self.attention, [deep_map, *skips], refine=explain)
        masks = ops.sigmoid(mask_logits[-1])
        explained = {"mask_logits": mask_logits, "masks": masks}
        if deep_map.shape[1] == 1:  # One frame has no step.
            return explained

        pooling_masks = ops.sigmoid(mask_logits[0][:, 1:])
        correlation = known["correlation"] if "correlation" in known else self._correlate(known)
        motion = per_frame(self.motion, [correlation, pooling_masks])
        if self.pool_with_reference:  # T keeps M0, so that this row shares the motion stage.
            reference = known["reference_masks"][:, 1:]
            pooling_masks = per_frame(shrink, reference, factor=DEEPEST_STRIDE)
            pooled = per_frame(self.motion, [correlation, pooling_masks])
            motion["local_motion"] = pooled["local_motion"]
        features = {
            "global_appearance": ops.mean(deep_map[:, 1:], axis=(2, 3)),  # Eq. 3
            "global_motion": motion["global_motion"],
            "local_appearance": per_frame(masked_mean, deep_map[:, 1:], pooling_masks),  # Eq. 2
            "local_motion": motion["local_motion"],
            "correlation": correlation,
        }
        if not explain:
            return features
        return (
            features
            | explained
            | {
                "pooling_masks": pooling_masks,
                "transforms": motion["transform"],
                "fields": motion["field"],
                "local_flow": masks[:, 1:] * motion["field"],
            }
        )

    def _correlate(self, maps: Mapping[str, Tensor]) -> Tensor:
        """Frame n against frame n-1, for each step."""
        features = ops.cast(maps[f"stride{self.motion.stride}"], self.compute_dtype)
        features = per_frame(normalize_features, features)
        return per_frame(self.correlation, [features[:, 1:], features[:, :-1]])

    def get_config(self) -> dict[str, Any]:
        own = ("attention", "correlation", "motion", "channels", "pool_with_reference")
        return {**super().get_config(), **{name: getattr(self, name) for name in own}}


@keras.saving.register_keras_serializable("drm_tf")
class MeanEncoder(Encoder):
    """The baselines' encoder: Eq. 3 for each frame, with no attention and no motion."""

    fixed = (DEEP_MAP,)

    def __init__(self, channels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes = {FRAME_APPEARANCE: channels}

    def call(self, known: Mapping[str, Tensor], explain: bool = False) -> Tensors:
        return {FRAME_APPEARANCE: ops.mean(ops.cast(known[DEEP_MAP], "float32"), axis=(2, 3))}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "channels": self.sizes[FRAME_APPEARANCE]}
