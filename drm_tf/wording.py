"""Counts, lists and tables as text for a terminal."""

from collections.abc import Sequence

MAX_NAMED = 8


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def training_unit(step: float | None) -> str:
    """What records hold, which have a step only if they are of whole recordings."""
    return "pieces of recordings" if step else "clips"


def some(names: Sequence[str], separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return separator.join(names[:MAX_NAMED]) + rest


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table with its first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )


def shown(value: float | None, form: str) -> str:
    """A figure in a table, which may be missing."""
    return "-" if value is None else form.format(value)


def clock(seconds: float) -> str:
    """A time such as `01:02:03.450`."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def duration(seconds: float) -> str:
    """Rounded, in the largest unit of which it holds more than one."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{round(seconds / length)} {unit}"
    return counted(max(round(seconds), 1), "second")
