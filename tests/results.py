"""Fold results with chosen predictions, and runs that hold them."""

from dataclasses import replace

from drm_tf import files
from drm_tf.config import Recipe
from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.data.sampling import Sampling
from drm_tf.runs import run as runs
from drm_tf.runs.results import ClipResult, FoldResult, Score, StageResult, Validation

CLASSES = ("idle", "wave", "hug")


def fold_result(labels, predicted, fold="1", classes=3, sureness=0.8):
    rest = (1 - sureness) / (classes - 1)
    predictions = tuple(
        ClipResult(
            f"{fold}-{n}", label, tuple(sureness if k == guess else rest for k in range(classes))
        )
        for n, (label, guess) in enumerate(zip(labels, predicted, strict=True))
    )
    return FoldResult(fold, 10, 0, (), predictions, {})


def timeline_result(*found, fold="1"):
    """A wave from 4 to 8 s, in two stretches of 10 s. The piece that starts at 3.6 s is wrong."""
    first = Recording("anna@home", (LabelledSpan(4, 8, "wave"),), 0, 10)
    spans = tuple(LabelledSpan(*each) for each in found)
    timelines = (first, spans), (Recording("anna@home", (), 20, 30), ())
    predictions = (ClipResult("anna@home@3.600", 1, (0.9, 0.1, 0.0)),)
    return FoldResult(fold, 10, 0, (), predictions, {}, timelines=timelines)


def stored_run(folder, results, **data):
    """A run without weights, whose validation scored 90% where guessing scored 70%."""
    summary = runs.DataSummary("", "custom", CLASSES, 2, "", (), "idle", (), Sampling(), 4.0)
    summary = replace(summary, **data)
    settings = Recipe("paper").settings()
    runs.start_run(folder, runs.RunDescription(runs.FORMAT_VERSION, settings, 0, summary, None, {}))
    point = Validation(1, Score(0.9, 0.7, True, (1,)), 0.1, {"classification": 1.0})
    stages = (StageResult("interaction", "", "accuracy", (point,), 1.0),)
    for result in results:
        path = runs.fold_folder(folder, result.fold) / runs.RESULT_FILE
        files.write_json(path, replace(result, stages=stages))
    return runs.Run(folder)
