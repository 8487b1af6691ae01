"""The full model's steps, pipeline and export, each timed in turn with the unit B."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from os import cpu_count
from statistics import median

import cv2
import keras
import numpy as np
import tensorflow as tf

from data_prep import synthetic
from data_prep.build import build
from data_prep.clips import Request
from data_prep.masks.builtin import BuiltinMasks
from drm_tf.config import load_settings
from drm_tf.data.records import Records
from drm_tf.data.sampling import Sampling
from drm_tf.data.video import sample_clip
from drm_tf.evaluation.cost import FLOPS_PER_MULTIPLY_ADD, multiply_adds
from drm_tf.models.model import build_model
from drm_tf.serving.card import Card, write_card
from drm_tf.serving.recognizer import Recognizer
from drm_tf.serving.signatures import save_model
from drm_tf.training.feed import plain_feed
from drm_tf.training.job import Job
from drm_tf.training.steps import Trainer
from drm_tf.training.takes import Takes
from drm_tf.training.train import fit_to, initial_model
from tests.tiny import workspace

ROUNDS = 5


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Clock:
    def __init__(self):
        resnet = keras.applications.ResNet50(include_top=False, weights=None)
        forward, frames = tf.function(resnet), tf.random.uniform((20, 128, 256, 3))
        self.forward = lambda: forward(frames).numpy()
        self.forward()

    def unit(self):
        return median(seconds(self.forward) for _ in range(ROUNDS))

    def report(self, name, work, clips=1, target=None):
        """Alternates with B, so that a machine whose speed drifts gives the same ratio."""
        work()
        rounds = [(seconds(work) / clips, seconds(self.forward)) for _ in range(ROUNDS)]
        ratio, own = median(a / b for a, b in rounds), median(a for a, _ in rounds)
        goal = f"  (target {target} B)" if target else ""
        print(f"{name:48} {own:7.3f} s a clip {ratio:7.3f} B{goal}", flush=True)


def cost():
    counts = multiply_adds(build_model(load_settings(), classes=8))
    print(f"{'One clip, in billions':24} {'multiply-adds':>14} {'FLOPs':>10}")
    for name, count in (counts | {"total": sum(counts.values())}).items():
        print(f"{name:24} {count / 1e9:14.3f} {count * FLOPS_PER_MULTIPLY_ADD / 1e9:10.3f}")


def steps_and_serving(clock, folder):
    build(
        Request("synthetic", folder / "clips", subjects=4, takes=1), folder / "records", Sampling()
    )
    space = workspace(Records(folder / "records"), folder / "run")
    settings = fit_to(space, load_settings("cpu"))
    job = Job(space, initial_model(space, settings, "1", 0), "1", 0, "bench")
    model, clips = job.model, job.clips.train[:2]
    plain = plain_feed(space.records, model)

    uncached = replace(settings, training=replace(settings.training, cached_clips=0))
    fresh = list(
        islice(Takes(space.records.description, uncached).training(clips, 20, "bench"), 64)
    )
    pipeline = plain.load(lambda: iter(fresh), 4)
    clock.report("Input pipeline, all augmentation", lambda: list(map(len, pipeline)), 64, 0.05)

    for name, trained in [("maps", ["motion"]), ("vectors, from the maps", ["head"])]:
        views = job.takes.cached(clips)
        spent = seconds(lambda views=views, trained=trained: job.feed(views, trained, False))
        size = sum(path.stat().st_size for path in space.cache.glob(f"{name[:4]}*/*")) / len(views)
        print(
            f"{f'Caching {name} ({size / 1e6:.2f} MB)':48} {spent / len(views):7.3f} s a view "
            f"{spent / len(views) / clock.unit():7.3f} B  (with tracing, over {len(views)} views)"
        )

    def step(name, stage, feed, target=None, steps=1):
        trainer = Trainer(model, stage, space.devices)
        batches = trainer.batches(
            replace(feed, class_weights=job.class_weights),
            lambda: job.takes.training(clips, stage.frames, "bench"),
        )

        def work():
            for _ in range(steps):
                trainer.apply(trainer.gradients(batches)[0], 1e-5)

        clock.report(name, work, steps * stage.batch_size, target)

    vectors, maps = job.feed(views, ["head"], False), job.feed(views, ["motion"], True)
    step("Interaction step, cached", settings.interaction_stage, vectors, 0.03, steps=10)
    step("Fine-tuning step, from frames", settings.finetune_stage, plain, 3.0)
    step("Fine-tuning step, cached maps", settings.finetune_stage, maps)
    _serving(clock, model, folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"Peak memory of all of the above, in one process: {peak:.1f} GB")


def _serving(clock, model, folder):
    export, size = folder / "export", model.settings.input
    save_model(model, synthetic.CLASSES, export)
    write_card(export, Card(synthetic.CLASSES, "idle", Sampling(), 4.0, size.height, size.width))
    recognizer = Recognizer(export)
    frames = sample_clip(next(folder.glob("clips/nod/*.mp4")), Sampling())
    clock.report("SavedModel inference", lambda: recognizer.model.classify_frames(frames), 1, 1.3)

    synthetic.write_recording(folder / "long.mp4", subject=1)
    timelines = []
    spent = seconds(lambda: timelines.append(recognizer.timeline(folder / "long.mp4", window=4.0)))
    length = timelines[0].seconds
    print(f"Timeline, 5 frames a second: {length:.0f} s of video in {spent:.1f} s")


def writing_records(folder, ut):
    """Against decoding every frame and segmenting the stored ones, on all cores."""
    if ut:
        request, videos = Request("ut", ut), sorted(ut.rglob("*.avi"))
    else:
        clips = synthetic.generate(folder / "clips", subjects=4, takes=1, seed=0, second_view=False)
        request, videos = Request("custom", folder / "clips"), [clip.video for clip in clips]
    segmenter = BuiltinMasks()

    def bare(video):
        capture = cv2.VideoCapture(str(video))
        stored = np.unique(Sampling().indices(int(capture.get(cv2.CAP_PROP_FRAME_COUNT))))
        for number, _ in enumerate(iter(capture.grab, False)):
            if number in stored:
                segmenter.segment(capture.retrieve()[1])

    with ThreadPoolExecutor(cpu_count()) as pool:
        floor = seconds(lambda: list(pool.map(bare, videos)))
    spent = seconds(lambda: build(request, folder / "records", Sampling()))
    print(
        f"Writing {len(videos)} clips' records: {spent:.1f} s, {spent / floor:.2f} times bare "
        "decoding and segmenting  (target 1.5)"
    )
