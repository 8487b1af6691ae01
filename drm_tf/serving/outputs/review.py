"""A timeline's review page: one HTML file that plays the video over its spans."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from data_prep.sources.spelling import bare_label
from drm_tf.data import intervals
from drm_tf.data.accounts import Annotation
from drm_tf.data.recordings import LabelledSpan, Recording, TierSpan
from drm_tf.data.video.folders import ASSUMED_RATE, PICTURE_SUFFIXES, visible
from drm_tf.serving.outputs.links import as_url, relative_link, spells_whole_path
from drm_tf.serving.outputs.ribbons import Palette, ribbons, templates
from drm_tf.serving.timeline import Timeline, class_totals

# H.264 needs even sides.
TO_H264 = ["-vf", "scale=-2:720", "-c:v", "libx264", "-pix_fmt", "yuv420p"]


def review_files(
    timeline: Timeline, video: Path, target: Path, annotation: Annotation | None = None
) -> dict[Path, bytes]:
    """The page at `target`, which links the video and a converted copy by relative paths.

    A link that would spell out the video's whole path goes in a hidden file beside the page.
    """
    tiers = [replace(own.tier, classes=own.classes) for own in timeline.tiers.values()]
    palette = Palette(tiers, timeline.background)
    people = None
    if annotation:
        people = {tier.name: _on(tier.name, annotation, timeline, palette) for tier in tiers}
    data = ribbons(palette, timeline.seconds, timeline, people)
    is_timeline = bool(annotation and annotation.is_timeline)
    data["own"] = "Given timeline" if is_timeline else "Annotation"
    data["origin"] = "in the given timeline" if is_timeline else "annotated"
    video = video.resolve()
    place = _place(video, relative_link(video, target.parent), target)
    hidden, script = {}, None
    if spells_whole_path(video, target.parent):
        script = target.with_name(f".{target.stem}.js")
        hidden[script] = f"window.farVideo = {json.dumps(place)};\n".encode()
        place = _place(video, f"./{video.name}", target)
    colours = {each["name"]: each["colour"] for each in palette.classes if not each["idle"]}

    def totals(rows: Sequence[dict[str, Any]]) -> dict[str, tuple[int, float]]:
        names = (palette.classes[row["label"]]["name"] for row in rows)
        spans = (LabelledSpan(r["start"], r["end"], n) for r, n in zip(rows, names, strict=True))
        return class_totals(spans, colours)

    page = templates().get_template("review.html")
    text = page.render(
        title=video.name,
        timeline=timeline,
        colours=colours,
        found=totals(data["found"]),
        annotated=totals(data["annotated"]) if annotation else None,
        is_folder=video.is_dir(),
        script=script and quote(os.fsencode(script.name)),
        data={**data, **place, "name": video.name},
    )
    return {target: text.encode(errors="replace"), **hidden}


def _on(tier: str, annotation: Annotation, timeline: Timeline, palette: Palette) -> Recording:
    own = [
        LabelledSpan(span.start, min(span.end, timeline.seconds), span.label)
        for span in sorted(annotation.spans, key=lambda span: (span.start, -span.end))
        if span.start < timeline.seconds
        if len(palette.tiers) == 1
        or (isinstance(span, TierSpan) and bare_label(span.tier) == bare_label(tier))
    ]
    extent = intervals.union if annotation.is_sparse else intervals.first_to_last
    acts = (span for span in own if not palette.is_idle(span.label))
    return Recording.coded_in(tier, acts, extent(span.times for span in own))


def _place(video: Path, link: str, page: Path) -> dict[str, Any]:
    """Where the page looks for the video, and the parts of a command that makes a copy for it."""
    copy, suffix = f"./{page.stem}.mp4", None
    sources, reading = dict.fromkeys([link, f"./{video.name}", copy]), []
    if video.is_dir():
        suffix = next(p.suffix for p in visible(video) if p.suffix.lower() in PICTURE_SUFFIXES)
        sources, reading = (
            {copy: None},
            ["-framerate", f"{ASSUMED_RATE:g}", "-pattern_type", "glob"],
        )
    return {
        "sources": [as_url(quote(os.fsencode(each), safe="/:")) for each in sources],
        "link": link,
        "frames": suffix,
        "reading": reading,
        "writing": [*TO_H264, copy],
    }
