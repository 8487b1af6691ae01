"""A fold's stages in turn. A finished stage is stored under a key, and never trained twice."""

from dataclasses import replace

import numpy as np
from keras import ops

from drm_tf import files
from drm_tf.data.pipeline import Batch
from drm_tf.errors import UserError
from drm_tf.evaluation.metrics import METRICS
from drm_tf.models.encoders import Tensors
from drm_tf.models.model import MODULES
from drm_tf.progress import say
from drm_tf.runs import weights
from drm_tf.runs.results import StageResult
from drm_tf.settings import Settings, in_effect
from drm_tf.training.feed import classifying_feed
from drm_tf.training.job import Job
from drm_tf.training.loop import StageLoop
from drm_tf.training.mixing import fit_mixed_head
from drm_tf.training.steps import Evaluator

CALIBRATION_CLIPS = 256


def stage_keys(settings: Settings, *origin: object) -> dict[str, str]:
    """For each stage, a hash of its origin, the stages before, and only the settings it reads.

    Args:
        origin: What identifies the records, the fold, the seed and the initial weights.
    """
    training = settings.training
    key = files.fingerprint(
        origin,
        settings.input,
        settings.augmentation,
        settings.schedule,
        training.cached_clips,
        training.precision,
    )
    keys = {}
    for name, stage in settings.stages.items():
        reached = max(map(MODULES.index, stage.trains))
        modules = MODULES if stage.metric == "accuracy" else MODULES[: reached + 1]
        read = [in_effect(getattr(settings, section)) for section in (*modules, *stage.losses)]
        if training.pooled_versions and stage.trains_head_alone:
            read.append({"pooled_versions": training.pooled_versions})
        key = keys[name] = files.fingerprint(key, name, replace(stage, clips_per_pass=1), read)
    return keys


def train_stages(job: Job, started_from: str | None = None) -> tuple[StageResult, ...]:
    """Takes the job's model from its initial weights to its trained ones."""
    model, space = job.model, job.workspace
    if not job.clips.validation:
        raise UserError(f"Fold {job.fold} has no validation clips. It needs more clips.")
    backbone = job.backbone.digest
    origin = (space.records.description.fingerprint, job.fold, job.seed, backbone, started_from)
    stages, results = job.settings.stages, []
    first_with_head = next(name for name, stage in stages.items() if "head" in stage.trains)
    for name, key in stage_keys(job.settings, *origin).items():
        folder, stage = space.run / "stages" / f"{name}-{key}", stages[name]
        if (folder / "result.json").exists():
            remedy = f"Delete {folder} and rerun, to train that stage again."
            trained = weights.load(folder / "weights.safetensors", remedy)
            weights.restore(model.named_weights(stage.trains), trained)
            results.append(files.read_json(folder / "result.json", StageResult))
            continue
        checkpoint = folder / "checkpoint.safetensors"
        if name == first_with_head and job.settings.head.mixed:
            progress = fit_mixed_head(job, name, stage)
        else:
            if name == first_with_head:
                calibrate_head(job)
            progress = StageLoop(job, name, stage, checkpoint).run()
        results.append(
            StageResult(
                name,
                key,
                stage.metric,
                tuple(progress.history),
                progress.seconds,
                progress.decoding,
            )
        )
        if space.devices.is_chief:
            weights.save(
                folder / "weights.safetensors", weights.snapshot(model.named_weights(stage.trains))
            )
            files.write_json(folder / "result.json", results[-1])
            checkpoint.unlink(missing_ok=True)
        say(verdict(job.name, results[-1], needed=stage.classifies or not job.settings.head.mixed))
    return tuple(results)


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
    for name, values in Evaluator(job, feed, moments)().items():
        means, variances = np.moveaxis(values.reshape(-1, 2, values.shape[-1]), 1, 0)
        job.model.head.standardizers[name].calibrate(
            means.mean(0), variances.mean(0) + means.var(0)
        )


def verdict(job_name: str, result: StageResult, needed: bool = True) -> str:
    """The stage's best validation score, beside that of doing nothing."""
    best, nothing = result.best, METRICS[result.metric].doing_nothing
    line = (
        f"{job_name} {result.name}: validation {result.metric.replace('_', ' ')} "
        f"{best.score.value:.3f} at step {best.step} of {result.history[-1].step}, against "
        f"{best.score.baseline:.3f} for {nothing} ({result.seconds:.0f} s)"
    )
    if best.score.beats_baseline:
        return line
    if not needed:
        return (
            f"{line}\nThe masks are poor on this footage. This model's labels don't rest on them."
        )
    return (
        f"{line}\n*** WARNING: the {result.name} stage is NO BETTER than {nothing}. Look at the "
        "records with `make inspect` and at the curves with `make tensorboard`. ***"
    )
