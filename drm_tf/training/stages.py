"""A fold's stages in turn. A finished stage is stored under a key, and never trained twice."""

import numpy as np
from keras import ops

from drm_tf.data.pipeline import Batch
from drm_tf.errors import UserError
from drm_tf.models.encoders import Tensors
from drm_tf.progress import say
from drm_tf.runs.results import StageResult
from drm_tf.training import stored_stages
from drm_tf.training.feed import classifying_feed
from drm_tf.training.job import LOOK, STAGE, Job
from drm_tf.training.keys import stage_keys
from drm_tf.training.loop import StageLoop
from drm_tf.training.metrics import METRICS
from drm_tf.training.steps import Evaluator
from drm_tf.usage import command

CALIBRATION_CLIPS = 256
CHECKPOINT_FILE = "checkpoint.safetensors"


def train_stages(job: Job) -> tuple[StageResult, ...]:
    """Takes the job's model from its initial weights to its trained ones."""
    if not job.clips.validation:
        raise UserError(f"Fold {job.fold} has no validation clips. It needs more clips.")
    keys = stage_keys(job.settings, *job.origin(job.backbone.digest))
    return tuple(
        stored_stages.restore(job, name, key) or _train_stage(job, name, key)
        for name, key in keys.items()
    )


def _train_stage(job: Job, name: str, key: str) -> StageResult:
    stage = job.settings.stages[name]
    checkpoint = stored_stages.folder_of(job, name, key) / CHECKPOINT_FILE
    with job.workspace.forecast.timing(job.work(STAGE, name)):
        if name == job.first_head_stage:
            calibrate_head(job)
        progress = StageLoop(job, name, stage, checkpoint).run()
        result = StageResult(name, key, stage.metric, tuple(progress.history), progress.seconds)
        if job.workspace.devices.is_chief:
            stored_stages.store(job, result)
            checkpoint.unlink(missing_ok=True)
    if not job.is_rehearsal:
        say(verdict(job.name, result))
    return result


def calibrate_head(job: Job) -> None:
    """Sets the head's input statistics from training clips, as the extractor now sees them."""

    def moments(batch: Batch) -> Tensors:
        inputs = job.model.head_inputs([job.model.encode(view) for view in batch["views"]])
        return {
            name: ops.stack(ops.moments(ops.cast(values, "float32"), axes=[1]), 1)
            for name, values in inputs.items()
        }

    clips = job.sample(job.clips.train, CALIBRATION_CLIPS)
    feed = classifying_feed(job, clips)
    for name, values in Evaluator(job, feed, moments, work=job.work(LOOK))().items():
        means, variances = np.moveaxis(values.reshape(-1, 2, values.shape[-1]), 1, 0)
        job.model.head.standardizers[name].calibrate(
            means.mean(0), variances.mean(0) + means.var(0)
        )


def verdict(job_name: str, result: StageResult) -> str:
    """The stage's best validation score, beside that of doing nothing."""
    best, nothing = result.best, METRICS[result.metric].doing_nothing
    line = (
        f"{job_name} {result.name}: validation {result.metric.replace('_', ' ')} "
        f"{best.score.value:.3f} at step {best.step} of {result.history[-1].step}, against "
        f"{best.score.baseline:.3f} for {nothing} ({result.seconds:.0f} s)"
    )
    if best.score.beats_baseline:
        return line
    return (
        f"{line}\n*** WARNING: the {result.name} stage is NO BETTER than {nothing}. Look at the "
        f"records with {command('inspect')} and at the curves with {command('tensorboard')}. ***"
    )
