"""The loop that runs any stage."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

from drm_tf.data.excerpts import seed_for
from drm_tf.data.pipeline import Batch
from drm_tf.errors import UserError
from drm_tf.evaluation.metrics import METRICS
from drm_tf.models.encoders import Tensors
from drm_tf.models.objective import analyze
from drm_tf.progress import progress_bar, say
from drm_tf.runs import weights
from drm_tf.runs.results import Validation
from drm_tf.settings import Stage
from drm_tf.training import checkpoint
from drm_tf.training.checkpoint import Checkpoint, Progress
from drm_tf.training.feed import stage_feeds, training_excerpts
from drm_tf.training.job import Job
from drm_tf.training.steps import Evaluator, Trainer
from drm_tf.training.summaries import Summaries

# The host waits for the losses only this often.
STEPS_PER_READING = 25


class StageLoop:
    """Trains the job's model through one stage, going on from its checkpoint if there is one."""

    def __init__(self, job: Job, name: str, stage: Stage, path: Path) -> None:
        self.job, self.name, self.stage = job, name, stage
        self.title = f"{job.name} {name}"
        self.steps = job.steps(stage)
        self.metric = METRICS[stage.metric]
        training, validation = stage_feeds(job, stage)
        self.trainer = Trainer(job, stage, training)
        self.evaluate = Evaluator(
            job, validation, self._measure, self.trainer.clips_per_pass, stage.frames
        )
        self.state = Checkpoint(path, job.model.named_weights(stage.trains), self.trainer.optimizer)
        self.summaries = Summaries(job, name, stage)

    def run(self) -> Progress:
        """Leaves the model with the weights that validated best, perhaps those it came with."""
        self._clock = time.monotonic()
        if self.state.path.exists():
            self.state.restore()
            say(f"{self.title}: going on from step {self.state.progress.history[-1].step}")
        else:
            self._validate(0, {})
        job, history = self.job, self.state.progress.history
        stream = training_excerpts(job, self.name, self.stage, self.trainer.feed, history[-1].step)
        batches = self.trainer.batches(stream)
        with progress_bar(self.title, self.steps, "step", history[-1].step) as bar:
            for end in checkpoint.validation_steps(self.steps, self.stage.validations):
                if end <= history[-1].step or checkpoint.should_stop(
                    history, job.settings.schedule
                ):
                    continue
                losses: list[dict[str, float]] = []
                for first in range(history[-1].step, end, STEPS_PER_READING):
                    steps = range(first, min(first + STEPS_PER_READING, end))
                    losses += self._read(steps, [self._step(step, batches) for step in steps])
                    bar.update(len(steps))
                self._validate(
                    end, {name: fmean(each[name] for each in losses) for name in self.stage.losses}
                )
                bar.set_postfix({self.stage.metric: history[-1].score.value}, refresh=False)
        weights.restore(self.state.variables, self.state.best)
        self.summaries.close()
        return self.state.progress

    def _learning_rate(self, step: int) -> float:
        history, schedule = self.state.progress.history, self.job.settings.schedule
        return self.stage.learning_rate * checkpoint.rate_factor(
            history, step / self.steps, schedule
        )

    def _step(self, step: int, batches: Iterator[Batch]) -> Tensors:
        seed = seed_for(self.job.seed, self.job.fold, self.name, step)
        gradients, terms = self.trainer.gradients(batches, seed)
        self.trainer.apply(gradients, self._learning_rate(step))
        return terms

    def _read(self, steps: range, pending: list[Tensors]) -> list[dict[str, float]]:
        losses = [{name: float(value) for name, value in terms.items()} for terms in pending]
        for step, terms in zip(steps, losses, strict=True):
            for name, value in terms.items():
                if not np.isfinite(value):
                    raise self._diverged(f"the {name} loss", step)
            self.summaries.step(step + 1, terms, self._learning_rate(step))
        return losses

    def _measure(self, batch: Batch) -> Tensors:
        classifies = self.stage.metric == "accuracy"
        return self.metric.measure(analyze(self.trainer.model, batch, classifies, not classifies))

    def _validate(self, step: int, losses: dict[str, float]) -> None:
        state = self.state
        measured, current = self.evaluate(), weights.snapshot(state.variables)
        for name, values in (measured | current).items():
            if not np.isfinite(values).all():
                raise self._diverged(f"{name}, after training on {' and '.join(losses)},", step)
        score = self.metric.score(measured, self.job.majority)
        state.progress.history.append(Validation(step, score, self._learning_rate(step), losses))
        if checkpoint.staleness(state.progress.history)[-1] == 0:
            state.best = current
        self.summaries.validation(step, score, measured)
        previous, self._clock = self._clock, time.monotonic()
        state.progress.seconds += self._clock - previous
        if self.job.workspace.devices.is_chief:
            state.save()

    def _diverged(self, what: str, step: int) -> UserError:
        return UserError(
            f"{self.title}: {what} is not finite at step {step}. The last good checkpoint is "
            f"kept, in {self.state.path.parent}. Lower {self.name}_stage.learning_rate, or use "
            "training.precision = 'float32', in a new RUN=."
        )
