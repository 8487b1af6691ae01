"""Every hyperparameter, as frozen dataclasses. `gin/base.gin` holds and explains the values."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

Count = Annotated[int, Meta(ge=1)]
Size = Annotated[int, Meta(ge=32, multiple_of=32)]
Amount = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Factor = Annotated[float, Meta(gt=0, le=1)]
Stride = Literal[2, 4, 8, 16]

SECOND_VIEW = "second_"

Module = Literal["backbone", "attention", "motion", "head"]
Term = Literal["classification", "segmentation", "reconstruction", "smoothness"]
Part = Literal[
    "global_appearance",
    "global_motion",
    "local_appearance",
    "local_motion",
    "second_global_appearance",
    "second_global_motion",
    "second_local_appearance",
    "second_local_motion",
]


@dataclass(frozen=True)
class Input:
    height: Size
    width: Size
    optical_flow: bool


@dataclass(frozen=True)
class Augmentation:
    min_scale: Factor
    flip: bool | None
    hue: Share
    saturation: Share


@dataclass(frozen=True)
class Backbone:
    architecture: Literal["resnet50", "resnet18", "tiny"]
    weights: str


@dataclass(frozen=True)
class Attention:
    width: Annotated[int, Meta(ge=16)]
    skip_strides: tuple[Stride, ...]


@dataclass(frozen=True)
class Motion:
    width: Annotated[int, Meta(ge=8)]
    correlation_stride: Literal[4, 8, 16]
    max_displacement: Count
    pool_with_position: bool


@dataclass(frozen=True)
class Head:
    kind: Literal["interactive", "lrcn", "trn", "frame_average"]
    blocks: Annotated[
        tuple[Annotated[tuple[Part, ...], Meta(min_length=1)], ...],
        Meta(min_length=1, max_length=2),
    ]
    coupled: bool
    relation: bool
    units: Annotated[int, Meta(ge=4)]
    dropout: Share
    feature_dropout: Share
    pool_with_reference: bool

    @property
    def reads_second_view(self) -> bool:
        return any(part.startswith(SECOND_VIEW) for block in self.blocks for part in block)


@dataclass(frozen=True)
class Classification:
    weight: Amount
    balance_classes: bool


@dataclass(frozen=True)
class Segmentation:
    weight: Amount
    include_coarse: bool


@dataclass(frozen=True)
class Reconstruction:
    weight: Amount
    multiscale: bool
    detach_mask: bool
    in_frame_only: bool


@dataclass(frozen=True)
class Smoothness:
    weight: Amount


@dataclass(frozen=True)
class Stage:
    """What one stage trains, on which losses, for how long, and how it is judged."""

    trains: Annotated[tuple[Module, ...], Meta(min_length=1)]
    losses: Annotated[tuple[Term, ...], Meta(min_length=1)]
    metric: Literal["mask_iou", "reconstruction_error", "accuracy"]
    frames: Annotated[int, Meta(ge=1, le=20)]
    batch_size: Count
    clips_per_pass: Count
    epochs: Amount
    min_steps: Count
    max_steps: Count
    learning_rate: Amount
    weight_decay: Amount
    validations: Count

    def steps(self, clips: int) -> int:
        """The budget for a training set of this size."""
        wanted = round(self.epochs * clips / self.batch_size)
        return min(max(wanted, self.min_steps), self.max_steps)


@dataclass(frozen=True)
class Schedule:
    plateau_patience: Count
    plateau_factor: Factor
    stop_patience: Count
    cosine_decay: bool


@dataclass(frozen=True)
class Training:
    stages: Annotated[
        tuple[Literal["attention", "motion", "interaction", "finetune"], ...], Meta(min_length=1)
    ]
    cached_clips: Annotated[int, Meta(ge=0)]
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"]
    xla: bool | None


@dataclass(frozen=True)
class Settings:
    """One field for each name that gin can bind."""

    input: Input
    augmentation: Augmentation
    backbone: Backbone
    attention: Attention
    motion: Motion
    head: Head
    classification: Classification
    segmentation: Segmentation
    reconstruction: Reconstruction
    smoothness: Smoothness
    training: Training
    schedule: Schedule
    attention_stage: Stage
    motion_stage: Stage
    interaction_stage: Stage
    finetune_stage: Stage

    @property
    def stages(self) -> dict[str, Stage]:
        return {name: getattr(self, f"{name}_stage") for name in self.training.stages}
