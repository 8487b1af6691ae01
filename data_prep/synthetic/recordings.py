"""Long recordings, for checking timelines: actions with idle stretches between them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from data_prep.synthetic.actions import ACTIONS, BACKGROUND, CLASSES, CLIP_SECONDS
from data_prep.synthetic.filming import FRAME_RATE, View, write_footage
from data_prep.synthetic.movement import Gesture, Person, perform

IDLE_SECONDS = (3.0, 8.0)


@dataclass(frozen=True)
class TrueSpan:
    """An action, from the second when its first gesture starts until its last one ends."""

    label: str
    start: float
    end: float


def write_recording(target: Path, subject: int, seed: int = 0, rounds: int = 1) -> list[TrueSpan]:
    """Films a subject, counted from 1, who does every action `rounds` times in a random order.

    A round lasts about 80 seconds.
    """
    random = np.random.default_rng([seed, subject, 0, len(Person)])
    labels = [label for label in CLASSES if label != BACKGROUND] * rounds
    random.shuffle(labels)
    gestures: list[Gesture] = []
    spans = []
    clock = random.uniform(*IDLE_SECONDS)
    for label in labels:
        action = [
            replace(gesture, start=clock + gesture.start, end=clock + gesture.end)
            for gesture in ACTIONS[label](random)
        ]
        gestures += action
        start, end = min(part.start for part in action), max(part.end for part in action)
        spans.append(TrueSpan(label, start, end))
        clock += CLIP_SECONDS + random.uniform(*IDLE_SECONDS)
    postures = perform(gestures, np.arange(clock * FRAME_RATE) / FRAME_RATE, random)
    view = View.draw(Person.WEARER, seed, subject, take=1)
    write_footage(target, map(view.frame, postures))
    return spans
