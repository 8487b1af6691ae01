"""Long recordings, for checking timelines: actions with idle stretches between them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from data_prep.synthetic.actions import ACTIONS, BACKGROUND, CLASSES, CLIP_SECONDS
from data_prep.synthetic.filming import FRAME_RATE, View, write_footage
from data_prep.synthetic.movement import Gesture, Person, perform
from drm_tf import files
from drm_tf.data.recordings import LabelledSpan

IDLE_SECONDS = (3.0, 8.0)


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


def write_recording(
    target: Path, subject: int, seed: int = 0, rounds: int = 1
) -> list[LabelledSpan]:
    """Films a subject, counted from 1, who does every action `rounds` times in a random order.

    A round lasts about 80 seconds. A span runs from its first gesture to the end of its last.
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
        spans.append(LabelledSpan(float(start), float(end), label))
        clock += CLIP_SECONDS + random.uniform(*IDLE_SECONDS)
    postures = perform(gestures, np.arange(clock * FRAME_RATE) / FRAME_RATE, random)
    view = View.draw(Person.WEARER, seed, subject, take=1)
    write_footage(target, map(view.frame, postures))
    return spans
