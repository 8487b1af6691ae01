"""Taking steps while the host runs ahead, and reporting their losses and their speed."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice

from drm_tf.data.pipeline import Batch
from drm_tf.training.forecast import Work
from drm_tf.training.steps import Trainer
from drm_tf.training.summaries import Summaries

# The host waits for the losses only this often.
STEPS_PER_READING = 25
# Slow steps are read more often, so that progress still shows.
SECONDS_PER_READING = 10


class Descent:
    def __init__(self, trainer: Trainer, summaries: Summaries, work: Work) -> None:
        self.trainer, self.summaries, self.work = trainer, summaries, work
        self._at_once: int | None = None

    def run(
        self, batches: Iterator[Batch], plan: Iterable[tuple[int, float]], done: int
    ) -> Iterator[dict[str, float]]:
        """Yields each step's loss terms.

        Args:
            plan: Each step's seed and learning rate.
            done: How many steps came before these.
        """
        trainer, plan = self.trainer, iter(plan)
        stage, forecast = trainer.stage, trainer.job.workspace.forecast
        while steps := list(islice(plan, self._at_once or 1)):
            began, waited = time.monotonic(), trainer.seconds_waited
            pending = []
            # The first step is mostly tracing.
            with forecast.timing(self.work if self._at_once else None, len(steps)):
                for seed, rate in steps:
                    gradients, terms = trainer.gradients(batches, seed)
                    trainer.apply(gradients, rate)
                    pending.append(terms)
                losses = [{name: float(value) for name, value in each.items()} for each in pending]
            seconds = time.monotonic() - began
            if self._at_once:
                speed = len(steps) * stage.batch_size / seconds
                share = (trainer.seconds_waited - waited) / seconds
                self.summaries.speed(done + len(steps), speed, share)
            self._at_once = min(
                int(SECONDS_PER_READING * len(steps) / seconds) + 1, STEPS_PER_READING
            )
            for (_, rate), loss in zip(steps, losses, strict=True):
                done += 1
                self.summaries.step(done, loss, rate)
                yield loss
