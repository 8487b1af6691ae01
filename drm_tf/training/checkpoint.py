"""All that a stage needs in order to go on, in one file."""

from dataclasses import dataclass, field
from pathlib import Path

import keras
import msgspec
import numpy as np

from drm_tf.runs import weights
from drm_tf.runs.results import Validation


@dataclass
class Progress:
    """The step, the best score, patience and the learning rate all follow from the history."""

    history: list[Validation] = field(default_factory=list)
    seconds: float = 0.0


@dataclass
class Checkpoint:
    """A stage's state. Randomness depends on the step alone, so it has no state to store."""

    path: Path
    variables: list[keras.Variable]
    optimizer: keras.optimizers.Optimizer
    progress: Progress = field(default_factory=Progress)
    best: weights.Arrays = field(default_factory=dict)

    def save(self) -> None:
        arrays = weights.snapshot(self.variables)
        arrays |= {f"best/{name}": value for name, value in self.best.items()}
        arrays |= {
            f"optimizer/{number}": np.asarray(variable.numpy())
            for number, variable in enumerate(self.optimizer.variables)
        }
        arrays["progress"] = np.frombuffer(msgspec.json.encode(self.progress), np.uint8)
        weights.save(self.path, arrays)

    def restore(self) -> None:
        arrays = weights.load(self.path)
        weights.restore(self.variables, arrays)
        self.best = {each.path: arrays[f"best/{each.path}"] for each in self.variables}
        for number, variable in enumerate(self.optimizer.variables):
            variable.assign(arrays[f"optimizer/{number}"])
        self.progress = msgspec.json.decode(arrays["progress"].tobytes(), type=Progress)
