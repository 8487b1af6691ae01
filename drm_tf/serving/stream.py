"""Labelling frames as a program pushes them, within a bounded delay."""

import math
from dataclasses import dataclass, replace

import numpy as np

from drm_tf.data.storage import to_stored_size
from drm_tf.data.video.frames import TIME_ROUNDING
from drm_tf.errors import UserError
from drm_tf.evaluation.decoding import Track, advance, best_path
from drm_tf.runs.results import Decoding
from drm_tf.serving.exported import ExportedModel
from drm_tf.serving.labelling import Labeller

DEFAULT_DELAY, MAX_DELAY = 1.0, 60.0
# The modern model looks at every third frame, so steps are analysed in threes.
STEPS_AT_ONCE = 3
# After a longer silence, what came before is no guide.
MAX_PAUSE_SECONDS = 2.0


@dataclass(frozen=True)
class Event:
    """An interaction that has just started, with no `end` yet, or just ended. Times are seconds."""

    start: float
    end: float | None
    label: str
    confidence: float


@dataclass(frozen=True)
class Update:
    """The newest probabilities by class, none at the very first, and the events since the last."""

    probabilities: dict[str, float]
    events: tuple[Event, ...]


class Stream:
    """Each start and end is told by the first frame that comes `delay` seconds after it.

    Its state is a window of features, the decoder's totals and the open event, so memory is flat.

    Args:
        step: The seconds between the moments that it looks at. Other frames cost nothing.
    """

    def __init__(
        self,
        model: ExportedModel,
        step: float,
        decoding: Decoding,
        delay: float = DEFAULT_DELAY,
        judges_familiarity: bool = True,
    ) -> None:
        if not step <= delay + TIME_ROUNDING or delay > MAX_DELAY:
            raise UserError(
                f"The delay is {delay:g} s. Give one from {step:.3g} to {MAX_DELAY:g} s."
            )
        self.step, self.delay = step, delay
        self._model, self._decoding, self._judges = model, decoding, judges_familiarity
        # An edge lies half a step before the first moment that shows it.
        steps = max(math.floor(delay / step - 0.5 + TIME_ROUNDING), 0)
        self._batch = min(STEPS_AT_ONCE, steps + 1)
        self._lookahead = steps + 1 - self._batch
        self._latest = -math.inf
        self._restart()

    def wants(self, seconds: float) -> bool:
        """Whether `push` would look at a frame with this time. If not, it can be left out."""
        return self._origin is None or seconds >= self._time_of(self._count) - TIME_ROUNDING

    def push(self, frame: np.ndarray, seconds: float) -> Update:
        """Takes uint8 RGB `[height, width, 3]`, at a time that never falls and may be uneven."""
        if (
            not isinstance(frame, np.ndarray)
            or frame.dtype != np.uint8
            or frame.shape[2:] != (3,)
            or not frame.size
        ):
            raise UserError("Give each frame as a uint8 RGB array, [height, width, 3].")
        if not self._latest <= seconds < math.inf:
            raise UserError(
                f"A frame's time is {seconds} s, after {self._latest} s. Times must not fall."
            )
        paused = seconds - self._latest > max(MAX_PAUSE_SECONDS, 2 * self.step)
        events = list(self.close()) if paused else []
        self._latest = seconds
        if self.wants(seconds):
            self._origin = seconds if self._origin is None else self._origin
            stored = to_stored_size(frame)
            while self.wants(seconds):
                self._waiting.append(stored)
                self._count += 1
                if (self._count - 1) % self._batch == 0 and self._count > 1:
                    events += self._decide(self._count - self._lookahead)
        return Update(self._newest, tuple(events))

    def close(self) -> tuple[Event, ...]:
        """Labels the frames that it still holds, and ends the open event. Pushing may go on."""
        events = self._decide(self._count) if self._count > 1 else []
        events += self._end(self._time_of(self._count - 1)) if self._open else []
        self._restart()
        return tuple(events)

    def _restart(self) -> None:
        self._labeller = Labeller(self._model, self._judges)
        self._origin: float | None = None
        self._waiting: list[np.ndarray] = []
        self._totals = np.zeros(len(self._model.card.classes) + 1)
        self._newest: dict[str, float] = {}
        self._open: Event | None = None
        self._count = self._open_moments = 0

    def _time_of(self, moment: float) -> float:
        return (self._origin or 0.0) + max(moment, 0) * self.step

    def _decide(self, stop: int) -> list[Event]:
        """Settles the moments before `stop`, with all that has been seen since."""
        labeller, card, cost = self._labeller, self._model.card, self._decoding.change_cost
        labeller.add(self._waiting)
        self._waiting, first = [], labeller.settled
        if first == labeller.moments:
            return []
        probabilities, unfamiliar = labeller.read(labeller.moments)
        self._newest = dict(zip(card.classes, probabilities[-1].tolist(), strict=True))
        track = Track(card.classes, card.background, 0.0, self.step, probabilities)
        earnings = track.earnings(self._decoding, unfamiliar)
        events = []
        for row, state in enumerate(
            best_path(earnings, cost, self._totals)[: max(stop - first, 0)]
        ):
            self._totals = advance(self._totals, earnings[row], cost)
            label = card.classes[state] if state < len(card.classes) else None
            edge = self._time_of(first + row - 0.5)
            if self._open and self._open.label != label:
                events += self._end(edge)
            if label is not None:
                events += self._extend(label, edge, float(probabilities[row, state]))
        labeller.settle(max(stop, first))
        return events

    def _extend(self, label: str, edge: float, probability: float) -> list[Event]:
        """Counts a moment toward the open event's mean probability, and opens it if it is new."""
        event = self._open or Event(round(edge, 3), None, label, 0.0)
        self._open_moments += 1
        mean = event.confidence + (probability - event.confidence) / self._open_moments
        self._open = replace(event, confidence=mean)
        return [replace(event, confidence=round(mean, 3))] if self._open_moments == 1 else []

    def _end(self, seconds: float) -> list[Event]:
        assert self._open is not None
        ended = replace(
            self._open, end=round(seconds, 3), confidence=round(self._open.confidence, 3)
        )
        self._open, self._open_moments = None, 0
        return [ended]
