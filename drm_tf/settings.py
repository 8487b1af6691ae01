"""Every hyperparameter, as frozen dataclasses. `gin/base.gin` holds and explains the values.

A default here is not the product's default. It is what the code did before that setting existed,
so a run stored without it opens unchanged. Every new setting needs one.
"""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from msgspec import Meta

Count = Annotated[int, Meta(ge=1)]
Size = Annotated[int, Meta(ge=32, multiple_of=32)]
Amount = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Factor = Annotated[float, Meta(gt=0, le=1)]
Stride = Literal[2, 4, 8, 16]

Module = Literal["backbone", "attention", "motion", "head"]
Term = Literal["classification", "segmentation", "reconstruction", "smoothness"]

BASELINE_HEADS = ("lrcn", "trn", "frame_average")
# The modern model's head, and the one that it had in format 2, which is only run.
RIDGE_HEAD, FORMAT_2_HEAD = "ridge", "mixed"
# The four features of a step.
FEATURES = ("global_appearance", "global_motion", "local_appearance", "local_motion")
# What `head.blocks` can name, each with its view (0 is the wearer's) and its feature there.
BLOCK_INPUTS = {name: (0, name) for name in FEATURES} | {
    "second_global_appearance": (1, "global_appearance"),
    "second_global_motion": (1, "global_motion"),
    "second_local_appearance": (1, "local_appearance"),
    "second_local_motion": (1, "local_motion"),
}


@dataclass(frozen=True)
class InputSettings:
    height: Size
    width: Size
    optical_flow: bool


@dataclass(frozen=True)
class AugmentationSettings:
    min_scale: Factor
    flip: bool | None
    hue: Share
    saturation: Share


@dataclass(frozen=True)
class BackboneSettings:
    architecture: str
    weights: str
    l2: Amount = 0.0


@dataclass(frozen=True)
class AttentionSettings:
    width: Annotated[int, Meta(ge=16)]
    skip_strides: tuple[Stride, ...]
    l2: Amount = 0.0


@dataclass(frozen=True)
class MotionSettings:
    width: Annotated[int, Meta(ge=8)]
    correlation_stride: Literal[4, 8, 16]
    max_displacement: Count
    pool_with_position: bool
    l2: Amount = 0.0
    fit_camera: bool = False


@dataclass(frozen=True)
class HeadSettings:
    kind: str
    blocks: Annotated[
        tuple[Annotated[tuple[str, ...], Meta(min_length=1)], ...],
        Meta(min_length=1, max_length=2),
    ]
    coupled: bool
    relation: bool
    units: Annotated[int, Meta(ge=4)]
    dropout: Share
    feature_dropout: Share
    pool_with_reference: bool
    block_dropout: Share = 0.0
    relation_dropout: Share = 0.0
    l2: Amount = 0.0

    @property
    def views(self) -> int:
        """How many people's cameras it reads."""
        return 1 + max(BLOCK_INPUTS[name][0] for name in self.inputs)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for block in self.blocks for name in block))


@dataclass(frozen=True)
class ClassificationSettings:
    weight: Amount
    balance_classes: bool


@dataclass(frozen=True)
class SegmentationSettings:
    weight: Amount
    include_coarse: bool


@dataclass(frozen=True)
class ReconstructionSettings:
    weight: Amount
    multiscale: bool
    detach_mask: bool
    in_frame_only: bool
    camera_jitter: Annotated[float, Meta(ge=0, le=0.1)] = 0.0


@dataclass(frozen=True)
class SmoothnessSettings:
    weight: Amount


@dataclass(frozen=True)
class Stage:
    """What one stage trains, on which losses, for how long, and how it is judged."""

    trains: Annotated[tuple[Module, ...], Meta(min_length=1)]
    losses: Annotated[tuple[Term, ...], Meta(min_length=1)]
    metric: Literal["mask_iou", "reconstruction_error", "accuracy"]
    frames: Annotated[int, Meta(ge=1, le=20)]
    batch_size: Count
    clips_per_pass: Count | None
    epochs: Amount
    min_steps: Count
    max_steps: Count
    learning_rate: Amount
    weight_decay: Amount
    validations: Count

    @property
    def classifies(self) -> bool:
        return "classification" in self.losses or self.metric == "accuracy"

    @property
    def segments(self) -> bool:
        return "segmentation" in self.losses or self.metric == "mask_iou"

    @property
    def warps(self) -> bool:
        reads_motion = {"reconstruction", "smoothness"} & set(self.losses)
        return bool(reads_motion) or self.metric == "reconstruction_error"

    @property
    def explains(self) -> bool:
        """Whether it reads masks or motion, and not only the class."""
        return self.segments or self.warps

    @property
    def trains_head_alone(self) -> bool:
        """Whether it can run on cached features."""
        return self.trains == ("head",) and not self.explains

    def steps(self, clips: int) -> int:
        """The budget for a training set of this size."""
        wanted = round(self.epochs * clips / self.batch_size)
        return min(max(wanted, self.min_steps), self.max_steps)


@dataclass(frozen=True)
class ScheduleSettings:
    plateau_patience: Count
    plateau_factor: Factor
    stop_patience: Count
    cosine_decay: bool


@dataclass(frozen=True)
class TrainingSettings:
    stages: Annotated[
        tuple[Literal["attention", "motion", "interaction", "finetune"], ...], Meta(min_length=1)
    ]
    cached_clips: Annotated[int, Meta(ge=0)]
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"]
    xla: bool | None
    pooled_versions: Annotated[int, Meta(ge=0)] = 0
    final_model: bool = False
    weigh_lone_losses: bool = True


@dataclass(frozen=True)
class RecordingSettings:
    rate: Annotated[float, Meta(ge=1, le=60)] = 7.5


@dataclass(frozen=True)
class NameSettings:
    descriptions: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Settings:
    """One field for each name that gin can bind."""

    input: InputSettings
    augmentation: AugmentationSettings
    backbone: BackboneSettings
    attention: AttentionSettings
    motion: MotionSettings
    head: HeadSettings
    classification: ClassificationSettings
    segmentation: SegmentationSettings
    reconstruction: ReconstructionSettings
    smoothness: SmoothnessSettings
    training: TrainingSettings
    schedule: ScheduleSettings
    attention_stage: Stage
    motion_stage: Stage
    interaction_stage: Stage
    finetune_stage: Stage
    recordings: RecordingSettings = RecordingSettings()
    names: NameSettings = NameSettings()

    @property
    def is_modern(self) -> bool:
        return self.head.kind in (RIDGE_HEAD, FORMAT_2_HEAD)

    @property
    def is_fitted(self) -> bool:
        """Whether it takes the modern route, which has no stages."""
        return self.head.kind == RIDGE_HEAD

    @property
    def stages(self) -> dict[str, Stage]:
        return {name: getattr(self, f"{name}_stage") for name in self.training.stages}

    def loss_weights(self, stage: Stage) -> dict[str, float]:
        """Eq. 17's. A term that is alone has nothing to be weighed against, so it is on or off."""
        weights: dict[str, float] = {name: getattr(self, name).weight for name in stage.losses}
        if len(weights) > 1 or self.training.weigh_lone_losses:
            return weights
        return {name: float(weight > 0) for name, weight in weights.items()}

    @property
    def freezes_backbone(self) -> bool:
        return not any("backbone" in stage.trains for stage in self.stages.values())


def in_effect(section: Any) -> dict[str, Any]:
    """A section's values, less later settings that are off: adding one changes no stored key."""
    values = {field: getattr(section, field.name) for field in fields(section)}
    return {field.name: value for field, value in values.items() if value != field.default}
