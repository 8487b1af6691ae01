"""The spans in annotation files or a list, read without their videos, and printed as our CSV."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from data_prep.clips import Problem, Request
from data_prep.notices import folded
from data_prep.sources.annotations import KINDS, check_without_annotations
from data_prep.sources.annotations.coded_videos import Annotations, read_coded_videos
from data_prep.sources.recordings import background_class, describe_overlaps
from data_prep.sources.spelling import spelled_as_text
from data_prep.sources.tables.rows import read_rows
from data_prep.sources.tiers import Layout
from drm_tf import files
from drm_tf.data.recordings import TierSpan
from drm_tf.errors import UserError
from drm_tf.progress import say

SpansByVideo = dict[Path, list[TierSpan]]


def labels_as_csv(request: Request) -> str:
    """The chosen spans, with paths relative to the source's folder."""
    by_video = spans_by_video(request)
    folder = request.root if request.root.is_dir() else request.root.parent
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    is_tiered = len({span.tier for spans in by_video.values() for span in spans}) > 1
    table.writerow(["path", "label", "start", "end", *["tier"] * is_tiered])
    for video, spans in by_video.items():
        path = re.sub(r"^(?=[=+\-@'])", "./", files.relative(video, folder))
        for span in sorted(spans, key=lambda span: span.start):
            times = map(_time, (span.start, span.end)) if span.end < math.inf else ("", "")
            tier = [spelled_as_text(span.tier)] * is_tiered
            table.writerow([path, spelled_as_text(span.label), *times, *tier])
    return text.getvalue()


def spans_by_video(request: Request) -> SpansByVideo:
    if not request.root.exists():
        raise UserError(f"There is no {request.root}. Name a list, or {KINDS}.")
    if found := read_coded_videos(request):
        return _annotated(found, request)
    if request.root.is_dir():
        raise UserError(f"{request.root} holds no annotation file. Name a list, or {KINDS}.")
    check_without_annotations(request)
    return _listed(request)


def _annotated(found: Annotations, request: Request) -> SpansByVideo:
    verbose = request.verbose
    _stop_at(found.problems, verbose)
    if not found.videos:
        _stop_at(found.camera_questions, verbose)
    by_video: SpansByVideo = defaultdict(list)
    idle = background_class(found.labels, request, whole=True)
    acts = ([span for span in found.spans_of(each) if span.label != idle] for each in found.videos)
    layout = Layout.of(acts, request)
    for coded in found.videos:
        by_video[coded.video] += [
            replace(span, tier=layout.tier_of(span.tier, span.label))
            for span in found.spans_of(coded)
        ]
    unpaired = list(dict.fromkeys(filter(None, map(found.unpaired_state, found.videos))))
    for notices, meanwhile in (
        (
            unpaired,
            "those spans are left out, so don't take the time between the rest as background",
        ),
        (found.camera_questions, "their spans are left out"),
        (found.coding_questions, "all of them are listed"),
    ):
        if notices:
            say("\n".join([*folded(notices, verbose), f"Meanwhile, {meanwhile}."]))
    if any(len(own) > 1 for each in found.videos for own in each.coded.values()):
        say(
            "Some time between these spans isn't coded, which a list doesn't show. Train on the "
            "annotation files themselves, so that it isn't taken as background."
        )
    by_tier = (
        [span for span in spans if span.tier == tier]
        for spans in by_video.values()
        for tier in {span.tier for span in spans}
    )
    if overlaps := describe_overlaps(by_tier):
        say(overlaps)
    return by_video


def _listed(request: Request) -> SpansByVideo:
    source = read_rows(request, only_spans=True)
    _stop_at(source.problems, request.verbose)
    by_video: SpansByVideo = defaultdict(list)
    folder = request.root.parent
    for clip in source.clips:
        video = folder.absolute() / files.relative(clip.view.path, folder.resolve())
        span = clip.view.span
        by_video[video].append(TierSpan(span.start, span.end, clip.label, tier=clip.tier))
    return by_video


def _stop_at(notices: Sequence[Problem | str], verbose: bool) -> None:
    if notices:
        raise UserError("\n".join(folded(notices, verbose)))


def _time(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")
