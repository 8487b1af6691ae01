"""Scores a model's timelines on generated recordings of subjects that it has never seen.

Run it with `python -m tests.benchmarks.timeline_accuracy --model exports/demo`.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from data_prep import synthetic
from data_prep.synthetic.filming import FRAME_RATE
from drm_tf.cli import entry
from drm_tf.errors import UserError

# Far beyond the subjects of the generated data set.
SUBJECTS = range(1001, 1009)


def labels_at(times, spans):
    labels = np.full(len(times), synthetic.BACKGROUND, object)
    for span in spans:
        labels[(span.start <= times) & (times < span.end)] = span.label
    return labels


def matches(span, others):
    """Whether one of the others overlaps the span and has its label."""
    return any(
        other.label == span.label and other.start < span.end and span.start < other.end
        for other in others
    )


def tally(timeline, true_spans):
    times, spans = np.arange(timeline.seconds * FRAME_RATE) / FRAME_RATE, timeline.spans
    truth = labels_at(times, true_spans)
    return Counter(
        frames=len(times),
        right=np.sum(labels_at(times, spans) == truth),
        idle=np.sum(truth == synthetic.BACKGROUND),
        actions=len(true_spans),
        found=sum(matches(span, spans) for span in true_spans),
        false=sum(not matches(span, true_spans) for span in spans),
    )


def measure(flags):
    entry.start_tensorflow()
    from drm_tf.serving.recognizer import Recognizer

    recognizer = Recognizer(flags.model)
    if set(recognizer.card.classes) != set(synthetic.CLASSES):
        raise UserError(f"{flags.model} was not trained on the generated clips. Run `make demo`.")
    total = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for subject in SUBJECTS:
            video = Path(folder, f"{subject}.mp4")
            true_spans = synthetic.write_recording(video, subject)
            total.update(tally(recognizer.timeline(video), true_spans))

    minutes = total["frames"] / FRAME_RATE / 60
    print(f"Recordings: {len(SUBJECTS)} unseen subjects, {minutes:.1f} minutes")
    print(f"Frame accuracy: {total['right'] / total['frames']:.1%}")
    print(f"Frame accuracy of labelling nothing: {total['idle'] / total['frames']:.1%}")
    print(f"Actions found: {total['found']} of {total['actions']}")
    print(f"False spans per minute: {total['false'] / minutes:.2f} ({total['false']} in all)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="an export, such as exports/demo")
    parser.set_defaults(command=measure)
    entry.run(parser)
