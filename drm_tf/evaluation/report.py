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
from drm_tf.data.description import NO_MASKS
from drm_tf.drawing import class_colour
from drm_tf.evaluation.agreement import HEADINGS
from drm_tf.evaluation.charts import learning_curves
from drm_tf.evaluation.statistics import wilson_interval
from drm_tf.evaluation.summary import ScoreSummary, Tested, TieredSummary, score_folds
from drm_tf.runs.results import FoldResult
from drm_tf.runs.run import OWN_DATA, REPORT_FILE
from drm_tf.usage import option

MISTAKES_SHOWN = 6
RIBBON_SECONDS, MAX_RIBBONS_EACH = 300, 12


def write_report(
    tests: Tested, summary: ScoreSummary, folder: Path, show_frames: bool = False
) -> Path:
    """A report gets passed on, so it shows the user's own footage only with `show_frames`."""
    results, classes = tests.results, tests.classes
    show_frames = show_frames or (tests.run is not None and tests.run.data.dataset != OWN_DATA)
    counts = _confusion(tests, summary)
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
        agreement_headings=HEADINGS,
        tier_scores=[(f"All of {name}", score) for name, score in summary.tiers.items()]
        if isinstance(summary, TieredSummary)
        else [],
        classes=classes,
        counts=counts.tolist(),
        predicted_totals=np.sum(counts, axis=0).tolist(),
        curves=learning_curves(results) if results[0].stages else None,
        has_masks=summary.mask_source != NO_MASKS,
        ribbons=_ribbons(results),
        timeline_folds=[
            (result.fold, score_folds(tests, [result])[0]) for result in results if result.timelines
        ],
        mistakes=_mistakes(tests, show_frames),
        frames_option=None if show_frames else option("--show-frames"),
        config=tests.run and config.to_gin(tests.run.settings),
    )
    path = folder / REPORT_FILE
    files.write_bytes(path, page.encode())
    return path


def _confusion(tests: Tested, summary: ScoreSummary) -> np.ndarray:
    """`[true, predicted]`: the seconds of timelines, or else counts of clips."""
    if summary.timeline:
        rows = (summary.timeline.by_class[name].labelled_as for name in tests.classes)
        return np.array([[row[name] for name in tests.classes] for row in rows])
    predictions = [each for result in tests.results for each in result.predictions]
    return confusion_matrix(
        [each.label for each in predictions],
        [each.predicted for each in predictions],
        labels=range(len(tests.classes)),
    )


def _ribbons(results: Sequence[FoldResult]) -> list[dict[str, Any]]:
    """Each test stretch in rows of a readable length, with its true and its predicted spans."""
    rows = []
    for result in results:
        for truth, found in (pair for pair in result.timelines if not pair[0].answers):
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


def _mistakes(tests: Tested, show_frames: bool) -> list[dict[str, Any]]:
    ranked = [
        (result, rank, prediction)
        for result in tests.results
        for rank, prediction in enumerate(result.confident_mistakes())
    ]
    ranked.sort(key=lambda mistake: -max(mistake[2].probabilities))
    mistakes = []
    for result, rank, prediction in ranked[:MISTAKES_SHOWN]:
        name, seconds = prediction.clip, None
        if result.timelines:
            name, _, time = name.rpartition("@")
            seconds = float(time) + tests.moment_offset
        mistakes.append(
            {
                "name": name,
                "seconds": seconds,
                "fold": result.fold,
                "prediction": prediction,
                "confidence": max(prediction.probabilities),
                "picture": tests.picture(result, rank) if show_frames else None,
            }
        )
    return mistakes
