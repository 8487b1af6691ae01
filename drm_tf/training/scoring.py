"""The one place that reads a fold's test clips, after its last stage has ended."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from drm_tf.data import excerpts
from drm_tf.data.description import ClipEntry
from drm_tf.data.pipeline import Batch, FeatureFeed, Feed
from drm_tf.data.recordings import PIECE_STEPS
from drm_tf.evaluation.decoding_fit import HeldOutTrack, choose_decoding
from drm_tf.evaluation.familiarity import MAX_EXAMPLES, Familiarity
from drm_tf.evaluation.mistakes import strip
from drm_tf.evaluation.stretches import labelled_stretches
from drm_tf.models.encoders import Tensors
from drm_tf.models.objective import analyze
from drm_tf.runs.results import ClipResult, FoldResult, StageResult
from drm_tf.settings import InputSettings
from drm_tf.training import metrics
from drm_tf.training.feed import classifying_feed, evaluated_versions, maps_feed
from drm_tf.training.job import CLIP, LOOK, Job
from drm_tf.training.steps import Evaluator


def score_fold(job: Job, stages: tuple[StageResult, ...]) -> FoldResult:
    """Predicts every test clip and, if the job is `explained`, scores its masks and motion."""
    records = job.workspace.records
    result = FoldResult(job.fold, len(job.clips.train), job.majority, stages, (), {})
    if job.model.head.labels_moments:
        return _score_recordings(job, result)
    if not job.clips.test:
        return result
    explain = job.explained and job.model.explains
    feed: Feed | FeatureFeed
    if explain:
        feed = maps_feed(job, evaluated_versions(job, job.clips.test), masks=True, motion=True)
        if records.description.true_motion:
            feed = replace(feed, decoded=[[*feed.decoded[0], "camera_poses"], *feed.decoded[1:]])
    else:
        feed = classifying_feed(job, job.clips.test)
    model = job.model_for(feed)

    def measure(batch: Batch) -> Tensors:
        found = analyze(model, batch, explain=explain)
        return _measure_everything(found) if explain else metrics.measure_classes(found)

    measured = Evaluator(job, feed, measure, work=job.work(CLIP))()
    predictions = tuple(
        ClipResult(clip, records.clips[clip].label, tuple(probabilities.mean(axis=0).tolist()))
        for clip, probabilities in zip(job.clips.test, measured["probabilities"], strict=True)
    )
    measures = _summarize(job, measured) if explain else {}
    return replace(result, predictions=predictions, measures=measures)


def draw_clips(job: Job, clips: Sequence[str]) -> list[bytes]:
    """For each clip, a JPEG of five of its frames and their learned masks."""
    if not (clips and job.explained and job.model.explains):
        return []
    one_each = {version.clip: version for version in evaluated_versions(job, clips)}
    feed = maps_feed(job, list(one_each.values()), motion=True)
    model = job.model_for(feed)

    @tf.function(autograph=False)
    def find_masks(view: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        found = model.encode(view, explain=True)
        return found["frames"][0], found["masks"][0, ..., 0]

    drawn = []
    for batch in feed.batches(excerpts.in_order(feed.versions), 1):
        frames, masks = find_masks(batch["views"][0])
        drawn.append(strip(frames.numpy(), masks.numpy()))
    return drawn


def fit_familiarity(job: Job) -> Familiarity:
    """From the training side's clips, as the finished encoder sees them."""
    clips, first = (
        job.sample(job.clips.train + job.clips.validation, MAX_EXAMPLES),
        next(iter(job.model.head.sizes)),
    )

    def looks(batch: Batch) -> Tensors:
        return {first: job.model.head_inputs([*map(job.model.encode, batch["views"])])[first]}

    found = Evaluator(job, classifying_feed(job, clips), looks, work=job.work(LOOK))()[first][:, 0]
    return Familiarity.fit(found, [job.workspace.records.clips[clip].group for clip in clips])


def _score_recordings(job: Job, result: FoldResult) -> FoldResult:
    """Chooses the decoding on the training side, and then finds each test stretch's spans."""
    records = job.workspace.records

    def label(clips: Sequence[str]) -> tuple[list[ClipEntry], metrics.Measured]:
        feed = classifying_feed(job, clips)
        measured = Evaluator(
            job, feed, lambda batch: metrics.measure_classes(analyze(job.model, batch))
        )()
        return [records.clips[clip] for clip in clips], measured

    pieces, measured = label(job.clips.validation)
    found = labelled_stretches(records.description, pieces, measured["probabilities"], cut=True)
    decoding = choose_decoding([HeldOutTrack(*each) for each in found])
    if not job.clips.test:
        return replace(result, decoding=decoding)
    pieces, measured = label(job.clips.test)
    found = labelled_stretches(records.description, pieces, measured["probabilities"])
    middles = (
        measured[name][PIECE_STEPS // 2 :: PIECE_STEPS, 0].tolist()
        for name in ("label", "probabilities")
    )
    return replace(
        result,
        predictions=tuple(
            ClipResult(clip, true, tuple(probabilities))
            for clip, true, probabilities in zip(job.clips.test, *middles, strict=True)
        ),
        decoding=decoding,
        timelines=tuple((truth, tuple(track.decode(decoding))) for truth, track in found),
    )


def _measure_everything(found: Tensors) -> Tensors:
    measured = {name: value for name, value in found.items() if name == "camera_poses"}
    measured["size"] = tf.tile(
        [found["masks"].shape[2:4].as_list()], [tf.shape(found["masks"])[0], 1]
    )
    measured |= metrics.measure_focus(found)
    for metric in metrics.METRICS.values():
        measured |= metric.measure(found)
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
        height, width = measured["size"][0, 0]
        size = InputSettings(height, width, optical_flow=False)
        true = metrics.true_transforms(measured["camera_poses"], size)
        measures["camera_error"] = metrics.camera_error(measured["transforms"], true, size)
        measures["camera_error_of_no_motion"] = metrics.camera_error(np.eye(2, 3), true, size)
    return measures
