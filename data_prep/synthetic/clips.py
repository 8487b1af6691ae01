"""Writing the clips: every class, for each take of each subject."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from tqdm import tqdm

from data_prep.synthetic.actions import ACTIONS, CLASSES, CLIP_SECONDS
from data_prep.synthetic.filming import FRAME_RATE, View, write_footage
from data_prep.synthetic.movement import Person, perform
from drm_tf import files

DEFAULT_SUBJECTS, DEFAULT_TAKES = 16, 3
# Raise this when the pictures change, so that clips written earlier are not reused.
VERSION = 1


@dataclass(frozen=True)
class GeneratedClip:
    """One clip's files.

    Attributes:
        second_video: The partner's view of the same moments.
        truth: An `.npz` of `masks`, bool `[frames, 160, 320]`, and `camera_poses`, float32
            `[frames, 2, 3]`: affine maps from each frame's (x, y) pixels to the fixed scene.
    """

    id: str
    label: str
    subject: str
    video: Path
    second_video: Path | None
    truth: Path


def generate(
    folder: Path, subjects: int, takes: int, seed: int, second_view: bool
) -> list[GeneratedClip]:
    """Writes the clips that `folder` still lacks for this seed, and lists them all."""
    jobs = list(product(range(1, subjects + 1), range(1, takes + 1)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        written = pool.map(lambda job: _write_take(folder, seed, second_view, *job), jobs)
        progress = tqdm(written, "Generating clips", len(jobs), unit="take", disable=None)
        return [clip for clips in progress for clip in clips]


def _write_take(
    folder: Path, seed: int, second_view: bool, subject: int, take: int
) -> list[GeneratedClip]:
    view = cache(lambda viewer: View.draw(viewer, seed, subject, take))
    recipe = files.fingerprint(VERSION, seed, second_view)
    times = np.arange(CLIP_SECONDS * FRAME_RATE) / FRAME_RATE
    clips = [_name_clip(folder, label, subject, take, second_view) for label in CLASSES]
    for number, clip in enumerate(clips):
        if _is_written(clip, recipe):
            continue
        random = np.random.default_rng([seed, subject, take, len(Person) + number])
        postures = perform(ACTIONS[clip.label](random), times, random)
        # The truth vouches for the videos, so it goes first and comes back last.
        clip.truth.unlink(missing_ok=True)
        write_footage(clip.video, map(view(Person.WEARER).frame, postures))
        if clip.second_video:
            write_footage(clip.second_video, map(view(Person.PARTNER).frame, postures))
        _write_truth(clip.truth, view(Person.WEARER), postures, recipe)
    return clips


def _name_clip(
    folder: Path, label: str, subject: int, take: int, second_view: bool
) -> GeneratedClip:
    subject_name = f"s{subject:02}"
    name = f"{label}/{subject_name}_{take}"
    return GeneratedClip(
        id=name,
        label=label,
        subject=subject_name,
        video=folder / f"{name}.mp4",
        second_video=folder / f"{name}_second.mp4" if second_view else None,
        truth=folder / f"{name}.npz",
    )


def _is_written(clip: GeneratedClip, recipe: str) -> bool:
    if not all(path.is_file() for path in (clip.video, clip.second_video, clip.truth) if path):
        return False
    with np.load(clip.truth) as truth:
        return truth["recipe"].item() == recipe


def _write_truth(target: Path, view: View, postures: np.ndarray, recipe: str) -> None:
    with files.publish(target) as scratch:
        np.savez_compressed(
            scratch,
            masks=[view.mask(moment) for moment in postures],
            camera_poses=[view.camera_pose(moment) for moment in postures],
            recipe=recipe,
        )
