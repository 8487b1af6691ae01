"""Reading an annotation file, or a folder of them, into the spans that the user chose."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from data_prep.clips import Problem, Request, check_count
from data_prep.sources.annotations import choices
from data_prep.sources.annotations.choices import CodedVideo
from data_prep.sources.annotations.codings import BadAnnotations, Coding, Medium, Reading
from data_prep.sources.annotations.formats import candidates, lengths_in_projects, read_codings
from data_prep.sources.annotations.videos import VideoFinder, link_path
from data_prep.sources.spelling import tidy
from drm_tf.data.recordings import LabelledSpan
from drm_tf.data.video import VideoError, open_recording
from drm_tf.wording import some


@dataclass
class Annotations:
    """What a source's annotation files hold.

    Attributes:
        folder: The source, or the folder of its one file. Names are relative to it.
        videos: Each has all the spans of the chosen tiers, since they show what part was coded.
        labels: Those that are chosen.
        questions: One for each video that has several codings, none of them chosen.
    """

    folder: Path
    videos: list[CodedVideo] = field(default_factory=list)
    labels: set[str] = field(default_factory=set)
    questions: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)

    def name_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def spans_of(self, coded: CodedVideo) -> list[LabelledSpan]:
        return [span for span in coded.spans if span.label in self.labels]


def gather(request: Request) -> Annotations | None:
    """None if the source holds no annotation file. What is left out is counted on stderr."""
    root = Path(os.path.normpath(request.root.absolute()))
    found = Annotations(root if root.is_dir() else root.parent)
    finder = VideoFinder(found.folder)
    closed = frozenset([request.masks.resolve()] if request.masks else [])
    files = _read_files(
        candidates(root, closed) if root.is_dir() else [root], request, found, finder
    )
    if not files and not found.problems:
        return None

    codings = [(file, coding) for file, its_own in files.items() for coding in its_own]
    tiers = choices.choose_tiers([coding for _, coding in codings], request.tier, request.root)
    all_media = choices.choose_media([coding for _, coding in codings], request.video)
    coded = []
    for (file, coding), media in zip(codings, all_media, strict=True):
        others = [spans for tier, spans in coding.tiers.items() if tier not in tiers]
        found.left_out["span(s) in other tiers"] += sum(map(len, others))
        if media is None:
            found.left_out["coding(s) of other videos"] += 1
        elif coding.tiers and len(others) == len(coding.tiers):
            found.left_out["coding(s) with none of the chosen tiers"] += 1
        else:
            try:
                coded.append(_place(file, coding, media, tiers, found, finder))
            except BadAnnotations as error:
                found.problems.append(Problem(found.name_of(file), str(error)))
    found.videos, found.questions = choices.settle_rivals(coded, request.coding)
    found.left_out["span(s) in other codings of the same videos"] += _count(coded) - _count(
        found.videos
    )
    check_count(_count(found.videos), root)

    labels = Counter(span.label for each in found.videos for span in each.spans)
    remarks = {label: f"({count} span(s))" for label, count in labels.most_common()}
    found.labels = choices.choose("--label", request.label, remarks) or set(labels)
    found.left_out["span(s) with other labels"] += sum(
        labels[n] for n in labels.keys() - found.labels
    )
    if root.is_dir():
        bare = set(finder.all_videos()) - {each.video for each in coded}
        names = some(sorted(map(found.name_of, bare)))
        found.left_out[f"video(s) without annotations: {names}"] += len(bare)
    for what, count in (+found.left_out).items():
        print(f"Left out {count} {what}", file=sys.stderr)
    return found


def _read_files(
    paths: Iterable[Path], request: Request, found: Annotations, finder: VideoFinder
) -> dict[Path, list[Coding]]:
    lengths_in = cache(lengths_in_projects)

    @cache
    def length_of(folder: Path, link: str) -> float | None:
        if length := lengths_in(folder).get(link_path(link).name):
            return length
        with suppress(VideoError):
            if video := finder.find([link], folder):
                return open_recording(video).end
        return None

    files = {}
    for path in paths:
        reading = Reading(path, request.frame_rate, partial(length_of, path.parent), found.left_out)
        try:
            if (codings := read_codings(reading)) is not None:
                files[path] = codings
        except BadAnnotations as error:
            found.problems.append(Problem(found.name_of(path), str(error)))
    return files


def _place(
    file: Path,
    coding: Coding,
    media: Sequence[Medium],
    tiers: set[str],
    found: Annotations,
    finder: VideoFinder,
) -> CodedVideo:
    medium, video = choices.locate(media, file, finder)
    spans = []
    for span in (span for tier in coding.tiers if tier in tiers for span in coding.tiers[tier]):
        start, end = (round(time + medium.origin, 6) for time in (span.start, span.end))
        label = tidy(" ".join(span.label.split()))
        if end > 0:
            spans.append(LabelledSpan(max(start, 0.0), end, label))
        else:
            found.left_out["span(s) that end before their video starts"] += 1
    spans.sort(key=lambda span: (span.start, span.end, span.label))
    name = ": ".join(filter(None, [found.name_of(file), coding.name]))
    video = video or file.parent / _expected(medium)
    return CodedVideo(file, name, coding.session, medium.links[0], video, spans)


def _expected(medium: Medium) -> str:
    """Where a video that is absent should go: where a relative link leads, or beside the file."""
    link = link_path(medium.links[0])
    is_relative = not link.is_absolute() and ":" not in str(link) and link.name == medium.name
    name = os.path.normpath(link) if is_relative else medium.name
    return name.replace("\0", "")


def _count(videos: Iterable[CodedVideo]) -> int:
    return sum(len(each.spans) for each in videos)
