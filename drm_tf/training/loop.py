"""The loop that runs any stage."""

import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
from tqdm import tqdm

from drm_tf.data.excerpts import seed_for
from drm_tf.data.pipeline import Batch
from drm_tf.errors import UserError
from drm_tf.models.encoders import Tensors
from drm_tf.models.objective import analyze
from drm_tf.progress import progress_bar, say
from drm_tf.runs import weights
from drm_tf.runs.results import Validation
from drm_tf.settings import Stage
from drm_tf.training import checkpoint
from drm_tf.training.checkpoint import Checkpoint, Progress
from drm_tf.training.descent import Descent
from drm_tf.training.feed import stage_feeds, training_excerpts
from drm_tf.training.forecast import STEP
from drm_tf.training.job import CLIP, VALIDATION, Job
from drm_tf.training.metrics import METRICS
from drm_tf.training.steps import Evaluator, Trainer
from drm_tf.training.summaries import Summaries
from drm_tf.usage import option

# A rehearsal ends a stage once its steps have been timed for this long.
REHEARSAL_SECONDS = 4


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
            job,
            validation,
            self._measure,
            self.trainer.clips_per_pass,
            stage.frames,
            job.work(CLIP, name),
        )
        self.state = Checkpoint(path, job.model.named_weights(stage.trains), self.trainer.optimizer)
        self.summaries = Summaries(job, name, stage)
        self.descent = Descent(self.trainer, self.summaries, job.work(STEP, name))

    def run(self) -> Progress:
        """Leaves the model with the weights that validated best, perhaps those it came with."""
        self._clock = time.monotonic()
        if self.state.path.exists():
            self.state.restore()
            say(f"{self.title}: going on from step {self.state.progress.history[-1].step}")
        else:
            self._validate(0, {})
        job, history, schedule = self.job, self.state.progress.history, self.job.settings.schedule
        stream = training_excerpts(job, self.name, self.stage, self.trainer.feed, history[-1].step)
        batches = self.trainer.batches(stream)
        ends = checkpoint.validation_steps(
            self.steps, 1 if job.is_rehearsal else self.stage.validations
        )
        with progress_bar(self.title, self.steps, "step", history[-1].step) as bar:
            for start, end in pairwise(ends):
                if end <= history[-1].step or checkpoint.should_stop(history, schedule):
                    self._spare(end - start)
                    continue
                losses = self._train(range(history[-1].step, end), batches, bar)
                means: dict[str, float] = {
                    name: fmean(each[name] for each in losses) for name in self.stage.losses
                }
                with job.workspace.forecast.timing(job.work(VALIDATION, self.name)):
                    self._validate(end, means)
                bar.set_postfix({self.stage.metric: history[-1].score.value}, refresh=False)
        weights.restore(self.state.variables, self.state.best)
        self.summaries.close()
        return self.state.progress

    def _spare(self, steps: int) -> None:
        """Takes these steps, and the validation after them, out of the forecast."""
        job = self.job
        for unit, amount in {STEP: steps, VALIDATION: 1, CLIP: len(job.clips.validation)}.items():
            job.workspace.forecast.spare(job.work(unit, self.name), amount)

    def _learning_rate(self, step: int) -> float:
        history, schedule = self.state.progress.history, self.job.settings.schedule
        return self.stage.learning_rate * checkpoint.rate_factor(
            history, step / self.steps, schedule
        )

    def _train(self, steps: range, batches: Iterator[Batch], bar: tqdm) -> list[dict[str, float]]:
        job, losses = self.job, []
        plan = ((seed_for(job.seed, job.fold, self.name, n), self._learning_rate(n)) for n in steps)
        for step, terms in enumerate(self.descent.run(batches, plan, steps.start), steps.start):
            for name, value in terms.items():
                if not np.isfinite(value):
                    raise self._diverged(f"the {name} loss", step)
            losses.append(terms)
            bar.update()
            if (
                job.is_rehearsal
                and job.workspace.forecast.spent[self.descent.work] > REHEARSAL_SECONDS
            ):
                break
        return losses

    def _measure(self, batch: Batch) -> Tensors:
        found = analyze(self.trainer.model, batch, self.stage.classifies, self.stage.explains)
        return self.metric.measure(found) | self.trainer.loss_terms(found)

    def _validate(self, step: int, losses: dict[str, float]) -> None:
        state = self.state
        measured, current = self.evaluate(), weights.snapshot(state.variables)
        for name, values in (measured | current).items():
            if not np.isfinite(values).all():
                raise self._diverged(f"{name}, after training on {' and '.join(losses)},", step)
        score = self.metric.score(measured, self.job.majority)
        is_untrained = step == 0 and self.name == self.job.first_head_stage and not self.job.warm
        point = Validation(step, score, self._learning_rate(step), losses, is_untrained)
        state.progress.history.append(point)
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
            f"training.precision = 'float32', in a new {option('--run')}."
        )
