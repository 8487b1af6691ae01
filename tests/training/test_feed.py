import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from drm_tf.data import excerpts, pipeline
from drm_tf.errors import UserError
from drm_tf.settings import FEATURES
from drm_tf.training.feed import (
    evaluated_versions,
    feature_feed,
    maps_feed,
    plain_feed,
    stage_feeds,
)
from drm_tf.training.preflight import fit_to
from drm_tf.training.stages import calibrate_head
from tests.tiny import first_batch, randomize, tiny_job, tiny_settings, workspace

POOLED = ("training.cached_clips = 0", "training.pooled_versions = 3")


def two_versions(job):
    sampling = job.workspace.records.description.sampling
    return excerpts.augmented_versions(job.clips.train[:1], 2, sampling, job.settings.augmentation)


def features(job, feed, frames=20):
    found = job.model.encode(first_batch(feed, frames, start=20 - frames)["views"][0])
    return np.concatenate([found[name] for name in FEATURES], axis=-1, dtype="float32")


def assert_close(found, expected):
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("load", "frames", "bindings"),
    [(feature_feed, 20, ()), (maps_feed, 3, ()), (feature_feed, 20, POOLED)],
)
def test_the_cache_gives_what_the_frames_give(space, load, frames, bindings):
    job = tiny_job(space, *bindings)
    feed = load(job, two_versions(job))
    assert not any(feed.decoded)
    assert_close(features(job, feed, frames), features(job, plain_feed(job, feed.versions), frames))


def test_features_come_from_memory_only_within_the_budget(space, monkeypatch):
    job = tiny_job(space)
    held, too_large = (feature_feed(job, two_versions(job)) for _ in range(2))
    expected = features(job, held)
    monkeypatch.setattr(pipeline, "MEMORY_BUDGET_BYTES", 1000)
    np.testing.assert_array_equal(features(job, too_large), expected)
    shutil.rmtree(space.cache)
    np.testing.assert_array_equal(features(job, held), expected)
    with pytest.raises(Exception, match="No such file"):
        features(job, too_large)


def test_each_stage_decodes_only_what_it_reads(space):
    job = tiny_job(space, "training.cached_clips = 0")
    decoded = [stage_feeds(job, stage)[0].decoded for stage in job.settings.stages.values()]
    both = [["frames", "reference_masks"]]
    assert decoded == [both, [["frames"]], [["frames"]], both]


def test_a_pool_serves_the_head_alone_and_stores_no_maps(space):
    job = tiny_job(space, *POOLED)
    vars(job)["clips"] = replace(
        job.clips, train=job.clips.train[:2], validation=job.clips.validation[:1]
    )
    feeds = {name: stage_feeds(job, stage)[0] for name, stage in job.settings.stages.items()}
    assert [name for name, feed in feeds.items() if feed.caches] == ["interaction"]
    [folder] = space.cache.iterdir()
    assert len(list(folder.iterdir())) == 2 * 3 + 1


def test_a_damaged_cache_file_is_made_again(space):
    job = tiny_job(space)
    expected = features(job, feature_feed(job, two_versions(job)))
    for number, path in enumerate(sorted(space.cache.glob("*/*"))):
        content = path.read_bytes()
        path.write_bytes(content[:99] if number % 2 else bytes(99) + content[99:])
    later = replace(job, workspace=workspace(space.records, space.run))
    np.testing.assert_array_equal(features(job, feature_feed(later, two_versions(job))), expected)


def test_other_weights_get_another_cache_and_a_full_disk_is_refused(space, monkeypatch):
    job = tiny_job(space, "finetune_stage.trains = ('backbone', 'head')")
    versions = evaluated_versions(job, job.clips.train[:1])
    feature_feed(job, versions)
    randomize(job.model.encoder.attention)
    feature_feed(job, versions)
    assert sorted(path.name[:4] for path in space.cache.iterdir()) == ["feat", "feat", "maps"]
    randomize(job.model.backbone, scale=0.05)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match=r"needs 0\.5 GB.*--cache"):
        feature_feed(job, versions)


def test_the_head_standardises_the_training_clips(space):
    job = tiny_job(space, "training.cached_clips = 0")
    calibrate_head(job)
    [view] = first_batch(plain_feed(job, evaluated_versions(job, job.clips.train)))["views"]
    values = job.model.head.standardizers["local_motion"](job.model.encode(view)["local_motion"])
    np.testing.assert_allclose(np.mean(values, axis=(0, 1)), 0, atol=1e-3)
    assert 0.9 < np.std(values, axis=(0, 1)).max() < 1


def test_balanced_classes_weigh_the_same_in_all(space):
    job = tiny_job(space, "classification.balance_classes = True")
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
