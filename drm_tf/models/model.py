"""The whole model: a backbone, an encoder and a head, with named tensors between them."""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any

import keras
from keras import ops, tree

from drm_tf.backbones import Backbone
from drm_tf.data.windows import pooling_matrix
from drm_tf.layers.maps import Tensor, per_frame
from drm_tf.models.encoders import Encoder, Tensors
from drm_tf.models.heads import Head

# In the order of the data's flow. Each name is also a section of the settings.
MODULES = ("backbone", "attention", "motion", "head")


@keras.saving.register_keras_serializable("drm_tf")
class DualRelationModel(keras.Model):
    """The paper's Figure 2: from uint8 RGB `[batch, 20, height, width, 3]` to logits.

    The two-view model takes a list: the wearer's frames, then the other person's.
    """

    def __init__(
        self,
        backbone: Backbone,
        encoder: Encoder,
        head: Head,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.backbone, self.encoder, self.head = backbone, encoder, head
        self.built = True

    def call(self, frames: Tensor | Sequence[Tensor], training: bool = False) -> Tensor:
        views = [self.encode({"frames": each}) for each in tree.flatten(frames)]  # Section 3
        return self.classify(views, training)  # Section 4

    def encode(self, known: Mapping[str, Tensor], explain: bool = False) -> Tensors:
        """Adds the features of each step to what is known of one view.

        That is its frames, or cached tensors, or both. A cached tensor replaces the one of its
        name. A compiled graph drops whatever then feeds no result, so a stage runs only the
        parts that its losses read.
        """
        if known.keys() >= self.encoder.sizes.keys():
            return dict(known)
        known = dict(known)
        if "frames" in known and self.encoder.needs_backbone(known, explain):
            known = per_frame(self.backbone, known["frames"][:, self.encoder.looks]) | known
        return known | self.encoder(known, explain=explain)

    def classify(self, views: Sequence[Tensors], training: bool = False) -> Tensor:
        """Logits `[batch, classes]`, from each view's features."""
        return self.head(self.head_inputs(views), training=training)

    def head_inputs(self, views: Sequence[Tensors]) -> Tensors:
        sources = self.head.sources(self.head.settings)
        inputs = {name: views[view][feature] for name, (view, feature) in sources.items()}
        if not self.head.labels_moments:
            return inputs
        return {
            name: ops.matmul(pooling_matrix(steps.shape[1]), ops.cast(steps, "float32"))
            for name, steps in inputs.items()
        }

    def steps(self, found: Tensors) -> Tensor:
        """All that the head reads of one view's steps, `[batch, steps, step_size]`."""
        return ops.concatenate([found[name] for name in self.head.sizes], axis=-1)

    def classify_steps(self, steps: Tensor) -> Tensor:
        """Logits `[batch, classes]`, from what `steps` gave."""
        parts = ops.split(steps, list(accumulate(self.head.sizes.values()))[:-1] or 1, axis=-1)
        return self.classify([dict(zip(self.head.sizes, parts, strict=True))])

    def with_backbone(self, backbone: Any) -> "DualRelationModel":
        """The same encoder and head, behind a function that stands in for the backbone."""
        return type(self)(backbone, self.encoder, self.head)

    @property
    def views(self) -> int:
        return 1 + max(view for view, _ in self.head.sources(self.head.settings).values())

    @property
    def modules(self) -> dict[str, keras.Layer]:
        """The parts that a stage can train."""
        return {"backbone": self.backbone, **self.encoder.modules, "head": self.head}

    @property
    def explains(self) -> bool:
        """Whether it has masks and motion to show."""
        return "attention" in self.modules

    def named_weights(self, modules: Collection[str] = MODULES) -> dict[str, keras.Variable]:
        """The weights of those of the modules that it has, by the names that runs store."""
        named: dict[str, keras.Variable] = {}
        for name in filter(self.modules.__contains__, modules):
            named |= weights_of(name, self.modules[name])
        return named

    def get_config(self) -> dict[str, Any]:
        parts = {"backbone": self.backbone, "encoder": self.encoder, "head": self.head}
        return {**super().get_config(), **parts}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "DualRelationModel":
        return cls(**keras.saving.deserialize_keras_object(config))


def weights_of(name: str, module: keras.Layer) -> dict[str, keras.Variable]:
    """One module's part of `named_weights`."""
    # Keras numbers unnamed layers through the whole process, so their paths vary.
    if type(module).__module__.startswith("drm_tf."):
        return {weight.path: weight for weight in module.weights}
    return {f"{name}/{n}/{weight.name}": weight for n, weight in enumerate(module.weights)}
