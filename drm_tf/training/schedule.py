"""When to validate, lower the learning rate and stop."""

import math
from collections.abc import Sequence

from drm_tf.runs.results import Validation
from drm_tf.settings import Schedule


def validation_steps(steps: int, validations: int) -> list[int]:
    """Evenly spaced, from before the first step to after the last."""
    return sorted({round(steps * n / validations) for n in range(validations + 1)})


def staleness(history: Sequence[Validation]) -> list[int]:
    """For each validation, how many in a row have passed without a new best."""
    counts: list[int] = []
    best = None
    for point in history:
        if best is None or point.score.merit > best:
            best = point.score.merit
            counts.append(0)
        else:
            counts.append(counts[-1] + 1)
    return counts


def should_stop(history: Sequence[Validation], schedule: Schedule) -> bool:
    return bool(history) and staleness(history)[-1] >= schedule.stop_patience


def rate_factor(history: Sequence[Validation], done: float, schedule: Schedule) -> float:
    """What the stage's learning rate is multiplied by, once a share `done` of its steps is over."""
    plateaus = sum(
        stale > 0 and stale % schedule.plateau_patience == 0 for stale in staleness(history)
    )
    decay = (1 + math.cos(math.pi * done)) / 2 if schedule.cosine_decay else 1.0
    return decay * schedule.plateau_factor**plateaus
