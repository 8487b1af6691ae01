"""How two people move: gestures of single joints, added to a sway that never stops."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np


class Person(IntEnum):
    WEARER = 0
    PARTNER = 1


class Joint(IntEnum):
    """Left and right are the person's own. Angles are in radians."""

    TURN = 0  # Pixels that the gaze moves to the right.
    NOD = 1  # Pixels that the gaze moves down.
    TILT = 2  # Toward the right shoulder.
    LEFT_SHOULDER = 3  # Outward and up.
    RIGHT_SHOULDER = 4
    LEFT_ELBOW = 5
    RIGHT_ELBOW = 6


# The amplitude of each of a joint's two slow waves, in the order of `Joint`.
SWAY = np.array([3.5, 3.5, 0.008, 0.03, 0.03, 0.04, 0.04])
SWAY_PERIODS = (1.6, 2.8)


@dataclass(frozen=True)
class Gesture:
    """One joint leaves its rest and comes back to it. Times are in seconds.

    Attributes:
        ease: How long it takes to reach `amount`, and to return.
        period: If given, the joint swings between plus and minus `amount`.
    """

    person: Person
    joint: Joint
    amount: float
    start: float
    end: float
    ease: float
    period: float | None = None

    def at(self, times: np.ndarray) -> np.ndarray:
        progress = np.clip(np.minimum(times - self.start, self.end - times) / self.ease, 0, 1)
        held = self.amount * np.sin(progress * np.pi / 2) ** 2
        if self.period is None:
            return held
        return held * np.sin(2 * np.pi * (times - self.start) / self.period)


def perform(
    gestures: Iterable[Gesture], times: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Both people's postures at these times, `[time, person, joint]`."""
    waves = (2, len(Person), len(Joint))
    periods, phases = random.uniform(*SWAY_PERIODS, waves), random.random(waves)
    postures = SWAY * np.sin(2 * np.pi * (times[:, None, None, None] / periods + phases)).sum(1)
    for gesture in gestures:
        postures[:, gesture.person, gesture.joint] += gesture.at(times)
    return postures
