"""From what a coding holds to classes, spans and coded time, in seconds of its video."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from data_prep.clips import Request
from data_prep.sources.annotations.boris import NO_SUBJECT
from data_prep.sources.annotations.codings import POINTS, Coding, Entry
from data_prep.sources.annotations.selection import Link, choose_tiers
from data_prep.sources.choices import choose
from data_prep.sources.points import how_to_read_points, spans_of_points
from data_prep.sources.spelling import tidy
from drm_tf.data import intervals
from drm_tf.data.intervals import ALWAYS, Interval
from drm_tf.data.recordings import LabelledSpan
from drm_tf.data.video import VideoError, open_recording
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.usage import bare_flag
from drm_tf.wording import some


@dataclass(frozen=True)
class Scheme:
    """What a study's tiers and values mean, given the flags.

    Attributes:
        classes: For each chosen tier, how many spans of each class it has in the whole study.
        ignored: The values, or tiers, whose time nobody could code.
        windows: The values, or tiers, that mark the time that was coded.
        shared_marks: The tiers whose ignored values hold for the other tiers too.
    """

    request: Request
    classes: dict[str, Counter[str]]
    ignored: set[str]
    windows: set[str]
    shared_marks: set[str]

    def is_mark(self, tier: str, entry: Entry) -> bool:
        return _is_named(tier, entry, self.ignored | self.windows)

    def class_of(self, tier: str, entry: Entry) -> str:
        by_source = {"tier": tier, "modifier": entry.modifier}
        return one_line(by_source.get(self.request.class_from or "") or entry.value)

    def lacking(self, coding: Coding) -> list[str]:
        """The chosen tiers that a file doesn't have, and whose classes its own tiers don't hold."""
        own = {name for tier in coding.tiers for name in self.classes.get(tier, ())}
        absent = (tier for tier, names in self.classes.items() if names.keys() - own)
        return sorted(absent) if coding.lists_empty_tiers else []

    def is_about_other_tiers(self, coding: Coding) -> bool:
        """Then an empty chosen tier more likely awaits its coder than says that nothing happens."""
        chosen = self.classes.keys() & coding.tiers.keys()
        if not chosen:
            return bool(coding.tiers) and not (coding.tiers_add_up and self._windows_of(coding))
        used = {tier for tier, entry in coding.entries() if not self.is_mark(tier, entry)}
        used |= {tier for tier, _ in coding.unpaired}
        has_marks = any(coding.tiers[tier] for tier in chosen) or self._windows_of(coding)
        return bool(used) and not (used & chosen or has_marks)

    def place(
        self, link: Link, left_out: Counter[str]
    ) -> tuple[list[LabelledSpan], list[Interval]]:
        """A coding's spans in the chosen tiers, and the time that it coded."""
        coding, origin = link.coding, link.medium.origin
        spans, ignored = [], []
        for tier, entry, times in self._timed(link, left_out):
            if _is_named(tier, entry, self.ignored):
                ignored += [times] if tier in self.classes or tier in self.shared_marks else []
            elif self.is_mark(tier, entry):
                continue
            elif tier not in self.classes:
                left_out["span(s) in other tiers"] += 1
            elif times[1] <= 0:
                left_out["span(s) that end before their video starts"] += 1
            else:
                spans.append(LabelledSpan(max(times[0], 0.0), times[1], self.class_of(tier, entry)))
        spans.sort(key=lambda span: (span.start, span.end, span.label))
        annotated = [span.times for span in spans]
        if self.windows:
            coded = _shifted(self._windows_of(coding), origin)
        elif coding.coded is not None:
            coded = _shifted(coding.coded, origin)
        elif self.request.background:
            coded = [ALWAYS]
        else:
            coded = intervals.first_to_last([*annotated, *ignored]) if spans else []
        if coding.coded is not None:
            coded = intervals.within(coded, _shifted(coding.coded, origin))
        if self.lacking(coding):
            coded = intervals.within(coded, annotated)
        untimed = [each for tier in self.classes for each in coding.around_untimed(tier)]
        unknown = intervals.without(_shifted(untimed, origin), annotated)
        return spans, intervals.without(coded, [*ignored, *unknown, (-math.inf, 0.0)])

    def _windows_of(self, coding: Coding) -> list[Interval]:
        marks = (entry for tier, entry in coding.entries() if _is_named(tier, entry, self.windows))
        return [(entry.start, entry.end) for entry in marks]

    def _timed(self, link: Link, left_out: Counter[str]) -> Iterator[tuple[str, Entry, Interval]]:
        origin, how = link.medium.origin, self.request.points
        for tier, entries in link.coding.tiers.items():
            states = [entry for entry in entries if not entry.is_point]
            points = [entry for entry in entries if entry.is_point]
            for entry in states:
                yield tier, entry, _shifted([(entry.start, entry.end)], origin)[0]
            if points and not how:
                left_out[POINTS] += len(points)
            elif points and how:
                spans = spans_of_points([p.start + origin for p in points], how, _end_of(link))
                for entry, (start, end) in zip(points, spans, strict=True):
                    if end == math.inf:
                        left_out["last state(s), whose end only their missing video can give"] += 1
                    elif start < end:
                        yield tier, entry, (start, end)


def read_scheme(codings: Sequence[Coding], request: Request) -> Scheme:
    entries = [each for coding in codings for each in coding.entries()]
    values = Counter(one_line(entry.value) for _, entry in entries)
    names = {value: f"({count} span(s))" for value, count in values.most_common()}
    names |= {tier: "(a tier)" for coding in codings for tier in coding.tiers if tier not in names}
    ignored = choose("--ignore", request.ignore, names)
    windows = choose("--coded", request.coded, names)
    acts = [each for each in entries if not _is_named(*each, ignored | windows)]
    has_states = any(not entry.is_point for _, entry in acts)
    by_tier: dict[str, Counter[str]] = {tier: Counter() for c in codings for tier in c.tiers}
    for tier, entry in acts:
        if request.points or not entry.is_point or not has_states:
            by_tier[tier][entry.value] += 1
    tiers = choose_tiers(codings, by_tier, request.tier, request.root)

    # Where each person has a tier, one of them out of view says nothing about the other.
    is_own = any(tier in tiers and _is_named(tier, entry, ignored) for tier, entry in entries)
    is_own |= any(coding.tiers_add_up for coding in codings)
    shared = {tier for tier in by_tier if not (is_own and by_tier[tier]) or tier == NO_SUBJECT}
    scheme = Scheme(request, {tier: Counter() for tier in tiers}, ignored, windows, shared)
    chosen = [(tier, entry) for tier, entry in acts if tier in tiers]
    if not any(coding.unpaired for coding in codings):
        _check_points([entry for _, entry in chosen], request)
    chosen = [(tier, entry) for tier, entry in chosen if request.points or not entry.is_point]
    for tier, entry in chosen:
        scheme.classes[tier][scheme.class_of(tier, entry)] += 1
    if request.class_from == "modifier":
        _check_modifiers([entry for _, entry in chosen], request)
    elif not request.class_from and not all(coding.tiers_add_up for coding in codings):
        _point_to_class_from(scheme, codings)
    return scheme


def one_line(label: str) -> str:
    return tidy(" ".join(label.split()))


def _check_points(chosen: Sequence[Entry], request: Request) -> None:
    points = [entry for entry in chosen if entry.is_point]
    if request.points or not points:
        return
    if len(points) == len(chosen):
        raise UserError(
            f"{request.root} has only point events, which have no length. Choose how to read "
            f"them: {how_to_read_points()}"
        )
    names = some(sorted({repr(one_line(entry.value)) for entry in points}))
    say(f"The point events of {names} are not learnt. {how_to_read_points()}")


def _check_modifiers(chosen: Sequence[Entry], request: Request) -> None:
    plain = [entry for entry in chosen if not entry.modifier]
    if plain and len(plain) == len(chosen):
        raise UserError(
            f"No event in {request.root} has a modifier, which only BORIS writes. Leave out "
            f"{bare_flag('--class-from', 'modifier')}."
        )
    if plain:
        names = some(sorted({repr(entry.value) for entry in plain}))
        say(f"{len(plain)} event(s) have no modifier, and keep their behaviour as class: {names}")


def _point_to_class_from(scheme: Scheme, codings: Iterable[Coding]) -> None:
    tiers_with = defaultdict(set)
    for tier, names in scheme.classes.items():
        for name in names:
            tiers_with[name].add(tier)
    # Tiers that never meet in a file are only one tier under several names.
    together = [coding.tiers.keys() for coding in codings]
    shared = [
        repr(name)
        for name, tiers in sorted(tiers_with.items())
        if any(len(tiers & own) > 1 for own in together)
    ]
    if 2 * len(shared) >= len(tiers_with) > 0:
        say(
            f"Several tiers share the values {some(shared)}, which become the classes. If the "
            f"tiers' names are your classes, add {bare_flag('--class-from', 'tier')}."
        )


def _is_named(tier: str, entry: Entry, names: set[str]) -> bool:
    return bool(names) and (tier in names or one_line(entry.value) in names)


def _shifted(times: Iterable[Interval], origin: float) -> list[Interval]:
    return [(round(start + origin, 6), round(end + origin, 6)) for start, end in times]


def _end_of(link: Link) -> float:
    """The last second of its video that a coding can reach, or infinity if nothing says."""
    ends = [link.coding.length or math.inf]
    if link.coding.coded:
        ends.append(link.coding.coded[-1][1] + link.medium.origin)
    if link.video and min(ends) == math.inf:
        with suppress(VideoError):
            ends.append(open_recording(link.video).end)
    return min(ends)
