"""`drm tables`: trains the rows that are missing, then writes the tables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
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
from drm_tf.fitting.train import ModernJob
from drm_tf.models.building import build_model, modern_model
from drm_tf.modern.head import FittedHead
from drm_tf.runs import run as runs
from drm_tf.runs.run import DataSummary, Run
from drm_tf.settings import Settings
from drm_tf.training.folds import train_all, working_in
from drm_tf.training.job import Training, Workspace
from drm_tf.training.preflight import fit_to
from drm_tf.training.stages import stage_keys
from drm_tf.wording import counted


def make_tables(
    space: Workspace,
    plan: TablesPlan,
    asked: Sequence[str] | None,
    folds: list[str],
    seeds: Sequence[int],
    store: Store,
) -> str:
    """Returns the Markdown. It shows every result of this plan, also from earlier calls."""
    if FINAL in folds:
        raise UserError("The final model has no test clips, so it has no place in the tables.")
    folds, records = space.records.description.fold_names(folds), space.records.description
    if run := Run.at(space.run):
        plan = replace(plan, run=run.description)
    asked = asked or ([MODERN] if plan.preset == MODERN else None)
    rows, planned = choose_rows(asked), {row: plan.settings(row) for row in choose_rows()}
    # A row that the records can't serve is left out, unless it was named: then `fit_to` says why.
    settings = {
        row: each if each.is_fitted else fit_to(space, each)
        for row, each in planned.items()
        if row in (asked or ()) or _can_serve(space, each)
    }
    rows = [row for row in rows if row in settings]
    about_masks = [each.name for each in TABLES["attention"]]

    def training(row: str, fold: str, seed: int) -> Training:
        run = _folder(space, row, settings[row]) / f"seed-{seed}"
        return Training(
            replace(space, run=run, parent=space.run),
            settings[row],
            fold,
            seed,
            f"{row} fold-{fold} seed-{seed}",
            preset=plan.preset_of(row),
            explained=row in about_masks,
        )

    with working_in(space):
        for row in settings if space.devices.is_chief else ():
            _adopt_format_1(space, row, settings[row], partial(training, row))
        staged = [row for row in rows if row != MODERN]
        counts = map(counted, map(len, (staged, folds, seeds)), ("row", "fold", "seed"))
        if staged:
            trainings = [training(row, f, seed) for seed, f, row in product(seeds, folds, staged)]
            train_all(space, trainings, " x ".join(counts))
        if not space.devices.is_chief:
            return ""
        for seed, fold in product(seeds, folds) if MODERN in rows else ():
            folder = training(MODERN, fold, seed).workspace.run
            ModernJob(folder, settings[MODERN], MODERN, seed, fold, store).on_records(space.records)
        results = {row: _read(_folder(space, row, each)) for row, each in settings.items()}
        # Counting a row takes seconds, so those not run are counted only on request.
        costs = {
            row: _cost(_folder(space, row, each), each, len(records.classes))
            for row, each in settings.items()
            if row in PAPER_COSTS or results[row] or COSTS in (asked or ())
        }
        for name, streams in FUSED.items():
            results[name] = fuse([results[stream] for stream in streams])
            if costs.keys() >= set(streams):
                costs[name] = sum(costs[stream] for stream in streams)
        document = tables.compose(DataSummary.of(records), plan, results, costs)
        folder = space.run / "tables" / ("full" if plan.finetune else "before-finetuning")
        formats.write(folder, document)
        files.write_bytes(folder / "predictions.csv", formats.predictions(results, records.classes))
    return (
        f"{formats.markdown(document)}\nWritten to {folder}, also as CSV and LaTeX. Each row's "
        f"runs are in {space.run / runs.ROW_RUNS}."
    )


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


def _cost(folder: Path, settings: Settings, classes: int) -> int:
    path = folder / "multiply-adds.json"
    if not path.exists():
        model = (
            build_model(settings, classes)
            if not settings.is_fitted
            else modern_model(settings, FittedHead((), False, {}))
        )
        files.write_json(path, multiply_adds(model, settings.input))
    return sum(files.read_json(path, dict[str, int]).values())
