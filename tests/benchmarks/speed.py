"""The paper's model's feed, steps and export, each timed in turn with a bare ResNet-50."""

import time
from collections import deque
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
from drm_tf.data import excerpts
from drm_tf.data.records import Records
from drm_tf.data.sampling import Sampling
from drm_tf.experiments.cost import FLOPS_PER_MULTIPLY_ADD, multiply_adds
from drm_tf.models.building import build_model
from drm_tf.training.feed import feature_feed, maps_feed, plain_feed
from drm_tf.training.initial import initial_model
from drm_tf.training.job import Training
from drm_tf.training.preflight import fit_to
from drm_tf.training.steps import Trainer
from tests.benchmarks.serving import ROUNDS, seconds
from tests.tiny import workspace


class Clock:
    """Its unit is one pass of `keras.applications.ResNet50` over 20 frames of 128x256."""

    def __init__(self):
        resnet = keras.applications.ResNet50(include_top=False, weights=None)
        forward, frames = tf.function(resnet), tf.random.uniform((20, 128, 256, 3))
        self.forward = lambda: forward(frames).numpy()
        self.forward()

    def unit(self):
        return median(seconds(self.forward) for _ in range(ROUNDS))

    def report(self, name, work, clips=1):
        """Alternates with the unit, so that a machine whose speed drifts gives the same ratio."""
        work()
        rounds = [(seconds(work) / clips, seconds(self.forward)) for _ in range(ROUNDS)]
        ratio, own = median(a / b for a, b in rounds), median(a for a, _ in rounds)
        print(f"{name:52} {own:8.4f} s a clip {ratio:8.4f} of ResNet-50", flush=True)


def cost():
    settings = load_settings()
    counts = multiply_adds(build_model(settings, classes=8), settings.input)
    print(f"{'One clip, in billions':24} {'multiply-adds':>14} {'FLOPs':>10}")
    for name, count in (counts | {"total": sum(counts.values())}).items():
        print(f"{name:24} {count / 1e9:14.3f} {count * FLOPS_PER_MULTIPLY_ADD / 1e9:10.3f}")


def paper_job(folder, records=None):
    if records is None:
        records = folder / "generated"
        build(Request("synthetic", subjects=4, takes=1), records, Sampling())
    space = workspace(Records(records), folder / "run")
    settings = fit_to(space, load_settings("cpu"))
    training = Training(space, settings, "1", 0, "bench")
    return training.begin(initial_model(training))


def feed(job):
    """CPU time, summed over threads. The serial part is all but reading and decoding."""
    fresh = (job.workspace.records.description.sampling, job.settings.augmentation)
    versions = excerpts.augmented_versions(job.clips.train, 1, *fresh)
    for name, frames, masks, count in [
        ("One frame and its mask", 1, True, 640),
        ("A clip, fully augmented", 20, False, 96),
        ("A clip and its masks", 20, True, 96),
    ]:
        stream = excerpts.shuffled(versions, 21 - frames, 0, fresh=fresh)
        batches = iter(plain_feed(job, versions, masks).batches(stream, 32, frames))
        next(batches)

        def load(batches=batches, count=count):
            deque(islice(batches, count // 32), 0)

        whole = median(seconds(load, time.process_time) for _ in range(ROUNDS)) / count
        drawn = iter(stream.batch(32))
        drawing = seconds(lambda drawn=drawn: load(drawn, 3200), time.process_time) / 3200
        serial = drawing + seconds(load, time.thread_time) / count
        print(f"{name:52} {1e3 * whole:8.2f} ms of CPU, {1e3 * serial:.3f} ms serial")


def steps(clock, job):
    sampling, settings = job.workspace.records.description.sampling, job.settings
    pool = excerpts.augmented_versions(job.clips.train[:14], 2, sampling, settings.augmentation)
    batches = iter(range(4, len(pool) + 1, 4))
    clock.report("Caching maps", lambda: maps_feed(job, pool[: next(batches)]), 4)

    def step(name, stage, source, count=1):
        trainer = Trainer(job, stage, source)
        passes = trainer.batches(excerpts.shuffled(source.versions, 1, 0))

        def work():
            for number in range(count):
                trainer.apply(trainer.gradients(passes, number)[0], 1e-5)

        clock.report(name, work, count * stage.batch_size)

    features = feature_feed(job, pool)
    step("Interaction step, cached, 16 clips", settings.interaction_stage, features, 20)
    papers_batch = replace(settings.interaction_stage, batch_size=32)
    step("Interaction step, cached, 32 clips", papers_batch, features, 20)
    step("Fine-tuning step, from frames", settings.finetune_stage, plain_feed(job, pool, True))
    maps = maps_feed(job, pool, masks=True, motion=True)
    step("Fine-tuning step, cached maps", settings.finetune_stage, maps)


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
        "decoding and segmenting"
    )
