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
from drm_tf.evaluation.summary import ScoreSummary, Tested
from drm_tf.runs.results import FoldResult

MISTAKES_SHOWN = 6
RIBBON_SECONDS, MAX_RIBBONS_EACH = 300, 12


def write_report(tests: Tested, summary: ScoreSummary, folder: Path) -> Path:
    results, classes = tests.results, tests.classes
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
        name=tests.name,
        run=tests.run,
        background=tests.background,
        summary=summary,
        classes=classes,
        counts=counts.tolist(),
        predicted_totals=np.sum(counts, axis=0).tolist(),
        curves=tests.run and learning_curves(results),
        ribbons=_ribbons(results),
        mistakes=_mistakes(tests),
        config=tests.run and config.to_gin(tests.run.settings),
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


def _mistakes(tests: Tested) -> list[dict[str, Any]]:
    mistakes: list[dict[str, Any]] = [
        {
            "fold": result.fold,
            "prediction": prediction,
            "confidence": max(prediction.probabilities),
            "picture": tests.picture(result, rank),
        }
        for result in tests.results
        for rank, prediction in enumerate(result.confident_mistakes())
    ]
    return sorted(mistakes, key=lambda mistake: -mistake["confidence"])[:MISTAKES_SHOWN]
