"""Progress, on standard error."""

import sys

from tqdm import tqdm


def progress_bar(name: str, total: int, unit: str, done: int = 0) -> tqdm:
    # A log file gets a line now and then, not one for every step.
    seconds = 0.5 if sys.stderr.isatty() else 30
    return tqdm(
        desc=name,
        total=total,
        initial=done,
        unit=unit,
        mininterval=seconds,
        maxinterval=2 * seconds,
        leave=False,
    )


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
