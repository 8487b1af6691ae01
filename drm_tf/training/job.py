"""One model being trained on one fold: what all of its stages share."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import tensorflow as tf

from drm_tf.backbones import Backbone
from drm_tf.data.cache import Cache
from drm_tf.data.description import Fold
from drm_tf.data.pipeline import FeatureFeed, Feed, image_spec
from drm_tf.data.records import Records
from drm_tf.hardware import bfloat16_pays
from drm_tf.models import DualRelationModel
from drm_tf.models.building import in_bfloat16
from drm_tf.runs import weights
from drm_tf.settings import Settings, Stage
from drm_tf.training.devices import Devices

CLIPS_PER_PIECE = 4


@dataclass(frozen=True)
class FrozenBackbone:
    """A backbone for as long as its weights stay as they are, and what is costly to make of it."""

    layer: Backbone
    settings: Settings

    @cached_property
    def digest(self) -> str:
        return weights.digest(self.layer.weights)

    @cached_property
    def precision(self) -> str:
        """In which it fills caches."""
        faster = self.layer.runs_in_bfloat16 and bfloat16_pays()
        return "bfloat16" if faster else self.settings.training.precision

    @cached_property
    def compiled(self) -> Callable:
        lowered = self.precision == "bfloat16"
        layer = in_bfloat16(self.layer, self.settings) if lowered else self.layer
        return tf.function(layer, [image_spec(self.settings.input)], autograph=False)


@dataclass(frozen=True)
class Workspace:
    """Where jobs read and write. Jobs in one workspace share finished stages and the cache.

    Attributes:
        backbones: Those that no stage trains, by what they were made from.
        caches: Those that were opened, by folder.
    """

    records: Records
    run: Path
    cache: Path
    devices: Devices
    backbones: dict[str, FrozenBackbone] = field(default_factory=dict)
    caches: dict[Path, Cache] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """`name` is its place in TensorBoard."""

    workspace: Workspace
    settings: Settings
    model: DualRelationModel
    fold: str
    seed: int
    name: str

    @cached_property
    def clips(self) -> Fold:
        return self.workspace.records.description.fold(self.fold)

    @property
    def learned_from(self) -> tuple[str, ...]:
        """The head's clips. A mixed head holds out parts in turn, so it needs none set aside."""
        return self.clips.train + (self.clips.validation if self.settings.head.mixed else ())

    @staticmethod
    def sample(clips: Sequence[str], most: int) -> Sequence[str]:
        return clips[:: -(-len(clips) // most)]

    def steps(self, stage: Stage) -> int:
        """The stage's budget. For a head, a piece of a recording counts as several clips."""
        clips = self.learned_from if "head" in stage.trains else self.clips.train
        moments = stage.classifies and self.model.head.labels_moments
        return stage.steps(len(clips) * (CLIPS_PER_PIECE if moments else 1))

    @property
    def backbone(self) -> FrozenBackbone:
        """The model's, as it is now."""
        shared = self.workspace.backbones.values()
        found = next((each for each in shared if each.layer is self.model.backbone), None)
        return found or FrozenBackbone(self.model.backbone, self.settings)

    def model_for(self, feed: Feed | FeatureFeed) -> DualRelationModel:
        """Beside cached maps, the backbone is frozen, and runs as it did to fill the cache."""
        beside_cache = feed.caches and any("frames" in names for names in feed.decoded)
        return self.model.with_backbone(self.backbone.compiled) if beside_cache else self.model

    @cached_property
    def _class_counts(self) -> Counter[int]:
        return Counter(self.workspace.records.clips[clip].label for clip in self.learned_from)

    @property
    def majority(self) -> int:
        return self._class_counts.most_common(1)[0][0]

    @cached_property
    def class_weights(self) -> list[float]:
        """They average 1 over the training clips."""
        counts, labels = self._class_counts, range(len(self.workspace.records.description.classes))
        if not self.settings.classification.balance_classes:
            return [1.0 for _ in labels]
        return [counts.total() / (len(counts) * max(counts[label], 1)) for label in labels]
