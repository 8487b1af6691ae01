"""How long a job has left, from the speed that each kind of its work has shown so far."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from drm_tf.progress import say

# Tracing and scoring are mostly Python's work, so they say nothing of the device's speed.
SETUP, SCORING = "setup", "scoring"
# Timed work before the first estimate. A later one must move the end by both of the others.
FIRST_SECONDS, MIN_CHANGE_SECONDS, MIN_CHANGE_SHARE = 10, 120, 0.3


@dataclass
class _Tally:
    usual_seconds: float
    left: float = 0.0
    done: float = 0.0
    seconds: float = 0.0


class Forecast:
    """A kind that hasn't begun is taken to be as much faster than usual as the others have been."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._last = clock, clock()
        self._tallies: dict[Hashable, _Tally] = {}
        self._told_end: float | None = None

    def expect(self, kind: Hashable, amount: float, usual_seconds: float) -> None:
        """Adds work, of which one unit usually takes so long."""
        self._tallies.setdefault(kind, _Tally(usual_seconds)).left += amount
        self._last = self._clock()

    def revise(self, kind: Hashable, spared: float = 0.0, at_least: float = 0.0) -> None:
        if tally := self._tallies.get(kind):
            tally.left = max(tally.left - spared, at_least)

    def advance(self, kind: Hashable, amount: float = 1.0) -> None:
        """Counts this work as done, in all the time since the last."""
        before, self._last = self._last, self._clock()
        if not (tally := self._tallies.get(kind)):
            return
        tally.done += amount
        tally.seconds += self._last - before
        self.revise(kind, amount)
        if self._told_end is None:
            if sum(each.seconds for each in self._timed()) >= FIRST_SECONDS:
                self.tell()
            return
        promised, left = self._told_end - self._last, self.seconds_left
        if abs(left - promised) > max(MIN_CHANGE_SECONDS, MIN_CHANGE_SHARE * left):
            self.tell()

    @property
    def seconds_left(self) -> float:
        timed = self._timed()
        usual = sum(each.done * each.usual_seconds for each in timed)
        pace = sum(each.seconds for each in timed) / usual if usual else 1.0
        total = 0.0
        for kind, each in self._tallies.items():
            guess = each.usual_seconds * (1.0 if kind in (SETUP, SCORING) else pace)
            total += each.left * (each.seconds / each.done if each.done else guess)
        return total

    def tell(self, only_first: bool = False) -> None:
        if self._timed() and not (only_first and self._told_end):
            self._told_end = self._clock() + self.seconds_left
            say(f"At this speed, the whole job will take about {about(self.seconds_left)} more.")

    def _timed(self) -> list[_Tally]:
        own = self._tallies.items()
        return [each for kind, each in own if each.done and kind not in (SETUP, SCORING)]


def about(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{round(seconds / length)} {unit}"
    return f"{max(round(seconds / 10), 1) * 10} seconds"
