from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from drm_tf.models.model import MODULES
from drm_tf.runs.weights import snapshot
from drm_tf.training.devices import Devices
from drm_tf.training.feed import plain_feed
from drm_tf.training.steps import Trainer
from tests.tiny import NO_DROPOUT, random_batch, tiny_job, tiny_settings, workspace

WHOLE_BATCH = "finetune_stage.clips_per_pass = 2"


@pytest.fixture(scope="module")
def space(records, tmp_path_factory):
    return workspace(records, tmp_path_factory.mktemp("steps"))


class Step:
    """One stage's gradient on a random batch of two clips."""

    def __init__(self, space, *bindings, name="finetune", class_weights=None):
        self.job = tiny_job(
            space, WHOLE_BATCH, NO_DROPOUT, f"{name}_stage.batch_size = 2", *bindings
        )
        if class_weights:
            vars(self.job)["class_weights"] = class_weights
        self.trainer = Trainer(self.job, self.job.settings.stages[name], plain_feed(self.job, []))
        size = self.trainer.clips_per_pass
        self.passes = [
            tf.nest.map_structure(lambda x, n=n: tf.constant(x[n : n + size]), random_batch())
            for n in range(0, 2, size)
        ]
        self.gradients, terms = self.trainer.gradients(iter(self.passes), seed=0)
        self.terms = {name: float(value) for name, value in terms.items()}
        self.flat = flatten(self.gradients)


def flatten(arrays):
    return np.concatenate([np.ravel(each) for each in arrays])


@pytest.fixture(scope="module")
def plain(space):
    return Step(space)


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
def test_a_stage_moves_only_its_own_weights_and_never_batch_norm(space, name, binding, expected):
    step = Step(space, binding, name=name)
    before = snapshot(step.job.model.named_weights())
    step.trainer.apply(step.gradients, 1e-2)
    after = snapshot(step.job.model.named_weights())
    moved = [path for path in before if not np.array_equal(before[path], after[path])]
    assert {path.split("/")[0] for path in moved} == expected
    # The backbone's biases are its batch norm.
    assert not [path for path in moved if path.startswith("backbone") and path.endswith("bias")]
    assert not [path for path in moved if "standardize" in path]


def test_equation_17s_weights_reach_the_loss(space, plain):
    def gradient(*weights):
        terms = plain.job.settings.finetune_stage.losses
        return Step(space, *(f"{n}.weight = {w}" for n, w in zip(terms, weights, strict=True))).flat

    # The loss is linear in the weights, which start at 1, 1, 1 and 0.001.
    np.testing.assert_allclose(gradient(3, 3, 3, 0.003), 3 * plain.flat, atol=1e-4)
    ends = np.cumsum([np.prod(each.shape) for each in plain.trainer.variables])[:-1]
    of_smoothness = zip(plain.trainer.variables, np.split(gradient(0, 0, 0, 1), ends), strict=True)
    assert {each.path.split("/")[0] for each, part in of_smoothness if part.any()} == {"motion"}


def test_class_weights_reach_the_loss(space):
    weighted = [
        Step(space, name="interaction", class_weights=w)
        for w in ([1.0, 1.0], [4.0, 0.0], [0.0, 4.0])
    ]
    even, first, second = (step.terms["classification"] for step in weighted)
    assert first != pytest.approx(second) and first + second == pytest.approx(4 * even, rel=1e-5)
    np.testing.assert_allclose(weighted[1].flat + weighted[2].flat, 4 * weighted[0].flat, atol=1e-5)


def test_l2_pulls_on_a_modules_kernels_alone(space, plain):
    step = Step(space, "motion.l2 = 0.5")
    pulled = [
        0.5 * each.numpy() * (each.path.startswith("motion") and each.name == "kernel")
        for each in step.trainer.variables
    ]
    np.testing.assert_allclose(step.flat - plain.flat, flatten(pulled), atol=1e-5)


def test_dropout_follows_the_seed_alone(space):
    step = Step(space, "head.dropout = 0.5", "head.block_dropout = 0.5", name="interaction")
    other, again = (flatten(step.trainer.gradients(iter(step.passes), seed)[0]) for seed in (1, 0))
    np.testing.assert_array_equal(again, step.flat)
    assert np.abs(other - step.flat).max() > 0.01


def test_accumulated_passes_equal_one_batch_and_trace_once(space, plain):
    step = Step(space, "finetune_stage.clips_per_pass = 1")
    assert step.trainer.passes == 2
    assert step.trainer._one_pass.experimental_get_tracing_count() == 1
    np.testing.assert_allclose(step.flat, plain.flat, atol=1e-4)
    assert step.terms == pytest.approx(plain.terms, rel=1e-4)


def test_clips_per_pass_follow_the_memory():
    settings = tiny_settings("input.height = 128", "input.width = 256")
    frozen = settings.interaction_stage
    trained = replace(frozen, trains=("backbone", "head"))
    counts = [
        Devices(pass_bytes=gigabytes * 10**9).clips_per_pass(settings, stage)
        for stage in (frozen, trained)
        for gigabytes in (2, 12)
    ]
    assert counts == [3, 18, 1, 4]


def test_the_xla_step_equals_the_plain_one_and_stays_on_the_device(space, plain):
    step = Step(space, "training.xla = True")
    assert step.terms == pytest.approx(plain.terms, rel=1e-4)
    assert np.linalg.norm(step.flat - plain.flat) < 1e-3 * np.linalg.norm(plain.flat)
    program = step.trainer.replica_pass.experimental_get_compiler_ir(step.passes[0])("hlo")
    assert "convolution" in program
    assert not any(word in program for word in ("infeed", "outfeed", "is_host_transfer"))


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_stays_finite_and_close(space, plain, precision, monkeypatch):
    scaled = keras.optimizers.LossScaleOptimizer
    # The first scale is meant to overflow and be lowered. This test takes a single step.
    monkeypatch.setattr(keras.optimizers, "LossScaleOptimizer", lambda inner: scaled(inner, 64.0))
    step = Step(space, f"training.precision = '{precision}'")
    assert step.terms == pytest.approx(plain.terms, rel=0.05)
    assert step.flat @ plain.flat > 0.98 * np.linalg.norm(step.flat) * np.linalg.norm(plain.flat)
    found = step.job.model.encode(step.passes[0]["views"][0], explain=True)
    assert found["stride32"].dtype == precision.removeprefix("mixed_")
    assert found["transforms"].dtype == found["local_flow"].dtype == tf.float32
    step.trainer.apply(step.gradients, 1e-2)
    np.testing.assert_allclose(np.abs(step.job.model.head.classifier.bias), 1e-2, rtol=0.01)
