"""A timeline as files: CSV, JSON, WebVTT subtitles and a plot."""

import csv
import html
import io
from dataclasses import asdict
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from drm_tf import files
from drm_tf.serving.timeline import Timeline


def write_timeline(timeline: Timeline, video: Path, folder: Path) -> Path:
    """Writes the four files, and returns their path without a suffix."""
    # The hash keeps apart videos of one name in different folders, in this call or a later one.
    name = f"{video.stem[:50]}-{files.fingerprint(video.resolve().as_uri())[:6]}"
    files.write_json(folder / f"{name}.json", {"video": str(video), **summarize(timeline)})
    # Without the byte order mark, Excel reads class names in the local code page.
    files.write_bytes(folder / f"{name}.csv", to_csv(timeline).encode("utf-8-sig"))
    files.write_bytes(folder / f"{name}.vtt", to_webvtt(timeline).encode())
    with files.publish(folder / f"{name}.png") as scratch:
        plot(timeline, video.name).savefig(scratch)
    return folder / name


def summarize(timeline: Timeline) -> dict[str, Any]:
    return {
        "window": round(timeline.window, 3),
        "threshold": timeline.threshold,
        "warning": timeline.warning,
        "gaps": [
            {"start": gap.start, "end": gap.healed, "lost_frames": gap.frames}
            for gap in timeline.gaps
        ],
        "spans": [asdict(span) for span in timeline.spans],
    }


def to_csv(timeline: Timeline) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["start", "end", "label", "confidence"])
    for span in timeline.spans:
        table.writerow([span.start, span.end, files.spreadsheet_text(span.label), span.confidence])
    return text.getvalue()


def to_webvtt(timeline: Timeline) -> str:
    blocks = ["WEBVTT"]
    for span in timeline.spans:
        # A blank line would end the cue, and `<` would open a tag.
        label = html.escape(" ".join(span.label.split()), quote=False)
        blocks.append(f"{clock(span.start)} --> {clock(span.end)}\n{label} ({span.confidence:.0%})")
    return "\n\n".join(blocks) + "\n"


def clock(seconds: float) -> str:
    """A time such as `01:02:03.450`."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


# Names are text, whatever dollar signs they hold.
@matplotlib.rc_context({"text.parse_math": False})
def plot(timeline: Timeline, title: str) -> Figure:
    """One row for each class, shaded by its probability, with a box around each span."""
    rows, margin = len(timeline.classes), timeline.step / 2
    figure = Figure(figsize=(12, 1.6 + 0.3 * rows), layout="constrained")
    axes = figure.subplots()
    shading = axes.imshow(
        timeline.probabilities.T,
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=(-margin, timeline.seconds + margin, rows - 0.5, -0.5),
    )
    for span in timeline.spans:
        corner = (span.start, timeline.classes.index(span.label) - 0.5)
        axes.add_patch(Rectangle(corner, span.end - span.start, 1, fill=False, color="C1", lw=2))
    for gap in timeline.gaps:
        axes.axvspan(gap.start, gap.healed, facecolor="none", edgecolor="C3", hatch="//")
    legend = "boxes are the labelled spans" + (", and hatching is damage" if timeline.gaps else "")
    axes.set_yticks(range(rows), timeline.classes)
    axes.set(title=title, xlabel=f"Seconds ({legend})")
    figure.colorbar(shading, label="Probability", pad=0.01)
    if timeline.warning:
        figure.supxlabel(timeline.warning, fontsize="small", color="C3")
    return figure
