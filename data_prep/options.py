"""The options that say how a source is read, as Python's functions and the commands take them."""

import difflib
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from data_prep.clips import ClassFrom, Request, TimeUnit
from data_prep.selection import Reading
from data_prep.sources import READERS
from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError

BUILTIN = "builtin"
REPEATABLE = ("columns", "tier", "label", "coding", "video", "ignore", "coded")


@dataclass(frozen=True)
class SourceOptions:
    """Each is the flag of the same name, which docs/your-data.md explains."""

    lists: str | None = None
    masks: str | None = None
    second_view: bool = False
    background: bool | None = None
    background_class: str | None = None
    columns: list[str] = field(default_factory=list)
    tier: list[str] = field(default_factory=list)
    label: list[str] = field(default_factory=list)
    coding: list[str] = field(default_factory=list)
    video: list[str] = field(default_factory=list)
    merge_tiers: bool = False
    class_from: ClassFrom | None = None
    points: Annotated[float, Meta(ge=0.001, le=3600)] | Literal["changes"] | None = None
    ignore: list[str] = field(default_factory=list)
    coded: list[str] = field(default_factory=list)
    time_unit: TimeUnit | None = None
    frame_rate: Annotated[float, Meta(ge=0.01, le=10_000)] | None = None
    verbose: bool = False
    seed: Annotated[int, Meta(ge=0, le=2**31)] = 0
    folds: Annotated[int, Meta(ge=2, le=1000)] | None = None
    subjects: Annotated[int, Meta(ge=2)] | None = None
    takes: Annotated[int, Meta(ge=1)] | None = None
    samplings: Annotated[int, Meta(ge=1, le=64)] = 4
    max_step: Annotated[int, Meta(ge=1)] | None = None
    skip_bad: bool = False
    distinct: list[tuple[str, str]] = field(default_factory=list)


def plain_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that differ from their defaults, checked, and in a form that JSON can hold."""
    options, usual = asdict(_checked(given)), asdict(SourceOptions())
    return {name: value for name, value in options.items() if value != usual[name]}


def to_reading(source: Path | None, dataset: str | None, given: Mapping[str, Any]) -> Reading:
    """A data set that isn't built in is the user's own video."""
    options = _checked(given)
    shared = {each.name for each in fields(Request)} & asdict(options).keys()
    values = {name: getattr(options, name) for name in shared}
    for name in ("lists", "masks"):
        values[name] = Path(values[name]) if values[name] not in (None, BUILTIN) else None
    request = Request(dataset if dataset in READERS else "custom", source, **values)
    sampling = Sampling(options.samplings, options.max_step)
    return Reading(request, sampling, options.skip_bad, options.distinct)


def _checked(given: Mapping[str, Any]) -> SourceOptions:
    known, values = [each.name for each in fields(SourceOptions)], {}
    for name, value in given.items():
        if name not in known:
            near = "".join(
                f" Did you mean `{n}`?" for n in difflib.get_close_matches(name, known, 1)
            )
            raise UserError(f"There is no argument `{name}`.{near} docs/python.md lists them.")
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if name == "columns" and isinstance(value, Mapping):
            value = [f"{role}={title}" for role, title in value.items()]
        values[name] = [value] if name in REPEATABLE and isinstance(value, str) else value
    try:
        return msgspec.convert(values, SourceOptions)
    except msgspec.ValidationError as error:
        raise UserError(f"Bad argument: {str(error).replace('`$.', '`')}.") from error
