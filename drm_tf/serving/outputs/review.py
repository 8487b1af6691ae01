"""A timeline's review page: one HTML file that plays the video over its spans."""

import base64
import json
import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np

from drm_tf.data.recordings import LabelledSpan, TierSpan, on_tier
from drm_tf.data.video.folders import ASSUMED_RATE, PICTURE_SUFFIXES, visible
from drm_tf.drawing import class_colour
from drm_tf.serving.outputs.links import relative_link, spells_whole_path
from drm_tf.serving.timeline import Timeline, class_totals

SURE_CONFIDENCE = 0.7
# The share of a span that the other ribbon must give the same label.
AGREEMENT = 0.5
# H.264 needs even sides.
TO_H264 = ["-vf", "scale=-2:720", "-c:v", "libx264", "-pix_fmt", "yuv420p"]


def review_files(
    timeline: Timeline, video: Path, target: Path, annotation: Sequence[LabelledSpan] | None = None
) -> dict[Path, bytes]:
    """The page at `target`, which links the video and a converted copy by relative paths.

    A link that would spell out the video's whole path goes in a hidden file beside the page.
    """
    marked = [
        replace(span, end=min(span.end, timeline.seconds))
        for span in sorted(annotation or (), key=lambda span: (span.start, -span.end))
        if span.label != timeline.background and span.start < timeline.seconds
    ]
    found_on, marked_on = (_by_tier(spans, timeline) for spans in (timeline.spans, marked))
    annotated = [span for own in marked_on for span in own]
    names = list(dict.fromkeys([*timeline.classes, *(span.label for span in annotated)]))
    idle = set(timeline.classes) - set(timeline.interactions)
    interactions = [name for name in names if name not in idle]
    colours = {name: class_colour(index) for index, name in enumerate(interactions)}
    video = video.resolve()
    place = _place(video, relative_link(video, target.parent), target)
    hidden, script = {}, None
    if spells_whole_path(video, target.parent):
        script = target.with_name(f".{target.stem}.js")
        hidden[script] = f"window.farVideo = {json.dumps(place)};\n".encode()
        place = _place(video, f"./{video.name}", target)
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = pages.get_template("review.html").render(
        title=video.name,
        timeline=timeline,
        colours=colours,
        found=class_totals(timeline.named_spans, interactions),
        annotated=None if annotation is None else class_totals(annotated, interactions),
        sure=SURE_CONFIDENCE,
        is_folder=video.is_dir(),
        script=script and quote(os.fsencode(script.name)),
        data={
            **place,
            "seconds": timeline.seconds,
            "step": timeline.step,
            "classes": [{"name": name, "colour": colours.get(name, "#999999")} for name in names],
            # A byte for each moment, class after class.
            "probabilities": _packed(np.rint(255 * timeline.probabilities.T)),
            "unfamiliar": _runs(timeline.unfamiliar, timeline.step),
            "gaps": [[gap.start, gap.healed] for gap in timeline.gaps],
            "found": _ribbons(found_on, marked_on, names, partly_coded=True),
            "annotated": _ribbons(marked_on, found_on, names, partly_coded=False),
        },
    )
    return {target: page.encode(errors="replace"), **hidden}


def _place(video: Path, link: str, page: Path) -> dict[str, Any]:
    """Where the page looks for the video, and the command that makes a copy for it."""
    copy = f"./{page.stem}.mp4"
    return {
        "sources": [
            quote(os.fsencode(each)) for each in ([copy] if video.is_dir() else [link, copy])
        ],
        "command": shlex.join(["ffmpeg", *_ffmpeg_input(video, link), *TO_H264, copy]),
    }


def _by_tier(spans: Sequence[LabelledSpan], timeline: Timeline) -> list[list[LabelledSpan]]:
    """For each of the timeline's tiers, its spans, labelled as the timeline's classes are."""
    if len(timeline.tiers) == 1:
        return [list(spans)]
    own = [span for span in spans if isinstance(span, TierSpan)]
    return [
        [replace(span, label=on_tier(tier, span.label)) for span in own if span.tier == tier]
        for tier in timeline.tiers
    ]


def _ribbons(
    spans: Sequence[Sequence[LabelledSpan]],
    others: Sequence[Sequence[LabelledSpan]],
    names: Sequence[str],
    partly_coded: bool,
) -> list[dict[str, Any]]:
    """The spans of all tiers in the order of time, each with its tier's number."""
    found = [
        span | {"tier": number}
        for number, (own, other) in enumerate(zip(spans, others, strict=True))
        for span in _ribbon(own, other, names, partly_coded)
    ]
    return sorted(found, key=lambda span: span["start"])


def _ribbon(
    spans: Sequence[LabelledSpan],
    others: Sequence[LabelledSpan],
    names: Sequence[str],
    partly_coded: bool,
) -> list[dict[str, Any]]:
    """The spans, each with any reason to doubt it.

    Args:
        partly_coded: Whether the others say nothing before their first span or after their last.
    """
    index = {name: number for number, name in enumerate(names)}
    rows = [(each.start, each.end, index[each.label]) for each in others]
    starts, ends, labels = np.array(rows).reshape(-1, 3).T
    first, last = starts.min(initial=np.inf), ends.max(initial=-np.inf)
    ribbon = []
    for span in spans:
        overlaps = (np.minimum(ends, span.end) - np.maximum(starts, span.start)).clip(0)
        doubt = "low confidence" if span.confidence < SURE_CONFIDENCE else ""
        if overlaps[labels == index[span.label]].sum() < AGREEMENT * (span.end - span.start):
            if not partly_coded:
                doubt = "the model differs"
            elif first < span.end and span.start < last:
                doubt = "the annotation differs"
        ribbon.append({**asdict(span), "label": index[span.label], "doubt": doubt})
    return ribbon


def _runs(marked: np.ndarray, step: float) -> list[list[float]]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return ((edges.reshape(-1, 2) - 0.5) * step).round(3).tolist()


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(values.astype(np.uint8).tobytes()).decode()


def _ffmpeg_input(video: Path, link: str) -> list[str]:
    if not video.is_dir():
        return ["-i", link]
    suffix = next(p.suffix for p in visible(video) if p.suffix.lower() in PICTURE_SUFFIXES)
    folder = "".join(f"\\{letter}" if letter in "\\*?[]{}" else letter for letter in link)
    return ["-framerate", f"{ASSUMED_RATE:g}", "-pattern_type", "glob", "-i", f"{folder}/*{suffix}"]
