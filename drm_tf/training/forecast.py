"""How long a job has left, from the speed that each kind of its work has shown."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from drm_tf.progress import say
from drm_tf.wording import duration

STEP = "step"
# Timed work before the first estimate. A later one must move the end by both of the others.
FIRST_SECONDS, MIN_CHANGE_SECONDS, MIN_CHANGE_SHARE = 10, 120, 0.3


class Work(NamedTuple):
    """A kind of work, of which each unit takes equally long.

    Attributes:
        part: The line of an estimate that it counts toward, such as a stage's name.
        model: Whatever else its speed depends on.
    """

    part: str
    unit: str
    model: Hashable


class Forecast:
    """It guesses no speed: work of a kind that has not been timed yet counts for nothing."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.left: Counter[Work] = Counter()
        self.spent: dict[Work, float] = defaultdict(float)
        self._done: dict[Work, float] = defaultdict(float)
        self._clock, self._told_end = clock, 0.0
        self._told_all = False

    def spare(self, work: Work, amount: float) -> None:
        self.left[work] = max(self.left[work] - round(amount), 0)

    @contextmanager
    def timing(self, work: Work | None, amount: float = 1) -> Iterator[None]:
        """Counts this work as done, in the block's time less that of any work timed inside it."""
        began = self._clock() - sum(self.spent.values())
        yield
        if work:
            self.spent[work] += self._clock() - sum(self.spent.values()) - began
            self._done[work] += amount
            self.spare(work, amount)
            self._tell_if_changed()

    def seconds_for(self, work: Work, amount: float) -> float:
        return amount * self.spent[work] / self._done[work] if self._done[work] else 0.0

    @property
    def seconds_left(self) -> float:
        return sum(self.seconds_for(work, amount) for work, amount in self.left.items())

    @property
    def _has_timed_all(self) -> bool:
        return all(self._done[work] for work in +self.left if work.unit == STEP)

    def _tell_if_changed(self) -> None:
        left = self.seconds_left
        if min(left, sum(self.spent.values())) < FIRST_SECONDS:
            return
        end, timed_all = self._clock() + left, self._has_timed_all
        # While stages are still to be timed, only a later end is news.
        moved = abs(end - self._told_end) if timed_all else end - self._told_end
        is_news = moved > max(MIN_CHANGE_SECONDS, MIN_CHANGE_SHARE * left)
        if is_news or not self._told_end or timed_all != self._told_all:
            self._told_end, self._told_all = end, timed_all
            bound = "about" if timed_all else "at least"
            say(f"At this speed, the whole job will take {bound} {duration(left)} more.")
