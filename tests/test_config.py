import pytest

from drm_tf.config import GIN_FOLDER, differences, load_settings, to_gin
from drm_tf.errors import UserError
from drm_tf.models.model import build_model


@pytest.mark.parametrize("path", sorted(GIN_FOLDER.glob("**/*.gin")), ids=lambda path: path.stem)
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
    for section in ("input", "backbone", "attention", "motion"):
        assert getattr(cpu, section) == getattr(paper, section)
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
