"""Charts for TensorBoard and the report, as PNG bytes."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from drm_tf.runs.results import FoldResult


def confusion_chart(counts: np.ndarray, classes: Sequence[str]) -> bytes:
    """`counts[true, predicted]`."""
    side = min(3 + 0.35 * len(classes), 20)
    figure = Figure(figsize=(side, side), dpi=80, layout="tight")
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues", vmin=0)
    names = [name[:30] for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    for row, column in np.argwhere(counts):
        color = "white" if counts[row, column] > counts.max() / 2 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=color)
    return _png(figure)


def learning_curves(folds: Sequence[FoldResult]) -> bytes:
    """A column for each stage: the training loss above, and the validation score below."""
    stages = len(folds[0].stages)
    figure = Figure(figsize=(3.2 * stages, 5), dpi=110, layout="constrained")
    axes = figure.subplots(2, stages, sharex="col", squeeze=False)
    for fold in folds:
        for stage, (above, below) in zip(fold.stages, axes.T, strict=True):
            steps = [point.step for point in stage.history]
            term = next(iter(stage.history[-1].losses))
            above.plot(steps[1:], [point.losses[term] for point in stage.history[1:]], ".-")
            above.set(title=stage.name, ylabel=f"{term} loss")
            scores = [point.score.value for point in stage.history]
            below.plot(steps, scores, ".-", label=f"fold {fold.fold}")
            below.set(xlabel="step", ylabel=f"validation {stage.metric.replace('_', ' ')}")
    axes[1, 0].legend(fontsize="small")
    return _png(figure)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png")
    return buffer.getvalue()
