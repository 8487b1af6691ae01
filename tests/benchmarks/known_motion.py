"""An export's T and D, against motion that is known.

    python -m tests.benchmarks.known_motion --model exports/ut [--records data/records/ut]

The photographs are the samples that scikit-learn and Matplotlib ship, so no model has trained on
them. With records, real people are cut from a fold's test clips, along their reference masks.
"""

import argparse
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image
from sklearn.datasets import load_sample_images

from data_prep.synthetic.actions import ACTIONS, CLIP_SECONDS
from data_prep.synthetic.filming import View
from data_prep.synthetic.movement import Person, perform
from drm_tf.cli import entry
from drm_tf.data.sampling import FRAMES, STORED_WIDTH
from drm_tf.native_output import start_tensorflow

MAX_SHIFT, MAX_DEGREES, MAX_ZOOM = 8, 3, 0.04
PERSON_SHIFT = 3.5
PAIRS = 120
# Motion is measured in pixels of this size, whatever the model's input is.
HEIGHT, WIDTH = 128, 256
# Frames are drawn this much larger.
OVERSAMPLING = 2
# No generated data set has this seed's subjects.
UNSEEN_SEED = 1000
GESTURES = ("wave", "turn_with_point", "partner_first", "wearer_first")
MIN_PERSON_SHARE = 0.05
STILL = np.eye(3)
GRID = np.stack(np.meshgrid(range(WIDTH), range(HEIGHT), 1), axis=-1)[:, :, 0].astype(float)


@dataclass(frozen=True)
class Pair:
    """Two frames, and the truth of Eq. 4 from the second to the first.

    Attributes:
        camera: T, `[3, 3]`.
        scored: bool `[height, width]`, the person's pixels in the second frame.
        local_flow: The true M3 * D at those pixels.
    """

    frames: np.ndarray
    camera: np.ndarray
    scored: np.ndarray
    local_flow: np.ndarray


def scaling(factor):
    """From pixels to those of a picture so many times as large."""
    offset = (factor - 1) / 2
    return np.array([[factor, 0, offset], [0, factor, offset], [0, 0, 1]])


def shifting(offset):
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]])


def film(picture, view):
    """An oversampled frame of an oversampled picture. `view` maps the frame's pixels into it."""
    enlarged = scaling(OVERSAMPLING) @ view @ scaling(1 / OVERSAMPLING)
    size, flags = (OVERSAMPLING * WIDTH, OVERSAMPLING * HEIGHT), cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, enlarged[:2], size, flags=cv2.INTER_LINEAR | flags)


def photographs():
    with get_sample_data("grace_hopper.jpg") as file:
        pictures = [*load_sample_images().images, np.asarray(Image.open(file))]
    return [cv2.resize(each, (OVERSAMPLING * 320, OVERSAMPLING * 220)) for each in pictures]


def over_photograph(photograph, person, camera_moves, random):
    """A pair in which the camera, a person (RGB and a mask, or None) or both have moved."""
    camera = STILL.copy()
    if camera_moves:
        degrees, zoom = random.uniform(-1, 1, 2) * (MAX_DEGREES, MAX_ZOOM)
        centre = ((WIDTH - 1) / 2, (HEIGHT - 1) / 2)
        camera[:2] = cv2.getRotationMatrix2D(centre, degrees, 1 + zoom)
        camera[:2, 2] += random.uniform(-MAX_SHIFT, MAX_SHIFT, 2)
    origin = shifting(random.uniform((20, 20), (300 - WIDTH, 200 - HEIGHT)))
    frames = np.stack([film(photograph, origin @ view) for view in (STILL, camera)])
    if person is None:
        return Pair(frames, camera, np.zeros((HEIGHT, WIDTH), bool), np.zeros((0, 2)))

    angle = random.uniform(0, 2 * np.pi)
    step = PERSON_SHIFT * np.array([np.cos(angle), np.sin(angle)])
    cutout = cv2.resize(np.dstack(person).astype("float32"), frames.shape[2:0:-1])
    layers = np.stack([film(cutout, view) for view in (STILL, camera @ shifting(step))])
    colours, cover = layers[..., :3], layers[..., 3:]
    frames = (cover * colours + (1 - cover) * frames).round().astype("uint8")
    scored = cv2.resize(cover[1], (WIDTH, HEIGHT)) > 0.5
    return Pair(frames, camera, scored, np.tile(step, (scored.sum(), 1)))


def generated_people(random):
    for subject in range(PAIRS):
        view = View.draw(Person.WEARER, UNSEEN_SEED, subject, take=1)
        postures = _gesture(random, random.uniform(0, CLIP_SECONDS, 1))[0]
        yield view.frame(postures), view.mask(postures)


def real_people(folder, clips):
    """The middle frame of each clip in which the reference mask finds somebody."""
    from drm_tf.data.records import Records
    from drm_tf.data.tfrecord import parse

    records, names = Records(folder), ("frames", "reference_masks")
    for clip in clips(records.description):
        stored = parse(records.read(clip), 0, [FRAMES // 2], names)
        frame, mask = (stored[name][0].numpy() for name in names)
        if (mask > 127).mean() >= MIN_PERSON_SHARE:
            yield frame, mask[..., 0] > 127


def generated_pair(subject, random):
    """One step of a generated clip. It scores the parts of the figure that move by over a pixel."""
    view = View.draw(Person.WEARER, UNSEEN_SEED, subject, take=1)
    postures = _gesture(
        random, random.uniform(0, CLIP_SECONDS) + np.array([0, CLIP_SECONDS / FRAMES])
    )
    to_scene = [
        np.vstack([view.camera_pose(each), STILL[2]]) @ scaling(STORED_WIDTH / WIDTH)
        for each in postures
    ]
    points = (GRID @ to_scene[1].T)[..., :2] @ [1, 1j]
    before = points.copy()
    for old, new in zip(
        *(view.figure.strokes(each[Person.PARTNER]) for each in postures), strict=True
    ):
        axis = new.end - new.start
        along = np.clip(((points - new.start) / axis).real, 0, 1) if axis else 0
        covered = abs(points - new.start - along * axis) < new.width / 2
        turn = (old.end - old.start) / axis if axis else 1
        before[covered] = old.start + turn * (points[covered] - new.start)
    moved = before - points
    flow = np.stack([moved.real, moved.imag], -1) @ np.linalg.inv(to_scene[1][:2, :2]).T
    scored = np.linalg.norm(flow, axis=-1) > 1
    frames = np.stack([view.frame(each) for each in postures])
    return Pair(frames, np.linalg.inv(to_scene[0]) @ to_scene[1], scored, flow[scored])


def _gesture(random, times):
    return perform(ACTIONS[random.choice(GESTURES)](random), times, random)


def scenes(people):
    """Lists of pairs, by title. `people` holds lists of cut-outs, by what they are."""
    random, pictures = np.random.default_rng(0), photographs()

    def pairs(backdrops, cutouts, camera_moves):
        both = islice(zip(cycle(backdrops), cycle(cutouts)), PAIRS)
        return [over_photograph(*each, camera_moves, random) for each in both]

    made = {"Photographs, moving camera": pairs(pictures, [None], True)}
    for name, cutouts in {"A generated figure": list(generated_people(random)), **people}.items():
        # The last photograph shows a person, who would stand still.
        made[f"{name}, still camera"] = pairs(pictures[:-1], cutouts, False)
        made[f"{name}, moving camera"] = pairs(pictures[:-1], cutouts, True)
    made["Generated clips"] = [generated_pair(subject, random) for subject in range(PAIRS)]
    return made


def errors(pairs, seen):
    """Mean errors in pixels, each beside that of no motion, and M3's mean on the person."""
    from drm_tf.settings import InputSettings
    from drm_tf.training.metrics import camera_error

    size, factor = InputSettings(HEIGHT, WIDTH, False), WIDTH / seen[0].mask.shape[1]
    true = np.array([pair.camera[:2] for pair in pairs])
    found = [scaling(factor) @ np.vstack([each.transform, STILL[2]]) for each in seen]
    found = (np.array(found) @ scaling(1 / factor))[:, :2]
    line = f"T {camera_error(found, true, size):.2f} of {camera_error(STILL[:2], true, size):.2f}"
    true = np.concatenate([pair.local_flow for pair in pairs])
    if not len(true):
        return line
    flow, mask = (
        np.concatenate(
            [
                cv2.resize(getattr(each, name), (WIDTH, HEIGHT))[pair.scored]
                for pair, each in zip(pairs, seen, strict=True)
            ]
        )
        for name in ("flow", "mask")
    )
    missed, moved = (np.linalg.norm(each, axis=-1).mean() for each in (factor * flow - true, true))
    return f"{line}, M3 * D {missed:.2f} of {moved:.2f}, M3 {mask.mean():.2f}"


def measure(flags):
    start_tensorflow()
    from drm_tf.serving.recognizer import Recognizer

    model, people = Recognizer(flags.model).model, {}
    if flags.records:
        people["Real people"] = list(real_people(flags.records, lambda d: d.fold(flags.fold).test))
    print(f"Mean errors in pixels of {HEIGHT}x{WIDTH}, each beside that of predicting no motion:")
    for title, pairs in scenes(people).items():
        seen = [model.explain(list(map(model.prepare, pair.frames)))[0] for pair in pairs]
        print(f"{title}: {errors(pairs, seen)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="an export")
    parser.add_argument("--records", type=Path, help="those that it was trained on")
    parser.add_argument("--fold", default="1", help="the fold that was exported")
    parser.set_defaults(command=measure)
    entry.run(parser)
