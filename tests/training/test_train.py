import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.util.tensor_util import make_ndarray

import drm_tf
from data_prep.build import build
from data_prep.clips import Request
from drm_tf import files
from drm_tf.config import Recipe
from drm_tf.data.pipeline import Feed
from drm_tf.data.records import Records
from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError
from drm_tf.models.building import build_model
from drm_tf.models.objective import TERMS
from drm_tf.runs import run as runs
from drm_tf.runs import weights
from drm_tf.training import devices
from drm_tf.training.feed import evaluated_versions, plain_feed
from drm_tf.training.loop import StageLoop
from drm_tf.training.stages import train_stages
from drm_tf.training.steps import Trainer
from drm_tf.training.train import train
from drm_tf.training.warm_start import WarmStart
from tests.tiny import ROOT, first_batch, tiny_job, tiny_recipe, tiny_settings, workspace


def contents(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path: path.stat().st_mtime_ns for path in paths}


def test_a_finished_run_is_left_as_it_is_and_opens_after_a_move(records, tiny_run, tmp_path):
    moved = tmp_path / "moved [1]"
    shutil.copytree(tiny_run.folder, moved, ignore=shutil.ignore_patterns("cache"))
    before = contents(moved)
    assert train(workspace(records, moved), tiny_recipe(), "1") == [tiny_run.result("1")]
    assert contents(moved) == before
    assert train(workspace(records, moved), Recipe(), "1") == [tiny_run.result("1")]


def test_load_model_gives_the_keras_model_that_was_scored(tiny_run, space, capsys):
    model, job = drm_tf.load_model(tiny_run.folder, fold=1), tiny_job(space)
    [view] = first_batch(plain_feed(job, evaluated_versions(job, job.clips.test)))["views"]
    scored = [each.probabilities for each in tiny_run.result("1").predictions]
    np.testing.assert_allclose(
        softmax(model.predict(view["frames"], verbose=0), 1), scored, atol=0.003
    )
    model.summary()
    assert re.search(
        r"(?s)ResNet.*LearnedEncoder.*InteractiveHead.*Total params", capsys.readouterr().out
    )


def test_a_frozen_backbone_is_stored_once_for_all_folds(tiny_run):
    in_fold = {name.split("/")[0] for name in weights.load(tiny_run.model_file("1"))}
    in_run = {name.split("/")[0] for name in weights.load(tiny_run.folder / "backbone.safetensors")}
    assert (in_fold, in_run) == ({"attention", "motion", "head"}, {"backbone"})


def test_the_docs_own_backbone_and_head_train_and_load(space, tmp_path, monkeypatch):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    (tmp_path / "my_parts.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", page, re.S)[:2])
    )
    monkeypatch.syspath_prepend(tmp_path)
    bindings = "".join(re.findall(r"```gin\n(.*?)```", page, re.S))
    stages = "training.stages = ('attention', 'interaction')"
    [result] = train(space, tiny_recipe(bindings, stages), "1")
    model, job = drm_tf.load_model(space.run), tiny_job(space)
    assert type(model.backbone).__module__ == type(model.head).__module__ == "my_parts"
    [view] = first_batch(plain_feed(job, evaluated_versions(job, job.clips.test)))["views"]
    scored = [each.probabilities for each in result.predictions]
    np.testing.assert_allclose(softmax(model(view["frames"]), 1), scored, atol=0.003)
    del sys.modules["my_parts"]


def test_fine_tuning_never_hands_back_a_model_that_validates_worse(tiny_run):
    *_, interaction, finetune = tiny_run.result("1").stages
    assert finetune.history[0].score.merit == pytest.approx(interaction.best.score.merit, rel=1e-2)
    assert [stage.history[0].is_untrained for stage in (interaction, finetune)] == [True, False]
    assert finetune.best.score.value >= interaction.best.score.value


def test_tensorboard_gets_every_term_score_and_picture(tiny_run):
    events = EventAccumulator(str(tiny_run.folder / "tensorboard/fold-1/finetune")).Reload()
    assert set(events.Tags()["tensors"]) == {
        *(f"loss/{term}" for term in TERMS),
        *("loss/total", "config", "visuals/confusion_matrix", "visuals/masks_and_motion"),
        *("validation/accuracy", "validation/accuracy_of_doing_nothing", "validation/loss"),
        *("work/learning_rate", "work/clips_per_second", "work/share_waiting_for_input"),
    }
    assert [event.step for event in events.Tensors("validation/accuracy")] == [0, 2, 4]
    assert all(0 <= share <= 1 for share in curve(events, "work/share_waiting_for_input"))
    # With the classification term alone, the loss is the likelihood that breaks ties.
    events = EventAccumulator(str(tiny_run.folder / "tensorboard/fold-1/interaction")).Reload()
    likelihoods = [point.score.merit[1] for point in tiny_run.result("1").stages[2].history]
    np.testing.assert_allclose(curve(events, "validation/loss"), np.negative(likelihoods), 1e-4)


def test_tensorboard_gets_the_settings_with_the_test_score(tiny_run):
    events = EventAccumulator(str(tiny_run.folder / "tensorboard/test")).Reload()
    [content] = events.PluginTagToContent("hparams").values()
    settings = HParamsPluginData.FromString(content).session_start_info.hparams
    assert settings["head.units"].number_value == 8
    assert curve(events, "whole_run/test_accuracy") == pytest.approx(
        [tiny_run.result("1").accuracy]
    )


def curve(events, tag):
    return [float(make_ndarray(event.tensor_proto)) for event in events.Tensors(tag)]


def test_other_settings_seeds_and_records_are_refused_by_name(records, tiny_run, monkeypatch):
    space = workspace(records, tiny_run.folder)
    with pytest.raises(UserError, match=r"(?s)head.units was 8, is 16.*seed was 0, is 3.*--run"):
        train(space, tiny_recipe("head.units = 16"), seed=3)
    other = replace(records.description, folds=records.description.folds[::-1])
    monkeypatch.setattr(records, "description", other)
    with pytest.raises(UserError, match="records' fingerprint"):
        train(space, tiny_recipe())


def test_a_run_goes_on_with_fewer_clips_per_pass(tiny_run, space, monkeypatch):
    shutil.copytree(tiny_run.folder, space.run, ignore=shutil.ignore_patterns("folds"))
    monkeypatch.setattr(StageLoop, "run", lambda loop: pytest.fail("trained again"))
    (result,) = train(space, tiny_recipe("motion_stage.clips_per_pass = 1"), "1")
    assert result.stages == tiny_run.result("1").stages


def test_a_run_in_use_and_a_strangers_folder_are_refused(space, tmp_path):
    with files.own_folder(space.run, "run"), pytest.raises(UserError, match=r"in use.*--run"):
        train(space, tiny_recipe())
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UserError, match="left alone"):
        train(replace(space, run=tmp_path), tiny_recipe())


def test_missing_weights_stop_the_run_before_it_fixes_its_settings(space):
    with pytest.raises(UserError, match=r"nowhere\.safetensors"):
        train(space, tiny_recipe("backbone.weights = 'nowhere.safetensors'"))
    assert not (space.run / "run.json").exists()


def test_a_non_finite_loss_is_named_and_the_last_checkpoint_kept(space, monkeypatch):
    real, steps = Trainer.apply, iter(range(1, 99))

    def spoil_the_fourth(trainer, gradients, rate):
        real(trainer, gradients, np.nan if next(steps) == 4 else rate)

    monkeypatch.setattr(Trainer, "apply", spoil_the_fourth)
    with pytest.raises(UserError, match="the segmentation loss is not finite at step 4"):
        train(space, tiny_recipe("training.cached_clips = 0"), "1")
    kept = weights.load(next(space.run.glob("stages/attention-*/checkpoint.safetensors")))
    assert kept["optimizer/0"] == 3
    assert all(np.isfinite(array).all() for array in kept.values())


def test_a_damaged_checkpoints_remedy_works(space):
    job, path = tiny_job(space, "training.cached_clips = 0"), space.run / "checkpoint"
    loop = StageLoop(job, "attention", job.settings.attention_stage, path)
    path.write_bytes(b"damaged")
    with pytest.raises(UserError, match=r"checkpoint is damaged.*Delete it and rerun"):
        loop.run()
    path.unlink()
    assert loop.run().history[-1].step == 6


def test_a_stage_that_only_gets_worse_hands_back_its_first_weights(space, monkeypatch):
    real = Trainer.apply
    monkeypatch.setattr(Trainer, "apply", lambda self, gradients, rate: real(self, gradients, -0.1))
    job = tiny_job(space, "training.cached_clips = 0", "schedule.stop_patience = 1")
    before = weights.digest(job.model.weights)
    progress = StageLoop(job, "motion", job.settings.motion_stage, space.run / "checkpoint").run()
    assert [point.step for point in progress.history] == [0, 3]
    assert weights.digest(job.model.weights) == before


def test_no_stage_reads_a_test_clip(space, monkeypatch):
    read, real = set(), Feed.batches

    def batches(feed, *arguments):
        read.update(version.clip for version in feed.versions)
        return real(feed, *arguments)

    monkeypatch.setattr(Feed, "batches", batches)
    job = tiny_job(space, variant="lrcn", fold="2")
    train_stages(job)
    assert read == {*job.clips.train, *job.clips.validation}


def test_a_warm_start_takes_all_but_the_classifier_for_new_classes(records, tiny_run):
    model = build_model(tiny_settings(), classes=2, seed=5)
    WarmStart.open(tiny_run.folder / "folds/1", records).load_into(model, ("yes", "no"))
    stored, loaded = weights.fold_arrays(tiny_run, "1"), weights.snapshot(model.named_weights())
    fresh = {path for path in stored if not np.array_equal(stored[path], loaded[path])}
    assert fresh == {"head/classifier/kernel", "head/classifier/bias"}


def test_a_warm_start_that_saw_the_test_clips_is_refused(space, tiny_run):
    WarmStart.open(tiny_run.folder, space.records).refuse_leak(space.records, "1")
    with pytest.raises(UserError, match="trained on 9 of fold 2's test clips"):
        train(space, tiny_recipe(), "2", start_from=tiny_run.folder)


def test_a_card_that_tensorflow_cannot_see_stops_training(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 16384\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices.tf.config, "get_visible_devices", lambda kind: [])
    with pytest.raises(UserError, match=r"(?is)TensorFlow says:.*cuda.*--device cpu"):
        devices.choose_devices()
    assert str(devices.choose_devices(cpu_accepted=True)) == "one CPU"


@pytest.mark.parametrize(("seen", "megabytes"), [("A100", 40960), ("A100 MIG 1g.5gb", 4096)])
def test_passes_are_sized_from_the_cards_that_tensorflow_sees(
    seen, megabytes, tmp_path, monkeypatch
):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'T400, 2048'\necho 'A100, 40960'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    config = devices.tf.config
    monkeypatch.setattr(config, "get_visible_devices", lambda kind: [seen])
    monkeypatch.setattr(config.experimental, "get_device_details", lambda gpu: {"device_name": gpu})
    assert devices.choose_devices().pass_bytes == int(devices.CARD_SHARE * megabytes * 2**20)


def test_insisting_on_a_gpu_fails_without_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(devices.tf.config, "get_visible_devices", lambda kind: [])
    with pytest.raises(UserError, match=r"There is no GPU.*--device cpu"):
        devices.choose_devices("gpu")


@pytest.mark.parametrize("in_format_1", [False, True])
def test_a_warm_start_knows_its_clips_when_cut_a_frame_later(
    records, tiny_run, in_format_1, tmp_path
):
    run = shutil.copytree(tiny_run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("cache"))
    if in_format_1:
        (run / "folds/1/seen.json").unlink()
        (tmp_path / "its-records").symlink_to(records.folder)
    fold = records.description.fold("1")
    seen, unseen = (
        [each for each in side if "idle" not in each][:3] for side in (fold.train, fold.test)
    )
    rows = [
        f"{records.folder}/videos/{clip}.mp4,{n % 2},0.1,4,{1 + n // 3}"
        for n, clip in enumerate(seen + unseen)
    ]
    (tmp_path / "cuts.csv").write_text("\n".join(["path,label,start,end,fold", *rows]))
    build(Request("custom", tmp_path / "cuts.csv"), tmp_path / "cuts", Sampling(1))
    cuts = Records(tmp_path / "cuts")
    warm = WarmStart.open(run, cuts)
    warm.refuse_leak(cuts, "2")
    with pytest.raises(UserError, match="trained on 3 of fold 1's test clips"):
        warm.refuse_leak(cuts, "1")


@pytest.mark.parametrize(("before", "after"), [(False, False), (True, None)])
def test_a_warm_start_keeps_flips_off_and_decides_anew_if_they_were_on(space, before, after):
    settings = tiny_settings(f"augmentation.flip = {before}")
    earlier, records = space.run.with_name("earlier"), space.records.description
    runs.start_run(earlier, runs.describe_run(settings, None, 0, records, None))
    files.write_json(runs.fold_folder(earlier, "1") / runs.RESULT_FILE, {})
    chosen, _ = runs.choose_settings(Recipe(), "paper", space.run, earlier)
    assert chosen.augmentation.flip is after
