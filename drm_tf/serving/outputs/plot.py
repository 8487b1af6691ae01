"""A timeline as a picture. A long one wraps, like text, so that its spans keep a visible width."""

import io
import math

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, MultipleLocator

from drm_tf.serving.outputs import fonts
from drm_tf.serving.timeline import Timeline

LINE_SECONDS, MAX_LINES = 300, 12
# Of classes, over all lines.
MAX_ROWS = 160
MAX_COLUMNS, MAX_NAME = 1400, 40
WIDTH_INCHES, ROW_INCHES = 16, 0.2
SPAN_COLOUR = "#e8590c"


def to_png(timeline: Timeline, title: str) -> bytes:
    names = "".join([title, *timeline.classes])
    # Names are text, whatever dollar signs they hold.
    style = {"text.parse_math": False, "font.family": fonts.families_for(names)}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        plot(timeline, title).savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()


def plot(timeline: Timeline, title: str) -> Figure:
    """One row for each class, shaded by its probability, with a bar under each span."""
    rows, length = len(timeline.classes), timeline.seconds
    most = max(min(MAX_LINES, MAX_ROWS // rows), 1)
    if length > LINE_SECONDS:
        length = LINE_SECONDS * math.ceil(length / most / LINE_SECONDS)
    lines = math.ceil(timeline.seconds / length)
    size = WIDTH_INCHES, 1.3 + lines * (0.35 + ROW_INCHES * rows)
    figure = Figure(figsize=size, layout="constrained")
    column = figure.subplots(lines, squeeze=False)[:, 0]
    for line, axes in enumerate(column):
        shading = _draw_line(axes, timeline, line * length, length)
    legend = ["orange bars are the labelled spans"]
    legend += ["grey is unfamiliar footage"] if timeline.unfamiliar.any() else []
    legend += ["hatching is damage"] if timeline.gaps else []
    column[0].set_title(fonts.legible(title))
    column[-1].set_xlabel(f"{'Time' if lines > 1 else 'Seconds'} ({', '.join(legend)})")
    figure.colorbar(shading, ax=column[0], label="Probability", pad=0.01, fraction=0.02)
    if timeline.warning:
        figure.supxlabel(timeline.warning, fontsize="small", color="C3")
    return figure


def _draw_line(axes: Axes, timeline: Timeline, start: float, length: float) -> AxesImage:
    rows, step, end = len(timeline.classes), timeline.step, start + length
    first, stop = int(start / step), min(math.ceil(end / step) + 1, len(timeline.probabilities))
    extent = ((first - 0.5) * step, (stop - 0.5) * step, rows - 0.5, -0.5)

    def shade(values: np.ndarray, colours: str, **style: np.ndarray) -> AxesImage:
        return axes.imshow(
            values,
            colours,
            vmin=0,
            vmax=1,
            aspect="auto",
            interpolation="nearest",
            extent=extent,
            **style,  # type: ignore[arg-type]
        )

    shading = shade(_columns(timeline.probabilities[first:stop]), "Blues")
    unfamiliar = _columns(timeline.unfamiliar[first:stop, None])
    if unfamiliar.any():
        shade(np.full(unfamiliar.shape, 0.4), "Greys", alpha=0.7 * unfamiliar)
    shown = [span for span in timeline.named_spans if span.end > start and span.start < end]
    for row, name in enumerate(timeline.classes):
        bars = [(span.start, span.end - span.start) for span in shown if span.label == name]
        axes.broken_barh(bars, (row + 0.1, 0.4), color=SPAN_COLOUR, linewidth=0.4)
    for gap in timeline.gaps:
        axes.axvspan(gap.start, gap.healed, facecolor="none", edgecolor="C3", hatch="//")
    names = [name[:MAX_NAME] + "…" * (len(name) > MAX_NAME) for name in timeline.classes]
    axes.set_yticks(range(rows), list(map(fonts.legible, names)), fontsize="small")
    axes.set(xlim=(start, end), ylim=extent[2:])
    if timeline.seconds > LINE_SECONDS:
        axes.xaxis.set_major_locator(MultipleLocator(length / 10))
        axes.xaxis.set_major_formatter(
            FuncFormatter(lambda s, _: f"{s // 3600:.0f}:{s // 60 % 60:02.0f}:{s % 60:02.0f}")
        )
    return shading


def _columns(values: np.ndarray) -> np.ndarray:
    """`[rows, columns]` of means over `[moments, rows]`, where a pixel would pick one moment."""
    edges = np.linspace(0, len(values), min(len(values), MAX_COLUMNS) + 1).astype(int)
    return np.add.reduceat(values.astype(float), edges[:-1]).T / np.diff(edges)
