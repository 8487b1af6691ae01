"""People's labels as accounts of whole videos, to compare or to tabulate. No video is decoded."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from natsort import natsorted

from data_prep.clips import Problem, Request, refuse
from data_prep.notices import folded
from data_prep.sources.annotations import KINDS
from data_prep.sources.annotations.coded_videos import read_coded_videos
from data_prep.sources.annotations.selection import CodedVideo, codings_named, settle_rivals
from data_prep.sources.choices import choose, matching
from data_prep.sources.recordings import BACKGROUND, one_at_a_time
from data_prep.sources.spelling import bare_label
from data_prep.sources.tables.columns import read_columns
from data_prep.sources.tables.rows import RowsByRater
from data_prep.sources.tiers import Layout
from drm_tf.data import intervals
from drm_tf.data.accounts import Account
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import (
    UNNAMED_TIER,
    LabelledSpan,
    Recording,
    Tier,
    TierSpan,
    spans_within,
)
from drm_tf.data.video import VideoError, open_recording
from drm_tf.errors import UserError
from drm_tf.progress import warn
from drm_tf.usage import bare_flag


@dataclass(frozen=True)
class Codings:
    """A source's codings, on the tiers that their coders named. A video can have several.

    Attributes:
        subjects: By video, where a list has that column.
        corrections: The corrected timelines in the source that were left out.
    """

    videos: Sequence[CodedVideo]
    subjects: Mapping[Path, str]
    corrections: Sequence[str] = ()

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


def read_codings(request: Request, skip_bad: bool = False) -> Codings:
    """From annotation files or a list, with all tiers unless some are chosen.

    The flags are shared with other sources, so those that are for another kind are passed over.
    """
    root = request.root
    if not root.exists():
        raise UserError(f"There is no {root}. Name a list, a folder of timelines, or {KINDS}.")
    request = replace(request, for_training=False)
    codings, problems = _annotated(request)
    if not codings:
        lists = natsorted(root.rglob("[!.]*.csv")) if root.is_dir() else [root]
        read = [_listed(replace(request, source=each)) for each in lists if _is_list(each, request)]
        problems = [problem for _, own in read for problem in own]
        subjects = {video: name for own, _ in read for video, name in own.subjects.items()}
        codings = Codings([each for own, _ in read for each in own.videos], subjects)
    if not skip_bad:
        refuse(problems, request.verbose)
    for line in folded(problems, request.verbose):
        warn(f"Left out {line}")
    return replace(codings, videos=list(map(_with_ends, codings.videos)))


def as_accounts(
    sources: Sequence[Codings],
    request: Request,
    model_tiers: Sequence[Tier] = (),
    model_background: str | None = None,
) -> list[list[Account]]:
    """Each source's codings, on the same tiers and in the same spelling, and a model's if given."""
    codings = [each for source in sources for each in source.videos]
    backgrounds = request.background_class or BACKGROUND, model_background or BACKGROUND
    idle = set(map(bare_label, backgrounds))
    labels = Counter(span.label for each in codings for span in each.spans)
    wanted = {name for names in matching(request.label, labels).values() for name in names}
    known = [name for tier in model_tiers for name in tier.classes]
    label_of = _spellings(known, labels)
    tier_of = _spellings([], Counter(tier for each in codings for tier in each.coded))
    if request.merge_tiers:
        tier_of = dict.fromkeys(tier_of, "")
    acts = [
        [
            replace(span, label=label_of[span.label], tier=tier_of[span.tier])
            for span in each.spans
            if span.tier in tier_of
            and bare_label(span.label) not in idle
            and (span.label in wanted or not request.label)
        ]
        for each in codings
    ]
    if len(model_tiers) == 1:
        merged = _taught_as(model_tiers[0], set(tier_of.values()), acts)
        hosts = dict.fromkeys(merged, model_tiers[0].name)
        layout = Layout({(s.tier, s.label): hosts.get(s.tier, s.tier) for own in acts for s in own})
        given = layout.given_tiers() | {model_tiers[0].name: merged}
    else:
        layout = Layout.of(acts, replace(request, model_tiers=model_tiers))
        given = layout.given_tiers()
        for name in set(tier_of.values()):
            called = [tier.name for tier in model_tiers if _is_called(tier, name)]
            if called or not any(name in own for own in given.values()):
                for host in called or [name or UNNAMED_TIER]:
                    given.setdefault(host, set()).add(name)

    def account(coding: CodedVideo, spans: Sequence[TierSpan], subject: str) -> Account:
        tiers = {}
        for name in natsorted(given):
            times = (own for tier, own in coding.coded.items() if tier_of[tier] in given[name])
            if coded := intervals.union(each for own in times for each in own):
                own = (span for span in spans if layout.tier_of(span.tier, span.label) == name)
                tiers[name] = _recording(coding.video.stem, own, coded)
        return Account(coding.video, tiers, coding.coding, subject)

    in_turn = iter(acts)
    return [
        [
            account(each, next(in_turn), source.subjects.get(each.video, ""))
            for each in source.videos
        ]
        for source in sources
    ]


def _annotated(request: Request) -> tuple[Codings | None, list[Problem]]:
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
    return Codings([each for each in sure if each.coded_seconds], {}, found.corrections), problems


def _is_list(path: Path, request: Request) -> bool:
    """A folder may hold any other table too."""
    if path == request.root:
        if path.suffix.lower() == ".json":
            raise UserError(f"{path} is not a timeline, nor {KINDS}.")
        return True
    try:
        return "start" in read_columns(replace(request, source=path))[1]
    except UserError:
        return False


def _listed(request: Request) -> tuple[Codings, list[Problem]]:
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
    return Codings(sure, subjects), rows.problems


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


def _spellings(fixed: Iterable[str], counts: Counter[str]) -> dict[str, str]:
    """For each name, its fixed spelling, or else its commonest."""
    usual: dict[str, str] = {}
    for name in (*fixed, *(name for name, _ in counts.most_common())):
        usual.setdefault(bare_label(name), name)
    return {name: usual[bare_label(name)] for name in counts}


def _taught_as(tier: Tier, names: Collection[str], acts: Iterable[Iterable[TierSpan]]) -> set[str]:
    """The people's tiers that a model's only tier stands for: by their names, or their classes."""
    using = {span.tier for spans in acts for span in spans if span.label in tier.classes}
    named = {name for name in names if _is_called(tier, name)}
    return named | ({""} & {*names}) or using or (set(names) if len(names) == 1 else set())


def _is_called(tier: Tier, name: str) -> bool:
    return bare_label(name) in map(bare_label, (tier.name, tier.given, *tier.given.split(" + ")))


def _recording(name: str, spans: Iterable[TierSpan], coded: Sequence[Interval]) -> Recording:
    plain = (LabelledSpan(span.start, span.end, span.label) for span in spans)
    inside = spans_within(plain, intervals.first_to_last(coded))
    return Recording.coded_in(name, one_at_a_time(inside), coded)
