"""The spans in annotation files or a list, read without their videos, and printed as our CSV."""

import csv
import io
import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from data_prep.clips import Problem, Request
from data_prep.notices import folded
from data_prep.sources.annotations import KINDS, check_without_annotations
from data_prep.sources.annotations.coded_videos import Annotations, read_coded_videos
from data_prep.sources.recordings import describe_overlaps
from data_prep.sources.spelling import spelled_as_text
from data_prep.sources.tables.rows import read_rows
from drm_tf.data.recordings import LabelledSpan
from drm_tf.errors import UserError
from drm_tf.progress import say

SpansByVideo = dict[Path, list[LabelledSpan]]


def labels_as_csv(request: Request) -> str:
    """The chosen spans, with paths relative to the source's folder."""
    by_video = spans_by_video(request)
    folder = request.root if request.root.is_dir() else request.root.parent
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["path", "label", "start", "end"])
    for video, spans in by_video.items():
        path = re.sub(r"^(?=[=+\-@'])", "./", Path(os.path.relpath(video, folder)).as_posix())
        for span in sorted(spans, key=lambda span: span.start):
            times = map(_time, (span.start, span.end)) if span.end < math.inf else ("", "")
            table.writerow([path, spelled_as_text(span.label), *times])
    return text.getvalue()


def spans_by_video(request: Request) -> SpansByVideo:
    if not request.root.exists():
        raise UserError(f"There is no {request.root}. Name a list, or {KINDS}.")
    if found := read_coded_videos(request):
        return _annotated(found, request.verbose)
    if request.root.is_dir():
        raise UserError(f"{request.root} holds no annotation file. Name a list, or {KINDS}.")
    check_without_annotations(request)
    return _listed(request)


def _annotated(found: Annotations, verbose: bool) -> SpansByVideo:
    _stop_at(found.problems, verbose)
    if not found.videos:
        _stop_at(found.camera_questions, verbose)
    by_video: SpansByVideo = defaultdict(list)
    for coded in found.videos:
        by_video[coded.video] += found.spans_of(coded)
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
    if any(len(each.coded) > 1 for each in found.videos):
        say(
            "Some time between these spans isn't coded, which a list doesn't show. Train on the "
            "annotation files themselves, so that it isn't taken as background."
        )
    if overlaps := describe_overlaps(by_video.values()):
        say(overlaps)
    return by_video


def _listed(request: Request) -> SpansByVideo:
    source = read_rows(request)
    _stop_at(source.problems, request.verbose)
    by_video: SpansByVideo = defaultdict(list)
    folder = request.root.parent
    for clip in source.clips:
        video = folder.absolute() / os.path.relpath(clip.view.path, folder.resolve())
        by_video[video].append(LabelledSpan(clip.view.span.start, clip.view.span.end, clip.label))
    return by_video


def _stop_at(notices: Sequence[Problem | str], verbose: bool) -> None:
    if notices:
        raise UserError("\n".join(folded(notices, verbose)))


def _time(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")
