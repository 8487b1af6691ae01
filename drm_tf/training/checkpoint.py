"""All that a stage needs in order to go on, and the schedule that follows from its history."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import keras
import msgspec
import numpy as np

from drm_tf.errors import UserError
from drm_tf.runs import weights
from drm_tf.runs.results import Validation
from drm_tf.settings import ScheduleSettings

REMEDY = "Delete it and rerun: its stage then starts again, and the earlier ones are kept."


@dataclass
class Progress:
    """The step, the best score, patience and the learning rate all follow from the history."""

    history: list[Validation] = field(default_factory=list)
    seconds: float = 0.0


@dataclass
class Checkpoint:
    """A stage's state, in one file. Randomness depends on the step alone, so none is stored."""

    path: Path
    variables: weights.Variables
    optimizer: keras.optimizers.Optimizer
    progress: Progress = field(default_factory=Progress)
    best: weights.Arrays = field(default_factory=dict)

    def save(self) -> None:
        arrays = weights.snapshot(self.variables)
        arrays |= {f"best/{name}": value for name, value in self.best.items()}
        arrays |= {name: np.asarray(each.numpy()) for name, each in self._slots().items()}
        arrays["progress"] = np.frombuffer(msgspec.json.encode(self.progress), np.uint8)
        weights.save(self.path, arrays)

    def restore(self) -> None:
        arrays = weights.load(self.path, REMEDY)
        try:
            weights.restore({**self.variables, **self._slots()}, arrays)
            self.best = {name: arrays[f"best/{name}"] for name in self.variables}
            self.progress = msgspec.json.decode(arrays["progress"].tobytes(), type=Progress)
        except (UserError, KeyError, ValueError) as error:
            raise UserError(f"{self.path} is damaged. {REMEDY}") from error

    def _slots(self) -> weights.Variables:
        return {f"optimizer/{n}": variable for n, variable in enumerate(self.optimizer.variables)}


def validation_steps(steps: int, validations: int) -> list[int]:
    """Evenly spaced, from before the first step to after the last."""
    return sorted({round(steps * n / validations) for n in range(validations + 1)})


def staleness(history: Sequence[Validation]) -> list[int]:
    """For each validation, how many in a row have passed without a new best."""
    counts: list[int] = []
    best = None
    for point in history:
        if best is None or point.merit > best:
            best = point.merit
            counts.append(0)
        else:
            counts.append(counts[-1] + 1)
    return counts


def should_stop(history: Sequence[Validation], schedule: ScheduleSettings) -> bool:
    return bool(history) and staleness(history)[-1] >= schedule.stop_patience


def rate_factor(history: Sequence[Validation], done: float, schedule: ScheduleSettings) -> float:
    """What the stage's learning rate is multiplied by, once a share `done` of its steps is over."""
    plateaus = sum(
        stale > 0 and stale % schedule.plateau_patience == 0 for stale in staleness(history)
    )
    decay = (1 + math.cos(math.pi * done)) / 2 if schedule.cosine_decay else 1.0
    return decay * schedule.plateau_factor**plateaus
