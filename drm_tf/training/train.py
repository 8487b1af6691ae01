"""`drm train`: every stage of every fold, in a run folder that can be resumed."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import tensorflow as tf

from drm_tf import config, files
from drm_tf.config import Recipe
from drm_tf.data.description import FINAL, mark_used
from drm_tf.data.excerpts import seed_for
from drm_tf.errors import UserError
from drm_tf.models import DualRelationModel
from drm_tf.models.building import build_model
from drm_tf.models.model import MODULES
from drm_tf.progress import say
from drm_tf.runs import run as runs
from drm_tf.runs import weights
from drm_tf.runs.results import FoldResult
from drm_tf.runs.seen import SEEN_FILE, SeenFootage
from drm_tf.settings import Settings
from drm_tf.training.job import FrozenBackbone, Job, Workspace
from drm_tf.training.scoring import draw_clips, fit_familiarity, score_fold
from drm_tf.training.stages import train_stages
from drm_tf.training.starting import fit_to, refuse_other_run, with_its_records
from drm_tf.training.warm_start import WarmStart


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
    if existing := runs.Run.at(space.run):
        space = with_its_records(space, existing)
    if seed is None:
        seed = existing.description.seed if existing else 0
    settings, preset = runs.choose_settings(
        recipe, space.records.description, space.run, start_from
    )
    settings, description = fit_to(space, settings), space.records.description
    folds = choose_folds(space, [fold] if fold else [])
    if settings.training.final_model and not fold:
        folds.append(FINAL)
    warm = WarmStart.open(start_from, space.records) if start_from else None
    if warm:
        for each in folds:
            warm.refuse_leak(space.records, each)
    wanted = runs.describe_run(settings, preset, seed, description, warm.digest if warm else None)
    results = []
    with working_in(space):
        refuse_other_run(space, wanted)
        for each in folds:
            finished = runs.fold_folder(space.run, each) / runs.RESULT_FILE
            if finished.exists():
                say(f"Fold {each} is already finished.")
                results.append(files.read_json(finished, FoldResult))
                continue
            model = initial_model(space, settings, each, seed, warm)
            # Only now, so that a run which could not start doesn't fix its settings.
            if space.devices.is_chief and not (space.run / runs.RUN_FILE).exists():
                files.write_bytes(space.run / "config.gin", config.to_gin(settings).encode())
                files.write_json(space.run / runs.RUN_FILE, wanted)
            results.append(
                _train_fold(Job(space, settings, model, each, seed, f"fold-{each}"), warm)
            )
    return results


def choose_folds(space: Workspace, asked: list[str]) -> list[str]:
    description = space.records.description
    for fold in asked:
        description.fold(fold)
    return asked or [str(number + 1) for number in range(len(description.folds))]


def initial_model(
    space: Workspace, settings: Settings, fold: str, seed: int, warm: WarmStart | None = None
) -> DualRelationModel:
    """A backbone that no stage trains is made once, and shared by all folds."""
    classes = space.records.description.classes
    made_from = (
        settings.backbone,
        settings.input,
        settings.training.precision,
        warm and warm.digest,
    )
    key = files.fingerprint(made_from)
    shared = space.backbones.get(key) if settings.freezes_backbone else None
    with space.devices.strategy.scope():
        model = build_model(
            settings,
            len(classes),
            seed_for(seed, fold),
            shared.layer if shared else None,
            space.records.description.step is not None,
        )
    if warm:
        warm.load_into(model, classes)
    elif not shared:
        model.backbone.load_pretrained(settings.backbone.weights)
    if settings.freezes_backbone:
        space.backbones[key] = shared or FrozenBackbone(model.backbone, settings)
    return model


@contextmanager
def working_in(space: Workspace) -> Iterator[None]:
    """Holds the run folder, and explains the failures of TensorFlow that a user can mend."""
    with files.own_folder(space.run, "run") if space.devices.is_chief else nullcontext():
        say(f"Training on {space.devices}, in {space.run}.")
        mark_used(space.records.folder, space.records.description.fingerprint)
        try:
            yield
        except tf.errors.ResourceExhaustedError as error:
            if "No space left" in error.message:
                raise OSError(errno.ENOSPC, error.message) from error
            raise UserError(
                "The device ran out of memory. Rerun with fewer clips_per_pass for the unfinished "
                "stage, as in GIN='finetune_stage.clips_per_pass=1'. Training goes on from its "
                "last checkpoint, with the same batch."
            ) from error
        except (tf.errors.NotFoundError, tf.errors.DataLossError) as error:
            raise UserError(
                "The cache or the records were deleted or changed during training. Rerun to go on."
            ) from error


def _train_fold(job: Job, warm: WarmStart | None) -> FoldResult:
    stages = train_stages(job, warm.digest if warm else None)
    say(f"{job.name}: scoring and saving the model")
    result = score_fold(job, stages, with_measures=True)
    # Every worker takes part, because the clips are spread over them.
    familiarity = None if job.model.head.labels_moments else fit_familiarity(job)
    if job.workspace.devices.is_chief:
        seen = SeenFootage.of(job.workspace.records, job.clips.train + job.clips.validation)
        mistakes = draw_clips(job, [each.clip for each in result.confident_mistakes()])
        shared = job.settings.freezes_backbone and _stores_backbone(job)
        own = MODULES[1:] if shared else MODULES
        with files.publish(runs.fold_folder(job.workspace.run, job.fold)) as folder:
            weights.save(folder / runs.MODEL_FILE, weights.snapshot(job.model.named_weights(own)))
            files.write_json(folder / runs.RESULT_FILE, result)
            files.write_json(folder / SEEN_FILE, seen | warm.seen if warm else seen)
            if familiarity:
                familiarity.save(folder)
            for rank, picture in enumerate(mistakes):
                runs.mistake_picture(folder, rank).write_bytes(picture)
    return result


def _stores_backbone(job: Job) -> bool:
    """Writes the run's one copy. A local file of weights may have changed since an earlier fold."""
    path = job.workspace.run / runs.BACKBONE_FILE
    if not path.exists():
        weights.save(
            path, weights.snapshot(job.model.named_weights(["backbone"])), job.backbone.digest
        )
    return weights.stored_digest(path) == job.backbone.digest
