"""People's labels of whole videos, from annotation files or lists. No video is decoded."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from natsort import natsorted

from data_prep.clips import Problem, Request, refuse
from data_prep.notices import folded
from data_prep.sources.annotations import KINDS
from data_prep.sources.annotations.coded_videos import read_coded_videos
from data_prep.sources.annotations.formats import TABLE_SUFFIXES, candidates
from data_prep.sources.annotations.selection import CodedVideo, codings_named, settle_rivals
from data_prep.sources.choices import UnknownChoice, choose, matching
from data_prep.sources.tables.columns import read_columns
from data_prep.sources.tables.rows import RowsByRater
from drm_tf.data import intervals
from drm_tf.data.recordings import (
    Tier,
    TierSpan,
)
from drm_tf.data.video import VideoError, open_recording
from drm_tf.errors import UserError
from drm_tf.progress import say, warn
from drm_tf.usage import bare_flag
from drm_tf.wording import some

# A column that only a study's tables have.
OUR_OWN_COLUMN = "person_share"

# A flag and one of its values.
Flag = tuple[str, str]


@dataclass(frozen=True)
class Codings:
    """A source's codings, on the tiers that their coders named. A video can have several.

    Attributes:
        subjects: By video, where a list has that column.
        corrections: The corrected timelines in the source that were left out.
        understood: The values of `--tier` and `--ignore` that mean something in it.
    """

    videos: Sequence[CodedVideo]
    subjects: Mapping[Path, str]
    corrections: Sequence[str] = ()
    understood: frozenset[Flag] = frozenset()

    def named(self, patterns: Sequence[str]) -> "Codings":
        """Only those that `--coding` would call so."""
        names = codings_named(patterns, {each.coding for each in self.videos})
        return replace(self, videos=[each for each in self.videos if each.coding in names])

    def only(self, patterns: Sequence[str]) -> "Codings":
        """As `named`, but each pattern must mean one of them."""
        if unknown := [pattern for pattern in patterns if not self.named([pattern]).videos]:
            choose("--coding", unknown, dict.fromkeys((each.coding for each in self.videos), ""))
        return self.named(patterns)

    def one_for_each_video(self, request: Request) -> "Codings":
        """A `--coding` that means nothing here may be meant for another source."""
        own = [pattern for pattern in request.coding if self.named([pattern]).videos]
        kept, questions = settle_rivals(self.videos, own)
        if questions:
            raise UserError("\n".join(folded(questions, request.verbose)))
        merged: dict[Path, CodedVideo] = {}
        for each in kept:
            if other := merged.get(each.video):
                coded = {
                    tier: intervals.union([*other.coded.get(tier, ()), *each.coded.get(tier, ())])
                    for tier in {*other.coded, *each.coded}
                }
                each = replace(other, spans=[*other.spans, *each.spans], coded=coded)
            merged[each.video] = each
        return replace(self, videos=list(merged.values()))


Read = tuple[Codings | None, list[Problem]]


def read_label_files(request: Request, skip_bad: bool = False) -> Codings:
    """From annotation files or a list, with all tiers unless some are chosen.

    The flags are shared with other sources, so those that are for another kind are passed over.
    """
    root = request.root
    if not root.exists():
        raise UserError(f"There is no {root}. Name a list, a folder of timelines, or {KINDS}.")
    if request.background is False:
        raise UserError(
            f"Whole recordings are read here. Leave out {bare_flag('--no-background')}."
        )
    request = replace(request, for_training=False)
    codings, problems = _passing_over(_annotated, request)
    if not (codings and (codings.videos or problems)) and (root.is_dir() or not codings):
        read = [_passing_over(_listed, replace(request, source=each)) for each in _lists(request)]
        lists = [own for own, _ in read if own]
        problems += [problem for _, own in read for problem in own]
        codings = Codings(
            [each for own in lists for each in own.videos],
            {video: name for own in lists for video, name in own.subjects.items()},
            codings.corrections if codings else (),
            frozenset().union(*(own.understood for own in lists)),
        )
    assert codings
    if not skip_bad:
        refuse(problems, request.verbose)
    for line in folded(problems, request.verbose):
        warn(f"Left out {line}")
    return replace(codings, videos=list(map(_with_ends, codings.videos)))


def check_flags(sources: Sequence[Codings], request: Request, model_tiers: Sequence[Tier]) -> None:
    """Refuses a value that means nothing in any of the sources, since it is probably misspelt."""
    codings = [each for source in sources for each in source.videos]
    labels = {span.label for each in codings for span in each.spans}
    labels |= {name for tier in model_tiers for name in tier.classes}
    choose("--label", request.label, dict.fromkeys(natsorted(labels), ""))
    Codings(codings, {}).only(request.coding)
    known = {flag for source in sources for flag in source.understood}
    of_model = matching(request.tier, [tier.name for tier in model_tiers])
    known |= {("--tier", pattern) for pattern, names in of_model.items() if names}
    for flag, pattern in sorted(_understood(request, True) - known):
        raise UserError(f"{bare_flag(flag)} names {pattern!r}, which none of the labels have.")


def _annotated(request: Request) -> Read:
    root = request.root
    if request.columns and root.is_dir():
        request = replace(request, columns=())
    asked = replace(request, tier=request.tier or ["*"], coding=(), label=(), time_unit=None)
    if root.suffix.lower() in (".eaf", ".boris", ".gz", ".json"):
        asked = replace(asked, columns=())
    if not (found := read_coded_videos(asked)):
        return None, []
    if found.camera_questions:
        raise UserError("\n".join(folded(found.camera_questions, request.verbose)))
    if request.label:
        found.labels = {n for own in matching(request.label, found.labels).values() for n in own}
    unpaired = [found.unpaired_state(each) for each in found.videos]
    sure = [each for each, problem in zip(found.videos, unpaired, strict=True) if not problem]
    problems = [*found.problems, *dict.fromkeys(filter(None, unpaired))]
    coded = [each for each in sure if each.coded_seconds]
    return Codings(coded, {}, found.corrections, _understood(request, True)), problems


def _lists(request: Request) -> list[Path]:
    """The source, or those of a folder's tables that have a video, a label and a start."""
    root, lists, others = request.root, list[Path](), list[Path]()
    if root.suffix.lower() == ".json":
        raise UserError(f"{root} is not a timeline, nor {KINDS}.")
    for path in candidates(root) if root.is_dir() else [root]:
        try:
            if path == root or path.suffix.lower() in TABLE_SUFFIXES:
                table, columns = read_columns(replace(request, source=path))
                if OUR_OWN_COLUMN in table.header:
                    raise UserError(
                        f"{path} is a table of results, and may hold a model's guesses. Name the "
                        "timelines or the labels that it was made from."
                    )
                (lists if path == root or "start" in columns else others).append(path)
        except UserError:
            if path == root:
                raise
            others.append(path)
    if others:
        say(f"Passing over tables that are no lists of spans: {some([p.name for p in others])}")
    return lists


def _passing_over(read: Callable[[Request], Read], request: Request) -> Read:
    """Reads without the values of `--ignore`, and all but one of `--tier`, that it doesn't have."""
    try:
        return read(request)
    except UnknownChoice as error:
        name = error.flag.removeprefix("--")
        if name != "ignore" and not (name == "tier" and len(request.tier) > 1):
            raise
        rest: Any = [each for each in getattr(request, name) if each != error.pattern]
        return _passing_over(read, replace(request, **{name: rest}))


def _understood(request: Request, has_tiers: bool) -> frozenset[Flag]:
    tiers = (("--tier", each) for each in request.tier if has_tiers)
    return frozenset([*tiers, *(("--ignore", each) for each in request.ignore)])


def _listed(request: Request) -> Read:
    rows = RowsByRater(request)
    videos, subjects = [], dict[Path, str]()
    for rater, acts, coded in rows.each_rater():
        name = ": ".join(filter(None, [request.root.name, rater]))
        by_video = defaultdict(list)
        for clip in acts:
            span = clip.view.span
            by_video[clip.view.path].append(
                TierSpan(span.start, span.end, clip.label, tier=clip.tier)
            )
            subjects |= {clip.view.path: clip.group} if rows.has_subjects else {}
        for video, by_tier in coded.items():
            spans = by_video[video]
            if not (request.background or request.coded):
                extent = intervals.first_to_last(span.times for span in spans)
                by_tier = {tier: intervals.within(own, extent) for tier, own in by_tier.items()}
            own = name, "", video.name, video, spans, frozenset[str](), by_tier
            videos.append(CodedVideo(request.root, *own, request.root))
    sure = [each for each in videos if each.coded_seconds and each.video not in rows.doubted]
    return Codings(sure, subjects, (), _understood(request, rows.has_tiers)), rows.problems


def _with_ends(coding: CodedVideo) -> CodedVideo:
    """Time that is coded to the end of its video needs that video's length."""
    if coding.coded_seconds < math.inf:
        return coding
    try:
        video = open_recording(coding.video)
    except VideoError as error:
        raise UserError(
            f"{coding.coding} is coded to the end of {coding.video.name}, whose length is unknown: "
            f"{error.cause} Without {bare_flag('--background')}, and with a start and an end on "
            "every span, no video is needed."
        ) from None
    whole = [(round(float(video.times[0]), 6), round(video.end, 6))]
    return replace(
        coding, coded={t: intervals.within(own, whole) for t, own in coding.coded.items()}
    )
