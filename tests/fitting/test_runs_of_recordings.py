"""The modern model of whole recordings, with a small random backbone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import drm_tf
from drm_tf.cli.main import main
from drm_tf.errors import UserError
from drm_tf.features import recordings
from drm_tf.fitting import moments
from drm_tf.runs.heads import load_head
from tests.stand_ins import pans, write_pans
from tests.tiny import TINY_MODERN


def train(source, run, **options):
    return drm_tf.train(source, run, **{"gin_param": TINY_MODERN, "background": True} | options)


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return write_pans(tmp_path_factory.mktemp("recordings"))


@pytest.fixture(scope="module", params=["videos", "records"])
def run(request, labels, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "videos":
        return train(labels, folder / "run", fold=2)
    records = drm_tf.prepare(labels, folder / "records", background=True)
    return drm_tf.train(records, folder / "run", gin_param=TINY_MODERN, fold=2)


@pytest.fixture
def analysed(monkeypatch):
    """The names of the videos that are decoded."""
    names, analyze = [], recordings.analyze_recording

    def noting(video, *rest):
        names.append(video.path.name)
        return analyze(video, *rest)

    monkeypatch.setattr(recordings, "analyze_recording", noting)
    return names


def test_evaluate_scores_the_timeline_and_draws_both_ribbons(run, capsys):
    main(["evaluate", "--run", str(run.folder), "--json"])
    timeline = json.loads(capsys.readouterr().out)["timeline"]
    assert (timeline["true_spans"], timeline["f1_at_50"]) == (2, 1)
    assert timeline["frame_accuracy"] > 0.95 and timeline["kappa"] > 0.9
    assert (run.folder / "report.html").read_text().count('<span title="right, ') == 2


def test_the_report_shows_the_score_against_the_minutes_used(run):
    [growth] = drm_tf.evaluate(run).growth.values()
    assert growth.unit == "minutes" and growth.amounts[-1] == pytest.approx(1, abs=0.2)
    assert str(growth) in (run.folder / "report.html").read_text()


def test_the_run_finds_the_spans_that_were_scored_live_too(labels, run):
    recognizer, video = drm_tf.Recognizer(run), labels.parent / "3.mp4"
    [(_, scored)] = run.result("2").timelines
    timeline, stream = recognizer.timeline(video), recognizer.stream(delay=10)
    for each in run.result("2").predictions[:-1]:
        moment = round(float(each.clip.partition("@")[2]) / timeline.step) + 10
        np.testing.assert_allclose(timeline.probabilities[moment], each.probabilities, atol=0.02)
    frames = drm_tf.data.video.read_frames(video)
    told = [event for each in frames for event in stream.push(each.image, each.seconds).events]
    live = [event for event in (*told, *stream.close()) if event.end]
    assert [span.label for span in timeline.spans] == ["left", "right"]
    for spans, tolerance in ((scored, 0.01), (live, 0.3), (pans(3), 0.45)):
        times = [[(span.start, span.end) for span in each] for each in (timeline.spans, spans)]
        np.testing.assert_allclose(*times, atol=tolerance)


def test_a_live_head_reads_nothing_beyond_what_has_come(run):
    head = load_head(run.model_file("2"))
    size = sum(len(head.weights.get(f"axes/{n}", head.weights[f"mean/{n}"]).T) for n in head.inputs)
    windows = np.random.default_rng(0).normal(size=(4, 153, size)).astype("float32")
    changed, ahead = windows.copy(), np.array([5, 11, 12, 28])
    changed[:, 76 + 6 :] += 1
    moved = np.abs(head.label(windows, ahead)[1] - head.label(changed, ahead)[1]) > 1e-6
    assert moved.tolist() == [False, False, True, True]
    np.testing.assert_allclose(head.label(windows, ahead)[0][3], head.label(windows)[0][3], 1e-4)


def test_its_export_is_scored_only_on_what_it_never_saw(labels, run, tmp_path):
    export = drm_tf.export(run, tmp_path / "model")
    assert f"{run.result('2').training_clips} training pieces of" in str(export.card)
    assert "classify_window takes 153 steps" in str(export.card)
    lite, saved = drm_tf.Recognizer(export), tf.saved_model.load(str(export.folder))
    [features] = lite.model.extract_all(lite.grid(labels.parent / "3.mp4"))
    windows = np.pad(features, ((76, 76), (0, 0)), "edge")[np.arange(153) + np.c_[0:140:20]]
    found = saved.signatures["classify_window"](features=tf.constant(windows))["probabilities"]
    np.testing.assert_allclose(found, lite.model.classify_features(windows), atol=1e-3)
    scores = drm_tf.evaluate(export, labels, background=True, out=tmp_path / "report")
    assert scores.left_out["trained_on"] == tuple(f"{n} from 0.0 to 30.0 s" for n in range(3))
    assert (scores.timeline.seconds, scores.timeline.f1_at_50) == (30, 1)


def test_labels_change_no_feature_and_timelines_share_them(labels, tmp_path, analysed, capsys):
    labels = shutil.copytree(labels.parent, tmp_path / "study") / labels.name
    store = tmp_path / "store"
    train(labels, tmp_path / "run", cache=store, fold=2)
    labels.write_text(labels.read_text().replace("0.mp4,left,4,6", "0.mp4,left,4.1,6.3"))
    run = train(labels, tmp_path / "run", cache=store, fold=2)
    assert "1 recording relabelled (0)" in capsys.readouterr().err
    moved = Path(shutil.copy(labels.parent / "3.mp4", tmp_path / "renamed.mp4"))
    assert len(drm_tf.Recognizer(run, store).timeline(moved).spans) == 2
    assert sorted(analysed) == ["0.mp4", "1.mp4", "2.mp4", "3.mp4"]
    assert run.description.data.step == 1 / 7.5


def test_the_rate_is_a_setting_and_a_window_stretches_it(labels, tmp_path):
    slower = [*TINY_MODERN, "recordings.rate = 5"]
    recognizer = drm_tf.Recognizer(train(labels, tmp_path / "run", gin_param=slower, fold=2))
    video = labels.parent / "3.mp4"
    assert [recognizer.timeline(video, window).step for window in (None, 12)] == [0.2, 0.6]
    assert [span.label for span in recognizer.timeline(video).spans] == ["left", "right"]


def test_a_copy_on_the_other_side_of_the_split_is_refused(labels, tmp_path):
    labels = shutil.copytree(labels.parent, tmp_path / "study") / labels.name
    shutil.copy(labels.parent / "0.mp4", labels.parent / "3.mp4")
    with pytest.raises(
        UserError, match=r"share footage, yet your split puts them on different sides:\s+0 and 3"
    ):
        train(labels, tmp_path / "run")


def test_no_frame_is_in_two_held_out_parts_even_of_one_recording(labels, tmp_path, monkeypatch):
    fitted, fit_head = [], moments.fit_head
    monkeypatch.setattr(
        moments, "fit_head", lambda own, *a, **k: fitted.append(own) or fit_head(own, *a, **k)
    )
    train(labels, tmp_path / "run", fold=1)  # It trains on one recording.
    [examples] = fitted
    _, middles, firsts, lasts = examples.windows.places.T
    frames = {part: set() for part in examples.parts.tolist()}
    for part, middle, first, last in zip(examples.parts, middles, firsts, lasts, strict=True):
        low, high = np.clip([middle - 76, middle + 76], first, last)
        frames[part].update(range(low, high + 2))
    assert len(frames) == 2 and not set.intersection(*frames.values())


@pytest.mark.parametrize("route", ["videos", "records"])
def test_time_that_is_not_coded_is_neither_taught_nor_scored(labels, route, tmp_path):
    labels = shutil.copytree(labels.parent, tmp_path / "study") / labels.name
    rows = labels.read_text().splitlines()
    # The first pan of each recording is there to be seen, but nobody says what it is.
    firsts = {row.partition(",")[0]: row for row in reversed(rows[1:]) if ",left," in row}
    hidden = [row.replace(",left,", ",hidden,") if row in firsts.values() else row for row in rows]
    labels.write_text("\n".join(hidden))
    options = {"background": True, "ignore": "hidden"}
    if route == "records":
        labels, options = drm_tf.prepare(labels, tmp_path / "records", **options), {}
    run = drm_tf.train(labels, tmp_path / "run", gin_param=TINY_MODERN, fold=2, **options)
    scores, pan = drm_tf.evaluate(run), pans(3)[0]
    assert not any(t.start < pan.end and pan.start < t.end for t, _ in run.result("2").timelines)
    if route == "videos":
        assert scores.timeline.seconds == pytest.approx(30 - (pan.end - pan.start), abs=0.01)
    assert (scores.timeline.true_spans, scores.timeline.f1_at_50) == (1, 1)
    assert "are coded. Only coded time counts." in str(scores)
