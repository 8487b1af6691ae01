"""A timeline as files: tables, JSON, subtitles, an ELAN file, a plot and a review page."""

import csv
import html
import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from drm_tf import files
from drm_tf.data.recordings import LabelledSpan
from drm_tf.progress import say
from drm_tf.serving.elan import write_eaf
from drm_tf.serving.plot import write_plot
from drm_tf.serving.review import write_review
from drm_tf.serving.timeline import Timeline, class_totals


def write_timeline(
    timeline: Timeline, video: Path, folder: Path, annotation: Sequence[LabelledSpan] | None = None
) -> Path:
    """Writes all the files, and returns their path without a suffix.

    Args:
        annotation: People's labels, for the review page.
    """
    # The hash keeps apart videos of one name in different folders, in this call or a later one.
    name = f"{video.stem[:50]}-{files.fingerprint(video.resolve().as_uri())[:6]}"
    files.write_json(folder / f"{name}.json", {"video": str(video), **summarize(timeline)})
    # Only the spans are `.csv`, so that a script may take all files of that suffix.
    tables = {
        "csv": to_csv(timeline),
        "classes.tsv": _class_table(timeline),
        "probabilities.tsv": _probability_table(timeline),
    }
    for suffix, table in tables.items():
        # Without the byte order mark, Excel reads class names in the local code page.
        files.write_bytes(folder / f"{name}.{suffix}", table.encode("utf-8-sig"))
    files.write_bytes(folder / f"{name}.vtt", to_webvtt(timeline).encode())
    _write_eaf_unless_corrected(timeline, video, folder / f"{name}.eaf")
    write_review(timeline, video, folder / f"{name}.html", annotation)
    write_plot(timeline, video.name, folder / f"{name}.png")
    return folder / name


def summarize(timeline: Timeline) -> dict[str, Any]:
    return {
        "window": round(timeline.window, 3),
        "threshold": timeline.threshold,
        "warning": timeline.warning,
        "unfamiliar_seconds": round(timeline.unfamiliar_seconds, 3),
        "classes": {
            name: {"count": count, "seconds": seconds}
            for name, (count, seconds) in class_totals(
                timeline.spans, timeline.interactions
            ).items()
        },
        "gaps": [
            {"start": gap.start, "end": gap.healed, "lost_frames": gap.frames}
            for gap in timeline.gaps
        ],
        "spans": [asdict(span) for span in timeline.spans],
    }


def to_csv(timeline: Timeline) -> str:
    rows = (
        [span.start, span.end, files.spreadsheet_text(span.label), span.confidence]
        for span in timeline.spans
    )
    return _table(["start", "end", "label", "confidence"], rows, ",")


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


def _class_table(timeline: Timeline) -> str:
    found = class_totals(timeline.spans, timeline.interactions)
    rows = ([files.spreadsheet_text(name), *total] for name, total in found.items())
    return _table(["label", "count", "seconds"], rows, "\t")


def _probability_table(timeline: Timeline) -> str:
    moments = zip(timeline.unfamiliar, timeline.probabilities.round(4), strict=True)
    rows = (
        [round(moment * timeline.step, 3), int(unfamiliar), *probabilities.tolist()]
        for moment, (unfamiliar, probabilities) in enumerate(moments)
    )
    names = map(files.spreadsheet_text, timeline.classes)
    return _table(["seconds", "unfamiliar", *names], rows, "\t")


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str) -> str:
    text = io.StringIO()
    table = csv.writer(text, delimiter=delimiter)
    table.writerow(header)
    table.writerows(rows)
    return text.getvalue()


def _write_eaf_unless_corrected(timeline: Timeline, video: Path, target: Path) -> None:
    """Replaces only a file that is still, byte for byte, the one that was written here."""
    receipt = target.with_name(f".{target.name}.sha256")
    written = receipt.read_bytes() if receipt.exists() else None
    if target.exists() and files.sha256(target).encode() != written:
        say(f"{target} has been edited, so it is kept as it is. Move it away to get a new one.")
        return
    write_eaf(timeline.spans, video, target)
    files.write_bytes(receipt, files.sha256(target).encode())
