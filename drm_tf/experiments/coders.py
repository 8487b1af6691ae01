"""`drm agree`: two coders' labels from their files, side by side. Either may be a model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

from natsort import natsorted

from data_prep.accounts import as_accounts
from data_prep.clips import Request
from data_prep.label_files import Codings, check_flags
from data_prep.namesakes import same_videos
from data_prep.sources.choices import choose, matching
from data_prep.sources.video_files import recording_names
from drm_tf.data import intervals
from drm_tf.data.accounts import Account, below_shared_folder
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import Recording
from drm_tf.errors import UserError
from drm_tf.evaluation.agreement import Agreement, CodedTwice, measure_agreement
from drm_tf.experiments.study_labels import correction_of, read_labels, timelines_at
from drm_tf.serving.outputs.saved_timelines import SavedTimeline, one_for_each_video, tiers_of
from drm_tf.serving.seen_footage import MOSTLY_SEEN
from drm_tf.usage import bare_flag
from drm_tf.wording import counted, some


@dataclass
class _Side:
    """People's codings, or else a model's timelines."""

    name: str
    people: Codings = field(default_factory=lambda: Codings([], {}))
    timelines: Sequence[SavedTimeline] = ()
    corrected: Sequence[str] = ()


def agreement_of(
    first: Request, second: Request, skip_bad: bool, unseen: Sequence[str]
) -> Agreement:
    """Both requests have the same flags. Two coders in one source are named by two of a flag.

    Args:
        unseen: Patterns of recordings that are new to a model, however like its own they look.
    """
    requests, notes = _apart(first, second), list[str]()
    sides = [_read(each, skip_bad, by_name=each.coding != first.coding) for each in requests]
    if corrected := [name for side in sides for name in side.corrected]:
        notes.append(
            f"Left out {counted(len(corrected), 'timeline')} that a coder has corrected, and that "
            f"therefore count(s) as no independent coder: {some(corrected)}."
        )
    model = tiers_of(each for side in sides for each in side.timelines)
    check_flags([side.people for side in sides], first, model[0])
    codings = [
        side.people.one_for_each_video(own) for side, own in zip(sides, requests, strict=True)
    ]
    people = as_accounts(codings, first, *model)
    ones, others = (
        {each.video: each for each in (*own, *(_guesses(t, first) for t in side.timelines))}
        for side, own in zip(sides, people, strict=True)
    )
    same = same_videos(ones, others)
    for side, videos, paired in zip(sides, (ones, others), (same, {*same.values()}), strict=True):
        places = below_shared_folder(videos)
        if alone := [places[video] for video in videos if video not in paired]:
            notes.append(f"Only {side.name} has {counted(len(alone), 'video')}: {some(alone)}.")
    places = below_shared_folder(same)
    names = recording_names(places.values())
    pairs = {names[places[one]]: (ones[one], others[other]) for one, other in same.items()}
    new = choose("--unseen", unseen, dict.fromkeys(pairs, ""))
    timelines = [each for side in sides for each in side.timelines]
    doubted = {name: pair for name, pair in pairs.items() if name not in new}
    pairs = _independent(doubted, timelines, notes) | {name: pairs[name] for name in new}
    coded = _by_tier(pairs, sides, notes)
    if not (found := measure_agreement(coded)):
        cause = f"There is no time that both {sides[0].name} and {sides[1].name} have coded."
        raise UserError("\n".join([cause, *notes]))
    return replace(found, notes=(*notes, *_unshared_classes(coded, sides)))


def _apart(first: Request, second: Request) -> tuple[Request, Request]:
    if first.root.resolve() == second.root.resolve():
        if len(first.coding) == 2:
            return replace(first, coding=first.coding[:1]), replace(second, coding=first.coding[1:])
        if len(first.tier) == 2:
            return replace(first, tier=first.tier[:1]), replace(second, tier=first.tier[1:])
    return first, second


def _read(request: Request, skip_bad: bool, by_name: bool) -> _Side:
    """With `by_name`, a video that the named coder didn't code takes nobody else's labels."""
    side = _Side(" ".join([str(request.root), *(f"({c})" for c in request.coding if by_name)]))
    if timelines := one_for_each_video(timelines_at(request.root)):
        corrected = [each for each in timelines if each.has_edited_table or correction_of(each)]
        left_out = {each.file for each in corrected}
        kept = [each for each in timelines if each.file not in left_out]
        return replace(side, timelines=kept, corrected=[each.file.stem for each in corrected])
    codings = read_labels(replace(request, with_corrections=False), skip_bad)
    if by_name:
        codings = codings.only(request.coding)
    return replace(side, people=codings, corrected=codings.corrections)


def _guesses(timeline: SavedTimeline, request: Request) -> Account:
    """With the flags that choose tiers and labels applied."""
    account = timeline.account()

    def chosen(patterns: Sequence[str], names: Sequence[str]) -> set[str]:
        return {name for own in matching(patterns or ["*"], names).values() for name in own}

    tiers = {}
    for name in chosen(request.tier, list(account.tiers)) or account.tiers:
        labels, own = chosen(request.label, account.classes[name]), account.tiers[name]
        tiers[name] = replace(own, spans=tuple(s for s in own.spans if s.label in labels))
    return replace(account, tiers=tiers)


def _independent(
    pairs: Mapping[str, tuple[Account, Account]],
    timelines: Iterable[SavedTimeline],
    notes: list[str],
) -> dict[str, tuple[Account, Account]]:
    """Without the footage that a model was trained on, as `evaluate` leaves that out."""
    trained_on = {(each.video, each.model_id): each.scope.trained_on for each in timelines}
    kept, known, unsure = {}, [], []
    for name, (one, other) in natsorted(pairs.items(), key=itemgetter(0)):
        own = [trained_on.get((each.video, each.coder), ()) for each in (one, other)]
        unsure += [name] if None in own else []
        both = intervals.within(_coded(one), _coded(other))
        seen = intervals.within(both, (times for each in own for times in each or ()))
        if seen and intervals.seconds_of(seen) >= MOSTLY_SEEN * intervals.seconds_of(both):
            known.append(name)
            continue
        known += [f"{name} from {start:.1f} to {end:.1f} s" for start, end in seen]
        tiers = {
            tier: Recording.coded_in(name, each.spans, intervals.without(each.coded, seen))
            for tier, each in one.tiers.items()
        }
        kept[name] = replace(one, tiers=tiers), other
    if known:
        notes.append(
            "Left out footage that the model was trained on, where it is no independent coder: "
            f"{some(known, '; ')}. If a recording only looks like that footage, name it with "
            f"{bare_flag('--unseen')}."
        )
    if unsure:
        notes.append(
            f"The model may have been trained on {some(unsure)}, since its timeline doesn't say."
        )
    return kept


def _coded(account: Account) -> list[Interval]:
    return [times for tier in account.tiers.values() for times in tier.coded]


def _by_tier(
    pairs: Mapping[str, tuple[Account, Account]], sides: Sequence[_Side], notes: list[str]
) -> CodedTwice:
    """Tiers go together by name, or else because each coder has only one."""
    ones, others = ({t for pair in pairs.values() for t in pair[n].tiers} for n in (0, 1))
    partners = {name: name for name in sorted(ones & others)}
    if len(ones) == len(others) == 1:
        partners = dict(zip(ones, others, strict=True))
    for side, own, used in zip(sides, (ones, others), (partners, partners.values()), strict=True):
        if alone := sorted(map(repr, own - set(used))):
            notes.append(
                f"Only {side.name} has the tier(s) {some(alone)}. Tiers are compared by name, "
                f"unless {bare_flag('--tier')} or {bare_flag('--merge-tiers')} leaves one each."
            )
    coded = defaultdict(list)
    for tier, partner in partners.items():
        for one, other in pairs.values():
            if tier in one.tiers and partner in other.tiers:
                coded[tier].append((one.tiers[tier], other.tiers[partner]))
    return coded


def _unshared_classes(coded: CodedTwice, sides: Sequence[_Side]) -> Iterator[str]:
    """One coder may have another word for a class, which would pass for disagreement."""
    ones, others = (
        {span.label for own in coded.values() for pair in own for span in pair[n].spans}
        for n in (0, 1)
    )
    for side, alone in zip(sides, (ones - others, others - ones), strict=True):
        if alone:
            yield f"Only {side.name} uses {some(sorted(map(repr, alone)))}."
