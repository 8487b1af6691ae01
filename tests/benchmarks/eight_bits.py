"""How far a modern export's float32 SavedModel is from its 8-bit LiteRT files, on some clips.

Run it with `python -m tests.benchmarks.eight_bits --model EXPORT CLIP...`.
"""

import argparse
from pathlib import Path

import numpy as np

from drm_tf.cli import entry
from drm_tf.data.video import sample_clip
from drm_tf.serving.recognizer import Recognizer
from drm_tf.serving.tensorflow_runtime import TensorFlowRuntime


def measure(flags):
    lite = Recognizer(flags.model).model
    saved, gaps, agreed = TensorFlowRuntime.of_export(lite.folder, lite.card), [], 0
    for clip in flags.clips:
        frames = sample_clip(clip, lite.card.sampling, lambda image: image)[0]
        ours, theirs = (
            model.classify_features(model.extract([*map(model.prepare, frames)])[None])[0]
            for model in (lite, saved)
        )
        gaps.append(np.abs(ours - theirs).max())
        agreed += ours.argmax() == theirs.argmax()
    print(f"The same label for {agreed} of {len(gaps)} clips.")
    print(
        "Largest gap in a clip's probabilities: median {:.3f}, 95% {:.3f}, most {:.3f}".format(
            *np.percentile(gaps, (50, 95, 100))
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="an export of the modern model")
    parser.add_argument("clips", type=Path, nargs="+")
    parser.set_defaults(command=measure)
    entry.run(parser)
