"""A modern run: fitted in its folder, and fitted again, as a new version, when its data change."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from drm_tf import config, files
from drm_tf.data.description import EARLIER, FINAL
from drm_tf.evaluation.hparams import write_hparams
from drm_tf.evaluation.summary import tested_folds
from drm_tf.fitting.clips import fit_clips
from drm_tf.fitting.dataset import Dataset
from drm_tf.fitting.names import Names, names_of, refuse_unknown
from drm_tf.fitting.tiers import fit_tiers
from drm_tf.hardware import CORES
from drm_tf.progress import say
from drm_tf.runs import run as runs
from drm_tf.runs.origin import ORIGIN_FILE, Origin, describe_changes
from drm_tf.runs.results import FoldResult
from drm_tf.runs.run import GRAPHS, Run, RunDescription

# All that belongs to one version of a run. The first says that a run is there, so it goes last.
VERSIONED = (runs.RUN_FILE, runs.CONFIG_FILE, ORIGIN_FILE, "folds", GRAPHS, runs.CURVES)
VERSIONED += (runs.REPORT_FILE, runs.BACKBONE_FILE, "stages")  # type: ignore[assignment]
# About four hours.
MANY_STEPS = 100_000
# In logits.
NOTABLE_WEIGHT = 0.2


@dataclass(frozen=True)
class Fitting:
    """A run to be, with the folder of the graphs that gave its features."""

    folder: Path
    description: RunDescription
    graphs: Path
    data: Dataset
    origin: Origin

    def fit(self, folds: Sequence[str]) -> Run:
        """Fits those of the folds that the run lacks. The caller holds the run's folder."""
        existing = Run.at(self.folder)
        # A class that was described in an earlier version may since have gone.
        before = dict(_descriptions(existing.description)) if existing else {}
        refuse_unknown(dict(_descriptions(self.description)).keys() - before, self.data.description)
        if existing and not (reason := self._reason(existing)):
            finished = existing.finished_folds()
            if missing := [fold for fold in folds if fold not in finished]:
                self._fit_into(self.folder, missing)
            else:
                say(f"Nothing has changed, and {self.folder} is already finished.")
            self.origin.save(self.folder)
        else:
            if existing:
                say(f"{self.folder} is fitted again, because {reason}.")
            missing = list(folds)
            self._replace(existing, folds)
        if missing and tested_folds(run := Run(self.folder)):
            write_hparams(run)
        return Run(self.folder)

    @cached_property
    def _names(self) -> Names:
        return names_of(self.data.description, self.description.settings)

    def _reason(self, run: Run) -> str | None:
        """Why the run must be fitted again, if it must."""
        if not run.description.settings.is_fitted or run.description.data != self.description.data:
            return self._changes(run)
        if _descriptions(run.description) != _descriptions(self.description):
            return "its classes' descriptions have changed"
        if self._names and any(_lacked_names(run.result(each)) for each in run.finished_folds()):
            return "its classes' names can now be read"
        return None

    def _changes(self, run: Run) -> str:
        before = Origin.of(run.folder)
        if not (before and before.items):
            return "its data have changed"
        if (before.options is None) != (self.origin.options is None):
            return "its footage now comes from " + (
                "videos" if before.options is None else "records"
            )
        unit = "recording" if self.data.description.recordings else "clip"
        return f"these have changed: {describe_changes(before.items, self.origin.items, unit)}"

    def _fit_into(self, folder: Path, folds: Sequence[str]) -> None:
        # Beside a final model, the folds are only there to be scored.
        of_clips = partial(fit_clips, sliding=[FINAL] if FINAL in folds else folds)
        fit = fit_tiers if self.data.description.recordings else of_clips
        own = partial(fit, self.data, self.description.settings, names=self._names)
        # BLAS's own threads spin while they wait, which on a busy machine is ten times as slow.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(self._at_once()) as cores:
            for fitted in cores.map(own, folds):
                fitted.save(runs.fold_folder(folder, fitted.result.fold), self.data)
                say(_verdict(fitted.result))

    def _at_once(self) -> int:
        """A fold of moments may need half a gigabyte, and many hours' features need as much."""
        if not self.data.description.recordings:
            return CORES
        steps = sum(len(own) for [own] in self.data.features.values())
        return min(CORES, 2) if steps < MANY_STEPS else 1

    def _replace(self, existing: Run | None, folds: Sequence[str]) -> None:
        """The new version is whole before the old one is touched, and that is kept first."""
        with files.scratch_beside(self.folder / "next") as new:
            self._fit_into(new, folds)
            shutil.copytree(self.graphs, new / GRAPHS, copy_function=files.link_or_copy)
            (new / runs.CONFIG_FILE).write_text(config.to_gin(self.description.settings), "utf-8")
            self.origin.save(new)
            files.write_json(new / runs.RUN_FILE, self.description)
            if existing and existing.finished_folds():
                say(f"Its earlier model and scores are kept in {_keep(self.folder)}.")
            for name in VERSIONED:
                files.remove(self.folder / name)
            for name in filter(lambda name: (new / name).exists(), reversed(VERSIONED)):
                (new / name).rename(self.folder / name)


def _descriptions(run: RunDescription) -> tuple[tuple[str, str], ...]:
    return run.settings.names.descriptions


def _lacked_names(result: FoldResult) -> bool:
    tiers = result.tiers.values() or [result]
    return all(each.held_out and each.held_out.names_weight is None for each in tiers)


def _keep(run: Path) -> Path:
    """Copies the run as it is to `earlier/`, where it is a run like any other."""
    numbers = [int(path.name) for path in (run / EARLIER).glob("*") if path.name.isdecimal()]
    folder = run / EARLIER / str(max(numbers, default=0) + 1)
    with files.publish(folder) as scratch:
        files.claim_folder(scratch, "run")
        # Without its origin, since its data are gone.
        for path in (run / name for name in VERSIONED if name != ORIGIN_FILE):
            if path.is_dir():
                shutil.copytree(path, scratch / path.name, copy_function=files.link_or_copy)
            elif path.exists():
                files.link_or_copy(path, scratch / path.name)
    return folder


def _verdict(result: FoldResult) -> str:
    assert result.held_out
    name = "The final model" if result.fold == FINAL else f"Fold {result.fold}"
    weight = result.held_out.names_weight or 0
    return (
        f"{name} is fitted. On parts of its training side that were held out in turn, it gets "
        f"{result.held_out.accuracy:.1%}, and the majority class "
        f"{result.held_out.majority_accuracy:.1%}."
        + (" The classes' names count too." if weight >= NOTABLE_WEIGHT else "")
    )
