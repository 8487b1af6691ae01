"""Which tier each class goes on. A tier's classes exclude each other, so some need their own."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from natsort import natsorted

from data_prep.clips import Clip, Request, duration
from data_prep.sources.spelling import bare_label
from drm_tf.data.recordings import UNNAMED_TIER, Tier, TierSpan
from drm_tf.progress import say
from drm_tf.usage import bare_flag
from drm_tf.wording import some

# A coder who ends one act at most this late, after the next has begun, doesn't mean both at once.
LATE_SECONDS = 1.0
# Two classes that overlap for less than this share of the rarer one's time only do so by a slip.
SLIP_SHARE = 0.05

# A tier as its coder named it, and a label.
Act = tuple[str, str]


@dataclass(frozen=True)
class Layout:
    """For each act that isn't background, the name of the tier that it is learnt on."""

    places: Mapping[Act, str]

    @staticmethod
    def of(codings: Iterable[Sequence[TierSpan]], request: Request) -> "Layout":
        """Each coding is one person's account of one video, without its background."""
        codings = list(codings)
        acts = natsorted({(span.tier, span.label) for spans in codings for span in spans})
        if request.model_tiers:
            return Layout(dict(_as_in_model(acts, request.model_tiers)))
        rivals = {} if request.merge_tiers else _rivals(codings)
        places: dict[Act, str] = {}
        # A long state overlaps the most others, so it comes last, and is the one to move.
        for act in sorted(acts, key=lambda act: rivals.get(act, ((), 0.0))[1]):
            (given, label), (others, _) = act, rivals.get(act, ((), 0.0))
            taken = {places.get(other) for other in others}
            free = [given, *(name for (tier, _), name in places.items() if tier == given)]
            own = f"{given or UNNAMED_TIER} ({label})"
            places[act] = next((name for name in free if name not in taken), own)
            if places[act] != given:
                names = some(sorted(repr(label) for _, label in others))
                say(
                    f"{label!r} overlaps {names}, so it goes on the tier {places[act]!r}. "
                    f"{bare_flag('--merge-tiers')} keeps one label at a time instead."
                )
        return Layout(places)

    @property
    def is_tiered(self) -> bool:
        return len(set(self.places.values())) > 1

    def tier_of(self, given: str, label: str) -> str:
        return self.places.get((given, label), given) or UNNAMED_TIER

    def given_tiers(self) -> dict[str, set[str]]:
        """For each tier, those of the coder's whose coded time it has."""
        found = defaultdict(set)
        for act in self.places:
            found[self.tier_of(*act)].add(act[0])
        return found


def lay_out(
    clips: Sequence[Clip], background: str | None, request: Request
) -> tuple[list[Clip], Layout]:
    """Gives cuts on several tiers ids of their own, since two tiers may have the very same span."""
    codings = defaultdict(list)
    for clip in (clip for clip in clips if clip.label != background):
        span = TierSpan(clip.view.span.start, clip.view.span.end, clip.label, tier=clip.tier)
        codings[clip.view.name, clip.coder].append(span)
    layout = Layout.of(codings.values(), request)
    if not (layout.is_tiered or request.model_tiers):
        return list(clips), layout
    return [replace(c, id=f"{c.id}/{layout.tier_of(c.tier, c.label)}") for c in clips], layout


def name_tiers(given: Collection[str], request: Request, are_clips: bool) -> dict[str, str]:
    """The name that each chosen tier goes by: one for all if they merge, else one spelling."""
    if request.merge_tiers or are_clips:
        return dict.fromkeys(given, " + ".join(natsorted(filter(None, given))))
    spellings: dict[str, str] = {}
    return {name: spellings.setdefault(bare_label(name), name) for name in natsorted(given)}


def _as_in_model(acts: Iterable[Act], tiers: Sequence[Tier]) -> Iterator[tuple[Act, str]]:
    """By its tier's name and its class, or else by either. Other acts keep their own tier."""
    for given, label in acts:
        named = [t for t in tiers if bare_label(given) in map(bare_label, (t.name, t.given))]
        knowing = [t for t in named or tiers if bare_label(label) in map(bare_label, t.classes)]
        fitting = knowing if len(knowing) == 1 and (named or not given) else named
        yield (given, label), fitting[0].name if fitting else given


def _rivals(codings: Iterable[Sequence[TierSpan]]) -> dict[Act, tuple[set[Act], float]]:
    """For each act that truly overlaps others of its tier: those, and its own seconds in all."""
    totals: dict[Act, float] = defaultdict(float)
    shared: dict[tuple[Act, Act], float] = defaultdict(float)
    for spans in codings:
        running: list[TierSpan] = []
        for span in sorted(spans, key=lambda span: (span.start, -span.end)):
            act = span.tier, span.label
            totals[act] += min(span.end - span.start, 1e7)
            running = [each for each in running if each.end > span.start]
            for earlier in (e for e in running if e.tier == span.tier and e.label != span.label):
                if not _is_late_press(earlier, span):
                    first, second = sorted([act, (earlier.tier, earlier.label)])
                    shared[first, second] += min(earlier.end, span.end, 1e7) - span.start
            running.append(span)
    rivals = defaultdict(set)
    for (one, other), seconds in shared.items():
        if seconds > SLIP_SHARE * min(totals[one], totals[other]):
            rivals[one].add(other)
            rivals[other].add(one)
    return {act: (others, totals[act]) for act, others in rivals.items()}


def _is_late_press(earlier: TierSpan, later: TierSpan) -> bool:
    shortest = min(span.end - span.start for span in (earlier, later))
    return earlier.end - later.start <= min(LATE_SECONDS, shortest / 2) + 1e-6


def describe_losses(before: Mapping[str, float], after: Mapping[str, float]) -> str:
    """Sentences on the classes that lose a tenth of their seconds, or more, to later labels."""
    return "".join(
        f" {name!r} keeps {duration(after.get(name, 0))} of its {duration(seconds)}."
        for name, seconds in sorted(before.items())
        if after.get(name, 0) <= 0.9 * seconds
    )
