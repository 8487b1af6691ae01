"""A study's worth of video: an hour of 1080p, and a thousand recordings."""

import shutil

import av
import cv2
import numpy as np

from drm_tf.data.video import read_frames
from tests.benchmarks.commands import megabytes, run
from tests.stand_ins import take, write_video

RATE, SECONDS = 30, 30


def write_half_minute(path, source):
    """Real footage as a phone would store it: 1080p H.264 at 15 Mbit/s, with a sensor's noise."""
    noise = np.random.default_rng(0).integers(0, 6, (7, 1080, 1920, 3), np.uint8)
    frames = read_frames(source)
    frame = next(frames)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast", "g": str(RATE)})
        stream.width, stream.height, stream.bit_rate = 1920, 1080, 15_000_000
        for number in range(RATE * SECONDS):
            while frame.seconds < number / RATE:
                frame = next(frames)
            image = cv2.add(cv2.resize(frame.image, (1920, 1080)), noise[number % len(noise)])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def repeat(part, path, times):
    with av.open(str(path), "w") as container:
        for number in range(times):
            with av.open(str(part)) as source:
                own = source.streams.video[0]
                if not number:
                    stream = container.add_stream_from_template(own)
                shift = round(number * SECONDS / own.time_base)
                for packet in (each for each in source.demux(own) if each.size):
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    container.mux(packet)


def hour_of_1080p(folder, model, source, minutes=60):
    """`source` is any video of 30 seconds or more."""
    (folder / "videos").mkdir(parents=True, exist_ok=True)
    if not (part := folder / "part.mp4").exists():
        write_half_minute(part, source)
    repeat(part, folder / "videos/hour.mp4", minutes * 60 // SECONDS)
    flags = ["--model", model, "--timeline", folder / "videos", "--cache", folder / "store"]
    for state in ("empty", "full"):
        spent = run("drm", "predict", *flags, "--out", folder / state)
        print(f"{minutes} minutes of 1080p, with the store {state}: {spent}", flush=True)
    print("Once more, with nothing to do:", run("drm", "predict", *flags, "--out", folder / "full"))
    for name in ("videos", "store", "full"):
        print(f"{name}: {megabytes(folder / name):.1f} MB")


def many_recordings(folder, model, sizes=(100, 1000)):
    """Stand-in recordings of two seconds, so that what each one costs in itself stands out."""
    for count in sizes:
        here = folder / str(count)
        for number in range(count):
            write_video(here / f"videos/p{number // 10}/{number}.mp4", take(number, 20, number))
        flags = ["--model", model, "--timeline", here / "videos", "--cache", here / "store"]
        for state in ("new", "already done"):
            spent = run("drm", "predict", *flags, "--out", here / "timelines", "--json")
            print(f"{count} recordings, {state}: {spent}", flush=True)
        print("Their tables alone:", run("drm", "summarize", here / "timelines"))
        shutil.rmtree(here)
