"""An export's T, on photographs under a known shift, roll and zoom.

Run it with `python -m tests.benchmarks.known_motion --model exports/ut`. The photographs are the
samples that scikit-learn and Matplotlib ship, so no model has trained on them.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image
from sklearn.datasets import load_sample_images

from drm_tf.cli import entry
from drm_tf.native_output import start_tensorflow

MAX_SHIFT, MAX_DEGREES, MAX_ZOOM = 8, 3, 0.04
PAIRS_PER_PHOTOGRAPH = 40
HEIGHT, WIDTH = 128, 256
# Frames are drawn this much larger than the size in which motion is measured.
OVERSAMPLING = 2


def photographs():
    with get_sample_data("grace_hopper.jpg") as file:
        return [*load_sample_images().images, np.asarray(Image.open(file))]


def moved_pair(photograph, random):
    """Two frames cut from a photograph, and the true map from the second to the first."""
    centre = ((WIDTH - 1) / 2, (HEIGHT - 1) / 2)
    degrees, zoom = random.uniform(-1, 1, 2) * (MAX_DEGREES, MAX_ZOOM)
    transform = cv2.getRotationMatrix2D(centre, degrees, 1 + zoom)
    transform[:, 2] += random.uniform(-MAX_SHIFT, MAX_SHIFT, 2)
    scene = cv2.resize(photograph, (OVERSAMPLING * 320, OVERSAMPLING * 220))
    origin = OVERSAMPLING * random.uniform((20, 20), (300 - WIDTH, 200 - HEIGHT))
    offset = (OVERSAMPLING - 1) / 2
    enlarge = np.array([[OVERSAMPLING, 0, offset], [0, OVERSAMPLING, offset], [0, 0, 1]])
    frames = []
    for each in (np.eye(2, 3), transform):
        view = (enlarge @ np.vstack([each, (0, 0, 1)]) @ np.linalg.inv(enlarge))[:2]
        view[:, 2] += origin
        size, flags = (OVERSAMPLING * WIDTH, OVERSAMPLING * HEIGHT), cv2.WARP_INVERSE_MAP
        frames.append(cv2.warpAffine(scene, view, size, flags=cv2.INTER_LINEAR | flags))
    return np.stack(frames), transform


def measure(flags):
    start_tensorflow()
    from drm_tf.serving.recognizer import Recognizer
    from drm_tf.settings import InputSettings
    from drm_tf.training.metrics import camera_error

    model, random = Recognizer(flags.model).model, np.random.default_rng(0)
    pairs = [moved_pair(each, random) for each in photographs() * PAIRS_PER_PHOTOGRAPH]
    seen = [model.explain(list(map(model.prepare, frames)))[0] for frames, _ in pairs]
    if seen[0].mask.shape != (HEIGHT, WIDTH):
        raise SystemExit(f"This needs a model that explains at {HEIGHT}x{WIDTH}.")
    true, size = np.array([each for _, each in pairs]), InputSettings(HEIGHT, WIDTH, False)
    found = camera_error(np.array([each.transform for each in seen]), true, size)
    still = camera_error(np.eye(2, 3), true, size)
    print(f"Mean error over {len(pairs)} pairs: {found:.2f} pixels, and {still:.2f} for no motion")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="an export")
    parser.set_defaults(command=measure)
    entry.run(parser)
