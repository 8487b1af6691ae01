"""Runs that share a cache, and what a job says of its cost."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from drm_tf.runs import weights
from drm_tf.runs.run import Run
from drm_tf.training import stored_stages
from drm_tf.training.forecast import STEP, Forecast, Work
from drm_tf.training.job import Training
from drm_tf.training.keys import stage_keys
from drm_tf.training.preflight import fit_to
from drm_tf.training.train import train
from drm_tf.training.workload import Workload
from tests.tiny import tiny_job, tiny_recipe, tiny_settings


@pytest.fixture
def sharing(space, tiny_run):
    """A new run, with a copy of a finished one's cache."""
    shutil.copytree(tiny_run.folder / "cache", space.run.parent / "cache")
    return replace(space, cache=space.run.parent / "cache")


def test_another_alpha_retrains_only_the_fine_tuning(sharing, tiny_run, capsys):
    [result] = train(sharing, tiny_recipe("segmentation.weight = 3"), "1")
    before, said = tiny_run.result("1").stages, capsys.readouterr().err
    assert result.stages[:3] == before[:3] and result.stages[3].key != before[3].key
    assert "holds 1 training: fold 1. Stages to train: 1, and to reuse: 3." in said
    assert list(sharing.run.glob("tensorboard/fold-1/motion/events.*"))


def test_a_damaged_shared_stage_is_trained_again(sharing, tiny_run):
    [path] = sharing.cache.glob("stages/interaction-*")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    [result] = train(sharing, tiny_recipe(), "1")
    reused = [a == b for a, b in zip(result.stages, tiny_run.result("1").stages, strict=True)]
    assert reused == [True, True, False, True]
    shutil.rmtree(sharing.cache)
    np.testing.assert_equal(
        *(weights.fold_arrays(run, "1") for run in (Run(sharing.run), tiny_run))
    )


def test_changed_code_shares_no_stage(sharing, tiny_run, monkeypatch):
    job, key = tiny_job(sharing), tiny_run.result("1").stages[0].key
    assert stored_stages.exists(job, "attention", key)
    monkeypatch.setattr(stored_stages, "code_digest", lambda package: "edited")
    assert not stored_stages.exists(job, "attention", key)


@pytest.mark.parametrize(
    ("file", "matters"),
    [("evaluation/decoding.py", True), ("data/video/new/pixels.py", True), ("cli/main.py", False)],
)
def test_all_code_counts_unless_it_only_uses_a_trained_model(tmp_path, file, matters):
    for version in ("before", "after"):
        (tmp_path / version / file).parent.mkdir(parents=True)
        (tmp_path / version / file).write_text(version)
    digests = {stored_stages.code_digest(tmp_path / each) for each in ("before", "after")}
    assert (len(digests) == 2) == matters


def test_a_run_stored_before_keeps_weighing_its_lone_losses():
    before = tiny_settings("segmentation.weight = 3", "training.weigh_lone_losses = True")
    assert before.loss_weights(before.attention_stage) == {"segmentation": 3}
    assert stage_keys(before)["attention"] != stage_keys(tiny_settings())["attention"]


def test_a_job_counts_each_shared_stage_once(space):
    heads = [fit_to(space, tiny_settings(variant=name)) for name in ("full", "concat", "ego")]
    trainings = [Training(space, each, fold, 0, "") for fold in "12" for each in heads]
    workload = Workload(trainings)
    assert workload.describe("some") == (
        "This job holds 6 trainings: some. Stages to train: 16, and to reuse: 8."
    )
    steps = Counter()
    for work, amount in workload.amounts.items():
        steps[work.part] += amount * (work.unit == STEP)
    assert (steps["motion stage"], steps["interaction stage"]) == (2 * 5, 6 * 5)


def test_the_forecast_gives_a_lower_bound_until_every_stage_is_timed(capsys):
    now, first, second = [0.0], Work("a", STEP, ""), Work("b", STEP, "")
    forecast = Forecast(lambda: now[0])
    forecast.left.update({first: 1000, second: 1000})
    with forecast.timing(second, 2):
        now[0] += 1
        with forecast.timing(first, 10):
            now[0] += 20
        assert forecast.seconds_left == 990 * 2
        now[0] += 1
    assert forecast.seconds_left == 990 * 2 + 998 * 1
    told = capsys.readouterr().err.splitlines()
    assert [line.split("take ")[1] for line in told] == [
        "at least 33 minutes more.",
        "about 50 minutes more.",
    ]
