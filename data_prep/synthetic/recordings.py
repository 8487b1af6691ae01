"""Long recordings, for checking timelines: actions with idle stretches between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from data_prep.synthetic.actions import (
    ACTIONS,
    ACTS_BY_TIER,
    BACKGROUND,
    CLASSES,
    CLIP_SECONDS,
    Action,
)
from data_prep.synthetic.filming import FRAME_RATE, View, write_footage
from data_prep.synthetic.movement import Gesture, Person, perform
from drm_tf import files
from drm_tf.data.recordings import LabelledSpan

IDLE_SECONDS = (3.0, 8.0)
# Shorter pauses, so that the two people's acts often meet.
PAIR_IDLE_SECONDS = (1.5, 6.0)
ACTS_EACH = 6


def write_recordings(folder: Path, subjects: Iterable[int], seed: int = 0, rounds: int = 1) -> Path:
    """Films each subject once. Returns the CSV of their labels, to build with `--background`."""
    rows = ["path,label,start,end,subject"]
    for subject in subjects:
        name = f"s{subject:02}"
        spans = write_recording(folder / f"{name}.mp4", subject, seed, rounds)
        rows += [f"{name}.mp4,{s.label},{s.start:.4f},{s.end:.4f},{name}" for s in spans]
    target = folder / "labels.csv"
    files.write_bytes(target, "".join(f"{row}\n" for row in rows).encode())
    return target


def write_pair_recordings(folder: Path, subjects: Iterable[int], seed: int = 0) -> Path:
    """As `write_recordings`, with a tier for each person. Both act when they like, for a minute."""
    rows = ["path,tier,label,start,end,subject"]
    for subject in subjects:
        name, random = f"s{subject:02}", np.random.default_rng([seed, subject, 1, len(Person)])
        gestures: list[Gesture] = []
        seconds = 0.0
        for tier, actions in ACTS_BY_TIER.items():
            labels = random.permutation(np.resize(list(actions), ACTS_EACH)).tolist()
            own, spans, end = _in_turn(labels, actions, PAIR_IDLE_SECONDS, random)
            gestures, seconds = [*gestures, *own], max(seconds, end)
            rows += [f"{name}.mp4,{tier},{s.label},{s.start:.4f},{s.end:.4f},{name}" for s in spans]
        _film(
            folder / f"{name}.mp4",
            gestures,
            seconds,
            View.draw(Person.WEARER, seed, subject, take=1),
            random,
        )
    target = folder / "labels.csv"
    files.write_bytes(target, "".join(f"{row}\n" for row in rows).encode())
    return target


def write_recording(
    target: Path,
    subject: int,
    seed: int = 0,
    rounds: int = 1,
    pauses: tuple[float, float] = IDLE_SECONDS,
) -> list[LabelledSpan]:
    """Films a subject, counted from 1, who does every action `rounds` times in a random order.

    A round lasts about 80 seconds. A span runs from its first gesture to the end of its last.
    """
    random = np.random.default_rng([seed, subject, 0, len(Person)])
    labels = [label for label in CLASSES if label != BACKGROUND] * rounds
    random.shuffle(labels)
    gestures, spans, seconds = _in_turn(labels, ACTIONS, pauses, random)
    _film(target, gestures, seconds, View.draw(Person.WEARER, seed, subject, take=1), random)
    return spans


def _in_turn(
    labels: Sequence[str],
    actions: Mapping[str, Action],
    pauses: tuple[float, float],
    random: np.random.Generator,
) -> tuple[list[Gesture], list[LabelledSpan], float]:
    """The gestures and the spans of one action after another, and when the last pause ends."""
    gestures: list[Gesture] = []
    spans = []
    clock = random.uniform(*pauses)
    for label in labels:
        action = [
            replace(gesture, start=clock + gesture.start, end=clock + gesture.end)
            for gesture in actions[label](random)
        ]
        gestures += action
        start, end = min(part.start for part in action), max(part.end for part in action)
        spans.append(LabelledSpan(float(start), float(end), label))
        clock += CLIP_SECONDS + random.uniform(*pauses)
    return gestures, spans, clock


def _film(
    target: Path, gestures: list[Gesture], seconds: float, view: View, random: np.random.Generator
) -> None:
    postures = perform(gestures, np.arange(seconds * FRAME_RATE) / FRAME_RATE, random)
    write_footage(target, map(view.frame, postures))
