from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import get_type_hints

import pytest

from drm_tf.config import GIN_FOLDER, Recipe, differences, load_settings, to_gin
from drm_tf.errors import UserError
from drm_tf.models.building import build_model
from drm_tf.settings import Settings

STAGED = sorted(path for path in GIN_FOLDER.glob("**/*.gin") if path.stem != "modern")


@pytest.mark.parametrize("path", STAGED, ids=lambda path: path.stem)
def test_every_shipped_file_builds(path):
    settings = load_settings(files=[path], bindings=["backbone.architecture = 'tiny'"])
    assert build_model(settings, classes=5).head.classifier.units == 5


def test_the_defaults_are_the_papers():
    settings = load_settings()
    assert list(settings.stages) == ["attention", "motion", "interaction", "finetune"]
    assert {stage.learning_rate for stage in settings.stages.values()} == {1e-4}
    assert (settings.input.height, settings.input.width, settings.head.units) == (128, 256, 256)


def test_the_cpu_preset_keeps_the_full_model_and_its_budget_follows_the_data():
    paper, cpu = load_settings(), load_settings("cpu")
    assert cpu.input == paper.input
    for section in ("backbone", "attention", "motion"):
        assert getattr(cpu, section) == replace(getattr(paper, section), l2=0)
    assert all(stage.steps(800) > stage.steps(80) for stage in cpu.stages.values())


@pytest.mark.parametrize(
    ("binding", "named"),
    [
        ("head.unitz = 3", "unitz"),
        ("haed.units = 3", "haed"),
        ("finetune/head.units = 8", "finetune/head.units is not a setting"),
        ("epochs = 5", "epochs is not a setting"),
        ("head.units = 'many'", "head.units"),
        ("head.dropout = 1.5", "head.dropout"),
        ("input.height = 100", "multiple of 32"),
        ("backbone.architecture = resnet18", "quotes"),
        ("head.units = 8 head.dropout = 0.1", "a line of its own"),
        ("motion_stage.frames = 1", "at least 2"),
        ("training.stages = ('attention',)", "trains the head"),
        ("head.kind = 'lrcn'", "baseline.gin"),
    ],
)
def test_a_bad_binding_is_named(binding, named):
    with pytest.raises(UserError, match=named):
        load_settings(bindings=[binding])


def test_the_operative_config_reads_back_with_awkward_text():
    path = "it's\\ \"%x @y\nhead.units = 4 # é"
    settings = load_settings("demo", bindings=[f"backbone.weights = {path!r}"])
    assert settings.backbone.weights == path
    assert load_settings(bindings=[to_gin(settings)]) == settings


def test_differences_are_named():
    changed = load_settings(bindings=["head.units = 64"])
    assert differences(load_settings(), changed) == ["head.units was 256, is 64"]


def test_every_setting_since_format_1_has_a_default_that_opens_older_runs():
    sections = get_type_hints(Settings).values()
    assert sum(field.default is MISSING for each in sections for field in fields(each)) == 88


@pytest.mark.parametrize(
    ("recipe", "changed"),
    [
        (Recipe(), []),
        (Recipe("cpu"), []),
        (Recipe(bindings=["include 'presets/cpu.gin'"]), []),
        (Recipe("cpu", bindings=["head.dropout = 0.5"]), ["head.dropout"]),
        (
            Recipe(files=[Path("variants/concat_motion.gin")]),
            ["head.blocks", "head.coupled", "head.relation"],
        ),
    ],
)
@pytest.mark.parametrize("stored_preset", ["cpu", None])
def test_a_run_keeps_its_own_defaults_and_only_the_users_changes_differ(
    recipe, changed, stored_preset
):
    stored = load_settings("cpu", bindings=["head.dropout = 0.4", "motion_stage.min_steps = 7"])
    found = differences(stored, recipe.settings_over(stored, stored_preset))
    assert [line.split()[0] for line in found] == changed
    assert Recipe("demo").settings_over(stored, stored_preset) == load_settings("demo")


def test_a_config_from_before_a_setting_existed_leaves_it_off():
    lines = to_gin(load_settings()).splitlines()
    later = ("head.block_dropout", "attention.l2")
    settings = load_settings(bindings=[line for line in lines if not line.startswith(later)])
    assert (settings.head.block_dropout, settings.attention.l2, settings.head.l2) == (0, 0, 1e-4)


@pytest.mark.parametrize(
    ("preset", "binding", "message"),
    [
        ("modern", "finetune_stage.clips_per_pass = 1", "doesn't read finetune.*--preset paper"),
        ("modern", "augmentation.hue = 0.2", "doesn't read augmentation.hue.*--preset paper"),
        ("cpu", "recordings.rate = 15", "doesn't read recordings.rate.*--preset modern"),
        ("modern", "head.paths = ('linear',)", "no longer has head.paths.*Leave that out"),
        ("modern", "augmentation.flip = False", "no longer has augmentation.flip"),
        ("modern", "interaction_stage.max_steps = 5", "no longer has interaction_stage.max_steps"),
        (None, "head.kind = 'mixed'", "no longer has head.kind = 'mixed'"),
    ],
)
def test_a_binding_that_the_model_does_not_read_is_refused(preset, binding, message):
    with pytest.raises(UserError, match=message):
        load_settings(preset, bindings=[binding])
