import shutil
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from drm_tf.errors import UserError
from drm_tf.models.extractor import PARTS
from drm_tf.training.feed import cached_feed, plain_feed
from drm_tf.training.job import Job
from drm_tf.training.stages import calibrate_head
from drm_tf.training.takes import Takes
from drm_tf.training.train import fit_to
from tests.tiny import randomize, tiny_model, tiny_settings

CLIPS = ["a", "b", "c", "d", "e"]


def first_batch(feed, takes, frames=20):
    return next(iter(feed.load(lambda: iter(takes), len(takes), frames)))


@pytest.mark.parametrize("cached", [0, 1000])
def test_takes_depend_on_the_position_alone_and_cover_each_epoch(records, cached):
    takes = Takes(records.description, tiny_settings(f"training.cached_clips = {cached}"))
    stream = list(islice(takes.training(CLIPS, 5, "seed"), 60))
    assert list(islice(takes.training(CLIPS, 5, "seed", skip=7), 53)) == stream[7:]
    assert list(islice(takes.training(CLIPS, 5, "other"), 60)) != stream
    assert all(sorted(take.clip for take in stream[n : n + 5]) == CLIPS for n in range(0, 60, 5))
    assert {take.sampling for take in stream} == {0, 1, 2, 3}
    views = {replace(take, start=0, seed=0) for take in stream}
    assert views <= set(takes.cached(CLIPS)) if cached else len(views) == 60


@pytest.mark.parametrize(("trained", "frames"), [("head", 20), ("motion", 3)])
def test_the_cache_gives_what_the_frames_give(records, tmp_path, trained, frames):
    model = tiny_model("augmentation.flip = True")
    views = Takes(records.description, model.settings).cached(list(records.clips)[:1])
    takes = [replace(view, start=20 - frames) for view in views]
    feed = cached_feed(records, model, tmp_path, takes, [trained], trained != "head")
    assert ("frames" in feed.entries) == (trained != "head")
    cached = model.analyze(first_batch(feed, takes, frames))
    fresh = model.analyze(first_batch(plain_feed(records, model), takes, frames))
    for name in PARTS:
        np.testing.assert_allclose(cached[name], fresh[name], rtol=0.01, atol=0.005)


def test_other_weights_get_another_cache_and_a_full_disk_is_refused(records, tmp_path, monkeypatch):
    model = tiny_model()
    takes = Takes(records.description, model.settings).evaluation(list(records.clips)[:1])
    cached_feed(records, model, tmp_path, takes, ["head"], False)
    randomize(model.extractor.attention)
    cached_feed(records, model, tmp_path, takes, ["head"], False)
    assert sorted(path.name[:4] for path in tmp_path.iterdir()) == ["maps", "vect", "vect"]
    randomize(model.extractor.backbone, scale=0.05)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match=r"needs 0\.5 GB.*CACHE="):
        cached_feed(records, model, tmp_path, takes, ["head"], False)


def test_the_head_standardises_the_training_clips(space):
    job = Job(space, tiny_model("training.cached_clips = 0"), "1", 0, "job")
    calibrate_head(job)
    batch = first_batch(plain_feed(space.records, job.model), job.takes.evaluation(job.clips.train))
    values = job.model.head.standardizers["local_motion"](job.model.analyze(batch).local_motion)
    np.testing.assert_allclose(np.mean(values, axis=(0, 1)), 0, atol=1e-3)
    assert 0.9 < np.std(values, axis=(0, 1)).max() < 1


def test_balanced_classes_weigh_the_same_in_all(space):
    job = Job(space, tiny_model("classification.balance_classes = True"), "1", 0, "job")
    by_label = [[c.id for c in space.records.description.clips if c.label == n] for n in (0, 1)]
    vars(job)["clips"] = replace(job.clips, train=(*by_label[0][:3], by_label[1][0]))
    assert job.class_weights[:2] == pytest.approx([2 / 3, 2])
    assert job.majority == 0


@pytest.mark.parametrize(
    ("name", "flips"),
    [("point_left", False), ("turnRight", False), ("LEFT", False), ("upright", True)],
)
def test_flips_are_off_for_classes_that_name_a_side(space, monkeypatch, name, flips):
    description = replace(space.records.description, classes=("nod", name))
    monkeypatch.setattr(space.records, "description", description)
    assert fit_to(space, tiny_settings()).augmentation.flip is flips
