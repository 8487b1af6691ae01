"""How much of a fold's test clips, and of unrelated footage, its export finds familiar.

Run it with `python -m tests.benchmarks.familiarity --model EXPORT --records DIR [VIDEO...]`. The
unrelated footage is black, noise, moving stripes, pans over photographs, a test clip's frozen
frame, and any further videos that are named.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from drm_tf.cli import entry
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
    entry.start_tensorflow()
    from drm_tf.data.records import Records, parse
    from drm_tf.serving.recognizer import Recognizer

    recognizer, records = Recognizer(flags.model), Records(flags.records)
    sampling, familiar = records.description.sampling.evaluated[0], []
    for clip in records.description.fold(recognizer.card.fold).test:
        frames = parse(records.read(clip), sampling, np.arange(20), ["frames"])["frames"].numpy()
        familiar.append(recognizer.classify(frames).familiar)
    print(f"Test clips that are familiar: {sum(familiar)} of {len(familiar)}")
    labelled = {}
    for name, video in (*unrelated(frames[0]), *((path.name, path) for path in flags.videos)):
        timeline = recognizer.timeline(video, rate=RATE)
        labelled[name] = sum(span.end - span.start for span in timeline.spans) / timeline.seconds
    share = np.mean([*labelled.values()])
    print(f"Unrelated footage with a span: {share:.1%}, over {len(labelled)} videos")
    print(*(f"  {name}: {share:.0%}" for name, share in labelled.items() if share), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="the export of a numbered fold")
    parser.add_argument("--records", type=Path, required=True)
    parser.add_argument("videos", type=Path, nargs="*")
    parser.set_defaults(command=measure)
    entry.run(parser)
