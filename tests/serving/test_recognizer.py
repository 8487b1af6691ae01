import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError
from drm_tf.serving.recognizer import Recognizer
from tests.serving.stand_in import color_frames, put_card, write_colors


def test_an_array_and_its_file_get_the_same_answer(recognizer, tmp_path):
    stretches = ("blue", 2.4), ("red", 1.6)
    of_array = recognizer.classify(color_frames(*stretches))
    of_file = recognizer.classify(str(write_colors(tmp_path / "clip.mp4", *stretches)))
    # Twelve sampled frames are blue and eight are red, and those at the ends count half.
    red, idle, blue = softmax(10 * np.array([7.5, 0, 11.5]) / 19)
    assert of_array.label == of_file.label == "blue"
    assert of_array.probabilities == pytest.approx({"red": red, "idle": idle, "blue": blue}, 1e-4)
    assert of_file.probabilities == pytest.approx(of_array.probabilities, abs=0.02)


def test_a_capped_step_averages_windows_across_the_clip(color_export, tmp_path):
    version = shutil.copytree(color_export / "1", tmp_path / "1")
    put_card(version, sampling=Sampling(count=4, max_step=1))
    found = Recognizer(version).classify(color_frames(("red", 6), ("blue", 2)))
    assert found.probabilities == pytest.approx({"red": 0.75, "idle": 0, "blue": 0.25}, abs=1e-3)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((20, 8, 8, 3), float), ((1, 20, 8, 8, 3), "u1"), ((20, 8, 8), "u1"), ((1, 8, 8, 3), "u1")],
)
def test_a_wrong_array_is_refused(recognizer, shape, dtype):
    with pytest.raises(UserError, match="two or more RGB frames, as uint8"):
        recognizer.classify(np.zeros(shape, dtype))


def test_the_highest_version_is_loaded(color_export, tmp_path):
    for name in ("9", "10", "old"):
        put_card(shutil.copytree(color_export / "1", tmp_path / name), clip_seconds=len(name))
    assert Recognizer(tmp_path).card.clip_seconds == 2
    assert Recognizer(tmp_path / "9").card.clip_seconds == 1


def test_a_folder_without_a_model_is_explained(tmp_path):
    with pytest.raises(UserError, match="no run or exported model"):
        Recognizer(tmp_path / "missing")


@pytest.mark.parametrize(
    "name",
    ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"],
)
def test_a_model_cut_short_is_explained(color_export, tmp_path, name):
    damaged = shutil.copytree(color_export / "1", tmp_path / "1") / name
    damaged.write_bytes(damaged.read_bytes()[:50])
    with pytest.raises(UserError, match="is damaged"):
        Recognizer(tmp_path)


def test_the_examples_in_the_docs_run(color_export, recording, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/using.md").read_text(encoding="utf-8")
    shutil.copytree(color_export, tmp_path / "exports/demo")
    shutil.copy(recording, tmp_path / "recording.mp4")
    write_colors(tmp_path / "clip.mp4", ("blue", 2))
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    of_clips, of_timeline, of_stream = ["blue"] * 2, ["red", "blue"], ["red"] * 2 + ["blue"] * 2
    assert re.findall("red|blue", capsys.readouterr().out) == of_clips + of_timeline + of_stream
    assert (tmp_path / "seen.mp4").is_file()
