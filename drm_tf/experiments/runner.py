"""`drm tables`: trains the rows that are missing, then writes the tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np

from drm_tf import files
from drm_tf.config import MODERN, bindings_read
from drm_tf.data.description import FINAL
from drm_tf.errors import UserError
from drm_tf.experiments import formats, tables
from drm_tf.experiments.cost import multiply_adds
from drm_tf.experiments.rows import COSTS, FUSED, PAPER_COSTS, TABLES, TablesPlan, choose_rows
from drm_tf.features.store import Store
from drm_tf.fitting.dry_run import ModernDryRun
from drm_tf.fitting.train import ModernJob
from drm_tf.models.building import build_model, modern_model
from drm_tf.modern.head import FittedHead
from drm_tf.runs import run as runs
from drm_tf.runs.estimate import Estimate
from drm_tf.runs.run import DataSummary, Run
from drm_tf.settings import Settings
from drm_tf.training.dry_run import estimate
from drm_tf.training.folds import train_all, working_in
from drm_tf.training.job import Training, Workspace
from drm_tf.training.keys import stage_keys
from drm_tf.training.preflight import fit_to
from drm_tf.wording import counted

PEV_CLASSES = 8


@dataclass(frozen=True)
class TablesJob:
    """The rows that are asked for, in each fold and with each seed.

    Attributes:
        asked: Names of the paper's rows and tables. With none, and no row of the user's own, all.
    """

    space: Workspace
    plan: TablesPlan
    asked: Sequence[str]
    folds: Sequence[str]
    seeds: Sequence[int]
    store: Store

    @staticmethod
    def of(
        space: Workspace,
        plan: TablesPlan,
        asked: Sequence[str],
        folds: list[str],
        seeds: Sequence[int],
        store: Store,
    ) -> "TablesJob":
        if FINAL in folds:
            raise UserError("The final model has no test clips, so it has no place in the tables.")
        if run := Run.at(space.run):
            plan = replace(plan, run=run.description)
        if plan.preset == MODERN and not (asked or plan.own):
            asked = [MODERN]
        return TablesJob(
            space, plan, asked, space.records.description.fold_names(folds), seeds, store
        )

    def run(self) -> str:
        """Returns the Markdown. It shows every result of this plan, also from earlier calls."""
        space = self.space
        with working_in(space):
            for row, settings in self._settings.items() if space.devices.is_chief else ():
                _adopt_format_1(space, row, settings, partial(self._training, row))
            if self._staged:
                train_all(space, self._staged, self._made_of)
            if not space.devices.is_chief:
                return ""
            for each in self._fitted:
                job = ModernJob(
                    each.workspace.run, each.settings, MODERN, each.seed, each.fold, self.store
                )
                job.on_records(space.records)
            return self._write()

    def dry_run(self) -> Estimate:
        found = (
            estimate(self.space, self._staged, self._made_of)
            if self._staged
            else Estimate({}, 0, 0)
        )
        if fits := sum(not each.is_finished for each in self._fitted):
            found = found.then(
                ModernDryRun(self._settings[MODERN], fits).on_records(self.space.records)
            )
        return found

    @cached_property
    def _settings(self) -> dict[str, Settings]:
        """A row that the records can't serve is left out. If it was named, `fit_to` says why."""
        planned = {row: self.plan.settings(row) for row in (*choose_rows(), *self.plan.own)}
        return {
            row: each if each.is_fitted else fit_to(self.space, each)
            for row, each in planned.items()
            if row in (*self.asked, *self.plan.own) or _can_serve(self.space, each)
        }

    @cached_property
    def _rows(self) -> list[str]:
        named = choose_rows(self.asked if self.asked or self.plan.own else None)
        return [row for row in (*named, *self.plan.own) if row in self._settings]

    @cached_property
    def _staged(self) -> list[Training]:
        rows = [row for row in self._rows if row != MODERN]
        return [
            self._training(row, f, seed) for seed, f, row in product(self.seeds, self.folds, rows)
        ]

    @property
    def _fitted(self) -> list[Training]:
        places = product(self.seeds, self.folds) if MODERN in self._rows else ()
        return [self._training(MODERN, fold, seed) for seed, fold in places]

    @property
    def _made_of(self) -> str:
        counts = map(len, ({*self._rows} - {MODERN}, self.folds, self.seeds))
        return " x ".join(map(counted, counts, ("row", "fold", "seed")))

    def _training(self, row: str, fold: str, seed: int) -> Training:
        space, settings = self.space, self._settings[row]
        return Training(
            replace(space, run=_folder(space, row, settings) / f"seed-{seed}", parent=space.run),
            settings,
            fold,
            seed,
            f"{row} fold-{fold} seed-{seed}",
            preset=self.plan.preset_of(row),
            explained=row in (each.name for each in TABLES["attention"]),
        )

    def _write(self) -> str:
        space, records = self.space, self.space.records.description
        folders = {row: _folder(space, row, each) for row, each in self._settings.items()}
        results = {row: _read(folder) for row, folder in folders.items()}
        # Counting a row takes seconds, so those not run are counted only on request.
        costs = {
            row: _stored_cost(folders[row], each, len(records.classes))
            for row, each in self._settings.items()
            if row in PAPER_COSTS or results[row] or COSTS in self.asked
        }
        for name, streams in FUSED.items():
            results[name] = fuse([results.get(stream, {}) for stream in streams])
        document = tables.compose(DataSummary.of(records), self.plan, results, costs)
        folder = space.run / "tables" / ("full" if self.plan.finetune else "before-finetuning")
        formats.write(folder, document)
        files.write_bytes(folder / "predictions.csv", formats.predictions(results, records.classes))
        return (
            f"{formats.markdown(document)}\nWritten to {folder}, also as CSV and LaTeX. Each row's "
            f"runs are in {space.run / runs.ROW_RUNS}."
        )


def count_costs(plan: TablesPlan) -> str:
    """Table 5 as Markdown, for which no records are needed."""
    costs = {row: _cost(plan.settings(row), PEV_CLASSES) for row in (*choose_rows(), *plan.own)}
    table = tables.cost_table({row: sum(cost.values()) for row, cost in costs.items()})
    note = f"Counted for {PEV_CLASSES} classes, as in PEV. Preset: {plan.preset or 'none'}."
    return formats.markdown(tables.Document([note], [table]))


def fuse(streams: Sequence[tables.Results]) -> tables.Results:
    """Late fusion: the mean of the probabilities, wherever every stream has a result.

    The stages shown are the last stream's, which is the one that fine-tunes.
    """
    fused = {}
    for place, last in streams[-1].items():
        if all(place in stream for stream in streams):
            clips = zip(*(stream[place].predictions for stream in streams), strict=True)
            predictions = tuple(
                replace(
                    same[0],
                    probabilities=tuple(np.mean([each.probabilities for each in same], 0).tolist()),
                )
                for same in clips
            )
            fused[place] = replace(last, predictions=predictions)
    return fused


def _can_serve(space: Workspace, settings: Settings) -> bool:
    try:
        return settings.is_fitted or bool(fit_to(space, settings))
    except UserError:
        return False


def _folder(space: Workspace, row: str, settings: Settings) -> Path:
    """Named by what the row's stages read, so that other settings get other runs."""
    records = space.records.description.fingerprint
    if settings.is_fitted:
        key = files.fingerprint(records, bindings_read(settings))
    else:
        key = list(stage_keys(settings, records).values())[-1]
    return space.run / runs.ROW_RUNS / f"{row}-{key}"


def _read(folder: Path) -> tables.Results:
    return {
        (fold, run.description.seed): run.result(fold)
        for run in runs.Run.all_in(folder)
        for fold in run.finished_folds()
        if fold != FINAL
    }


def _adopt_format_1(
    space: Workspace, row: str, settings: Settings, training: Callable[[str, int], Training]
) -> None:
    """Format 1 kept only each result of a row. They become folds of runs, without weights."""
    earlier = space.run / "tables/results" / _folder(space, row, settings).name
    for path in earlier.glob("fold*-seed*.json"):
        fold, seed = path.stem.removeprefix("fold").split("-seed")
        if not (own := training(fold, int(seed))).is_finished:
            runs.start_run(own.workspace.run, own.run_description)
            result = runs.fold_folder(own.workspace.run, fold) / runs.RESULT_FILE
            files.write_bytes(result, path.read_bytes())


def _stored_cost(folder: Path, settings: Settings, classes: int) -> int:
    path = folder / "multiply-adds.json"
    if not path.exists():
        files.write_json(path, _cost(settings, classes))
    return sum(files.read_json(path, dict[str, int]).values())


def _cost(settings: Settings, classes: int) -> dict[str, int]:
    if settings.is_fitted:
        return multiply_adds(modern_model(settings, FittedHead((), False, {})), settings.input)
    return multiply_adds(build_model(settings, classes), settings.input)
