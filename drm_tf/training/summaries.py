"""What TensorBoard shows of each stage, and of a run as a whole.

It sorts groups by name and unfolds the first two, so those are the curves.
"""

import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np
import tensorflow as tf

from drm_tf import config
from drm_tf.data import excerpts
from drm_tf.data.pipeline import Batch
from drm_tf.data.sampling import FRAMES
from drm_tf.evaluation import charts
from drm_tf.models import DualRelationModel
from drm_tf.models.objective import analyze, total_loss
from drm_tf.runs.results import Score
from drm_tf.settings import Stage
from drm_tf.training import pictures
from drm_tf.training.feed import evaluated_versions, maps_feed, plain_feed
from drm_tf.training.job import Job
from drm_tf.training.metrics import Measured

PICTURED_CLIPS = 4
SCALARS_PER_STAGE = 100


class Summaries:
    """Writes nothing except on the chief."""

    def __init__(self, job: Job, name: str, stage: Stage) -> None:
        self.job, self.stage = job, stage
        self.every = max(job.steps(stage) // SCALARS_PER_STAGE, 1)
        self.writer = None
        if not job.workspace.devices.is_chief:
            return
        self.writer = tf.summary.create_file_writer(str(job.curves(name)))
        with self._at(0):
            # Indented, Markdown shows it as it is.
            tf.summary.text("config", textwrap.indent(config.to_gin(job.settings), "    "))
        self.shows_pictures = bool({"attention", "motion"} & set(stage.trains))
        if self.shows_pictures:
            self.batch, model = self._pictured_clips()
            self.explain = tf.function(
                lambda batch: pictures.explain(analyze(model, batch, False, True)),
                autograph=False,
            )

    def step(self, step: int, terms: Mapping[str, float], learning_rate: float) -> None:
        if self.writer is None or step % self.every:
            return
        with self._at(step):
            for name, value in terms.items():
                tf.summary.scalar(f"loss/{name}", value)
            tf.summary.scalar("loss/total", total_loss(terms, self.job.settings, self.stage))
            tf.summary.scalar("work/learning_rate", learning_rate)

    def speed(self, step: int, clips_per_second: float, share_waiting: float) -> None:
        if self.writer is not None:
            with self._at(step):
                tf.summary.scalar("work/clips_per_second", clips_per_second)
                tf.summary.scalar("work/share_waiting_for_input", share_waiting)

    def validation(self, step: int, score: Score, measured: Measured) -> None:
        if self.writer is None:
            return
        with self._at(step):
            tf.summary.scalar(f"validation/{self.stage.metric}", score.value)
            tf.summary.scalar(f"validation/{self.stage.metric}_of_doing_nothing", score.baseline)
            terms: dict[str, float] = {name: measured[name].mean() for name in self.stage.losses}
            tf.summary.scalar("validation/loss", total_loss(terms, self.job.settings, self.stage))
            if "probabilities" in measured:
                tf.summary.image("visuals/confusion_matrix", self._confusion(measured)[None])
            if self.shows_pictures:
                tf.summary.image(
                    "visuals/masks_and_motion",
                    self._figures(),
                    max_outputs=PICTURED_CLIPS,
                    description=pictures.FIGURE_LEGEND,
                )
            self.writer.flush()

    def close(self) -> None:
        if self.writer is not None:
            self.writer.close()

    @contextmanager
    def _at(self, step: int) -> Iterator[None]:
        assert self.writer is not None
        with self.writer.as_default(step):
            yield

    def _pictured_clips(self) -> tuple[Batch, DualRelationModel]:
        job, clips = self.job, self.job.clips.validation
        chosen = clips[:: max(len(clips) // PICTURED_CLIPS, 1)][:PICTURED_CLIPS]
        versions = evaluated_versions(job, chosen)[:PICTURED_CLIPS]
        load = plain_feed if "backbone" in self.stage.trains else partial(maps_feed, motion=True)
        feed, frames = load(job, versions, masks=True), max(self.stage.frames, 2)
        shown = excerpts.in_order(versions, [(FRAMES - frames) // 2])
        return next(iter(feed.batches(shown, len(versions), frames))), job.model_for(feed)

    def _figures(self) -> np.ndarray:
        found = {name: value.numpy() for name, value in self.explain(self.batch).items()}
        clips = range(len(found["frame"]))
        return np.stack([pictures.figure({name: found[name][n] for name in found}) for n in clips])

    def _confusion(self, measured: Measured) -> tf.Tensor:
        classes = self.job.workspace.records.description.classes
        counts = np.zeros((len(classes), len(classes)), int)
        predicted = measured["probabilities"].mean(axis=1).argmax(axis=1)
        np.add.at(counts, (measured["label"][:, 0], predicted), 1)
        return tf.io.decode_png(charts.confusion_chart(counts, classes), 3)
