"""One model's training on one fold: what all of its stages share."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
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
from drm_tf.runs import run as runs
from drm_tf.runs import weights
from drm_tf.settings import Settings, Stage
from drm_tf.training.devices import Devices, choose_devices
from drm_tf.training.forecast import Forecast, Work
from drm_tf.training.keys import stage_keys
from drm_tf.training.warm_start import WarmStart

CLIPS_PER_PIECE = 4
# The units of work, beside steps. A look is at a training clip, for statistics of its features.
TRAINING, STAGE, VALIDATION, CLIP, LOOK = "training", "stage", "validation", "clip", "look"
# The most that a rehearsal takes.
REHEARSED_CLIPS, REHEARSED_HELD_OUT, REHEARSED_VERSIONS, REHEARSED_STEPS = 12, 3, 2, 100
PRESETS_FOR_A_CPU = ("cpu", "modern")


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
        faster = self.layer.runs_in_bfloat16 and bfloat16_pays(tf.config.get_visible_devices("GPU"))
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
        parent: For a row of the tables, the run that holds all the rows, and their stages.
        backbones: Those that trainings begin with, by what they were made from.
        caches: Those that were opened, by folder.
    """

    records: Records
    run: Path
    cache: Path
    devices: Devices
    parent: Path | None = None
    forecast: Forecast = field(default_factory=Forecast)
    backbones: dict[str, FrozenBackbone] = field(default_factory=dict)
    caches: dict[Path, Cache] = field(default_factory=dict)

    @staticmethod
    def open(
        records: Path, run: Path, cache: Path | None, device: str, preset: str | None
    ) -> "Workspace":
        devices = choose_devices(device, cpu_accepted=preset in PRESETS_FOR_A_CPU)
        return Workspace(Records(records), run, cache or run / "cache", devices)

    @property
    def home(self) -> Path:
        return self.parent or self.run


@dataclass(frozen=True)
class Training:
    """One fold of a run, before its model is built.

    Attributes:
        name: For messages.
        explained: Whether its test clips' masks and motion are scored and drawn too.
        is_rehearsal: Whether it takes only a few clips and steps, to time them.
    """

    workspace: Workspace
    settings: Settings
    fold: str
    seed: int
    name: str
    _: KW_ONLY
    preset: str | None = None
    warm: WarmStart | None = None
    explained: bool = True
    is_rehearsal: bool = False

    @property
    def first_head_stage(self) -> str:
        return next(name for name, each in self.settings.stages.items() if "head" in each.trains)

    @property
    def started_from(self) -> str | None:
        return self.warm.digest if self.warm else None

    @property
    def run_description(self) -> runs.RunDescription:
        records = self.workspace.records.description
        return runs.describe_run(self.settings, self.preset, self.seed, records, self.started_from)

    @property
    def is_finished(self) -> bool:
        return (runs.fold_folder(self.workspace.run, self.fold) / runs.RESULT_FILE).exists()

    def origin(self, backbone_digest: str) -> tuple[object, ...]:
        """All that shapes its stages, besides the settings."""
        records = self.workspace.records.description.fingerprint
        return records, self.fold, self.seed, backbone_digest, self.started_from

    def curves(self, stage: str) -> Path:
        return self.workspace.run / runs.CURVES / f"fold-{self.fold}" / stage

    def begin(self, model: DualRelationModel) -> "Job":
        return Job(
            **{each.name: getattr(self, each.name) for each in fields(Training)}, model=model
        )

    @cached_property
    def clips(self) -> Fold:
        fold = self.workspace.records.description.fold(self.fold)
        if not self.is_rehearsal:
            return fold
        return Fold(
            tuple(self.sample(fold.train, REHEARSED_CLIPS)),
            fold.validation[:REHEARSED_HELD_OUT],
            fold.test[:REHEARSED_HELD_OUT],
        )

    @cached_property
    def _model_keys(self) -> dict[str, str]:
        """Those of its stages in any fold and with any seed."""
        return stage_keys(self.settings)

    def work(self, unit: str, stage: str | None = None) -> Work:
        """Of a stage, or else of building the model, scoring it and saving it."""
        if stage:
            return Work(f"{stage} stage", unit, self._model_keys[stage])
        return Work("building and scoring", unit, (*self._model_keys.values(), self.explained))

    @staticmethod
    def sample(clips: Sequence[str], most: int) -> Sequence[str]:
        return clips[:: -(-len(clips) // most)]

    def steps(self, stage: Stage) -> int:
        """The stage's budget. For a head, a piece of a recording counts as several clips."""
        if self.is_rehearsal:
            return min(stage.max_steps, REHEARSED_STEPS)
        moments = stage.classifies and self.workspace.records.description.step is not None
        return stage.steps(len(self.clips.train) * (CLIPS_PER_PIECE if moments else 1))


@dataclass(frozen=True)
class Job(Training):
    """A training with its model."""

    model: DualRelationModel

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
        return Counter(self.workspace.records.clips[clip].label for clip in self.clips.train)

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
