"""Annotations as the list of cuts that `SOURCE=` also takes."""

import csv
import io
import re
import sys
from collections import defaultdict
from pathlib import Path

from data_prep.clips import Request
from data_prep.sources.annotations.formats import KINDS
from data_prep.sources.annotations.gathering import Annotations, gather
from data_prep.sources.columns import ELAN_EXPORT
from data_prep.sources.spelling import spelled_as_text
from data_prep.sources.whole import describe_overlaps
from drm_tf.data.recordings import LabelledSpan
from drm_tf.errors import UserError


def labels_as_csv(request: Request) -> str:
    """The chosen spans, with paths relative to the source's folder. No video is needed."""
    if not request.root.exists():
        raise UserError(f"There is no {request.root}. Name {KINDS}.")
    if not (found := gather(request)):
        raise UserError(f"{request.root} is not {KINDS}, nor a folder of them. {ELAN_EXPORT}")
    by_video = spans_by_video(found)
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["path", "label", "start", "end"])
    for video, spans in by_video.items():
        path = re.sub(r"^(?=[=+\-@'])", "./", found.name_of(video))
        for span in sorted(spans, key=lambda span: span.start):
            table.writerow([path, spelled_as_text(span.label), _time(span.start), _time(span.end)])
    return text.getvalue()


def spans_by_video(found: Annotations) -> dict[Path, list[LabelledSpan]]:
    if found.problems:
        raise UserError("\n".join(map(str, found.problems)))
    by_video: dict[Path, list[LabelledSpan]] = defaultdict(list)
    for coded in found.videos:
        by_video[coded.video] += found.spans_of(coded)
    for question in found.questions:
        print(f"{question}\nMeanwhile, all of them are listed.", file=sys.stderr)
    if overlaps := describe_overlaps(by_video.values()):
        print(overlaps, file=sys.stderr)
    return by_video


def _time(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")
