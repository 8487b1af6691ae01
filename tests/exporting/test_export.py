import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from drm_tf.data.storage import to_stored_size
from drm_tf.errors import UserError
from drm_tf.exporting import saved_model as exporting
from drm_tf.serving.card import read_card
from drm_tf.serving.recognizer import Recognizer
from tests.stand_ins import clip_frames
from tests.tiny import ROOT

ALONE = """
import json, sys
sys.modules["drm_tf"] = sys.modules["data_prep"] = None
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
answer = model.signatures["serving_default"](frames=tf.constant(np.load(sys.argv[2])))
label, probabilities = answer["label"].numpy()[0], answer["probabilities"].numpy()[0]
print(json.dumps([label.decode(), probabilities.tolist()]))
"""


@pytest.fixture(scope="module")
def exported(tiny_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("exports") / "tiny"
    assert exporting.export_run(tiny_run, None, out) == out / "1"
    return out


@pytest.fixture(scope="module")
def recognizer(exported):
    return Recognizer(exported)


def test_raw_test_clips_are_labelled_as_evaluation_did(records, tiny_run, recognizer):
    predictions = tiny_run.result("1").predictions
    videos = [records.folder / "videos" / f"{each.clip}.mp4" for each in predictions]
    found = np.array([list(recognizer.classify(video).probabilities.values()) for video in videos])
    evaluated = np.array([each.probabilities for each in predictions])
    assert np.ptp(evaluated, axis=0).max() > 0.01
    np.testing.assert_allclose(found, evaluated, atol=0.003)


@pytest.mark.parametrize("size", [(90, 500), (361, 203)])
def test_frames_of_any_size_are_shrunk_as_the_records_are(recognizer, size):
    frames = tf.cast(tf.image.resize(clip_frames(0, 20), size), tf.uint8).numpy()
    stored = np.stack([to_stored_size(frame) for frame in frames])
    native, shrunk = (recognizer.model.extract(each) for each in (frames, stored))
    assert np.linalg.norm(native - shrunk) < 0.01 * np.linalg.norm(shrunk)


def test_it_loads_where_our_package_cannot_be_imported(exported, recognizer, tmp_path):
    frames = clip_frames(0, 20)
    np.save(tmp_path / "frames.npy", frames[None])
    command = [sys.executable, "-c", ALONE, exported, "frames.npy"]
    label, probabilities = json.loads(subprocess.check_output(command, cwd=tmp_path))
    expected = np.array([*recognizer.classify(frames).probabilities.values()])
    np.testing.assert_allclose(probabilities, expected, atol=0.003)
    assert label == recognizer.card.classes[expected.argmax()]


def test_the_docs_example_of_tensorflow_alone_runs(exported, recognizer, capsys):
    page = (ROOT / "docs/export.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(import tensorflow.*?)```", page, re.S)[1]
    exec(example.replace("exports/demo", str(exported)), {})
    black = np.zeros((20, 16, 16, 3), np.uint8)
    assert capsys.readouterr().out.split()[0] == recognizer.classify(black).label


def test_saved_model_cli_shows_the_signatures_and_no_gpu_op(exported):
    tool = Path(sys.executable).with_name("saved_model_cli")
    shown = subprocess.check_output([tool, "show", "--dir", exported / "1", "--all"], text=True)
    for name in ("serving_default", "explain", "extract", "classify"):
        assert f"signature_def['{name}']" in shown
    assert "shape: (-1, 20, -1, -1, 3)" in shown
    assert "'Conv2D'" in shown and "Cudnn" not in shown


def test_the_card_says_what_the_model_is(records, tiny_run, exported):
    card, text = read_card(exported / "1"), (exported / "card.txt").read_text()
    assert card.classes == records.description.classes
    assert (card.background, card.clip_seconds, card.fold) == ("idle", pytest.approx(4), "1")
    assert f"Test accuracy: {tiny_run.result('1').accuracy:.1%} on 9 clips" in text
    assert records.description.mask_source in text


def test_an_export_that_fails_its_check_is_not_put_in_place(tiny_run, exported, monkeypatch):
    check = exporting.check_export

    def check_against_other_weights(folder, model, size):
        model.head.classifier.bias.assign(np.arange(9.0))
        check(folder, model, size)

    monkeypatch.setattr(exporting, "check_export", check_against_other_weights)
    before = sorted(exported.iterdir())
    with pytest.raises(UserError, match="other probabilities than the checkpoint"):
        exporting.export_run(tiny_run, "1", exported)
    assert sorted(exported.iterdir()) == before
