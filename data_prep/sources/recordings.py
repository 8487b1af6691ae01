"""From labelled cuts to whole recordings, in which coded time with no label is background."""

import difflib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
from natsort import natsorted

from data_prep.clips import Clip, LabelledVideo, Problem, Request, Source, duration
from data_prep.sources.spelling import bare_label, tidy
from data_prep.sources.tiers import Layout, describe_losses
from drm_tf.data import intervals
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import UNNAMED_TIER, LabelledSpan, Recording, spans_within
from drm_tf.data.video import Span, Video, VideoError, open_recording
from drm_tf.data.video.frames import TIME_ROUNDING
from drm_tf.data.video.spans import CORES, MAX_OVERRUN_SECONDS
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.usage import bare_flag
from drm_tf.wording import some

BACKGROUND = "background"
CHOSEN_ANSWERS = (
    "The labels include answers, most of which were chosen for being hard, so a score on them is "
    "too low. The page of drm teach scores the model on the random ones."
)


def background_class(labels: Iterable[str], request: Request, whole: bool) -> str | None:
    """The class that means "no interaction", as the labels spell it. Recordings always have one."""
    spellings = {bare_label(label): label for label in labels}
    wanted = tidy(request.background_class or BACKGROUND)
    if request.background_class and bare_label(wanted) not in spellings:
        is_misspelt = difflib.get_close_matches(bare_label(wanted), spellings, cutoff=0.75)
        if is_misspelt or not whole or not wanted:
            raise UserError(
                f"{bare_flag('--background-class')} names {wanted!r}, and the labels are "
                f"{some(sorted(map(repr, spellings.values())))}. Name one of them."
            )
    return spellings.get(bare_label(wanted), wanted if whole else None)


def as_recordings(
    source: Source,
    request: Request,
    series: Mapping[str, str],
    coded: Mapping[str, Mapping[str, Sequence[Interval]]],
    layout: Layout,
) -> Source:
    """Gathers a source's cuts by video, and looks over each video without decoding it.

    Args:
        series: For each video's name, that of the recording of which it is a chapter. A
            recording's chapters come in their order.
        coded: By each video's name, the coded time of each tier that its coder named.
    """
    background = background_class((clip.label for clip in source.clips), request, whole=True)
    cuts = defaultdict(list)
    for clip in sorted(source.clips, key=lambda clip: clip.view.span):
        cuts[clip.view.name].append(clip)
    names = sorted((name for name in series if name in cuts), key=series.__getitem__)

    given = layout.given_tiers()
    for tier in request.model_tiers:
        given[tier.name].add(tier.given)
    is_tiered = len(given) > 1

    def cuts_on(tier: str, name: str) -> list[Clip]:
        return [c for c in cuts[name] if not is_tiered or layout.tier_of(c.tier, c.label) == tier]

    def coded_on(tier: str, name: str) -> list[Interval]:
        own = (times for key, times in coded[name].items() if not given or key in given[tier])
        return [each for times in own for each in times]

    def measure(name: str) -> LabelledVideo | Problem | None:
        by_tier = {tier: coded_on(tier, name) for tier in given or [""]}
        if not (everything := [each for own in by_tier.values() for each in own]):
            return None
        try:
            video = _measure(cuts[name], series[name], everything, background)
        except VideoError as error:
            return Problem(name, error.cause)
        whole = video.recording
        tiers = {
            tier: _recording(
                name, cuts_on(tier, name), intervals.within(own, whole.coded), background
            )
            for tier, own in by_tier.items()
        }
        return replace(video, tiers=tiers) if is_tiered else video

    with ThreadPoolExecutor(CORES) as pool:
        measured = list(pool.map(measure, names))
    videos = [each for each in measured if isinstance(each, LabelledVideo)]
    if videos and not is_tiered and not any(video.recording.answers for video in videos):
        seconds = sum(video.recording.coded_seconds for video in videos)
        idle = seconds - sum(s.end - s.start for video in videos for s in video.recording.spans)
        say(f"Of {duration(seconds)}, {duration(max(idle, 0))} became {background!r}")
    labelled = [
        _within(cuts_on(tier, own.name), own.coded)
        for video in videos
        for tier, own in (video.tiers or {"": video.recording}).items()
    ]
    overlaps = describe_overlaps(labelled)
    losses = describe_losses(*(_seconds(map(way, labelled)) for way in (_joined, one_at_a_time)))
    return replace(
        source,
        clips=(),
        recordings=videos,
        background=background,
        problems=[*source.problems, *(each for each in measured if isinstance(each, Problem))],
        notes=(f"{overlaps} Each takes the label that began later.{losses}",) if overlaps else (),
        tiers={tier: min(given[tier]) or UNNAMED_TIER for tier in natsorted(given)},
    )


def _seconds(videos: Iterable[Iterable[LabelledSpan]]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for span in (span for spans in videos for span in spans):
        totals[span.label] += span.end - span.start
    return totals


def describe_coded(videos: Sequence[LabelledVideo]) -> tuple[str, ...]:
    """A note on how much of the videos is coded, unless all of it is."""
    coded = sum(video.recording.coded_seconds for video in videos)
    whole = sum(video.seconds for video in videos)
    if any(own.answers for video in videos for own in (video.recording, *video.tiers.values())):
        return (CHOSEN_ANSWERS,)
    if whole - coded <= sum(2 * video.frame_gap for video in videos):
        return ()
    return (f"Of {duration(whole)} of video, {duration(coded)} are coded. Only coded time counts.",)


def one_at_a_time(spans: Iterable[LabelledSpan]) -> list[LabelledSpan]:
    """Spans that don't overlap. Those of one label are joined, and otherwise the later wins."""
    joined = _joined(spans)
    edges = sorted({time for span in joined for time in (span.start, span.end)})
    flat: list[LabelledSpan] = []
    begun: list[int] = []
    following, before = 0, None
    for start, end in pairwise(edges):
        while following < len(joined) and joined[following].start <= start:
            begun.append(following)
            following += 1
        while begun and joined[begun[-1]].end <= start:
            begun.pop()
        if begun and begun[-1] == before:
            flat[-1] = replace(flat[-1], end=end)
        elif begun:
            flat.append(LabelledSpan(start, end, joined[begun[-1]].label))
        before = begun[-1] if begun else None
    return flat


def describe_overlaps(videos: Iterable[Iterable[LabelledSpan]]) -> str:
    """A sentence on the moments that have two labels or more, or nothing."""
    places, seconds = 0, 0.0
    for spans in videos:
        covered = counted = -math.inf
        for span in _joined(spans):
            start, end = max(span.start, counted), min(span.end, covered)
            if start < end:
                places += start > counted
                seconds, counted = seconds + end - start, end
            covered = max(covered, span.end)
    return f"{seconds:.2f} s in {places} place(s) have two labels or more." if places else ""


def _joined(spans: Iterable[LabelledSpan]) -> list[LabelledSpan]:
    """In order of start, with the longer first. Two that only touch are still two events."""
    joined: list[LabelledSpan] = []
    latest: dict[str, int] = {}
    for span in sorted(spans, key=lambda span: span.start):
        place = latest.get(span.label)
        if place is not None and span.start < joined[place].end:
            joined[place] = replace(joined[place], end=max(joined[place].end, span.end))
        else:
            latest[span.label] = len(joined)
            joined.append(span)
    return sorted(joined, key=lambda span: (span.start, -span.end))


def _measure(
    cuts: Sequence[Clip], series: str, coded: Sequence[Interval], background: str | None
) -> LabelledVideo:
    own = cuts[0].view
    if len({tuple(view.path for view in cut.views) for cut in cuts}) > 1:
        raise VideoError(own.path, "Its rows name different second views. Give them all the same.")
    videos = [open_recording(view.path) for view in cuts[0].views]
    first, last = max(float(each.times[0]) for each in videos), min(each.end for each in videos)
    slack = MAX_OVERRUN_SECONDS
    outside = [
        cut.origin
        for cut in cuts
        if (span := cut.view.span) != Span()
        and not (first - slack <= span.start < last and span.end <= last + slack)
    ]
    coded = [(round(a, 6), round(b, 6)) for a, b in intervals.within(coded, [(first, last)])]
    if outside or not coded:
        raise VideoError(
            own.path,
            f"Its picture runs from {first:.1f} to {last:.1f} s, and labels lie outside that: "
            f"{some(outside or [cuts[0].origin])}. Check their times, and their video.",
        )
    recording = _recording(own.name, cuts, coded, background)
    return LabelledVideo(recording, tuple(cuts), series, _gap(videos[0]), last - first)


def _recording(
    name: str, cuts: Iterable[Clip], coded: Sequence[Interval], background: str | None
) -> Recording:
    spans = one_at_a_time(_within(cuts, intervals.first_to_last(coded)))
    return Recording.coded_in(name, (span for span in spans if span.label != background), coded)


def _gap(video: Video) -> float:
    """The usual time between frames, free of the rounding that some containers do."""
    gaps = np.diff(video.times)
    usual = gaps[abs(gaps - video.interval) < 1.5 * TIME_ROUNDING]
    return 1 / round(1 / float(usual.mean()), 2) if usual.any() else video.interval


def _within(cuts: Iterable[Clip], times: Iterable[Interval]) -> list[LabelledSpan]:
    spans = (LabelledSpan(cut.view.span.start, cut.view.span.end, cut.label) for cut in cuts)
    return spans_within(spans, times)
