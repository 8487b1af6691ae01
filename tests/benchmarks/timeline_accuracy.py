"""Scores exports' timelines and streams on videos that they have never seen.

    python -m tests.benchmarks.timeline_accuracy --model exports/demo
    python -m tests.benchmarks.timeline_accuracy --run runs/gtea --videos DIR --delay 0.5 1 2

The first films eight new generated subjects. The second takes each fold of a run on whole
recordings, and that fold's test recordings from the folder.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np

from data_prep import synthetic
from drm_tf.cli import entry
from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.data.video import open_recording, read_frames
from drm_tf.evaluation.decoding_fit import matches
from drm_tf.evaluation.summary import tested_folds
from drm_tf.evaluation.timelines import score_timelines
from drm_tf.runs.run import Run
from drm_tf.serving.recognizer import Recognizer

# Far beyond the subjects of the generated data set.
SUBJECTS = range(1001, 1009)


def generated(model, folder):
    recognizer = remembering(model)
    for subject in SUBJECTS:
        video = folder / f"{subject}.mp4"
        spans = synthetic.write_recording(video, subject)
        yield recognizer, video, Recording(video.stem, tuple(spans), 0, open_recording(video).end)


def tested(run_folder, videos):
    """Each test recording, with the recognizer of the fold that never saw it."""
    run = Run(run_folder)
    for result in tested_folds(run):
        with mock.patch.object(Run, "choose_fold", return_value=result.fold):
            recognizer = remembering(run_folder)
        for truth, _ in result.timelines:
            yield recognizer, next(videos.glob(f"**/{truth.name}.*")), truth


def remembering(model):
    """A recognizer that extracts the same frames once, however many delays are tried."""
    recognizer, known = Recognizer(model), {}
    extract = recognizer.model.extract_next

    def extract_next(pictures, state):
        key = np.array(pictures).tobytes(), state is None or np.array(state).tobytes()
        if key not in known:
            if len(known) > 8:
                del known[next(iter(known))]
            known[key] = extract(pictures, state)
        return known[key]

    recognizer.model.extract_next = extract_next
    return recognizer


def watched(recognizer, video, delays):
    """The spans of one stream for each delay."""
    streams, events = [recognizer.stream(delay) for delay in delays], defaultdict(list)
    for frame in read_frames(video) if delays else ():
        for stream in streams:
            if stream.wants(frame.seconds):
                events[stream] += stream.push(frame.image, frame.seconds).events
    for stream in streams:
        ended = [each for each in (*events[stream], *stream.close()) if each.end is not None]
        yield f"delay {stream.delay:g} s", [LabelledSpan(e.start, e.end, e.label) for e in ended]


def measure(flags):
    pairs = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        videos = tested(flags.run, flags.videos) if flags.run else generated(flags.model, folder)
        for recognizer, video, truth in videos:
            pairs["timeline"].append((truth, recognizer.timeline(video).spans))
            for name, spans in watched(recognizer, video, flags.delay):
                pairs[name].append((truth, spans))
    for name, own in pairs.items():
        score = score_timelines(own, recognizer.card.classes, recognizer.card.background)
        print(name, *str(score).splitlines()[:5], sep="\n  ")
    print_calibration(pairs["timeline"])


def print_calibration(pairs):
    rows = np.array([(s.confidence, matches(s, truth)) for truth, spans in pairs for s in spans])
    bands = np.digitize(rows[:, 0], (0.5, 0.7, 0.9))
    for own in (rows[bands == band] for band in np.unique(bands)):
        print("{} spans of confidence {:.2f}: {:.2f} match".format(len(own), *own.mean(axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--model", type=Path, help="a model that knows the generated classes")
    which.add_argument("--run", type=Path, help="a run on whole recordings, with --videos")
    parser.add_argument("--videos", type=Path)
    parser.add_argument("--delay", type=float, nargs="+", default=[], help="also score streams")
    parser.set_defaults(command=measure)
    entry.run(parser)
