"""Progress. The library logs it under the name `drm_tf`, and commands print that."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

LOGGER = logging.getLogger("drm_tf")


def progress_bar(
    name: str, total: float, unit: str, done: int = 0, unit_scale: bool = False
) -> tqdm:
    # A log file gets a line now and then, not one for every step.
    seconds = 0.5 if sys.stderr.isatty() else 30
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
        disable=not LOGGER.isEnabledFor(logging.INFO),
    )


def say(message: str) -> None:
    LOGGER.info(message)


def warn(message: str) -> None:
    LOGGER.warning(message)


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
