"""A fold's stages in turn. A finished stage is stored under a key, and never trained twice."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from keras import ops

from drm_tf import files
from drm_tf.errors import UserError
from drm_tf.evaluation.metrics import METRICS
from drm_tf.layers.maps import Tensor
from drm_tf.models.extractor import Intermediates
from drm_tf.models.model import MODULES, Model
from drm_tf.runs import weights
from drm_tf.runs.results import StageResult
from drm_tf.settings import Settings, Stage
from drm_tf.training.job import Job
from drm_tf.training.loop import StageLoop
from drm_tf.training.progress import say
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
        read = [getattr(settings, section) for section in (*modules, *stage.losses)]
        key = keys[name] = files.fingerprint(key, name, replace(stage, clips_per_pass=1), read)
    return keys


def train_stages(job: Job, started_from: str | None = None) -> tuple[StageResult, ...]:
    """Takes the job's model from its initial weights to its trained ones."""
    model, space = job.model, job.workspace
    if not job.clips.validation:
        raise UserError(f"Fold {job.fold} has no validation clips. It needs more clips.")
    backbone = weights.digest(model.variables(["backbone"]))
    origin = (space.records.description.fingerprint, job.fold, job.seed, backbone, started_from)
    stages, results = model.settings.stages, []
    first_with_head = next(name for name, stage in stages.items() if "head" in stage.trains)
    for name, key in stage_keys(model.settings, *origin).items():
        folder = space.run / "stages" / f"{name}-{key}"
        if (folder / "result.json").exists():
            trained = weights.load(folder / "weights.safetensors")
            weights.restore(model.variables(stages[name].trains), trained)
            results.append(files.read_json(folder / "result.json", StageResult))
            continue
        if name == first_with_head:
            calibrate_head(job)
        results.append(_train_stage(job, name, stages[name], key, folder))
        say(verdict(job.name, results[-1]))
    return tuple(results)


def calibrate_head(job: Job) -> None:
    """Sets the head's input statistics from training clips, as the extractor now sees them."""

    def moments(model: Model, found: Intermediates) -> dict[str, Tensor]:
        parts = {name: ops.cast(found[name], "float32") for name in model.head.sizes}
        return {
            name: ops.stack([ops.mean(part, 1), ops.var(part, 1)], 1)
            for name, part in parts.items()
        }

    clips = job.clips.train
    takes = job.takes.evaluation(clips[:: -(-len(clips) // CALIBRATION_CLIPS)])
    feed = job.feed(takes, trained=["head"], reads_pictures=False)
    for name, values in Evaluator(feed, moments, takes, job.workspace.devices)().items():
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
        "records with `make inspect` and at the curves with `make tensorboard`. ***"
    )


def _train_stage(job: Job, name: str, stage: Stage, key: str, folder: Path) -> StageResult:
    checkpoint = folder / "checkpoint.safetensors"
    progress = StageLoop(job, name, stage, checkpoint).run()
    result = StageResult(name, key, stage.metric, tuple(progress.history), progress.seconds)
    if job.workspace.devices.is_chief:
        trained = weights.snapshot(job.model.variables(stage.trains))
        weights.save(folder / "weights.safetensors", trained)
        files.write_json(folder / "result.json", result)
        checkpoint.unlink()
    return result
