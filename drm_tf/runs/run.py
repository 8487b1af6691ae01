"""A run folder: the only description of its models. Reading one needs no TensorFlow."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

from natsort import natsorted

from drm_tf import config, files
from drm_tf.config import MODERN, Recipe, to_gin
from drm_tf.data.description import FINAL, Description
from drm_tf.data.recordings import Tier, classes_of_all
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.data.windows import WIDE_WINDOW_STEPS, WINDOW_STEPS
from drm_tf.errors import UserError
from drm_tf.runs.own_code import own_code
from drm_tf.runs.results import FoldResult
from drm_tf.settings import FORMAT_2_HEAD, Settings
from drm_tf.usage import command, option
from drm_tf.wording import some

FORMAT_VERSION = 3
OWN_DATA = "custom"
RUN_FILE = "run.json"
CONFIG_FILE = "config.gin"
REPORT_FILE = "report.html"
RESULT_FILE = "result.json"
MODEL_FILE = "model.safetensors"
# A backbone that no stage trains. Folds then leave it out of their own files.
BACKBONE_FILE = "backbone.safetensors"
# A modern run's tower and solver.
GRAPHS = "litert"
CURVES = "tensorboard"
# A signature whose name ends so runs the backbone in bfloat16.
BFLOAT16_SUFFIX = "_bfloat16"
# Holds a folder for each row of the tables, with a run for each seed.
ROW_RUNS = "tables/runs"


@dataclass(frozen=True)
class DataSummary:
    """What a run needs to know of its data once they are gone. Recordings have a `step`.

    Attributes:
        classes: With several `tiers`, those of all, each named with its tier.
    """

    fingerprint: str
    dataset: str
    classes: tuple[str, ...]
    folds: int
    mask_source: str
    caveats: tuple[str, ...]
    background: str | None
    relation_classes: tuple[str, ...]
    sampling: Sampling
    clip_seconds: float
    longest_seconds: float | None = None
    step: float | None = None
    from_records: bool = True
    tiers: tuple[Tier, ...] = ()

    @staticmethod
    def of(records: Description) -> "DataSummary":
        caveats = list(records.notes)
        if not records.subjects_known:
            caveats.append(
                "Subjects are unknown, so one person may be in both training and test clips, "
                "and the score may flatter."
            )
        if records.skipped:
            listed = "see records.json" if records.shards else some(records.skipped, " ")
            caveats.append(f"{len(records.skipped)} inputs were skipped: {listed.rstrip('.')}.")
        return DataSummary(
            records.fingerprint,
            records.dataset,
            classes_of_all(records.tiers, str(records.background))
            if records.tier_recordings
            else records.classes,
            len(records.folds),
            records.mask_source,
            tuple(caveats),
            records.background,
            records.relation_classes,
            records.sampling,
            FRAMES * records.step
            if records.step
            else median(clip.seconds for clip in records.clips),
            max(clip.seconds for clip in records.clips),
            records.step,
            bool(records.shards),
            records.tiers,
        )


@dataclass(frozen=True)
class RunDescription:
    """`run.json`. Format 1 differs only in lacking the fields and settings that have defaults.

    Attributes:
        started_from: The hash of another run's weights, if it began with those.
        own_code: The hashes of a user's own backbone and head.
    """

    format_version: int
    settings: Settings
    seed: int
    data: DataSummary
    started_from: str | None
    versions: dict[str, str]
    preset: str | None = None
    own_code: dict[str, str] = field(default_factory=dict)

    @property
    def window_steps(self) -> int | None:
        """How many its head reads about a moment of a whole recording."""
        steps = WIDE_WINDOW_STEPS if self.settings.is_fitted else WINDOW_STEPS
        return steps if self.data.step else None


def describe_run(
    settings: Settings,
    preset: str | None,
    seed: int,
    records: Description,
    started_from: str | None,
) -> RunDescription:
    runtime = ("ai-edge-litert",) if settings.is_fitted else ("tensorflow", "keras")
    versions = {name: version(name) for name in ("drm-tf", *runtime, "numpy")}
    versions["python"] = platform.python_version()
    data = DataSummary.of(records)
    return RunDescription(
        FORMAT_VERSION, settings, seed, data, started_from, versions, preset, own_code(settings)
    )


def start_run(folder: Path, description: RunDescription) -> None:
    """Fixes a run's settings, unless it has some."""
    if not (folder / RUN_FILE).exists():
        files.claim_folder(folder, "run")
        files.write_bytes(folder / CONFIG_FILE, to_gin(description.settings).encode())
        files.write_json(folder / RUN_FILE, description)


class Run:
    """An existing run. It can stand wherever the path of its folder can."""

    def __init__(self, folder: Path) -> None:
        if not (folder / RUN_FILE).is_file():
            raise UserError(f"There is no run in {folder}. Start one with {command('train')}.")
        self.folder = folder
        self.description = files.read_versioned_json(
            folder / RUN_FILE, RunDescription, FORMAT_VERSION
        )

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @staticmethod
    def at(folder: Path) -> "Run | None":
        """The run in this folder, if one was started there."""
        return Run(folder) if (folder / RUN_FILE).exists() else None

    @staticmethod
    def all_in(folder: Path) -> "list[Run]":
        """The run in this folder, or else those in its subfolders, such as one for each seed."""
        found = [folder / RUN_FILE] if Run.at(folder) else natsorted(folder.glob(f"*/{RUN_FILE}"))
        return [Run(path.parent) for path in found]

    @staticmethod
    def with_fold(path: Path) -> tuple["Run", str]:
        """`path` is a run, or one of the folders under its `folds/`."""
        names_fold = (path / RESULT_FILE).is_file()
        run = Run(path.resolve().parents[1] if names_fold else path)
        return run, run.choose_fold(path.resolve().name if names_fold else None)

    def finished_folds(self) -> list[str]:
        """In order, with the final model last."""
        return natsorted(
            path.parent.name for path in self.folder.glob(f"folds/[!.]*/{RESULT_FILE}")
        )

    def choose_fold(self, fold: str | None) -> str:
        """The one asked for, else the final model, else the lowest. Never the best scoring."""
        finished = self.finished_folds()
        if fold is None and finished:
            return FINAL if FINAL in finished else finished[0]
        if fold is None or fold not in finished:
            missing = "no finished fold" if fold is None else f"not finished fold {fold}"
            raise UserError(f"{self.folder} has {missing}. Run {command('train')} to finish it.")
        return fold

    def result(self, fold: str) -> FoldResult:
        return files.read_json(fold_folder(self.folder, fold) / RESULT_FILE, FoldResult)

    def model_file(self, fold: str) -> Path:
        return fold_folder(self.folder, fold) / MODEL_FILE


def choose_settings(
    recipe: Recipe, usual_preset: str, folder: Path, start_from: Path | None = None
) -> tuple[Settings, str | None]:
    """What a recipe means for the run in this folder, and the preset that it rests on.

    A run that exists keeps its own defaults. Unless the recipe chooses a model, a new run takes
    that of the run it starts from, or else the usual preset.
    """
    if start_from and Run.with_fold(start_from)[0].description.settings.is_modern:
        raise no_warm_start()
    found = existing.description if (existing := Run.at(folder)) else None
    if found and found.settings.head.kind == FORMAT_2_HEAD:
        usual_preset = MODERN  # Its settings have gone, so it is fitted again with today's.
    elif found:
        return recipe.settings_over(found.settings, found.preset), found.preset
    if recipe.chooses_model:
        return recipe.settings(), recipe.preset
    if start_from:
        found = Run.with_fold(start_from)[0].description
        settings = found.settings
        # Flips that were off stay off. Whether they may stay on depends on the new classes.
        if settings.augmentation.flip:
            settings = replace(settings, augmentation=replace(settings.augmentation, flip=None))
        return recipe.settings_over(settings, found.preset), found.preset
    return replace(recipe, preset=usual_preset).settings(), usual_preset


def no_warm_start() -> UserError:
    return UserError(
        f"{option('--start-from')} is for the paper's model alone. The modern one has no weights "
        "to start from: put the earlier clips with the new ones, and train on them all. Videos "
        "that were analysed before are not analysed again."
    )


def differences(found: RunDescription, settings: Settings, seed: int) -> list[str]:
    """What is asked to be otherwise than a run has it."""
    seeds = [f"the seed was {found.seed}, is {seed}"] if found.seed != seed else []
    return config.differences(found.settings, settings) + seeds


def started_differently(folder: Path, listed: Sequence[str], records: str = "") -> UserError:
    return UserError(
        f"{folder} was started differently:\n  "
        + "\n  ".join(listed)
        + f"\nGo on with it as it was{records}, or start a new run with "
        f"{option('--run', f'{folder}-2')}."
    )


def fold_folder(run: Path, fold: str) -> Path:
    return run / "folds" / fold


def mistake_picture(fold: Path, rank: int) -> Path:
    """The frames and masks of one of the fold's `confident_mistakes`, counted from 0."""
    return fold / f"mistake{rank + 1}.jpg"
