"""Two tiers from end to end, and the loop of corrections, with a small random backbone."""

import csv
import json
import shutil

import numpy as np
import pympi
import pytest
import tensorflow as tf

import drm_tf
from drm_tf.cli.main import main
from drm_tf.data.video import read_frames
from drm_tf.errors import UserError
from drm_tf.features.extractor import Extractor
from tests.data_prep.sources.annotations.samples import eaf
from tests.stand_ins import pans, write_pans
from tests.tiny import TINY_MODERN

FOUND = {("way", "left"), ("way", "right"), ("the camera", "moves")}


def train(study, run):
    return drm_tf.train(
        study, run, gin_param=TINY_MODERN, tier=["way", "the camera"], background=True
    )


def acts(spans):
    return {(span.tier, span.label) for span in spans}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three annotated recordings, and a fourth that lies outside."""
    folder = tmp_path_factory.mktemp("tiers") / "study"
    folder.mkdir()
    write_pans(folder).unlink()
    (folder / "3.mp4").rename(folder.parent / "3.mp4")
    for number in range(3):
        ways = [(1000 * span.start, 1000 * span.end, span.label) for span in pans(number)]
        tiers = {"way": ways, "the camera": [(*times, "moves") for *times, _ in ways]}
        (folder / f"{number}.eaf").write_text(eaf(tiers, f"{number}.mp4"))
    return folder


@pytest.fixture(scope="module")
def run(study):
    return train(study, study.parent / "run")


def test_each_tier_is_scored(run, capsys):
    main(["evaluate", "--run", str(run.folder), "--json"])
    scores = json.loads(capsys.readouterr().out)
    found = {name: (own["true_spans"], own["f1_at_50"]) for name, own in scores["tiers"].items()}
    assert found == {"way": (6, 1), "the camera": (6, 1)}
    assert list(scores["tiers"]["way"]["by_class"]) == ["background", "left", "right"]
    pooled = scores["timeline"]
    assert (pooled["true_spans"], pooled["seconds"]) == (12, pytest.approx(180))
    assert "All of the camera" in (run.folder / "report.html").read_text()


def test_a_stream_has_every_tier_for_the_work_of_one(study, run, monkeypatch):
    calls, extract = [], Extractor.extract
    monkeypatch.setattr(Extractor, "extract", lambda *own: calls.append(1) or extract(*own))
    recognizer, counts = drm_tf.Recognizer(run), []
    for each in (recognizer.by_tier()[0], recognizer):
        stream, frames = each.stream(delay=5), read_frames(study.parent / "3.mp4")
        told = [event for f in frames for event in stream.push(f.image, f.seconds).events]
        counts.append(len(calls) - sum(counts))
    assert acts(told) == FOUND and counts[1] <= counts[0] + 1


def test_the_export_has_every_tier_and_is_scored_on_each(study, run, tmp_path):
    export = drm_tf.export(run, tmp_path / "model")
    assert "Classes of 'way': background, left, right" in str(export.card)
    frames = np.stack([each.image for each in read_frames(study.parent / "3.mp4")])[None, 95:115]
    model = tf.saved_model.load(str(export.folder))
    found = model.signatures["serving_default"](frames=tf.constant(frames))
    assert [found[f"{tier}/label"][0] for tier in ("way", "the camera")] == [b"right", b"moves"]
    shutil.copy(study.parent / "3.mp4", tmp_path)
    ways = [(1000 * span.start, 1000 * span.end, span.label) for span in pans(3)]
    (tmp_path / "3.eaf").write_text(eaf({"way": ways, "speech": [(0, 9, "hi")]}, "3.mp4"))
    scores = drm_tf.evaluate(export, tmp_path / "3.eaf", out=tmp_path / "report")
    assert {name: own.f1_at_50 for name, own in scores.tiers.items()} == {"way": 1}


def test_a_tier_that_one_recording_has_is_learnt_but_not_tested(study, tmp_path):
    rows = [f"{study}/{n}.mp4,way,{s.label},{s.start},{s.end}" for n in range(3) for s in pans(n)]
    rows += [
        f"{study}/0.mp4,rare,nod,4,6",
        f"{study}/0.mp4,idle,nod,4,6",
        f"{study}/1.mp4,idle,background,4,6",
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,tier,label,start,end", *rows]))
    run = drm_tf.train(
        tmp_path / "list.csv", tmp_path / "run", gin_param=TINY_MODERN, background=True
    )
    assert {name: own.recordings for name, own in drm_tf.evaluate(run).tiers.items()} == {
        "way": 3,
        "idle": 2,
    }
    assert [tier.name for tier in drm_tf.Recognizer(run).card.tiers] == ["way", "idle", "rare"]


def test_records_take_one_tier(study, tmp_path):
    with pytest.raises(UserError, match="the paper's model take one tier"):
        drm_tf.prepare(study, tmp_path / "records", tier="*")


def test_deleting_the_first_and_the_last_span_changes_the_model(study, run, tmp_path, capsys):
    study = shutil.copytree(study, tmp_path / "study")
    video = shutil.copy(run.folder.parent / "3.mp4", study)
    main(["predict", "--model", str(run.folder), "--timeline", video, "--out", str(study / "out")])
    [path] = (study / "out").glob("*.eaf")
    with path.with_suffix(".csv").open(encoding="utf-8-sig") as table:
        assert {(row["tier"], row["label"]) for row in csv.DictReader(table)} == FOUND
    with pytest.raises(UserError, match="Found no clips or spans"):
        drm_tf.evaluate(run, path)
    first = drm_tf.Recognizer(run).card.model_id
    assert drm_tf.Recognizer(train(study, tmp_path / "run")).card.model_id == first

    main(["predict", "--model", str(run.folder), "--timeline", video, "--out", str(study / "out")])
    capsys.readouterr()
    drm_tf.Recognizer(tmp_path / "run")
    assert "older than its data" not in capsys.readouterr().err

    document = pympi.Eaf(path)
    assert set(document.get_tier_names()) == {"way", "the camera", "checked"}
    document.remove_all_annotations_from_tier("way")
    path.unlink()
    document.to_file(path)
    drm_tf.Recognizer(tmp_path / "run")
    assert "older than its data" in capsys.readouterr().err
    before, after = (drm_tf.Recognizer(each) for each in (run, train(study, tmp_path / "run")))
    assert "1 recording added (3)" in capsys.readouterr().err
    # The middle of the pan to the right, whose span she deleted.
    old, new = (each.timeline(video).tiers["way"].probabilities[157, 2] for each in (before, after))
    assert new < old - 0.1
