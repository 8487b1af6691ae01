import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from data_prep.clips import Footage
from data_prep.masks import builtin
from data_prep.masks.builtin import BuiltinMasks
from data_prep.masks.imported import EXPORTED_STEM, ImportedMasks, exported_stem
from drm_tf.data.storage import to_stored_size
from drm_tf.data.video import Picture
from drm_tf.errors import UserError


def imported(folder, label_map):
    """What a label map becomes when a parser leaves it in `folder`."""
    view, picture = Footage(Path(), "clip"), Picture("frame", 0, label_map.size, np.empty(0))
    label_map.save(folder / f"{exported_stem(view, picture)}.png")
    return ImportedMasks(folder).of(view, [picture])[0]


@pytest.mark.parametrize("kind", ["ids", "16-bit ids", "palette"])
def test_any_part_is_the_person(tmp_path, kind):
    parts = np.zeros((160, 320), np.uint16 if kind == "16-bit ids" else np.uint8)
    parts[10:50, 20:90], parts[50:99, 20:90] = 1, 2
    label_map = Image.fromarray(parts)
    if kind == "palette":
        label_map.putpalette([0, 0, 0, 128, 0, 0, 0, 0, 128])
    np.testing.assert_array_equal(imported(tmp_path, label_map), parts > 0)


def test_exported_names_are_plain_and_never_collide():
    picture = Picture("frame", 8, (1, 1), np.empty(0))
    names = ["a b/c", "a_b/c", "a/b c", "握手/1", "挥手/1", "../c"]
    stems = {exported_stem(Footage(Path(), name), picture) for name in names}
    assert len(stems) == len(names)
    assert all(stem.isascii() and EXPORTED_STEM.fullmatch(stem) for stem in stems)


def test_a_failed_download_or_another_model_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    offline = subprocess.CompletedProcess([], 1, "", "no network")
    monkeypatch.setattr(subprocess, "run", lambda *args, **options: offline)
    with pytest.raises(UserError, match=r"no network\n.*--segmenter"):
        BuiltinMasks()
    (tmp_path / "other.tflite").write_bytes(b"other")
    with pytest.raises(UserError, match=r"other\.tflite is not"):
        BuiltinMasks(tmp_path / "other.tflite")


def test_an_environment_without_pip_borrows_one(tmp_path, monkeypatch):
    monkeypatch.setattr(builtin, "find_spec", lambda name: None)
    python = builtin._python_with_pip(str(tmp_path))
    assert str(tmp_path) in subprocess.check_output([python, "-m", "pip", "-V"], text=True)


def test_the_built_in_segmenter_agrees_with_schp_on_a_real_photograph(real_data, tmp_path):
    reference = imported(tmp_path, Image.open(real_data / "parsing/demo_lip.png"))
    photograph = cv2.imread(str(real_data / "parsing/demo.jpg"), cv2.IMREAD_COLOR_RGB)
    mask = BuiltinMasks().segment(to_stored_size(photograph))
    assert (mask & reference).sum() / (mask | reference).sum() > 0.7
