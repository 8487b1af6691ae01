"""The paper's route: every fold of a run, in a folder that can be resumed."""

from pathlib import Path

from drm_tf.config import PAPER, Recipe
from drm_tf.data.description import FINAL
from drm_tf.progress import say
from drm_tf.runs import run as runs
from drm_tf.runs.estimate import Estimate
from drm_tf.runs.origin import Origin, path_from
from drm_tf.runs.results import FoldResult
from drm_tf.training.dry_run import estimate
from drm_tf.training.folds import train_all, working_in
from drm_tf.training.job import Training, Workspace
from drm_tf.training.preflight import fit_to, refuse_other_run, with_its_records
from drm_tf.training.warm_start import WarmStart
from drm_tf.wording import counted, training_unit


def train(
    space: Workspace,
    recipe: Recipe,
    fold: str | None = None,
    seed: int | None = None,
    start_from: Path | None = None,
) -> list[FoldResult]:
    """Trains one fold, or all that have test clips. Finished work is left as it is.

    A run that exists goes on with its own settings, seed and records, unless others are asked for.
    """
    asked_for = space.records.folder
    trainings, made_of = _plan(space, recipe, fold, seed, start_from)
    space, folds = trainings[0].workspace, [each.fold for each in trainings]
    with working_in(space):
        refuse_other_run(space, trainings[0].run_description)
        if space.devices.is_chief and not all(each.is_finished for each in trainings):
            Origin(path_from(space.run, asked_for)).save(space.run)
        for training in trainings:
            if training.is_finished:
                say(f"Fold {training.fold} is already finished.")
        train_all(space, trainings, made_of)
    # Another worker can't tell when the chief has written them.
    results = [runs.Run(space.run).result(each) for each in folds] if space.devices.is_chief else []
    for result in results:
        say(
            f"Fold {result.fold} is trained on {result.training_clips} "
            f"{training_unit(space.records.description.step)}. "
            f"Last stage kept: {result.last_stage_kept}."
        )
    return results


def dry_run(
    space: Workspace,
    recipe: Recipe,
    fold: str | None = None,
    seed: int | None = None,
    start_from: Path | None = None,
) -> Estimate:
    """What `train` would cost."""
    trainings, made_of = _plan(space, recipe, fold, seed, start_from)
    space = trainings[0].workspace
    refuse_other_run(space, trainings[0].run_description)
    return estimate(space, trainings, made_of)


def _plan(
    space: Workspace, recipe: Recipe, fold: str | None, seed: int | None, start_from: Path | None
) -> tuple[list[Training], str]:
    """The trainings, and what they are in words."""
    if existing := runs.Run.at(space.run):
        space = with_its_records(space, existing)
    if seed is None:
        seed = existing.description.seed if existing else 0
    settings, preset = runs.choose_settings(recipe, PAPER, space.run, start_from)
    settings = fit_to(space, settings)
    folds = space.records.description.fold_names([fold] if fold else [])
    made_of = f"fold {fold}" if fold else counted(len(folds), "fold")
    if settings.training.final_model and not fold:
        folds, made_of = [*folds, FINAL], f"{made_of} and the final model"
    warm = WarmStart.open(start_from, space.records) if start_from else None
    if warm:
        for each in folds:
            warm.refuse_leak(space.records, each)
    trainings = [
        Training(space, settings, each, seed, f"fold-{each}", preset=preset, warm=warm)
        for each in folds
    ]
    return trainings, made_of
