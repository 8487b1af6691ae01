"""Labelling frames as a program pushes them, within a bounded delay."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from drm_tf.data.recordings import on_tier
from drm_tf.data.video.frames import TIME_ROUNDING
from drm_tf.errors import UserError
from drm_tf.evaluation.decoding import Track
from drm_tf.evaluation.paths import Costs
from drm_tf.runs.results import Decoding
from drm_tf.serving.labelling import Labeller, join, no_labels
from drm_tf.serving.runtime import Runtime

DEFAULT_DELAY, MAX_DELAY = 1.0, 60.0
# The modern model looks at every third frame, so steps are analysed in threes.
STEPS_AT_ONCE = 3
# After a longer silence, what came before is no guide.
MAX_PAUSE_SECONDS = 2.0
# A frame stands for the moments this long before it. A longer gap is bridged without analysis,
# or else dropping frames would save no work.
MAX_REPEAT_SECONDS = 0.25


@dataclass(frozen=True)
class Event:
    """An interaction that has just started, with no `end` yet, or just ended. Times are seconds."""

    start: float
    end: float | None
    label: str
    confidence: float


@dataclass(frozen=True)
class TierEvent(Event):
    """An event of a model that has several tiers."""

    tier: str


@dataclass(frozen=True)
class Update:
    """The newest probabilities by class, none at the very first, and the events since the last.

    Attributes:
        unfamiliar: Whether the newest moment is unlike the training clips, and so gets no label.
    """

    probabilities: dict[str, float]
    events: tuple[Event, ...]
    unfamiliar: bool


class Stream:
    """Each start and end is told by the first frame that comes `delay` seconds after it.

    Its state is a window of features, the decoder's totals and the open event, so memory is flat.

    Args:
        step: The seconds between the moments that it looks at. Other frames cost nothing.
        delay: By default one second, or one step if that is longer.
    """

    def __init__(
        self,
        model: Runtime,
        step: float,
        decoding: Decoding,
        delay: float | None = None,
        judges_familiarity: bool = True,
    ) -> None:
        delay = max(DEFAULT_DELAY, step) if delay is None else delay
        if not step <= delay + TIME_ROUNDING or delay > MAX_DELAY:
            raise UserError(
                f"The delay is {delay:g} s. Give one from {step:.3g} to {MAX_DELAY:g} s."
            )
        self.step, self.delay = step, delay
        self._model, self._decoding, self._judges = model, decoding, judges_familiarity
        self._costs = Costs.of([decoding], len(model.card.classes))
        # An edge lies half a step before the first moment that shows it.
        steps = max(math.floor(delay / step - 0.5 + TIME_ROUNDING), 0)
        self._batch = min(STEPS_AT_ONCE, max(math.floor(delay / step + TIME_ROUNDING), 1))
        self._lookahead = steps + 1 - self._batch
        self._latest: float
        self._restart()

    def wants(self, seconds: float) -> bool:
        """Whether `push` would look at a frame with this time. If not, it can be left out."""
        # A time that falls is wanted too, so that `push` gets to refuse it.
        return not self._latest <= seconds < self._next - TIME_ROUNDING

    def push(self, frame: np.ndarray, seconds: float) -> Update:
        """Takes uint8 RGB `[height, width, 3]`, at a time that never falls and may be uneven."""
        if (
            not isinstance(frame, np.ndarray)
            or frame.dtype != np.uint8
            or frame.shape[2:] != (3,)
            or not frame.size
        ):
            raise UserError("Give each frame as a uint8 RGB array, [height, width, 3].")
        if not math.isfinite(seconds) or seconds < self._latest:
            raise UserError(
                f"A frame's time is {seconds} s, after {self._latest} s. Times must not fall: "
                "call close() before a clock starts again."
            )
        events = self._pass_gap(seconds)
        if not self._count:
            self._origin = seconds
        self._latest = seconds
        if self.wants(seconds):
            picture = self._model.prepare(frame)
            while self.wants(seconds):
                self._waiting.append(picture)
                # The very first frame ends no step.
                if len(self._waiting) >= self._batch + (self._labeller.moments == 0):
                    events += self._decide(self._count - self._lookahead)
        return Update(self._newest, tuple(events), self._unfamiliar)

    def close(self) -> tuple[Event, ...]:
        """Labels the frames that it still holds, and ends the open event. Pushing may go on."""
        events = self._decide(self._count, goes_on=False) if self._count > 1 else []
        events += self._end(self._time_of(self._count - 1)) if self._open else []
        self._restart()
        return tuple(events)

    def _restart(self) -> None:
        self._labeller = Labeller(self._model, self._judges)
        self._origin = self._latest = -math.inf
        self._waiting: list[np.ndarray] = []
        # The moments from `_settled` on that have their whole window.
        self._final = no_labels(self._model)
        self._totals = self._costs.start()
        self._newest: dict[str, float] = {}
        self._unfamiliar = False
        self._open: Event | None = None
        self._settled = self._open_moments = 0

    @property
    def _count(self) -> int:
        return self._labeller.moments + len(self._waiting)

    @property
    def _next(self) -> float:
        return self._time_of(self._count)

    def _time_of(self, moment: float) -> float:
        return self._origin + max(moment, 0) * self.step

    def _pass_gap(self, seconds: float) -> list[Event]:
        """Deals with the moments that went by without a frame before this time."""
        if not self._count or seconds - self._next <= max(MAX_REPEAT_SECONDS, self.step):
            return []
        if self._count == 1 or seconds - self._latest > MAX_PAUSE_SECONDS:
            return list(self.close())
        missed = math.floor((seconds - self._next + TIME_ROUNDING) / self.step)
        return self._decide(self._count + missed - self._lookahead, missed)

    def _decide(self, stop: int, missed: int = 0, goes_on: bool = True) -> list[Event]:
        """Settles the moments before `stop`, with all that has been seen since."""
        labeller, card, costs = self._labeller, self._model.card, self._costs
        labeller.add(self._waiting)
        labeller.bridge(missed)
        self._waiting, first, count = [], self._settled, max(stop - self._settled, 0)
        if first == labeller.moments:
            return []
        probabilities, edges, unfamiliar = join(self._final, labeller.read(goes_on=goes_on))
        labeller.release(max(stop, labeller.whole))
        kept = slice(count, labeller.released - first)
        self._final = probabilities[kept], edges[kept], unfamiliar[kept]
        self._newest = dict(zip(card.classes, probabilities[-1].tolist(), strict=True))
        self._unfamiliar = bool(unfamiliar[-1])
        track = Track(card.classes, card.background, 0.0, self.step, probabilities)
        earnings = track.earnings(self._decoding, unfamiliar)[:, None]
        events = []
        for row, state in enumerate(costs.best_path(earnings, edges, self._totals)[:count, 0]):
            self._totals = costs.advance(self._totals, earnings[row], edges[row])
            label = card.classes[state] if state < len(card.classes) else None
            edge = self._time_of(first + row - 0.5)
            if label != (self._open.label if self._open else None):
                # What is told stays told. Rival paths end here, or a near tie would flicker free.
                self._totals = costs.told(self._totals, state)
                events += self._end(edge) if self._open else []
            if label is not None:
                events += self._extend(label, edge, float(probabilities[row, state]))
        self._settled += count
        return events

    def _extend(self, label: str, edge: float, probability: float) -> list[Event]:
        """Counts a moment toward the open event's mean probability, and opens it if it is new."""
        event = self._open or Event(round(edge, 3), None, label, 0.0)
        self._open_moments += 1
        mean = event.confidence + (probability - event.confidence) / self._open_moments
        self._open = replace(event, confidence=mean)
        return (
            [replace(event, confidence=self._decoding.confidence(mean))]
            if self._open_moments == 1
            else []
        )

    def _end(self, seconds: float) -> list[Event]:
        assert self._open is not None
        ended = replace(
            self._open,
            end=round(seconds, 3),
            confidence=self._decoding.confidence(self._open.confidence),
        )
        self._open, self._open_moments = None, 0
        return [ended]


class TieredStream:
    """A `Stream` for each tier, used as one. Its probabilities name each class with its tier."""

    def __init__(self, streams: Mapping[str, Stream]) -> None:
        self._streams, first = streams, next(iter(streams.values()))
        self.step, self.delay, self.wants = first.step, first.delay, first.wants

    def push(self, frame: np.ndarray, seconds: float) -> Update:
        updates = {tier: stream.push(frame, seconds) for tier, stream in self._streams.items()}
        return Update(
            {
                on_tier(t, name): p
                for t, u in updates.items()
                for name, p in u.probabilities.items()
            },
            _in_order((tier, update.events) for tier, update in updates.items()),
            any(update.unfamiliar for update in updates.values()),
        )

    def close(self) -> tuple[Event, ...]:
        return _in_order((tier, stream.close()) for tier, stream in self._streams.items())


def _in_order(by_tier: Iterable[tuple[str, Iterable[Event]]]) -> tuple[Event, ...]:
    events = (TierEvent(**vars(event), tier=tier) for tier, own in by_tier for event in own)
    return tuple(sorted(events, key=lambda event: event.start if event.end is None else event.end))
