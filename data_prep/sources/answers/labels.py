"""The classes and labels that a journal's lines come to, and laying them over annotation files'."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from data_prep.sources.answers.journal import Answered, Line, Marked, Named, Pool, Renamed, Undone
from data_prep.sources.recordings import BACKGROUND
from data_prep.sources.spelling import bare_label
from drm_tf.data import intervals
from drm_tf.data.intervals import ALWAYS, Interval
from drm_tf.data.recordings import ANSWER_SECONDS, UNNAMED_TIER, LabelledSpan, spans_within

# A video's signature, and a tier.
Place = tuple[str, str]


@dataclass
class Taught:
    """All that she has said and not undone.

    Attributes:
        classes: Each tier's, in the order in which she named them, without the background.
        answers: For each place, by the second. Of two for one moment, the later counts.
        marks: For each place, in the order of time. Her background is among them.
        videos: By its signature, the latest name of each video that she has labelled.
        undoable: The ids of the lines that still count.
    """

    classes: dict[str, list[str]] = field(default_factory=dict)
    answers: dict[Place, dict[float, Answered]] = field(default_factory=lambda: defaultdict(dict))
    marks: dict[Place, list[LabelledSpan]] = field(default_factory=dict)
    pools: dict[str, Pool] = field(default_factory=dict)
    videos: dict[str, str] = field(default_factory=dict)
    undoable: list[str] = field(default_factory=list)
    _renamings: list[Renamed] = field(default_factory=list)
    _pools_on: dict[str, list[Pool]] = field(default_factory=dict)

    @staticmethod
    def of(lines: Sequence[Line], annotated_tiers: Collection[str] = ()) -> "Taught":
        """Where annotation files have just one tier, her tier without a name is that one."""
        taught, undone = Taught(), {each.line for each in lines if isinstance(each, Undone)}
        for line in (each for each in lines if each.id not in undone):
            if isinstance(line, Pool):
                taught.pools[line.id] = line
            elif isinstance(line, Named | Renamed | Answered | Marked):
                if line.tier == UNNAMED_TIER and len(annotated_tiers) == 1:
                    line = structs.replace(line, tier=min(annotated_tiers))
                taught._take(line)
                taught.undoable.append(line.id)
        return taught

    @property
    def all_answers(self) -> list[Answered]:
        return [answer for own in self.answers.values() for answer in own.values()]

    def pools_on(self, tier: str) -> list[Pool]:
        if tier not in self._pools_on:
            used = {each.pool for each in self.all_answers if each.tier == tier}
            self._pools_on[tier] = [pool for id_, pool in self.pools.items() if id_ in used]
        return self._pools_on[tier]

    def tiers_of(self, signature: str) -> list[str]:
        return sorted({tier for own, tier in (*self.answers, *self.marks) if own == signature})

    def name_for(self, tier: str, annotated: str) -> str:
        """What she now calls a class of the annotation files."""
        for each in self._renamings:
            is_meant = each.tier == tier and bare_label(each.old) == bare_label(annotated)
            annotated = each.new if is_meant else annotated
        return self._spelt(tier, annotated)

    def over(
        self, place: Place, spans: Iterable[LabelledSpan] = (), coded: Iterable[Interval] = ()
    ) -> tuple[list[LabelledSpan], list[Interval]]:
        """The spans and the coded time once hers are added to those of annotation files.

        Her marks take their place. An answer counts only in time that nothing else codes.
        """
        marks, spans = self.marks.get(place, []), list(spans)
        names = {label: self.name_for(place[1], label) for label in {each.label for each in spans}}
        spans = _overpainted([replace(span, label=names[span.label]) for span in spans], marks)
        coded, last = intervals.union([*coded, *(mark.times for mark in marks)]), -1.0
        moments = []
        for seconds, answer in sorted(self.answers.get(place, {}).items()):
            start, end = (round(seconds + side * ANSWER_SECONDS / 2, 6) for side in (-1, 1))
            touched = start <= last or intervals.parts_in((start - 1e-3, end + 1e-3), coded)
            if answer.label is not None and not touched:
                moments.append(LabelledSpan(start, last := end, answer.label))
        acts = (span for span in (*spans, *moments) if span.label != BACKGROUND)
        return _in_order(acts), intervals.union([*coded, *(each.times for each in moments)])

    def _take(self, line: Named | Renamed | Answered | Marked) -> None:
        if isinstance(line, Named):
            self._class(line.tier, line.label)
        elif isinstance(line, Renamed):
            self._rename(line)
        elif isinstance(line, Answered):
            own, label = self.answers[line.signature, line.tier], line.label
            pool = line.pool or (own[line.seconds].pool if line.seconds in own else None)
            label = label and self._class(line.tier, label)
            own[line.seconds] = structs.replace(line, label=label, pool=pool)
        else:
            new = [
                LabelledSpan(start, end, self._class(line.tier, label) if label else "")
                for start, end, label in line.spans
            ]
            both = _overpainted(self.marks.get((line.signature, line.tier), []), new)
            self.marks[line.signature, line.tier] = [span for span in both if span.label]
        if isinstance(line, Answered | Marked):
            self.videos[line.signature] = line.video

    def _spelt(self, tier: str, label: str) -> str:
        known = (BACKGROUND, *self.classes.get(tier, ()))
        if label in known:
            return label
        return next((name for name in known if bare_label(name) == bare_label(label)), label)

    def _class(self, tier: str, label: str) -> str:
        """It is added if it is new, as are the classes that only annotation files have named."""
        label = self._spelt(tier, label)
        if label not in (BACKGROUND, *self.classes.get(tier, ())):
            self.classes.setdefault(tier, []).append(label)
        return label

    def _rename(self, line: Renamed) -> None:
        old, own = self._class(line.tier, line.old), self.classes.setdefault(line.tier, [])
        if old == BACKGROUND:
            return
        place = own.index(old)
        del own[place]
        if (new := self._spelt(line.tier, line.new)) not in (BACKGROUND, *own):
            own.insert(place, new)
        self._renamings.append(line)
        for answers in (own for (_, tier), own in self.answers.items() if tier == line.tier):
            changed = [seconds for seconds, each in answers.items() if each.label == old]
            answers |= {each: structs.replace(answers[each], label=new) for each in changed}
        for marks in (own for (_, tier), own in self.marks.items() if tier == line.tier):
            marks[:] = [replace(each, label=new) if each.label == old else each for each in marks]


def _overpainted(spans: Iterable[LabelledSpan], new: Sequence[LabelledSpan]) -> list[LabelledSpan]:
    untouched = intervals.without([ALWAYS], (span.times for span in new))
    return _in_order([*spans_within(spans, untouched), *new])


def _in_order(spans: Iterable[LabelledSpan]) -> list[LabelledSpan]:
    return sorted(spans, key=lambda span: span.times)
