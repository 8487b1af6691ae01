"""Which stages an edit to a user's own file retrains."""

import pytest

from drm_tf.errors import UserError
from drm_tf.runs import run as runs
from drm_tf.training.job import Training
from drm_tf.training.keys import stage_keys
from drm_tf.training.preflight import refuse_other_run
from tests.tiny import tiny_settings

PARTS = '''"""My parts."""
import keras
from drm_tf.backbones import Backbone
from own_widths import WIDTH

DEPTH, SIZES = 3, {}
SIZES["stem"] = 7
UNITS = 64

def block():
    return keras.layers.Conv2D(WIDTH, DEPTH * SIZES["stem"])

class Net(Backbone):
    def call(self, images):
        return block()(images)

class Gru:
    def summarize(self, features):
        return keras.layers.GRU(UNITS)(features)

if __name__ == "__main__":
    print(Net, Gru)
'''
OWN = ("backbone.architecture = 'own_parts:Net'", "head.kind = 'own_parts:Gru'")


@pytest.fixture
def edit(tmp_path, monkeypatch):
    texts = {tmp_path / "own_parts.py": PARTS, tmp_path / "own_widths.py": "WIDTH = 8"}

    def edit(old, new):
        for path, text in texts.items():
            path.write_text(text.replace(old, new))

    edit("", "")
    monkeypatch.syspath_prepend(tmp_path)
    return edit


@pytest.mark.parametrize(
    ("old", "new", "shared"),
    [
        ("My parts.", "Mine.", 4),
        ("UNITS = 64", "UNITS = 64  # Wide enough.", 4),
        ("GRU(UNITS)", "LSTM(UNITS)", 2),
        ("UNITS = 64", "import math\nUNITS = math.isqrt(64)", 2),
        ("import Backbone", "import Backbone, ResNet", 4),
        ("block()(images)", "block()(images / 2)", 0),
        ("= 3, {}", "= 5, {}", 0),
        ('["stem"] = 7', '["stem"] = 3', 0),
        ("WIDTH = 8", "WIDTH = 9", 0),
    ],
)
def test_an_edit_retrains_only_the_stages_that_run_that_code(edit, old, new, shared):
    settings = tiny_settings(*OWN)
    before = stage_keys(settings)
    edit(old, new)
    same = [key == before[name] for name, key in stage_keys(settings).items()]
    assert same == [True] * shared + [False] * (4 - shared)


def test_a_run_does_not_go_on_with_other_code(edit, space):
    training = Training(space, tiny_settings(*OWN), "1", 0, "")
    runs.start_run(space.run, training.run_description)
    refuse_other_run(space, training.run_description)
    edit("GRU(UNITS)", "LSTM(UNITS)")
    with pytest.raises(UserError, match="the code of your own head has changed"):
        refuse_other_run(space, training.run_description)
