"""Scores exports' timelines and streams on videos that they have never seen.

    python -m tests.benchmarks.timeline_accuracy --model exports/demo
    python -m tests.benchmarks.timeline_accuracy --run runs/gtea --videos DIR --delay 0.5 1 2

The first films eight new generated subjects. The second exports each fold of a run on whole
recordings, and takes that fold's test recordings from the folder.
"""

import argparse
import tempfile
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from data_prep import synthetic
from drm_tf.cli import entry
from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.data.video import open_recording, read_frames
from drm_tf.evaluation.timelines import score_timelines

# Far beyond the subjects of the generated data set.
SUBJECTS = range(1001, 1009)


def generated(export, folder):
    for subject in SUBJECTS:
        video = folder / f"{subject}.mp4"
        spans = synthetic.write_recording(video, subject)
        yield export, video, Recording(video.stem, tuple(spans), 0, open_recording(video).end)


def tested(run_folder, videos, folder):
    from drm_tf.evaluation.summary import tested_folds
    from drm_tf.exporting.saved_model import export_run
    from drm_tf.runs.run import Run

    run = Run(run_folder)
    for result in tested_folds(run):
        exported = export_run(run, result.fold, folder / "export")
        for truth, _ in result.timelines:
            yield exported, next(videos.glob(f"{truth.name}.*")), truth


def remembering(export):
    """A recognizer that extracts the same frames once, however many delays are tried."""
    from drm_tf.serving.recognizer import Recognizer

    recognizer, known = Recognizer(export), []
    extract = recognizer.model.extract_next

    @lru_cache(maxsize=8)
    def remembered(frames, state):
        return extract(*known)

    def extract_next(frames, state):
        known[:] = frames, state
        return remembered(frames.tobytes(), state is not None and state.tobytes())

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
    pairs, loaded = defaultdict(list), None
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        videos = (
            tested(flags.run, flags.videos, folder) if flags.run else generated(flags.model, folder)
        )
        for export, video, truth in videos:
            if export != loaded:
                loaded, recognizer = export, remembering(export)
            pairs["timeline"].append((truth, recognizer.timeline(video).spans))
            for name, spans in watched(recognizer, video, flags.delay):
                pairs[name].append((truth, spans))
    for name, own in pairs.items():
        score = score_timelines(own, recognizer.card.classes, recognizer.card.background)
        print(name, *str(score).splitlines()[:5], sep="\n  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--model", type=Path, help="an export that knows the generated classes")
    which.add_argument("--run", type=Path, help="a run on whole recordings, with --videos")
    parser.add_argument("--videos", type=Path)
    parser.add_argument("--delay", type=float, nargs="+", default=[], help="also score streams")
    parser.set_defaults(command=measure)
    entry.run(parser)
