"""From what a coding holds to classes, spans and coded time, in seconds of its video."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from data_prep.clips import Request
from data_prep.sources.annotations.boris import NO_SUBJECT
from data_prep.sources.annotations.codings import POINTS, Coding, Entry
from data_prep.sources.annotations.selection import Link, choose_tiers
from data_prep.sources.choices import choose
from data_prep.sources.points import how_to_read_points, spans_of_points
from data_prep.sources.spelling import bare_label, tidy
from data_prep.sources.tiers import name_tiers
from drm_tf.data import intervals
from drm_tf.data.intervals import ALWAYS, Interval
from drm_tf.data.recordings import TierSpan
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
        names: The name that each chosen tier goes by. Tiers that are merged have the same.
        others: The tiers that weren't chosen.
        ignored: The values, or tiers, whose time nobody could code.
        windows: The values, or tiers, that mark the time that was coded.
        shared_marks: The tiers whose ignored values hold for the other tiers too.
    """

    request: Request
    classes: dict[str, Counter[str]]
    names: dict[str, str]
    others: set[str]
    ignored: set[str]
    windows: set[str]
    shared_marks: set[str]

    def is_mark(self, tier: str, entry: Entry) -> bool:
        return _is_named(tier, entry, self.ignored | self.windows)

    def class_of(self, tier: str, entry: Entry) -> str:
        by_source = {"tier": tier, "modifier": entry.modifier}
        return one_line(by_source.get(self.request.class_from or "") or entry.value)

    def tiers_in(self, coding: Coding) -> set[str]:
        """The tiers that it codes, as they are named. One that it left empty awaits its coder."""
        if coding.correction:
            unknown = coding.correction.tiers - self.others - self.classes.keys()
            own = self.classes if unknown else coding.correction.tiers & coding.tiers.keys()
            return {self.names[tier] for tier in own if tier in self.classes}
        present = [tier for tier in coding.tiers if tier in self.classes]
        used = [tier for tier in present if coding.tiers[tier] or coding.tiers_add_up]
        if self._windows_of(coding):
            used = present
        return {self.names[tier] for tier in used or present or self.classes}

    def lacking(self, coding: Coding) -> list[str]:
        """The tiers that a file doesn't have, though their classes are merged with its own."""
        own = {name for tier in coding.tiers for name in self.classes.get(tier, ())}
        absent = (tier for tier, names in self.classes.items() if names.keys() - own)
        merged = (tier for tier in absent if self.names[tier] in self.tiers_in(coding))
        return sorted(merged) if coding.lists_empty_tiers else []

    def spans_of(self, entries: Iterable[tuple[str, Entry]], link: Link) -> list[TierSpan]:
        """Those of the entries that give a class on a chosen tier, in seconds of the video."""
        spans = []
        for tier, entry in (each for each in entries if not self.is_mark(*each)):
            [(start, end)] = _shifted([(entry.start, entry.end)], link.medium.origin)
            if end > 0 and (act := self._act(tier, entry, link.coding)):
                spans.append(TierSpan(max(start, 0.0), end, act[1], tier=act[0]))
        return sorted(spans, key=lambda span: (span.start, span.end, span.label, span.tier))

    def _act(self, tier: str, entry: Entry, coding: Coding) -> tuple[str, str] | None:
        """An entry's tier and class, unless it is on a tier that wasn't chosen."""
        if tier in self.classes:
            return self.names[tier], self.class_of(tier, entry)
        if not coding.correction or tier not in coding.correction.tiers or tier in self.others:
            return None
        # The model knew its tier by no name, or as several that were merged.
        label = one_line(entry.value)
        return self.names[max(self.classes, key=lambda own: self.classes[own][label])], label

    def is_about_other_tiers(self, coding: Coding) -> bool:
        """Then an empty chosen tier more likely awaits its coder than says that nothing happens."""
        chosen = self.classes.keys() & coding.tiers.keys()
        if coding.correction:
            return not self.tiers_in(coding)
        if not chosen:
            return bool(coding.tiers) and not (coding.tiers_add_up and self._windows_of(coding))
        used = {tier for tier, entry in coding.entries() if not self.is_mark(tier, entry)}
        has_marks = any(coding.tiers[tier] for tier in chosen) or self._windows_of(coding)
        return bool(used) and not (has_marks or coding.tiers_add_up)

    def place(
        self, link: Link, left_out: Counter[str]
    ) -> tuple[list[TierSpan], dict[str, list[Interval]]]:
        """A coding's spans in the chosen tiers, and the time that it coded on each."""
        coding, origin = link.coding, link.medium.origin
        entries = list(self._with_length(link, left_out))
        spans = self.spans_of(entries, link)
        acts = [each for each in entries if not self.is_mark(*each)]
        chosen = sum(self._act(*each, coding) is not None for each in acts)
        left_out["span(s) in other tiers"] += len(acts) - chosen
        left_out["span(s) that end before their video starts"] += chosen - len(spans)
        # By the tier that they hold for, or under None if they hold for all.
        ignored: dict[str | None, list[Interval]] = defaultdict(list)
        for tier, entry in (each for each in entries if _is_named(*each, self.ignored)):
            if tier in self.shared_marks or tier in self.classes or coding.correction:
                key = None if tier in self.shared_marks else self.names.get(tier)
                ignored[key] += _shifted([(entry.start, entry.end)], origin)
        annotated = [span.times for span in spans]
        if self.windows and not coding.correction:
            coded = _shifted(self._windows_of(coding), origin)
        elif coding.coded is not None or self.request.background:
            coded = [ALWAYS]
        else:
            marks = (each for own in ignored.values() for each in own)
            coded = intervals.first_to_last([*annotated, *marks]) if spans else []
        if coding.coded is not None:
            coded = intervals.within(coded, _shifted(coding.coded, origin))
        if self.lacking(coding):
            coded = intervals.within(coded, annotated)
        by_tier = {}
        for name in sorted(self.tiers_in(coding)):
            own = [tier for tier in self.classes if self.names[tier] == name]
            untimed = _shifted((each for t in own for each in coding.around_untimed(t)), origin)
            unknown = intervals.without(untimed, (s.times for s in spans if s.tier == name))
            holes = [*ignored[None], *ignored[name], *unknown, (-math.inf, 0.0)]
            by_tier[name] = intervals.without(coded, holes)
            if coding.codes_only_spans:
                own_spans = (span.times for span in spans if span.tier == name)
                by_tier[name] = intervals.within(by_tier[name], own_spans)
            if (done := coding.correction) and done.marks:
                # Outside her marks, an edit vouches for no guess on another tier.
                edits = self.spans_of([*done.added, *done.removed], link)
                checked = _shifted(done.marks, origin) + [s.times for s in edits if s.tier == name]
                by_tier[name] = intervals.within(by_tier[name], checked)
        return spans, by_tier

    def _windows_of(self, coding: Coding) -> list[Interval]:
        marks = (entry for tier, entry in coding.entries() if _is_named(tier, entry, self.windows))
        return [(entry.start, entry.end) for entry in marks]

    def _with_length(self, link: Link, left_out: Counter[str]) -> Iterator[tuple[str, Entry]]:
        """Its entries, with each point as a span if the user has said how."""
        origin, how = link.medium.origin, self.request.points
        for tier, entries in link.coding.tiers.items():
            yield from ((tier, entry) for entry in entries if not entry.is_point)
            points = [entry for entry in entries if entry.is_point]
            if not (points and how):
                left_out[POINTS] += len(points)
                continue
            spans = spans_of_points([p.start + origin for p in points], how, _end_of(link))
            for entry, (start, end) in zip(points, spans, strict=True):
                if end == math.inf:
                    left_out["last state(s), whose end only their missing video can give"] += 1
                elif start < end:
                    yield tier, replace(entry, start=start - origin, end=end - origin)


def read_scheme(codings: Sequence[Coding], request: Request) -> Scheme:
    values = Counter(one_line(entry.value) for coding in codings for _, entry in coding.entries())
    marks = {value: f"({count} span(s))" for value, count in values.most_common()}
    marks |= {tier: "(a tier)" for coding in codings for tier in coding.tiers if tier not in marks}
    ignored = choose("--ignore", request.ignore, marks)
    windows = choose("--coded", request.coded, marks)
    # A correction follows the annotations that its model learnt from, and raises no questions.
    codings = [coding for coding in codings if not coding.correction] or codings
    entries = [each for coding in codings for each in coding.entries()]
    acts = [each for each in entries if not _is_named(*each, ignored | windows)]
    has_states = any(not entry.is_point for _, entry in acts)
    by_tier: dict[str, Counter[str]] = {tier: Counter() for c in codings for tier in c.tiers}
    for tier, entry in acts:
        if request.points or not entry.is_point or not has_states:
            by_tier[tier][entry.value] += 1
    known = {bare_label(name) for tier in request.model_tiers for name in (tier.name, tier.given)}
    wanted = request.tier or [tier for tier in by_tier if bare_label(tier) in known]
    tiers = choose_tiers(codings, by_tier, wanted, request.root)
    in_doubt = {tier for coding in codings for tier, _ in coding.unpaired}
    # She may have deleted every span of a model's tier.
    checked = {tier for c in codings if c.correction for tier in c.correction.tiers}
    kept = in_doubt if request.for_training else in_doubt | checked
    tiers = {tier for tier in tiers if by_tier[tier] or tier in kept} or tiers

    # Where each person has a tier, one of them out of view says nothing about the other.
    is_own = any(tier in tiers and _is_named(tier, entry, ignored) for tier, entry in entries)
    is_own |= any(coding.tiers_add_up for coding in codings)
    shared = {tier for tier in by_tier if not (is_own and by_tier[tier]) or tier == NO_SUBJECT}
    names = name_tiers(tiers, request, are_clips=request.background is False)
    classes: dict[str, Counter[str]] = {tier: Counter() for tier in sorted(tiers)}
    scheme = Scheme(request, classes, names, by_tier.keys() - tiers, ignored, windows, shared)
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
            f"Several tiers share the values {some(shared)}, which become their classes. If the "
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
