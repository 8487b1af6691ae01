import numpy as np

from data_prep.build import build
from data_prep.clips import Request
from drm_tf.data.records import Records
from drm_tf.data.sampling import Sampling
from drm_tf.training.train import train
from tests.stand_ins import clip_frames, write_masks, write_video
from tests.tiny import tiny_recipe, workspace

RISING = np.linspace(0.3, 1, 24)
# The first two hold the same frames, so only their order tells them apart.
LIGHT = {"dawn": RISING, "dusk": RISING[::-1], "noon": 1 - abs(RISING - RISING[::-1])}


def test_the_papers_model_learns_the_order_of_frames_in_unseen_scenes(tmp_path):
    for index, (label, light) in enumerate(LIGHT.items()):
        for number in range(15):
            frames = clip_frames([index, number]) * light[:, None, None, None]
            write_video(tmp_path / "clips" / label / f"{number}.avi", np.uint8(frames))
            write_masks(tmp_path / "masks" / label / str(number))
    request = Request("custom", tmp_path / "clips", masks=tmp_path / "masks", folds=3)
    build(request, tmp_path / "records", Sampling(1))
    recipe = tiny_recipe(
        "training.stages = ('interaction',)",
        "interaction_stage.batch_size = 16\ninteraction_stage.learning_rate = 5e-3",
        "interaction_stage.min_steps = 120\ninteraction_stage.max_steps = 120",
        "head.units = 32\nhead.feature_dropout = 0.2\nhead.dropout = 0.2",
    )
    [result] = train(workspace(Records(tmp_path / "records"), tmp_path / "run"), recipe, "1")
    assert len(result.predictions) == 15 and result.accuracy >= 0.8  # Chance is one in three.
