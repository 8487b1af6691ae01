"""The interaction stage of a mixed head: plan, train each member without its part, and mix."""

import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import tensorflow as tf
from scipy.special import softmax

from drm_tf.data import excerpts
from drm_tf.data.augmentation import Distortion
from drm_tf.data.pipeline import FeatureFeed
from drm_tf.errors import UserError
from drm_tf.evaluation.decoding import choose_decoding
from drm_tf.evaluation.metrics import accuracy
from drm_tf.models import DualRelationModel
from drm_tf.models.mixed_head import MemberHead, MixedHead
from drm_tf.progress import progress_bar, say
from drm_tf.runs.results import Validation
from drm_tf.settings import Stage
from drm_tf.training.checkpoint import Progress, rate_factor
from drm_tf.training.descent import Descent
from drm_tf.training.feed import evaluated_versions, feature_feed
from drm_tf.training.head_fit import CHUNK_CLIPS, TrainingClips, fit_head, plan_head
from drm_tf.training.job import Job
from drm_tf.training.recordings import balanced_rows, held_out_groups, labelled_stretches, rarity
from drm_tf.training.ridge import split_parts
from drm_tf.training.steps import Trainer
from drm_tf.training.summaries import Summaries
from drm_tf.usage import option

MIRROR = Distortion(flip=True)
# Neighbouring moments share most of their window.
MOMENTS_PER_CLIP = 20.0


def fit_mixed_head(job: Job, name: str, stage: Stage) -> Progress:
    """Its validation score is that of every training clip, from the fits that held it out."""
    began, flip = time.monotonic(), job.settings.augmentation.flip
    plain = evaluated_versions(job, job.learned_from)
    mirrors = [] if flip is False else [each._replace(distortion=MIRROR) for each in plain]
    feed = feature_feed(job, plain + mirrors)
    clips, head = _training_clips(job, feed, len(plain)), job.model.head
    assert isinstance(head, MixedHead)
    plan = plan_head(head, clips)
    plan = replace(plan, mirror=plan.mirror or bool(flip))

    summaries = Summaries(job, name, stage)
    members = _MemberTraining(job, name, stage, feed, summaries)
    # The moments of a piece go together.
    starts = feed.labels.shape[1]
    middles = slice(starts // 2, None, starts)
    parts = split_parts(clips.labels[middles], clips.groups[middles], len(head.members) or 1)
    member_logits = np.zeros((len(clips.labels), head.classes))
    for number, member in enumerate(head.members):
        rows = np.flatnonzero(parts != number)
        members.train(member, np.r_[rows, rows + len(plain)] if plan.mirror else rows)
        held_out = np.flatnonzero(np.repeat(parts, starts) == number)
        member_logits[held_out] = members.logits(clips, held_out)
    fit = fit_head(head, clips, plan, member_logits)

    weights = ", ".join(f"{block} {weight:.2g}" for block, weight in plan.block_weights.items())
    chosen = (
        f"flips {'on' if plan.mirror else 'off'}; linear path x{fit.linear_scale:.1f}, LSTMs "
        f"x{fit.member_scale:.2f}; blocks: {weights}"
    )
    say(f"{job.name} {name}: {chosen}")
    summaries.note("chosen", chosen)
    history, steps = [], max(len(members.losses), 1)
    for step, logits in ((0, np.zeros_like(member_logits)), (steps, fit.held_out_logits)):
        measured = {"probabilities": softmax(logits, 1)[:, None], "label": clips.labels[:, None]}
        score = accuracy(measured, job.majority)
        loss = {"classification": -score.merit[1]}
        # The fit is always kept: an unfitted head is no alternative.
        history.append(Validation(step, replace(score, merit=(step,)), 0.0, loss if step else {}))
        summaries.validation(
            step, score, (measured if step else {}) | {name: np.array(loss[name]) for name in loss}
        )
    summaries.close()
    decoding = None
    if feed.by_moment:
        records = job.workspace.records
        pieces, found = (
            [records.clips[each.clip] for each in plain],
            softmax(fit.held_out_logits, 1),
        )
        decoding = choose_decoding(labelled_stretches(records.description, pieces, found, cut=True))
    return Progress(history, time.monotonic() - began, decoding)


def _training_clips(job: Job, feed: FeatureFeed, count: int) -> TrainingClips:
    """The feed holds `count` plain versions, and then perhaps their mirrors."""

    labels, entries = (
        feed.labels[:count],
        [job.workspace.records.clips[each.clip] for each in feed.versions[:count]],
    )
    starts, weights = labels.shape[1], np.array(job.class_weights)
    groups = held_out_groups(entries) if feed.by_moment else [entry.group for entry in entries]

    def read(numbers: np.ndarray) -> Mapping[str, np.ndarray]:
        inputs = job.model.head_inputs(feed.read(*np.divmod(numbers, starts))["views"])
        return {name: tf.cast(values, tf.float32).numpy() for name, values in inputs.items()}

    if feed.by_moment and not job.settings.classification.balance_classes:
        weights = rarity(labels, len(weights))
    return TrainingClips(
        read,
        labels.ravel(),
        np.repeat(groups, starts).tolist(),
        (lambda numbers: read(numbers + labels.size)) if len(feed.versions) > count else None,
        weights,
        MOMENTS_PER_CLIP if feed.by_moment else 1.0,
    )


class _MemberTraining:
    """Trains the members in turn in one stand-in, so that its step is traced once."""

    def __init__(
        self, job: Job, name: str, stage: Stage, feed: FeatureFeed, summaries: Summaries
    ) -> None:
        with job.workspace.devices.strategy.scope():
            self.head = job.model.head.new_member("head")
            self.head.build()
        model = DualRelationModel(job.model.backbone, job.model.encoder, self.head)
        self.job, self.name, self.stage = job, name, stage
        self.feed, self.trainer = feed, Trainer(replace(job, model=model), stage, feed)
        self.descent = Descent(self.trainer, summaries)
        self.fresh = [each.numpy() for each in self.trainer.optimizer.variables]
        self.predict = tf.function(self.head, reduce_retracing=True, autograph=False)
        self.losses: list[float] = []

    def train(self, member: MemberHead, rows: np.ndarray) -> None:
        job, stage, trainer = self.job, self.stage, self.trainer
        self.head.set_weights(member.get_weights())
        trainer.optimizer.set_weights(self.fresh)
        steps, seed = (
            job.steps(stage),
            excerpts.seed_for(job.seed, job.fold, member.name),
        )
        feed = self.feed
        rows = balanced_rows(feed.labels, rows) if feed.by_moment else rows
        batches = trainer.batches(
            excerpts.shuffled(feed.versions, feed.labels.shape[1], seed, rows=rows)
        )
        plan = (
            (
                excerpts.seed_for(seed, step),
                stage.learning_rate * rate_factor([], step / steps, job.settings.schedule),
            )
            for step in range(steps)
        )
        with progress_bar(f"{job.name} {self.name}", steps, "step") as bar:
            for terms in self.descent.run(batches, plan, len(self.losses)):
                self.losses.append(terms["classification"])
                bar.update()
        if not np.isfinite(self.losses).all():
            raise UserError(
                f"{job.name} {self.name}: the classification loss is not finite. Lower "
                f"{self.name}_stage.learning_rate, in a new {option('--run')}."
            )
        member.set_weights(self.head.get_weights())

    def logits(self, clips: TrainingClips, rows: np.ndarray) -> np.ndarray:
        """Of the member that was trained last."""
        chunks = (rows[first : first + CHUNK_CLIPS] for first in range(0, len(rows), CHUNK_CLIPS))
        found = [self.predict(dict(clips.features(chunk))) for chunk in chunks]
        return np.concatenate(found) if found else np.zeros((0, self.head.classes))
