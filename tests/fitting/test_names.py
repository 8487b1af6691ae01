"""Class names as a prior: their wording, the text tower, and how much they count."""

import huggingface_hub
import numpy as np
import pytest
from scipy import special

import drm_tf
from drm_tf.cli.main import main
from drm_tf.config import Recipe, load_settings
from drm_tf.errors import UserError
from drm_tf.fitting import estimator, names
from drm_tf.runs.heads import load_head
from drm_tf.settings import FEATURES
from tests.fitting.test_estimator import CLASSES, accuracy, balanced, draw
from tests.fitting.test_runs_of_clips import TINY, write_clip
from tests.tiny import TINY_MODERN

# From `transformers` 5.27.1: the unit text embedding through `visual_projection`.
REFERENCE = {
    "shaking hands": [0.00423, 0.00739, 0.01259, 0.01486],
    "Café  au lait, stirred slowly": [0.00205, 0.00235, 0.02538, 0.00551],
    "go " * 100: [0.01144, 0.01589, 0.00957, 0.01461],
}


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(names.files, "user_cache", lambda: tmp_path / "cache")


def go_offline(monkeypatch):
    def refuse(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("handShake", "hand Shake"),
        ("02_raise-arms", "raise arms"),
        ("Hände_schütteln", "Hände schütteln"),
        ("G12", "G12"),
        ("7", ""),
    ],
)
def test_a_name_is_split_into_words(name, words):
    assert names.wording(name) == words


def test_the_text_tower_matches_transformers_and_runs_once(own_cache, monkeypatch):
    wordings, settings = {text: text for text in REFERENCE}, load_settings("modern")
    first = names.read_names(wordings, settings)
    go_offline(monkeypatch)
    for found in (first, names.read_names(wordings, settings)):
        for text, expected in REFERENCE.items():
            np.testing.assert_allclose(found[text][:4], expected, atol=1e-5)


@pytest.mark.parametrize("weights", ["pretrained", "model.safetensors"])
def test_without_the_files_there_are_no_names_and_it_says_so(
    weights, own_cache, monkeypatch, capsys
):
    go_offline(monkeypatch)
    settings = load_settings("modern", bindings=[f"backbone.weights = {weights!r}"])
    assert names.read_names({"hug": "hug"}, settings) == {}
    assert "Training goes on without the classes' names" in capsys.readouterr().err


def test_another_backbone_has_no_names(capsys):
    settings = load_settings("modern", bindings=TINY_MODERN)
    assert names.read_names({"hug": "hug"}, settings) == {} and not capsys.readouterr().err
    with pytest.raises(UserError, match="leave out --describe"):
        names.described(settings, {"hug": "two people hugging"})


def fit(examples, directions=None):
    return estimator.fit_head(examples, FEATURES, labels_moments=False, names=directions)


def test_true_names_lift_three_clips_a_class_and_a_class_may_lack_one():
    examples, test = draw(balanced(3), signal=2), draw(balanced(100), signal=2, seed=1)
    directions = np.eye(CLASSES, 16, dtype="float32")
    directions[0] = 0
    named = fit(examples, directions)
    assert accuracy(named, test) > max(accuracy(fit(examples), test) + 0.2, 0.75)
    held = examples.parts == 1
    np.testing.assert_allclose(
        examples.windows[held].label(named.without[1])[0],
        special.softmax(named.held_out_logits[held], axis=1),
        atol=1e-3,
    )


def test_meaningless_names_do_no_harm():
    examples, test = draw(balanced(3), signal=4), draw(balanced(50), signal=4, seed=1)
    junk = np.random.default_rng(0).normal(size=(4, CLASSES, 16)).astype("float32")
    scores = [accuracy(fit(examples, each), test) for each in junk]
    assert min(scores) > accuracy(fit(examples), test) - 0.01 > 0.6


def test_a_run_keeps_its_descriptions_and_is_refitted_for_new_ones(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for label in ("links", "rechts"):
        for number in range(3):
            write_clip(label, number)
    first = drm_tf.train("clips", "run", gin_param=TINY_MODERN, fold=1)
    size, read = load_head(first.model_file("1")).sizes["global_appearance"], []
    monkeypatch.setattr(names, "reads_names", lambda settings: True)
    monkeypatch.setattr(names.files, "user_cache", lambda: tmp_path / "cache")
    monkeypatch.setattr(names, "_directions", lambda t, _: read.extend(t) or np.eye(len(t), size))

    def rerun(*flags):
        main(["train", "--run=run", "--fold=1", *TINY, *flags])
        return capsys.readouterr().err

    words = 'it\'s 100% "left" # of @him'
    assert "names can now be read" in rerun()
    assert "descriptions have changed" in rerun("--describe", f"links={words}")
    assert "Nothing has changed" in rerun()
    run = drm_tf.train(run="run", fold=1, describe={"rechts": ""})
    assert read == ["links", "rechts", words]
    assert run.description.settings.names.descriptions == (("links", words), ("rechts", ""))
    assert Recipe(files=[run.folder / "config.gin"]).settings() == run.description.settings
    with pytest.raises(UserError, match=r"'Links', but no such class.* links, rechts"):
        drm_tf.train(run="run", fold=1, describe={"Links": "left"})
