"""A run folder: the only description of its models. Reading one needs no TensorFlow."""

import platform
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

from natsort import natsorted

from drm_tf import files
from drm_tf.config import MODERN, PAPER, Recipe, to_gin
from drm_tf.data.description import FINAL, Description
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.errors import UserError
from drm_tf.runs.results import FoldResult
from drm_tf.settings import Settings
from drm_tf.usage import command

FORMAT_VERSION = 2
OWN_DATA = "custom"
RUN_FILE = "run.json"
RESULT_FILE = "result.json"
MODEL_FILE = "model.safetensors"
# A backbone that no stage trains. Folds then leave it out of their own files.
BACKBONE_FILE = "backbone.safetensors"
CURVES = "tensorboard"
# Holds a folder for each row of the tables, with a run for each seed.
ROW_RUNS = "tables/runs"


@dataclass(frozen=True)
class DataSummary:
    """What a run needs to know of its records once they are gone. Recordings have a `step`."""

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

    @staticmethod
    def of(records: Description) -> "DataSummary":
        caveats = list(records.notes)
        if not records.subjects_known:
            caveats.append(
                "Subjects are unknown, so one person may be in both training and test clips, "
                "and the score may flatter."
            )
        if records.skipped:
            caveats.append(f"{len(records.skipped)} inputs were skipped: see records.json.")
        return DataSummary(
            records.fingerprint,
            records.dataset,
            records.classes,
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
        )


@dataclass(frozen=True)
class RunDescription:
    """`run.json`. Format 1 differs only in lacking the fields and settings that have defaults.

    Attributes:
        started_from: The hash of another run's weights, if it began with those.
    """

    format_version: int
    settings: Settings
    seed: int
    data: DataSummary
    started_from: str | None
    versions: dict[str, str]
    preset: str | None = None


def describe_run(
    settings: Settings,
    preset: str | None,
    seed: int,
    records: Description,
    started_from: str | None,
) -> RunDescription:
    versions = {name: version(name) for name in ("drm-tf", "tensorflow", "keras", "numpy")}
    versions["python"] = platform.python_version()
    data = DataSummary.of(records)
    return RunDescription(FORMAT_VERSION, settings, seed, data, started_from, versions, preset)


def start_run(folder: Path, description: RunDescription) -> None:
    """Fixes a run's settings, unless it has some."""
    if not (folder / RUN_FILE).exists():
        files.claim_folder(folder, "run")
        files.write_bytes(folder / "config.gin", to_gin(description.settings).encode())
        files.write_json(folder / RUN_FILE, description)


class Run:
    """An existing run."""

    def __init__(self, folder: Path) -> None:
        if not (folder / RUN_FILE).is_file():
            raise UserError(f"There is no run in {folder}. Start one with {command('train')}.")
        self.folder = folder
        self.description = files.read_versioned_json(
            folder / RUN_FILE, RunDescription, FORMAT_VERSION
        )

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
    recipe: Recipe, records: Description, folder: Path, start_from: Path | None = None
) -> tuple[Settings, str | None]:
    """What a recipe means for the run in this folder, and the preset that it rests on.

    A run that exists keeps its own defaults. Unless the recipe chooses a model, a new run takes
    that of the run it starts from, or else the modern one for a user's own data.
    """
    if existing := Run.at(folder):
        found = existing.description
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
    preset = MODERN if records.dataset == OWN_DATA else PAPER
    return replace(recipe, preset=preset).settings(), preset


def fold_folder(run: Path, fold: str) -> Path:
    return run / "folds" / fold


def mistake_picture(fold: Path, rank: int) -> Path:
    """The frames and masks of one of the fold's `confident_mistakes`, counted from 0."""
    return fold / f"mistake{rank + 1}.jpg"
