"""The paper's model on whole recordings, with a small random backbone."""

import numpy as np
import pytest

from data_prep.build import build
from data_prep.clips import Request
from drm_tf.data.records import Records
from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError
from drm_tf.training.feed import balanced_rows, evaluated_versions, feature_feed
from drm_tf.training.preflight import fit_to
from drm_tf.training.train import train
from tests.stand_ins import pans, write_pans
from tests.tiny import tiny_job, tiny_recipe, tiny_settings, workspace


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    labels = write_pans(tmp_path_factory.mktemp("recordings"))
    build(Request("custom", labels, background=True), labels.parent / "records", Sampling())
    return Records(labels.parent / "records")


def test_a_window_runs_on_across_pieces_and_stops_at_the_recordings_end(recordings, tmp_path):
    job = tiny_job(workspace(recordings, tmp_path), fold="2")
    pieces = job.clips.test[:3]
    feed = feature_feed(job, evaluated_versions(job, pieces))
    [cache] = feed.caches.values()
    stored = cache.split(cache.read_all(feed.versions)[:])["global_appearance"].numpy()
    steps = np.pad(np.concatenate(stored[:, :18]), [(28, 28), (0, 0)], "edge")
    batch = feed.read(np.int32([0, 1, 2]), np.int32([0, 17, 5]))
    expected = [steps[moment : moment + 57] for moment in (0, 35, 41)]
    np.testing.assert_array_equal(batch["views"][0]["global_appearance"], expected)
    classes = recordings.description.classes
    assert [classes[label] for label in batch["label"]] == ["background", "left", "left"]


def test_the_papers_model_learns_from_windows_too_and_a_baseline_is_refused(recordings, tmp_path):
    space = workspace(recordings, tmp_path)
    [result] = train(space, tiny_recipe("training.stages = ('interaction', 'finetune')"), "2")
    [(truth, _)] = result.timelines
    assert [stage.name for stage in result.stages] == ["interaction"]
    assert truth.spans == pans(3) and result.decoding
    with pytest.raises(UserError, match="--no-background"):
        fit_to(space, tiny_settings(variant="lrcn"))


def test_pieces_with_a_rare_class_are_drawn_more_often():
    labels = np.zeros((10, 18), int)
    labels[7] = 1
    assert np.bincount(balanced_rows(labels, np.arange(10))).tolist() == [1] * 7 + [3, 1, 1]
