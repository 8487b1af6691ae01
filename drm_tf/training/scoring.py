"""The one place that reads a fold's test clips, after its last stage has ended."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from drm_tf.data.pipeline import Take
from drm_tf.evaluation import metrics, pictures
from drm_tf.layers.maps import Tensor
from drm_tf.models.extractor import Intermediates
from drm_tf.models.model import Model
from drm_tf.runs.results import FoldResult, Prediction, StageResult
from drm_tf.training.feed import plain_feed
from drm_tf.training.job import Job
from drm_tf.training.steps import Evaluator

STRIP_FRAMES = slice(2, None, 4)


def score_fold(job: Job, stages: tuple[StageResult, ...], with_measures: bool) -> FoldResult:
    """Predicts every test clip and, `with_measures`, scores its masks and motion too."""
    records = job.workspace.records
    seen = sorted(records.clips[clip].digest for clip in job.clips.train + job.clips.validation)
    result = FoldResult(job.fold, len(job.clips.train), job.majority, tuple(seen), stages, (), {})
    if not job.clips.test:
        return result
    with_measures = with_measures and not job.model.is_baseline
    takes = job.takes.evaluation(job.clips.test)
    changed = {module for stage in job.model.settings.stages.values() for module in stage.trains}
    feed = job.feed(takes, trained=changed & {"backbone"}, reads_pictures=with_measures)
    if with_measures and records.description.true_motion:
        feed = replace(feed, entries=(*feed.entries, "camera_poses"))
    measure = _measure_everything if with_measures else metrics.measure_classes
    measured = Evaluator(feed, measure, takes, job.workspace.devices)()
    predictions = tuple(
        Prediction(clip, records.clips[clip].label, tuple(probabilities.mean(axis=0).tolist()))
        for clip, probabilities in zip(job.clips.test, measured["probabilities"], strict=True)
    )
    measures = _summarize(job, measured) if with_measures else {}
    return replace(result, predictions=predictions, measures=measures)


def draw_clips(job: Job, clips: Sequence[str]) -> list[bytes]:
    """For each clip, a JPEG of five of its frames and their learned masks."""
    if not clips or job.model.is_baseline:
        return []
    takes = [Take(clip, job.takes.sampling.evaluated[0]) for clip in clips]
    find_masks = tf.function(lambda x: job.model.analyze({"frames": x}).masks, autograph=False)
    drawn = []
    for batch in plain_feed(job.workspace.records, job.model).load(lambda: iter(takes), 1):
        frames = batch["frames"][:, STRIP_FRAMES]
        strip = pictures.strip(frames.numpy()[0], find_masks(frames).numpy()[0, ..., 0])
        drawn.append(tf.io.encode_jpeg(strip, quality=85).numpy())
    return drawn


def _measure_everything(model: Model, found: Intermediates) -> dict[str, Tensor]:
    measured = {name: value for name, value in found.batch.items() if name == "camera_poses"}
    measured |= metrics.measure_focus(model, found)
    for metric in metrics.METRICS.values():
        measured |= metric.measure(model, found)
    return measured


def _summarize(job: Job, measured: metrics.Measured) -> dict[str, float]:
    reconstruction = metrics.reconstruction_error(measured, job.majority)
    measures = {
        "mask_iou": metrics.mask_iou(measured, job.majority).value,
        "focus": float(measured["focus"].mean()),
        "reconstruction_error": reconstruction.value,
        "reconstruction_error_of_no_motion": reconstruction.baseline,
    }
    if "camera_poses" in measured:
        size = job.model.settings.input
        true = metrics.true_transforms(measured["camera_poses"], size)
        measures["camera_error"] = metrics.camera_error(measured["transforms"], true, size)
        measures["camera_error_of_no_motion"] = metrics.camera_error(np.eye(2, 3), true, size)
    return measures
