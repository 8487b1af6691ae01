"""The report: one HTML page that holds all of its pictures."""

import base64
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from sklearn.metrics import confusion_matrix

from drm_tf import config, files
from drm_tf.drawing import class_colour
from drm_tf.evaluation.charts import learning_curves
from drm_tf.evaluation.statistics import wilson_interval
from drm_tf.evaluation.summary import RunSummary, tested_folds
from drm_tf.runs.results import FoldResult
from drm_tf.runs.run import Run, fold_folder, mistake_picture

MISTAKES_SHOWN = 6
RIBBON_SECONDS, MAX_RIBBONS_EACH = 300, 12


def write_report(run: Run, summary: RunSummary, folder: Path) -> Path:
    results, classes = tested_folds(run), run.description.data.classes
    predictions = [each for result in results for each in result.predictions]
    counts = confusion_matrix(
        [each.label for each in predictions],
        [each.predicted for each in predictions],
        labels=range(len(classes)),
    )
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["percent"] = "{:.1%}".format
    pages.filters["base64"] = lambda content: base64.b64encode(content).decode()
    pages.filters["colour"] = lambda name: class_colour(classes.index(name))
    pages.globals.update(zip=zip, wilson_interval=wilson_interval)
    page = pages.get_template("report.html").render(
        name=run.folder.resolve().name,
        run=run.description,
        summary=summary,
        classes=classes,
        counts=counts.tolist(),
        predicted_totals=np.sum(counts, axis=0).tolist(),
        curves=learning_curves(results),
        ribbons=_ribbons(results),
        mistakes=_mistakes(run, results),
        config=config.to_gin(run.description.settings),
    )
    path = folder / "report.html"
    files.write_bytes(path, page.encode())
    return path


def _ribbons(results: Sequence[FoldResult]) -> list[dict[str, Any]]:
    """Each test stretch in rows of a readable length, with its true and its predicted spans."""
    rows = []
    for result in results:
        for truth, found in result.timelines:
            seconds = truth.end - truth.start
            count = min(math.ceil(seconds / RIBBON_SECONDS), MAX_RIBBONS_EACH)
            for start, end in pairwise(np.linspace(truth.start, truth.end, count + 1)):
                both = [
                    [s for s in spans if s.end > start and s.start < end]
                    for spans in (truth.spans, found)
                ]
                rows.append(
                    {
                        "name": truth.name,
                        "fold": result.fold,
                        "start": start,
                        "end": end,
                        "spans": both,
                    }
                )
    return rows


def _mistakes(run: Run, results: Sequence[FoldResult]) -> list[dict[str, Any]]:
    mistakes: list[dict[str, Any]] = []
    for result in results:
        for rank, prediction in enumerate(result.confident_mistakes()):
            picture = mistake_picture(fold_folder(run.folder, result.fold), rank)
            mistakes.append(
                {
                    "fold": result.fold,
                    "prediction": prediction,
                    "confidence": max(prediction.probabilities),
                    # A baseline has no masks to draw.
                    "picture": picture.read_bytes() if picture.exists() else None,
                }
            )
    return sorted(mistakes, key=lambda mistake: -mistake["confidence"])[:MISTAKES_SHOWN]
