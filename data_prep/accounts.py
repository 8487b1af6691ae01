"""People's codings as accounts on shared tiers, so that they can be compared or tabulated."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from natsort import natsorted

from data_prep.clips import Request
from data_prep.label_files import Codings
from data_prep.sources.annotations.selection import CodedVideo
from data_prep.sources.choices import matching
from data_prep.sources.recordings import BACKGROUND, one_at_a_time
from data_prep.sources.spelling import bare_label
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
