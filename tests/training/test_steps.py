import keras
import numpy as np
import pytest
import tensorflow as tf

from drm_tf.models.model import MODULES
from drm_tf.runs.weights import snapshot
from drm_tf.training.devices import Devices
from drm_tf.training.steps import Trainer
from tests.tiny import random_batch, tiny_model

WHOLE_BATCH = "finetune_stage.clips_per_pass = 2"


def finetune_gradient(*bindings):
    model = tiny_model(WHOLE_BATCH, *bindings)
    trainer = Trainer(model, model.settings.finetune_stage, Devices())
    batch = tf.nest.map_structure(tf.constant, random_batch(model))
    size = trainer.clips_per_pass
    passes = [{name: batch[name][n : n + size] for name in batch} for n in range(0, 2, size)]
    gradients, terms = trainer.gradients(iter(passes))
    flat = np.concatenate([np.ravel(each) for each in gradients])
    return flat, terms, trainer, gradients, passes


@pytest.fixture(scope="module")
def plain():
    return finetune_gradient()


@pytest.mark.parametrize(
    ("name", "binding", "expected"),
    [
        ("attention", "", {"attention"}),
        ("motion", "", {"motion"}),
        ("interaction", "", {"head"}),
        ("finetune", "", {"attention", "motion", "head"}),
        ("finetune", f"finetune_stage.trains = {MODULES}", set(MODULES)),
    ],
)
def test_a_stage_moves_only_its_own_weights_and_never_batch_norm(name, binding, expected):
    model = tiny_model(binding, f"{name}_stage.batch_size = 1")
    trainer = Trainer(model, model.settings.stages[name], Devices())
    before = snapshot(model.variables())
    trainer.apply(trainer.gradients(iter([random_batch(model, clips=1)]))[0], 1e-2)
    after = snapshot(model.variables())
    moved = [path for path in before if not np.array_equal(before[path], after[path])]
    assert {path.split("/")[0] for path in moved} == expected
    # The backbone's biases are its batch norm.
    assert not [path for path in moved if path.startswith("backbone") and path.endswith("bias")]
    assert not [path for path in moved if "standardize" in path]


def test_accumulated_passes_equal_one_batch_and_trace_once(plain):
    flat, terms, trainer, _, _ = finetune_gradient("finetune_stage.clips_per_pass = 1")
    assert trainer.passes == 2
    assert trainer._one_pass.experimental_get_tracing_count() == 1
    np.testing.assert_allclose(flat, plain[0], atol=1e-4)
    assert terms == pytest.approx(plain[1], rel=1e-4)


def test_the_xla_step_equals_the_plain_one_and_stays_on_the_device(plain):
    flat, terms, trainer, _, passes = finetune_gradient("training.xla = True")
    assert terms == pytest.approx(plain[1], rel=1e-4)
    assert np.linalg.norm(flat - plain[0]) < 1e-3 * np.linalg.norm(plain[0])
    program = trainer.replica_pass.experimental_get_compiler_ir(passes[0])("hlo")
    assert "convolution" in program
    assert not any(word in program for word in ("infeed", "outfeed", "is_host_transfer"))


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_stays_finite_and_close(plain, precision, monkeypatch):
    scaled = keras.optimizers.LossScaleOptimizer
    # The first scale is meant to overflow and be lowered. This test takes a single step.
    monkeypatch.setattr(keras.optimizers, "LossScaleOptimizer", lambda inner: scaled(inner, 64.0))
    flat, terms, trainer, gradients, passes = finetune_gradient(
        f"training.precision = '{precision}'"
    )
    assert terms == pytest.approx(plain[1], rel=0.05)
    assert flat @ plain[0] > 0.98 * np.linalg.norm(flat) * np.linalg.norm(plain[0])
    found = trainer.model.analyze(passes[0])
    assert found.deep_map.dtype == precision.removeprefix("mixed_")
    assert found.transforms.dtype == found.local_flow.dtype == tf.float32
    bias = trainer.model.head.classifier.bias
    trainer.apply(gradients, 1e-2)
    np.testing.assert_allclose(np.abs(bias), 1e-2, rtol=0.01)
