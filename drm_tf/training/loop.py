"""The loop that runs any stage."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from drm_tf.data.pipeline import Batch
from drm_tf.errors import UserError
from drm_tf.evaluation.metrics import METRICS
from drm_tf.runs import weights
from drm_tf.runs.results import Validation
from drm_tf.settings import Stage
from drm_tf.training import schedule
from drm_tf.training.checkpoint import Checkpoint, Progress
from drm_tf.training.job import Job
from drm_tf.training.progress import progress_bar, say
from drm_tf.training.steps import Evaluator, Trainer
from drm_tf.training.summaries import Summaries


class StageLoop:
    """Trains the job's model through one stage, going on from its checkpoint if there is one."""

    def __init__(self, job: Job, name: str, stage: Stage, checkpoint: Path) -> None:
        self.job, self.name, self.stage = job, name, stage
        self.title = f"{job.name} {name}"
        self.devices, self.schedule = job.workspace.devices, job.model.settings.schedule
        self.steps = stage.steps(len(job.clips.train))
        self.metric = METRICS[stage.metric]

        held_out = job.takes.evaluation(job.clips.validation, stage.frames)
        reads_pictures = stage.losses != ("classification",) or stage.metric != "accuracy"
        self.feed = job.feed(
            job.takes.cached(job.clips.train) + held_out, stage.trains, reads_pictures
        )
        self.trainer = Trainer(job.model, stage, self.devices)
        self.evaluate = Evaluator(
            self.feed,
            self.metric.measure,
            held_out,
            self.devices,
            self.trainer.clips_per_pass,
            stage.frames,
        )
        self.state = Checkpoint(
            checkpoint, job.model.variables(stage.trains), self.trainer.optimizer
        )
        self.summaries = Summaries(job, name, stage)

    def run(self) -> Progress:
        """Leaves the model with the weights that validated best, perhaps those it came with."""
        self._clock = time.monotonic()
        if self.state.path.exists():
            self.state.restore()
            say(f"{self.title}: going on from step {self.state.progress.history[-1].step}")
        else:
            self._validate(0, {})
        history = self.state.progress.history
        batches = self._batches(history[-1].step)
        with progress_bar(self.title, self.steps, "step", history[-1].step) as bar:
            for end in schedule.validation_steps(self.steps, self.stage.validations):
                steps = range(history[-1].step, end)
                if not steps or schedule.should_stop(history, self.schedule):
                    continue
                sums: Counter[str] = Counter()
                for step in steps:
                    sums.update(self._step(step, batches))
                    bar.update()
                self._validate(end, {name: total / len(steps) for name, total in sums.items()})
                bar.set_postfix({self.stage.metric: history[-1].score.value}, refresh=False)
        weights.restore(self.state.variables, self.state.best)
        self.summaries.close()
        return self.state.progress

    def _batches(self, step: int) -> Iterator[Batch]:
        job, stage = self.job, self.stage
        seed, skip = f"{job.seed}/{job.fold}/{self.name}", step * stage.batch_size
        classifies = "classification" in stage.losses
        feed = replace(self.feed, class_weights=job.class_weights if classifies else ())
        return self.trainer.batches(
            feed, lambda: job.takes.training(job.clips.train, stage.frames, seed, skip)
        )

    def _learning_rate(self, step: int) -> float:
        factor = schedule.rate_factor(self.state.progress.history, step / self.steps, self.schedule)
        return self.stage.learning_rate * factor

    def _step(self, step: int, batches: Iterator[Batch]) -> dict[str, float]:
        gradients, terms = self.trainer.gradients(batches)
        for name, value in terms.items():
            if not math.isfinite(value):
                raise self._diverged(f"the {name} loss", step)
        rate = self._learning_rate(step)
        self.trainer.apply(gradients, rate)
        self.summaries.step(step + 1, terms, rate)
        return terms

    def _validate(self, step: int, losses: dict[str, float]) -> None:
        state, measured, current = (
            self.state,
            self.evaluate(),
            weights.snapshot(self.state.variables),
        )
        for name, values in (measured | current).items():
            if not np.isfinite(values).all():
                raise self._diverged(f"{name}, after training on {' and '.join(losses)},", step)
        score = self.metric.score(measured, self.job.majority)
        state.progress.history.append(Validation(step, score, self._learning_rate(step), losses))
        if schedule.staleness(state.progress.history)[-1] == 0:
            state.best = current
        self.summaries.validation(step, score, measured)
        previous, self._clock = self._clock, time.monotonic()
        state.progress.seconds += self._clock - previous
        if self.devices.is_chief:
            state.save()

    def _diverged(self, what: str, step: int) -> UserError:
        return UserError(
            f"{self.title}: {what} is not finite at step {step}. The last good checkpoint is "
            f"kept, in {self.state.path.parent}. Lower {self.name}_stage.learning_rate, or use "
            "training.precision = 'float32', in a new RUN=."
        )
