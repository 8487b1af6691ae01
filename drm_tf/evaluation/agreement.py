"""How well two coders agree over the time that both coded, by the scorer of timelines."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from natsort import natsorted
from scipy import special

from drm_tf.data import intervals
from drm_tf.data.recordings import Recording, on_tier
from drm_tf.evaluation.timelines import (
    OVERLAPS,
    SpanTally,
    Tally,
    TimelinePair,
    cohens_kappa,
    side_by_side,
)
from drm_tf.wording import aligned, clock, counted, shown

RESAMPLES, MIN_RECORDINGS = 1000, 3
CONFUSIONS_SHOWN, DISAGREEMENTS_SHOWN, DISAGREEMENTS_KEPT = 8, 10, 100
BACKGROUND = "background"
HEADINGS = "Kappa", "F1 at IoU 0.5", "Onset error, s"

Bounds = tuple[float, float] | None
# By a tier's name, what each of the two coders says of each recording, under that one's name.
CodedTwice = Mapping[str, Sequence[tuple[Recording, Recording]]]


@dataclass(frozen=True)
class Figures:
    """The agreement on a class, a tier or everything. A figure with nothing to go on is None.

    Each interval is a 95% bootstrap over whole recordings, and needs three of them.

    Attributes:
        same_label: The share of time with the same label. For a class, all others count as one.
        onset_error: The median seconds between the starts of spans that match at an IoU of 0.1.
    """

    kappa: float | None
    kappa_interval: Bounds
    f1_at_50: float | None
    f1_at_50_interval: Bounds
    onset_error: float | None
    onset_error_interval: Bounds
    f1_at_10: float | None
    f1_at_25: float | None
    same_label: float
    first_spans: int
    second_spans: int

    @property
    def cells(self) -> tuple[str, ...]:
        """Kappa, F1 and the onset error, each with its interval."""
        return (
            _with_interval(self.kappa, self.kappa_interval, "{:.2f}"),
            _with_interval(self.f1_at_50, self.f1_at_50_interval, "{:.0%}"),
            _with_interval(self.onset_error, self.onset_error_interval, "{:.2f}"),
        )


@dataclass(frozen=True)
class TierAgreement(Figures):
    """`seconds` is the time that both coded."""

    recordings: int
    seconds: float
    by_class: dict[str, Figures]


@dataclass(frozen=True)
class Confusion:
    """For how long the first coder gave one label and the second another."""

    tier: str
    first: str
    second: str
    seconds: float


@dataclass(frozen=True)
class Disagreement:
    recording: str
    tier: str
    start: float
    end: float
    first: str
    second: str


@dataclass(frozen=True)
class Agreement(TierAgreement):
    """Pooled over the tiers, so its seconds are the sum of theirs.

    Attributes:
        by_class: With several tiers, each class is named as in `child: take`.
        confusions: All of them, the longest first.
        disagreements: The longest hundred.
        notes: What was left out, and why.
    """

    tiers: dict[str, TierAgreement]
    confusions: tuple[Confusion, ...]
    disagreements: tuple[Disagreement, ...]
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        several = len(self.tiers) > 1
        rows: dict[str, Figures] = {"All": self}
        rows |= {f"All of {name}": tier for name, tier in self.tiers.items() if several}
        figures = [("", "Spans", *HEADINGS)] + [
            (name, f"{each.first_spans} and {each.second_spans}", *each.cells)
            for name, each in (*rows.items(), *self.by_class.items())
        ]
        minutes = max(tier.seconds for tier in self.tiers.values()) / 60
        lines = [
            f"Both coded {minutes:.1f} minutes of {counted(self.recordings, 'recording')}, and "
            f"gave {self.same_label:.1%} of that time the same label.",
            "",
            aligned(figures),
            "Brackets hold 95% intervals, from resampling whole recordings."
            if self.recordings >= MIN_RECORDINGS
            else "With fewer than three recordings, there are no intervals.",
        ]

        def both(each: Confusion | Disagreement) -> str:
            labels = f"{each.first} against {each.second}"
            return on_tier(each.tier, labels) if several else labels

        if self.confusions:
            lines += ["", "Most confused, with the first coder's label against the second's:"]
            lines += [f"{c.seconds:9.1f} s  {both(c)}" for c in self.confusions[:CONFUSIONS_SHOWN]]
            lines += ["", "The longest disagreements:"]
            lines += [
                f"{d.end - d.start:9.1f} s  {d.recording} at {clock(d.start)}  {both(d)}"
                for d in self.disagreements[:DISAGREEMENTS_SHOWN]
            ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


@dataclass(frozen=True)
class CodersAndModel:
    """Two coders' agreement, and a held-out model's with each of them, over the same time."""

    coders: Agreement
    model_and_first: Agreement
    model_and_second: Agreement

    @property
    def rows(self) -> dict[str, Agreement]:
        return {
            "The two coders": self.coders,
            "The model and the first coder": self.model_and_first,
            "The model and the second coder": self.model_and_second,
        }

    def __str__(self) -> str:
        rows = [(name, *each.cells) for name, each in self.rows.items()]
        recordings = counted(self.coders.recordings, "recording")
        return aligned([(f"In {recordings} coded twice", *HEADINGS), *rows])


def measure_agreement(coded: CodedTwice) -> Agreement | None:
    """None if there is no time that both coded."""
    shared = {tier: own for tier, pairs in coded.items() if (own := _stretches(pairs))}
    if not shared:
        return None
    recordings = natsorted({name for own in shared.values() for name in own})
    draws = _draws(len(recordings))
    tiers, confusions, totals = {}, [], []
    by_class: dict[str, Figures] = {}
    disagreements: list[Disagreement] = []
    for tier, stretches in shared.items():
        pairs = [pair for own in stretches.values() for pair in own]
        classes = natsorted({s.label for one, other in pairs for s in (*one.spans, *other)})
        names = list(dict.fromkeys([*classes, BACKGROUND]))
        tallies = [Tally.of(stretches.get(name, ()), names, BACKGROUND) for name in recordings]
        confusion = np.stack([each.confusion for each in tallies])
        spans = [each.all_spans for each in tallies]
        totals.append((confusion, spans))
        of_classes = {
            name: _figures(
                [np.stack([each.against_rest(name) for each in tallies])],
                [each.spans[name] for each in tallies],
                draws,
            )
            for name in classes
        }
        figures = vars(_figures([confusion], spans, draws))
        seconds = round(float(confusion.sum()), 6)
        tiers[tier] = TierAgreement(
            **figures, recordings=len(stretches), seconds=seconds, by_class=of_classes
        )
        by_class |= {on_tier(tier, n) if len(shared) > 1 else n: e for n, e in of_classes.items()}
        confusions += [
            Confusion(tier, names[row], names[column], round(float(length), 3))
            for (row, column), length in np.ndenumerate(confusion.sum(axis=0))
            if row != column and round(length, 3)
        ]
        disagreements = heapq.nlargest(
            DISAGREEMENTS_KEPT,
            (*disagreements, *_disagreements(tier, pairs, names)),
            key=lambda each: each.end - each.start,
        )
    by_recording = zip(*(spans for _, spans in totals), strict=True)
    pooled = _figures([each for each, _ in totals], list(map(SpanTally.sum, by_recording)), draws)
    return Agreement(
        **vars(pooled),
        recordings=len(recordings),
        seconds=sum(tier.seconds for tier in tiers.values()),
        by_class=by_class,
        tiers=tiers,
        confusions=tuple(sorted(confusions, key=lambda each: -each.seconds)),
        disagreements=tuple(disagreements),
    )


def _stretches(pairs: Iterable[tuple[Recording, Recording]]) -> dict[str, list[TimelinePair]]:
    """By each recording's name, the unbroken stretches that both coded."""
    found: dict[str, list[TimelinePair]] = {}
    for first, second in pairs:
        for times in intervals.within(first.coded, second.coded):
            pair = first.between(*times), second.between(*times).spans
            found.setdefault(first.name, []).append(pair)
    return found


def _draws(recordings: int) -> np.ndarray:
    """How often each recording counts, `[1 + resamples, recordings]`. In the first row, once."""
    even = np.full(recordings, 1 / recordings)
    return np.r_[
        np.ones((1, recordings)), np.random.default_rng(0).multinomial(recordings, even, RESAMPLES)
    ]


def _figures(
    confusions: Sequence[np.ndarray], spans: Sequence[SpanTally], draws: np.ndarray
) -> Figures:
    """From each tier's `[recordings, classes, classes]`, and each recording's spans."""
    total = SpanTally.sum(spans)
    # A recording in which neither coder has a span of it says little about a class.
    with_spans = sum(each.true + each.predicted > 0 for each in spans)
    kappas = cohens_kappa(*(np.tensordot(draws, each, 1) for each in confusions))
    counts = draws @ [each.true + each.predicted for each in spans]
    matched = draws @ [each.found[OVERLAPS.index(0.5)] for each in spans]
    agreed = sum(each.sum(axis=0).trace() for each in confusions)
    return Figures(
        kappa=None if np.isnan(kappas[0]) else float(kappas[0]),
        kappa_interval=_interval(kappas, with_spans, (-1, 1)),
        f1_at_50=total.f1(0.5),
        f1_at_50_interval=_interval(
            2 * matched / np.where(counts, counts, np.nan), with_spans, (0, 1)
        ),
        onset_error=total.onset_error,
        onset_error_interval=_interval(
            _medians([each.onset_errors for each in spans], draws),
            sum(bool(each.onset_errors) for each in spans),
            (0, np.inf),
        ),
        f1_at_10=total.f1(0.1),
        f1_at_25=total.f1(0.25),
        same_label=min(float(agreed / sum(each.sum() for each in confusions)), 1.0),
        first_spans=total.true,
        second_spans=total.predicted,
    )


def _medians(values: Sequence[Sequence[float]], draws: np.ndarray) -> np.ndarray:
    """For each draw, the median of its recordings' values."""
    flat = np.concatenate([np.array(own, float) for own in values])
    order = flat.argsort()
    rising, owners = flat[order], np.repeat(range(len(values)), list(map(len, values)))[order]
    medians = np.full(len(draws), np.nan)
    for number, counts in enumerate(draws if len(flat) else ()):
        below = counts[owners].cumsum()
        if below[-1]:
            middle = np.searchsorted(below, [below[-1] / 2, (below[-1] + 1) / 2])
            medians[number] = rising[middle].mean()
    return medians


def _interval(drawn: np.ndarray, recordings: int, limits: tuple[float, float]) -> Bounds:
    """Student's, on the bootstrap's standard error. Its percentiles are too near with few."""
    if recordings < MIN_RECORDINGS or np.isnan(drawn[0]):
        return None
    error = np.nanstd(drawn) * np.sqrt(recordings / (recordings - 1))
    margin = special.stdtrit(recordings - 1, 0.975) * error
    low, high = np.clip([drawn[0] - margin, drawn[0] + margin], *limits)
    return float(low), float(high)


def _disagreements(
    tier: str, pairs: Iterable[TimelinePair], names: Sequence[str]
) -> Iterator[Disagreement]:
    for recording, spans in pairs:
        edges, *labels = side_by_side(recording, spans, names, BACKGROUND)
        place = 0
        for (first, second), run in groupby(np.transpose(labels).tolist()):
            start, place = place, place + len(list(run))
            times = round(float(edges[start]), 3), round(float(edges[place]), 3)
            if first != second and times[0] < times[1]:
                yield Disagreement(recording.name, tier, *times, names[first], names[second])


def _with_interval(value: float | None, bounds: Bounds, form: str) -> str:
    return shown(value, form) + (f" ({' to '.join(map(form.format, bounds))})" if bounds else "")
