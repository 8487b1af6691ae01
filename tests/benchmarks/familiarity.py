"""How much of a fold's test clips, and of unrelated footage, its model finds familiar.

Run it with `python -m tests.benchmarks.familiarity --run RUN [VIDEO...]`. The
unrelated footage is black, noise, moving stripes, pans over photographs, a test clip's frozen
frame, and any further videos that are named.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from drm_tf.cli import entry
from drm_tf.data.video import read_frames
from drm_tf.runs.origin import Origin
from drm_tf.runs.run import Run
from drm_tf.serving.recognizer import Recognizer
from tests.benchmarks.known_motion import photographs

FRAMES, RATE = 60, 10


def unrelated(still):
    time, y, x = np.ogrid[:FRAMES, :160, :320]
    yield "black", np.zeros((FRAMES, 160, 320, 3), np.uint8)
    yield (
        "noise",
        np.random.default_rng(0).integers(256, size=(FRAMES, 160, 320, 3), dtype=np.uint8),
    )
    yield "stripes", np.uint8(255 * ((x + 0 * y + 4 * time)[..., None] // [40, 80, 160] % 2))
    yield "a frozen frame", np.stack([still] * FRAMES)
    for number, photograph in enumerate(photographs()):
        scene = cv2.resize(photograph, (320 + 2 * FRAMES, 240))
        yield f"photograph {number}", np.stack([scene[:, 2 * n :][:, :320] for n in range(FRAMES)])


def measure(flags):
    recognizer, run = Recognizer(flags.run), Run(flags.run)
    origin = Origin.of(run.folder)
    tests = [origin.items[each.clip] for each in run.result(recognizer.card.fold).predictions]
    videos = [origin.video(run.folder, item) for item in tests]
    familiar = [recognizer.classify(video).familiar for video in videos]
    still = cv2.resize(next(read_frames(videos[0])).image, (320, 160))
    print(f"Test clips that are familiar: {sum(familiar)} of {len(familiar)}")
    labelled = {}
    for name, video in (*unrelated(still), *((path.name, path) for path in flags.videos)):
        timeline = recognizer.timeline(video, rate=RATE)
        labelled[name] = sum(span.end - span.start for span in timeline.spans) / timeline.seconds
    share = np.mean([*labelled.values()])
    print(f"Unrelated footage with a span: {share:.1%}, over {len(labelled)} videos")
    print(*(f"  {name}: {share:.0%}" for name, share in labelled.items() if share), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="of one fold, from class folders")
    parser.add_argument("videos", type=Path, nargs="*")
    parser.set_defaults(command=measure)
    entry.run(parser)
