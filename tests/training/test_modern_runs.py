"""The modern preset from records to export, with a small random backbone."""

from dataclasses import replace

import numpy as np
import pytest

from data_prep.build import build
from data_prep.clips import Request
from drm_tf.config import Recipe
from drm_tf.data.records import Records
from drm_tf.data.sampling import Sampling
from drm_tf.data.video import read_frames
from drm_tf.errors import UserError
from drm_tf.runs.run import choose_settings
from drm_tf.training.train import train
from tests.stand_ins import clip_frames, write_masks, write_video
from tests.tiny import TINY_MODERN, workspace


def test_it_learns_the_generated_clips_and_ships_a_model_of_all_of_them(records, modern_run):
    tested, final = modern_run.result("1"), modern_run.result("final")
    assert tested.accuracy >= 6 / 9
    assert tested.measures["camera_error"] < 0.2 * tested.measures["camera_error_of_no_motion"]
    assert (tested.training_clips, final.training_clips) == (27, len(records.clips))
    assert modern_run.choose_fold(None) == "final"


def test_its_export_gives_raw_clips_evaluations_probabilities(
    records, modern_run, modern_recognizer
):
    predictions = modern_run.result("1").predictions
    videos = [records.folder / "videos" / f"{each.clip}.mp4" for each in predictions]
    found = [list(modern_recognizer.classify(video).probabilities.values()) for video in videos]
    np.testing.assert_allclose(found, [each.probabilities for each in predictions], atol=0.02)


def test_its_export_explains_a_known_shift_at_128x256(modern_recognizer):
    scene = np.kron(np.random.default_rng(0).integers(256, size=(20, 44, 3)), np.ones((8, 8, 1)))
    [seen] = modern_recognizer.model.explain(np.uint8([scene[:, :320], scene[:, 5:325]]))
    assert seen.mask.shape == seen.flow.shape[:2] == (128, 256)
    np.testing.assert_allclose(seen.transform @ [128, 64, 1], [132, 64], atol=0.15)


def test_own_clips_train_it_by_default_and_sides_are_never_mixed(tmp_path, capsys):
    for label, flip in (("links", -1), ("rechts", 1)):
        for number in range(4):
            frames = clip_frames([flip + 1, number])[:, :, ::flip]
            write_video(tmp_path / "clips" / label / f"{number}.avi", frames)
            write_masks(tmp_path / "masks" / label / str(number))
    request = Request("custom", tmp_path / "clips", masks=tmp_path / "masks", folds=2)
    build(request, tmp_path / "records", Sampling(1))
    space = workspace(Records(tmp_path / "records"), tmp_path / "run")
    results = train(space, Recipe(bindings=TINY_MODERN))
    assert [result.fold for result in results] == ["1", "2", "final"]
    assert [result.accuracy for result in results[:2]] == [1, 1]
    assert "flips on" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("dataset", "recipe", "kind"),
    [
        ("custom", Recipe(), "mixed"),
        ("pev", Recipe(), "interactive"),
        ("custom", Recipe("paper"), "interactive"),
        ("custom", Recipe(bindings=["include 'presets/cpu.gin'"]), "interactive"),
        ("pev", Recipe("modern", bindings=["classification.balance_classes = True"]), "mixed"),
    ],
)
def test_the_default_model_follows_the_data(records, tmp_path, dataset, recipe, kind):
    settings, _ = choose_settings(recipe, replace(records.description, dataset=dataset), tmp_path)
    assert settings.head.kind == kind


def test_a_warm_start_takes_its_sources_model(records, modern_run, tmp_path):
    settings, preset = choose_settings(Recipe(), records.description, tmp_path, modern_run.folder)
    assert (settings, preset) == (modern_run.description.settings, "modern")


@pytest.mark.parametrize(
    ("preset", "binding", "offer"),
    [
        ("modern", "finetune_stage.clips_per_pass = 1", "paper"),
        ("modern", "reconstruction.weight = 2", "paper"),
        ("modern", "augmentation.hue = 0.2", "paper"),
        ("cpu", "head.paths = ('linear',)", "modern"),
    ],
)
def test_a_binding_that_the_model_does_not_read_is_refused(preset, binding, offer):
    with pytest.raises(UserError, match=f"doesn't read {binding.split()[0]}.*--preset {offer}"):
        Recipe(preset, bindings=[binding]).settings()


def test_its_timeline_finds_a_known_action_and_leaves_strange_footage_alone(
    records, modern_recognizer
):
    nod = records.description.fold("1").train[1]
    frames = np.stack(
        [frame.image for frame in read_frames(records.folder / "videos" / f"{nod}.mp4")]
    )
    black = np.zeros_like(frames)
    assert [modern_recognizer.classify(each).familiar for each in (frames, black)] == [True, False]
    [span] = modern_recognizer.timeline(
        np.concatenate([black, black, frames, black, black]), rate=10
    ).spans
    assert span.label == nod.split("/")[0]
    assert 7.5 < span.start < 10 < span.end < 12.5
