"""Taking each of a job's trainings from its first weights to a finished fold of its run."""

import errno
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

import tensorflow as tf

from drm_tf import files
from drm_tf.data.description import mark_used
from drm_tf.errors import UserError
from drm_tf.evaluation.hparams import write_hparams
from drm_tf.models.model import MODULES
from drm_tf.progress import say
from drm_tf.runs import run as runs
from drm_tf.runs import weights
from drm_tf.runs.seen import SEEN_FILE, SeenFootage
from drm_tf.training.initial import initial_model
from drm_tf.training.job import TRAINING, Job, Training, Workspace
from drm_tf.training.scoring import draw_clips, fit_familiarity, score_fold
from drm_tf.training.stages import train_stages
from drm_tf.training.workload import Workload
from drm_tf.usage import option


def train_all(space: Workspace, trainings: Sequence[Training], made_of: str) -> None:
    """Says what the job holds, and then does what isn't finished.

    Args:
        made_of: What the trainings are, such as "5 folds".
    """
    workload = Workload(trainings)
    say(workload.describe(made_of))
    space.forecast.left.update(workload.amounts)
    for number, training in enumerate(trainings, 1):
        if training.is_finished:
            continue
        if len(trainings) > 1:
            say(f"Training {number} of {len(trainings)}: {training.name}")
        train_one(training)


def train_one(training: Training) -> None:
    space = training.workspace
    with space.forecast.timing(training.work(TRAINING)):
        job = training.begin(initial_model(training))
        # Only now, so that a run which could not start doesn't fix its settings.
        if space.devices.is_chief:
            runs.start_run(space.run, job.run_description)
        _train_fold(job)
        del job
        gc.collect()  # A model and its graphs refer to each other.


@contextmanager
def working_in(space: Workspace) -> Iterator[None]:
    """Holds the run folder."""
    with files.own_folder(space.run, "run") if space.devices.is_chief else nullcontext():
        say(f"Training on {space.devices}, in {space.run}.")
        mark_used(space.records.folder, space.records.description.fingerprint)
        with explaining_failures():
            yield


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Those of TensorFlow that a user can mend."""
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        if "No space left" in error.message:
            raise OSError(errno.ENOSPC, error.message) from error
        raise UserError(
            "The device ran out of memory. Rerun with fewer clips_per_pass for the unfinished "
            f"stage, as in {option('--gin_param', 'finetune_stage.clips_per_pass=1')}. "
            "Training goes on from its last checkpoint, with the same batch."
        ) from error
    except (tf.errors.NotFoundError, tf.errors.DataLossError) as error:
        raise UserError(
            "The cache or the records were deleted or changed during training. Rerun to go on."
        ) from error


def _train_fold(job: Job) -> None:
    space, stages = job.workspace, train_stages(job)
    if not job.is_rehearsal:
        say(f"{job.name}: scoring and saving the model")
    result = score_fold(job, stages)
    # Every worker takes part, because the clips are spread over them.
    familiarity = None if job.model.head.labels_moments else fit_familiarity(job)
    if not space.devices.is_chief:
        return
    seen = SeenFootage.of(space.records, job.clips.train + job.clips.validation)
    mistakes = draw_clips(job, [each.clip for each in result.confident_mistakes()])
    own = MODULES[1:] if job.settings.freezes_backbone and _stores_backbone(job) else MODULES
    with files.publish(runs.fold_folder(space.run, job.fold)) as folder:
        weights.save(folder / runs.MODEL_FILE, weights.snapshot(job.model.named_weights(own)))
        files.write_json(folder / runs.RESULT_FILE, result)
        files.write_json(folder / SEEN_FILE, seen | job.warm.seen if job.warm else seen)
        if familiarity:
            familiarity.save(folder)
        for rank, picture in enumerate(mistakes):
            runs.mistake_picture(folder, rank).write_bytes(picture)
    if result.predictions:
        write_hparams(runs.Run(space.run))


def _stores_backbone(job: Job) -> bool:
    """Writes the run's one copy. A local file of weights may have changed since an earlier fold."""
    path, digest = job.workspace.run / runs.BACKBONE_FILE, job.backbone.digest
    # The tables have dozens of runs, which share one file where the disk has hard links.
    for other in job.workspace.home.glob(f"{runs.ROW_RUNS}/*/*/{runs.BACKBONE_FILE}"):
        with suppress(OSError):
            if (
                job.workspace.parent
                and not path.exists()
                and weights.stored_digest(other) == digest
            ):
                path.hardlink_to(other)
    if not path.exists():
        weights.save(path, weights.snapshot(job.model.named_weights(["backbone"])), digest)
    return weights.stored_digest(path) == digest
