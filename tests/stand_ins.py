"""Tiny clips that stand in for real ones: a white square that moves over a textured scene."""

import av
import cv2
import numpy as np

from data_prep.sources.benchmarks import PEV_CLASSES, PEV_FOLDS
from drm_tf.data.recordings import LabelledSpan
from drm_tf.data.sampling import Sampling
from drm_tf.data.video import sample_clip, writing
from drm_tf.data.video.spans import BoundedPool, sample_spans

WIDTH, HEIGHT = 64, 32
RATE = 10
CODECS = {".mp4": "mpeg4", ".avi": "ffv1"}


def clip_masks(length=24):
    """Where the square is: bool `[length, 32, 64]`."""
    masks = np.zeros((length, HEIGHT, WIDTH), bool)
    for number, mask in enumerate(masks):
        left = 2 * number % (WIDTH - 16)
        mask[8:24, left : left + 16] = True
    return masks


def clip_frames(seed, length=24):
    """RGB frames whose scene depends on `seed`, and which each show their own number."""
    coarse = np.random.default_rng(seed).integers(0, 160, (4, 8, 3), dtype=np.uint8)
    scene = cv2.resize(coarse, (WIDTH, HEIGHT))
    frames = np.where(clip_masks(length)[..., None], np.uint8(255), scene)
    frames[:, -6:] = (np.arange(length) % 256)[:, None, None, None]
    return frames


def take(seed, length=40, scene=0):
    """RGB frames of a square that wanders as `seed` says, in a still and noisy scene."""
    coarse = np.random.default_rng(scene).integers(0, 160, (4, 8, 3), dtype=np.uint8)
    random = np.random.default_rng([scene, seed])
    frames = np.repeat(cv2.resize(coarse, (WIDTH, HEIGHT))[None], length, axis=0)
    speeds, phases = random.uniform(0.05, 0.3, (2, 2)), random.uniform(0, 7, (2, 2))
    for number, frame in enumerate(frames):
        x, y = np.rint((2 + np.sin(speeds * number + phases).sum(0)) * [13, 5]).astype(int)
        frame[y : y + 12, x : x + 12] = 240
    return frames + random.integers(0, 6, frames.shape, dtype=np.uint8)


def frame_number(image):
    """Reads the number back from a frame of a lossless clip, at any size."""
    return round(float(image[-2:].mean()))


def sampled(path, *spans, count=1):
    """Each span's sample at full size, or its error."""
    with BoundedPool() as pool:
        samples = dict(sample_spans(path, spans, Sampling(count).indices_at, np.copy, pool))
    return [samples[span] for span in spans]


def write_video(path, frames, rate=RATE, *, codec=None, times=None, sound=0, **settings):
    """Writes RGB frames. By default an `.avi` is lossless, and an `.mp4` is not.

    Args:
        times: Each frame's stamp, counted in frames.
        sound: The seconds of silence to go with it.
        settings: The `layout` of the container, the display's `rotation` as degrees and whether
            it is mirrored, and the encoder's options.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = codec or CODECS[path.suffix.lower()]
    layout, rotation = settings.pop("layout", {}), settings.pop("rotation", None)
    with av.open(str(path), "w", container_options=layout) as container:
        pixels = settings.pop("pixels", {"ffv1": "bgr0", "gif": "rgb8"}.get(codec, "yuv420p"))
        options = {name: str(value) for name, value in {"threads": 1, **settings}.items()}
        video = container.add_stream(codec, rate, options)
        video.height, video.width, video.pix_fmt = *frames[0].shape[:2], pixels
        if rotation:
            video.set_display_rotation(rotation[0], hflip=rotation[1])
        if sound:
            audio = container.add_stream("aac" if path.suffix == ".mp4" else "mp2", 48_000)
            silence = np.zeros((2, round(48_000 * sound)), np.float32)
            block = av.AudioFrame.from_ndarray(silence, "fltp")
            block.sample_rate, block.pts = 48_000, 0
            container.mux(audio.encode(block) + audio.encode())
        for number, frame in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
            picture.pts = number if times is None else times[number]
            container.mux(video.encode(picture))
        container.mux(video.encode())
    return path


def write_frames(folder, frames, name="frame{:06d}.png"):
    """Writes RGB frames as pictures numbered from 1."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, 1):
        cv2.imwrite(str(folder / name.format(number)), cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    return folder


def write_masks(folder, length=24):
    """Writes the square as JPPNet would: one channel, with a small part id on the person."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, mask in enumerate(clip_masks(length), 1):
        cv2.imwrite(str(folder / f"frame{number:06d}.png"), mask.astype(np.uint8) * 5)


def write_class_folders(folder, classes=("nod", "wave"), clips=3, length=24):
    """Writes `folder/clips/<class>/<n>.avi` and their masks. Returns the two folders."""
    for index, label in enumerate(classes):
        for number in range(1, clips + 1):
            frames = clip_frames([index, number], length)
            write_video(folder / "clips" / label / f"{number}.avi", frames)
            write_masks(folder / "masks" / label / str(number), length)
    return folder / "clips", folder / "masks"


def write_pev(folder, clips=24):
    """Writes both views of PEV-named clips, with `lists/` for three folds and `parsing/`."""
    lines = []
    for number in range(clips):
        for index, view in enumerate("fs"):
            write_video(
                folder / "videos" / f"{number:05d}_{view}.mp4", clip_frames([number, index])
            )
        write_masks(folder / "parsing" / f"{number:05d}_f")
        lines.append(f"{number:05d}_f {number // PEV_FOLDS % len(PEV_CLASSES)}")
    lists = folder / "lists" / "PEV"
    lists.mkdir(parents=True, exist_ok=True)
    for fold in range(PEV_FOLDS):
        test = lines[fold::PEV_FOLDS]
        train = [line for line in lines if line not in test]
        (lists / f"testlist{fold + 1}.txt").write_text("\n".join(test))
        (lists / f"trainlist{fold + 1}.txt").write_text("\n".join(train))
    return folder


def pans(number):
    """A short and a long one, at other times in each recording."""
    return LabelledSpan(4 + number, 6 + number, "left"), LabelledSpan(
        14 + number, 22 + number, "right"
    )


def write_pans(folder, rate=5, seconds=30):
    """Four recordings in which the camera rests, or pans as the label says. Returns their list."""
    rows = ["path,label,start,end,fold"]
    for number in range(4):
        speeds = np.zeros(rate * seconds, int)
        for span in pans(number):
            speeds[span.start * rate : span.end * rate] = 3 if span.label == "left" else -3
            rows.append(f"{number}.mp4,{span.label},{span.start},{span.end},{1 + number // 3}")
        coarse = np.random.default_rng(number).integers(256, size=(16, 32, 3), dtype=np.uint8)
        scene = coarse.repeat(4, axis=0).repeat(4, axis=1)
        frames = (np.roll(scene, at, 1) for at in speeds.cumsum())
        writing.write_video(folder / f"{number}.mp4", frames, rate)
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


def stored_clip(path, sampling):
    """The evaluated frames, at the records' size."""
    from drm_tf.data.storage import to_stored_size

    return sample_clip(path, sampling, to_stored_size)
