"""The motion module on real frames under a known shift, roll and zoom, with both poolings.

Run it with `python -m tests.benchmarks.known_motion --records data/records/ut`. The module learns
from the reconstruction loss alone, on fold 1's training clips, and is scored on its test clips.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from drm_tf.cli import entry

MAX_SHIFT, MAX_DEGREES, MAX_ZOOM = 8, 3, 0.04
FRAMES_PER_CLIP, PAIRS_PER_CLIP = 2, 12
STEPS, BATCH_SIZE = 500, 8
HEIGHT, WIDTH = 128, 256


def moved_pair(stored, random):
    """Two views of a stored frame, and the true map from the second to the first."""
    centre = ((WIDTH - 1) / 2, (HEIGHT - 1) / 2)
    degrees, zoom = random.uniform(-1, 1, 2) * (MAX_DEGREES, MAX_ZOOM)
    transform = cv2.getRotationMatrix2D(centre, degrees, 1 + zoom)
    transform[:, 2] += random.uniform(-MAX_SHIFT, MAX_SHIFT, 2)
    # Both views lie within the larger frame, and both are resampled.
    origin = np.array([32, 16]) + random.uniform(-2, 2, 2)
    views = [each + np.c_[np.zeros((2, 2)), origin] for each in (np.eye(2, 3), transform)]
    flags = {"flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderMode": cv2.BORDER_REFLECT}
    return [cv2.warpAffine(stored, view, (WIDTH, HEIGHT), **flags) for view in views], transform


def make_pairs(records, clips, correlate, random):
    from drm_tf.data.records import parse

    frames, correlations, transforms = [], [], []
    for clip in clips:
        stored = parse(records.read(clip), 0, np.array([4, 14]), ["frames"])["frames"].numpy()
        pairs, true = zip(
            *(moved_pair(stored[n % FRAMES_PER_CLIP], random) for n in range(PAIRS_PER_CLIP)),
            strict=True,
        )
        frames.append(np.array(pairs))
        correlations.append(correlate(frames[-1]).numpy())
        transforms.append(true)
    return [np.concatenate(each) for each in (frames, correlations, transforms)]


def measure(flags):
    entry.start_tensorflow()
    import tensorflow as tf

    from drm_tf.config import load_settings
    from drm_tf.data.records import Records
    from drm_tf.evaluation.metrics import camera_error
    from drm_tf.models.model import build_model
    from drm_tf.models.pretrained import load_pretrained
    from drm_tf.training.devices import Devices
    from drm_tf.training.schedule import rate_factor
    from drm_tf.training.steps import Trainer

    records, settings = Records(flags.records), load_settings("cpu")
    fold, random = records.description.fold("1"), np.random.default_rng(0)
    frozen = build_model(settings, classes=2)
    load_pretrained(frozen.extractor.backbone, settings.backbone)
    correlate = tf.function(lambda frames: frozen.analyze({"frames": frames}).correlation)
    frames, correlations, _ = make_pairs(records, fold.train, correlate, random)
    _, test_correlations, true = make_pairs(records, fold.test, correlate, random)
    print(f"{len(frames)} training pairs and {len(true)} test pairs. Mean error in pixels:")
    print(f"  no motion: {camera_error(np.eye(2, 3), true, settings.input):.2f}")

    def batches():
        # Only the camera moves, so the mask is empty.
        fixed = {
            "masks": tf.zeros((BATCH_SIZE, 2, HEIGHT, WIDTH, 1)),
            "weight": tf.ones(BATCH_SIZE),
        }
        fixed["fields"] = tf.zeros((BATCH_SIZE, 1, HEIGHT, WIDTH, 2))
        draws = np.random.default_rng(1)
        while True:
            chosen = draws.integers(len(frames), size=BATCH_SIZE)
            yield fixed | {"frames": frames[chosen], "correlation": correlations[chosen]}

    stage = replace(settings.motion_stage, losses=("reconstruction",), batch_size=BATCH_SIZE)
    for name, with_position in [("pooled with position", True), ("released pooling", False)]:
        motion = replace(settings.motion, pool_with_position=with_position)
        model = build_model(replace(settings, motion=motion), classes=2)
        trainer, stream = Trainer(model, stage, Devices()), batches()
        for step in range(STEPS):
            rate = stage.learning_rate * rate_factor([], step / STEPS, settings.schedule)
            trainer.apply(trainer.gradients(stream)[0], rate)
        found = model.analyze({"correlation": test_correlations}).transforms.numpy()[:, 0]
        print(f"  {name}: {camera_error(found, true, settings.input):.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=Path, required=True, help="of real video")
    parser.set_defaults(command=measure)
    entry.run(parser)
