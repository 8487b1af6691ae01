"""A model through each interface, on a small clip and on 4K, beside the peer."""

import json
import shutil
import time
from dataclasses import replace
from functools import partial
from statistics import median
from unittest import mock

import av
import cv2
import numpy as np

from drm_tf.data.video import open_recording, read_frames, write_video
from drm_tf.features import recordings as features
from drm_tf.features.extractor import Steps
from drm_tf.serving.recognizer import Recognizer
from tests.benchmarks.commands import PEER, PRECISIONS, megabytes, run
from tests.benchmarks.known_motion import photographs

RATE, ROUNDS = 30, 7
SIZES = {"320x240": (320, 240), "4K": (3840, 2160)}


def write_pan(target, size, length):
    """An H.264 video that pans over a photograph."""
    if not target.exists():
        scene = cv2.resize(photographs()[0], (size[0] * 5 // 4, size[1]))
        lefts = (np.sin(np.arange(length * RATE) / RATE) + 1) * size[0] / 8
        write_video(target, (scene[:, left : left + size[0]] for left in lefts.astype(int)), RATE)
    return target


def seconds(work, clock=time.perf_counter):
    start = clock()
    work()
    return clock() - start


def clips(folder, model):
    recognizer = Recognizer(model)
    videos = {name: write_pan(folder / f"{name}.mp4", size, 3) for name, size in SIZES.items()}
    frames = np.stack([frame.image for frame in read_frames(videos["320x240"])])
    print(model)
    for name, clip in {"frames": frames, **videos}.items():
        rounds = [seconds(partial(recognizer.classify, clip)) for _ in range(ROUNDS + 1)]
        print(f"  classify, {name}: {median(rounds[1:]):.3f} s")
    print(
        "  drm predict, from a cold start:",
        run("drm", "predict", "--model", model, videos["320x240"]),
    )


def peer_clips(folder):
    videos = {name: write_pan(folder / f"{name}.mp4", size, 3) for name, size in SIZES.items()}
    for precision in PRECISIONS:
        for name, video in videos.items():
            spent = json.loads(run(*PEER, precision, "label", video, ROUNDS).output)
            print(
                f"Peer, {precision}, {name}: {spent['file']:.3f} s a file, "
                f"{spent['frames']:.3f} s without decoding"
            )
        print(
            f"Peer, {precision}, from a cold start:",
            run(*PEER, precision, "label", videos["320x240"], 0),
        )


def recordings(folder, model, length=60):
    """In CPU time over all threads."""
    store, video = folder / "timelines-store", write_pan(folder / "720p.mp4", (1280, 720), length)
    shutil.rmtree(store, ignore_errors=True)
    recognizer = Recognizer(model, store)
    stream = recognizer.stream()

    def watch():
        for frame in read_frames(video):
            if stream.wants(frame.seconds):
                stream.push(frame.image, frame.seconds)

    works = (lambda: sum(1 for _ in read_frames(video)), lambda: recognizer.timeline(video), watch)
    decoding, timeline, live = (seconds(work, time.process_time) / length for work in works)
    print(
        f"{model}, for a second of 720p: decoding {decoding:.3f} s, and beyond that a timeline "
        f"{timeline - decoding:.3f} s, and a stream {live - decoding:.3f} s"
    )
    if recognizer.card.step and store.exists():
        _stored_hour(folder, model, recognizer, store, video)


def _stored_hour(folder, model, recognizer, store, minute):
    """Its entry is the minute's, repeated, since analysing it would tell nothing more."""
    hour, step = folder / "hour.mp4", recognizer.card.step
    with av.open(minute) as source, av.open(hour, "w") as target:
        video = source.streams.video[0]
        copy, packets = (
            target.add_stream_from_template(video),
            [p for p in source.demux(video) if p.size],
        )
        stamps = [(packet.pts, packet.dts) for packet in packets]
        for offset in range(0, 60 * video.duration, video.duration):
            for packet, (pts, dts) in zip(packets, stamps, strict=True):
                packet.pts, packet.dts, packet.stream = pts + offset, dts + offset, copy
                target.mux(packet)
    found = recognizer.model.analyze(open_recording(minute), step)
    arrays = {**found.steps.arrays, "thumbnails": found.thumbnails}
    arrays = {name: np.concatenate([values] * 60) for name, values in arrays.items()}
    whole = replace(found, steps=Steps(arrays), thumbnails=arrays.pop("thumbnails"))
    before = megabytes(store)
    with mock.patch.object(features, "analyze_recording", return_value=whole):
        recognizer.model.analyze(open_recording(hour), step)
    flags = ["--timeline", "--model", model, "--cache", store, "--out", folder / "timelines"]
    print(
        f"A stored hour takes {megabytes(store) - before:.0f} MB. Its timeline, with all files:",
        run("drm", "predict", *flags, hour),
    )
