"""An export through each interface, on a small clip and on 4K, beside the peer."""

import json
import time
from unittest import mock

import cv2
import numpy as np
import tensorflow as tf

from drm_tf.data.video import read_frames, write_video
from drm_tf.serving import exported
from drm_tf.serving.recognizer import Recognizer
from tests.benchmarks.commands import PEER, PRECISIONS, run
from tests.benchmarks.known_motion import photographs
from tests.benchmarks.speed import ROUNDS, seconds

RATE = 30
SIZES = {"320x240": (320, 240), "4K": (3840, 2160)}


def write_pan(target, size, length):
    """An H.264 video that pans over a photograph."""
    if not target.exists():
        scene = cv2.resize(photographs()[0], (size[0] * 5 // 4, size[1]))
        lefts = (np.sin(np.arange(length * RATE) / RATE) + 1) * size[0] / 8
        write_video(target, (scene[:, left : left + size[0]] for left in lefts.astype(int)), RATE)
    return target


def clips(clock, folder, export):
    recognizer = Recognizer(export)
    videos = {name: write_pan(folder / f"{name}.mp4", size, 3) for name, size in SIZES.items()}
    frames = np.stack([frame.image for frame in read_frames(videos["320x240"])])
    bare, twenty = tf.saved_model.load(str(export)).signatures, tf.constant(frames[None, :80:4])
    print(export)
    for precision in PRECISIONS:
        name = f"serving_default_{precision}".removesuffix("_float32")
        clock.report(f"  {name}", lambda name=name: bare[name](frames=twenty))
    with mock.patch.object(exported, "bfloat16_pays", return_value=False):
        clock.report("  classify, an array, float32", lambda: recognizer.classify(frames))
    clock.report("  classify, an array", lambda: recognizer.classify(frames))
    for name, video in videos.items():
        clock.report(
            f"  classify, a file of {name}", lambda video=video: recognizer.classify(video)
        )
    print(
        "  drm predict, from a cold start:",
        run("drm", "predict", "--model", export, videos["320x240"]),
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


def recordings(clock, folder, export, length=20):
    """CPU time over all threads stands for one core."""
    recognizer, video = Recognizer(export), write_pan(folder / "720p.mp4", (1280, 720), length)
    recognizer.timeline(write_pan(folder / "320x240.mp4", SIZES["320x240"], 3))
    decoding = seconds(lambda: sum(1 for _ in read_frames(video))) / length
    whole = seconds(lambda: recognizer.timeline(video)) / length
    print(
        f"A second of 720p: its timeline {whole:.3f} s, of which decoding {decoding:.3f} s. "
        f"The rest is {(whole - decoding) / clock.unit():.2f} of ResNet-50."
    )
    stream = recognizer.stream()

    def watch():
        for frame in read_frames(video):
            if stream.wants(frame.seconds):
                stream.push(frame.image, frame.seconds)

    print(
        f"A second of 720p as a stream: {seconds(watch, time.process_time) / length:.2f} s of CPU"
    )
