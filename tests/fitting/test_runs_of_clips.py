"""The modern model of clips, from videos or records to an export, with a small random backbone."""

import json
import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import drm_tf
from drm_tf import usage
from drm_tf.cli.main import main
from drm_tf.config import Recipe
from drm_tf.data.video import read_frames, sample_clip
from drm_tf.errors import UserError
from drm_tf.features.extractor import Extractor
from drm_tf.runs.run import Run
from tests.stand_ins import clip_frames, write_video
from tests.tiny import ROOT, TINY_GIN, TINY_MODERN

TINY = [f"--gin_param={each}" for each in TINY_MODERN]
OWN_BACKBONE = """
import keras
import tensorflow as tf
from drm_tf.backbones import Backbone

class Net(Backbone):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.channels = {"stride32": 4}
        self.convolution = keras.layers.Conv2D(4, 32, 32)

    def call(self, images):
        return {"stride32": tf.math.bessel_i0e(self.convolution(self.preprocess(images)))}
"""


def write_clip(label, number):
    frames = clip_frames([len(label), number])[:, :, :: -1 if label == "links" else 1]
    return write_video(Path("clips", label, f"{number}.avi"), frames)


@pytest.fixture
def drm(tmp_path, monkeypatch, capsys):
    """Runs a command beside `clips/`, in which a square moves `links` or `rechts`."""
    monkeypatch.chdir(tmp_path)
    for label in ("links", "rechts"):
        for number in range(4):
            write_clip(label, number)

    def drm(line, *more):
        main([*line.split(), *more])
        return capsys.readouterr()

    return drm


@pytest.fixture
def analysed(monkeypatch):
    """Grows by one for each clip that the backbone is run on."""
    calls, extract = [], Extractor.extract
    monkeypatch.setattr(Extractor, "extract", lambda *own: calls.append(1) or extract(*own))
    return calls


def train(drm, more=""):
    return drm(f"train --dataset mine --source clips --folds 2 --cache store {more}", *TINY)


def test_it_learns_the_generated_clips_and_ships_a_model_of_all_of_them(records, modern_run):
    tested, final = modern_run.result("1"), modern_run.result("final")
    assert tested.accuracy >= 6 / 9
    assert (tested.training_clips, final.training_clips) == (27, len(records.clips))
    assert modern_run.choose_fold(None) == "final"


def test_its_export_gives_raw_clips_evaluations_probabilities(
    records, modern_run, modern_recognizer
):
    predictions = modern_run.result("1").predictions
    videos = [records.folder / "videos" / f"{each.clip}.mp4" for each in predictions]
    found = [list(modern_recognizer.classify(video).probabilities.values()) for video in videos]
    np.testing.assert_allclose(found, [each.probabilities for each in predictions], atol=0.02)


def test_the_saved_model_and_the_keras_model_agree_with_litert(
    records, modern_run, modern_recognizer
):
    video = records.folder / "videos" / f"{records.description.fold('1').test[0]}.mp4"
    frames = sample_clip(video, records.description.sampling, lambda image: image)
    expected = list(modern_recognizer.classify(video).probabilities.values())
    saved = tf.saved_model.load(str(modern_recognizer.model.folder))
    answer = saved.signatures["serving_default"](frames=tf.constant(frames))
    np.testing.assert_allclose(answer["probabilities"][0], expected, atol=0.05)
    pictures = np.array([list(map(modern_recognizer.model.prepare, frames[0]))])
    logits = drm_tf.load_model(modern_run, 1)(pictures)
    np.testing.assert_allclose(tf.nn.softmax(logits)[0], expected, atol=0.05)


def test_it_explains_a_known_shift_and_looks_where_something_moves(modern_recognizer):
    model = modern_recognizer.model
    scene = np.kron(np.random.default_rng(0).integers(256, size=(20, 44, 3)), np.ones((8, 8, 1)))
    before, after = np.uint8([scene[:, :320], scene[:, 5:325]])
    [seen] = model.explain([model.prepare(before), model.prepare(after)])
    assert seen.mask.shape == seen.flow.shape[:2] == (128, 256)
    np.testing.assert_allclose(seen.transform @ [128, 64, 1], [132, 64], atol=0.15)
    moved = before.copy()
    moved[40:120, 120:200] = after[40:120, 120:200]
    [seen] = model.explain([model.prepare(before), model.prepare(moved)])
    assert seen.mask[48:80, 112:144].mean() > 0.7 > 5 * seen.mask[:, :50].mean()


def test_its_timeline_finds_a_known_action_and_leaves_strange_footage_alone(
    records, modern_recognizer
):
    nod = records.description.fold("1").train[1]
    frames = np.stack([frame.image for frame in read_frames(records.folder / f"videos/{nod}.mp4")])
    black = np.zeros_like(frames)
    assert [modern_recognizer.classify(each).familiar for each in (frames, black)] == [True, False]
    # The picture holds still about the action. A cut from black would be motion that no clip has.
    held = np.pad(frames, ((40, 40), (0, 0), (0, 0), (0, 0)), "edge")
    [span] = modern_recognizer.timeline(np.concatenate([black, held, black]), rate=10).spans
    assert span.label == nod.split("/")[0]
    assert 7.5 < span.start < 9.5 and 10.5 < span.end < 12.5


def test_one_command_scores_the_folds_and_leaves_a_model(drm):
    assert "Mean accuracy 100.0%" in train(drm).out
    run = Run(Path("runs/mine"))
    assert run.finished_folds() == ["1", "2", "final"]
    assert "100.0%" in (run.folder / "report.html").read_text()
    new = write_clip("links", 9).rename("new.avi")
    said = drm(f"predict --dataset mine {new}")
    assert "Using the run runs/mine." in said.err and said.out.startswith("new.avi: links (")
    events = EventAccumulator(str(run.folder / "tensorboard/test")).Reload()
    assert make_ndarray(events.Tensors("whole_run/test_accuracy")[-1].tensor_proto) == 1
    assert Recipe(files=[run.folder / "config.gin"]).settings() == run.description.settings


def test_a_run_labels_a_file_and_its_frames_exactly_as_it_was_scored(drm):
    train(drm, "--fold 1")
    recognizer = drm_tf.Recognizer("runs/mine")
    for each in Run(Path("runs/mine")).result("1").predictions:
        video = f"clips/{each.clip}.avi"
        for clip in (video, np.stack([frame.image for frame in read_frames(video)])):
            found = recognizer.classify(clip).probabilities.values()
            np.testing.assert_allclose(list(found), each.probabilities, atol=1e-5)


def test_a_changed_label_costs_a_fit_and_the_earlier_model_is_kept(drm, analysed):
    train(drm)
    before = drm("evaluate --dataset mine --json").out
    assert "Nothing has changed" in train(drm).err
    Path("clips/links/3.avi").rename("clips/rechts/moved.avi")
    assert "runs/mine is older than its data" in drm("evaluate --dataset mine").err
    said = train(drm).err
    assert "1 clip relabelled (rechts/moved)" in said and "kept in runs/mine/earlier/1" in said
    assert len(analysed) == 8
    after = drm("evaluate --dataset mine --json")
    assert "older" not in after.err and "rechts/moved" in after.out
    assert drm("evaluate --run runs/mine/earlier/1 --json").out == before
    assert drm("predict --model runs/mine/earlier/1 clips/links/0.avi").out.split()[1] == "links"


def test_a_replaced_video_is_noticed_and_analysed_alone(drm, analysed):
    train(drm)
    write_clip("links", 9).replace("clips/links/0.avi")
    Path("clips/rechts/3.avi").unlink()
    said = drm("train --dataset mine --cache store").err  # The run knows its source and its flags.
    assert "1 clip with other video (links/0); 1 clip removed (rechts/3)" in said
    assert len(analysed) == 9 and Run(Path("runs/mine")).description.data.folds == 2


def test_the_store_may_be_damaged_or_deleted_and_holds_no_names(drm, analysed):
    train(drm)
    entries = sorted(Path("store").glob("extractor-*/*"))
    assert not any(b"links" in path.read_bytes() for path in Path("store").rglob("*.npz"))
    content = bytearray(entries[0].read_bytes())
    content[len(content) // 2] ^= 1
    entries[0].write_bytes(content)
    entries[1].write_bytes(b"")
    assert "Nothing has changed" in train(drm).err and len(analysed) == 10
    shutil.rmtree("store")
    assert "Nothing has changed" in train(drm).err and len(analysed) == 18


def test_features_of_another_extractor_are_never_taken(drm, analysed):
    train(drm)
    drm_tf.prepare("clips", "records", folds=2)
    drm("train --records records --run other --cache store", *TINY)
    assert len(analysed) == 16 and len(list(Path("store").glob("extractor-*"))) == 2


def test_it_has_a_builds_checks_and_a_failure_leaves_the_model(drm):
    train(drm)
    shutil.copy("clips/links/0.avi", "clips/links/copy.avi")
    Path("clips/rechts/empty.avi").touch()
    with pytest.raises(SystemExit, match=r"(?s)2 problem.*same clip as.*file is empty.*--skip-bad"):
        train(drm)
    assert json.loads(drm("evaluate --dataset mine --json").out)["accuracy"] == 1
    assert "2 inputs were skipped: links/copy.avi" in train(drm, "--skip-bad").out


def test_a_data_set_takes_the_newer_of_its_run_and_its_export(drm):
    train(drm)
    drm("export --dataset mine")
    predict = "predict --dataset mine clips/links/0.avi"
    assert "Using the export exports/mine/1, which is newer" in drm(predict).err
    write_clip("links", 4)
    train(drm)
    assert "Using the run runs/mine, which is newer than the export" in drm(predict).err
    exported = b"".join(p.read_bytes() for p in Path("exports").rglob("*") if p.is_file())
    assert b"clips" not in re.sub(rb"(training.|on \d+ |test )clips", b"", exported)


def test_other_settings_and_a_warm_start_are_refused(drm):
    train(drm)
    with pytest.raises(SystemExit, match=r"started differently:\s+classification.balance_classes"):
        train(drm, "--gin_param=classification.balance_classes=True")
    for line in ("--run new", "--run new --preset paper"):
        with pytest.raises(
            SystemExit, match=r"--start-from is for the paper's model.*train on them"
        ):
            train(drm, f"{line} --start-from runs/mine")


def test_chosen_blocks_are_all_that_it_reads(drm):
    assert "Mean accuracy 100.0%" in train(drm, "--gin_file variants/interaction_motion.gin").out
    blocks = Run(Path("runs/mine")).result("1").held_out.block_weights
    assert blocks.keys() == {"camera", "places", "order"}


def test_a_backbone_that_litert_cannot_run_runs_in_tensorflow(drm, monkeypatch):
    Path("odd_parts.py").write_text(OWN_BACKBONE)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd()))
    said = drm("train --source clips --fold 1 --gin_param=backbone.architecture='odd_parts:Net'")
    assert "This happens once" in said.err and "so TensorFlow will" in said.err
    assert drm("predict --model runs/clips clips/rechts/0.avi").out.split()[1] == "rechts"


def test_the_papers_model_takes_a_source_too_and_its_run_is_a_model(drm):
    paper = f"train --dataset mine --source clips --folds 2 --fold 1 --gin_file {TINY_GIN}"
    drm(paper, "--gin_param=training.stages=('interaction',)")
    scored = Run(Path("runs/mine")).result("1").predictions[0]
    [found] = json.loads(drm(f"predict --dataset mine clips/{scored.clip}.avi --json").out)
    np.testing.assert_allclose(
        list(found["probabilities"].values()), scored.probabilities, atol=0.02
    )
    write_clip("links", 4)
    drm_tf.prepare("clips", dataset="mine", folds=2)
    assert "data/records/mine has changed" in drm("evaluate --dataset mine").err


def test_the_docs_example_runs_without_tensorflow_until_it_exports(drm):
    train(drm, "--run converted")
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
    example = example.replace('run="runs/mine"', f'run="runs/mine", gin_param={TINY_MODERN}')
    write_clip("rechts", 9).rename("new.avi")
    rest = (
        "recognizer.timeline('new.avi'); stream = recognizer.stream()\n"
        "import sys, numpy\n"
        "for n in range(30): stream.push(numpy.zeros((9, 9, 3), 'uint8'), n / 10)\n"
        "print({'tensorflow', 'keras'} & sys.modules.keys())"
    )
    program = example.replace("new.mp4", "new.avi") + rest
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["100%", "rechts", "set()"], done.stderr
    assert "INFO:drm_tf:Fold 1 is fitted" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"teir": "a"}, "no argument `teir`. Did you mean `tier`"),
        ({"folds": 1}, ">= 2 - at `folds`"),
        ({"tier": "gesture"}, "`tier` is for annotation files"),
        ({"gin_param": "head.units = 3"}, "with preset='paper'"),
    ],
)
def test_pythons_errors_name_arguments(drm, arguments, message):
    with usage.as_command(False), pytest.raises(UserError, match=message):
        drm_tf.train("clips", **{"gin_param": TINY_MODERN} | arguments)


def test_python_logs_and_prints_nothing(drm, capsys, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("drm_tf"), "handlers", [caplog.handler])
    run = drm_tf.train(Path("clips"), folds=2, gin_param=TINY_MODERN)
    assert (run.folder, drm_tf.evaluate(run).accuracy) == (Path("runs/clips"), 1)
    assert "8 clips, 2 classes" in caplog.text and capsys.readouterr() == ("", "")
