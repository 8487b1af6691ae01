"""Progress. The library logs it under the name `drm_tf`, and commands print that."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

from tqdm import tqdm

LOGGER = logging.getLogger("drm_tf")
# Is told each further share of a task, in place of a bar of that task's own.
_whole: ContextVar[Callable[[float], None] | None] = ContextVar("whole", default=None)


def progress_bar(
    name: str,
    total: float,
    unit: str,
    done: int = 0,
    unit_scale: bool = False,
    smoothing: float = 0.3,
) -> tqdm:
    # A log file gets a line now and then, not one for every step.
    seconds = 0.5 if sys.stderr.isatty() else 30
    if whole := _whole.get():
        return _Part(whole, total)
    return tqdm(
        desc=name,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit_scale,
        mininterval=seconds,
        maxinterval=2 * seconds,
        delay=seconds,
        leave=False,
        smoothing=smoothing,
        disable=not LOGGER.isEnabledFor(logging.INFO),
    )


class _Part(tqdm):
    def __init__(self, whole: Callable[[float], None], total: float) -> None:
        super().__init__(total=total, disable=True)
        self._whole = whole

    def update(self, n: float | None = 1) -> None:
        self._whole((n or 0) / max(self.total or 0, 1))


class VideosBar:
    """One bar, with the time left, for many videos. Any thread may advance it.

    Args:
        seconds: Each video's length, or a guess at it.
    """

    def __init__(self, name: str, seconds: Mapping[Path, float]) -> None:
        self._name, self._seconds, self._left = name, seconds, dict(seconds)
        # Videos end in bursts, so only the mean speed says how long the rest will take.
        total = sum(seconds.values())
        self._bar = progress_bar(self._title(), total, "s", unit_scale=True, smoothing=0)
        self._lock = threading.Lock()

    def __enter__(self) -> "VideosBar":
        return self

    def __exit__(self, *_: object) -> None:
        if sys.stderr.isatty():
            self._bar.clear()  # Printing beside it can show it before its time.
        self._bar.close()

    def advance(self, video: Path, seconds: float) -> None:
        with self._lock:
            if video in self._left:
                seconds = min(seconds, self._left[video])
                self._left[video] -= seconds
                self._bar.update(seconds)

    def finish(self, video: Path) -> None:
        with self._lock:
            rest = self._left.pop(video, 0)
            self._bar.set_description_str(self._title(), refresh=False)
            self._bar.update(rest)

    @contextmanager
    def of_bars(self, video: Path) -> Iterator[None]:
        """Meanwhile, this thread's bars aren't shown, and advance the video instead."""
        before = _whole.set(lambda share: self.advance(video, share * self._seconds[video]))
        try:
            yield
        finally:
            _whole.reset(before)

    def _title(self) -> str:
        count = len(self._seconds)
        return (
            f"{self._name}, {count - len(self._left)} of {count} done" if count > 1 else self._name
        )


def print_beside_bars(result: str, end: str = "\n") -> None:
    """To standard output, at once."""
    with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
        print(result, end=end, flush=True)


def say(message: str) -> None:
    LOGGER.info(message)


def warn(message: str) -> None:
    LOGGER.warning(message)


@contextmanager
def silenced() -> Iterator[None]:
    """For reading again what has already had its notices."""
    before = LOGGER.level
    LOGGER.setLevel(logging.ERROR)
    try:
        yield
    finally:
        LOGGER.setLevel(before)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def printed() -> Iterator[None]:
    """Meanwhile, all that is logged goes to standard error, and nowhere else."""
    before = LOGGER.handlers, LOGGER.level, LOGGER.propagate
    LOGGER.handlers, LOGGER.propagate = [_Printer()], False
    LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        LOGGER.handlers, level, LOGGER.propagate = before
        LOGGER.setLevel(level)
