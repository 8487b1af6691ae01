"""BORIS projects, and what they share with BORIS's exports: states, on a clock over many videos."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from data_prep.sources.annotations.codings import (
    POINTS,
    UNTIMED,
    BadAnnotations,
    Coding,
    Medium,
    Reading,
    shaped,
)
from data_prep.sources.annotations.videos import is_sound
from data_prep.sources.spelling import bare_label

NO_SUBJECT = "No focal subject"
NO_VIDEO = "observation(s) without a video"


@dataclass(frozen=True)
class State:
    subject: str
    code: str
    start: float
    end: float


@dataclass(frozen=True)
class Switch:
    """A state's start or stop. In a project, only its turn says which."""

    seconds: float
    subject: str
    code: str
    modifiers: Hashable
    starts: bool | None = None


class _Behavior(msgspec.Struct):
    code: str
    type: str


class _Event(msgspec.Struct, array_like=True):
    seconds: float | str | None
    subject: str
    code: str
    modifier: str = ""


class _MediaInfo(msgspec.Struct):
    length: dict[str, float] = {}


class _Observation(msgspec.Struct, rename={"offset": "time offset"}):
    type: str = "MEDIA"
    file: dict[str, list[str]] | list[str] = {}
    offset: float = 0.0
    media_info: _MediaInfo = msgspec.field(default_factory=_MediaInfo)
    events: list[Any] = []


class _Project(msgspec.Struct):
    behaviors_conf: dict[str, _Behavior]
    observations: dict[str, _Observation]


def read_boris_project(contents: Any, reading: Reading) -> list[Coding]:
    project = shaped(contents, _Project, "BORIS")
    is_state = {each.code: "state" in each.type.lower() for each in project.behaviors_conf.values()}
    codings = []
    for name, observation in project.observations.items():
        files = observation.file
        playlist = files.get("1", []) if isinstance(files, dict) else files
        switches = []
        for event in shaped(observation.events, list[_Event], "BORIS"):
            if event.code not in is_state:
                reading.left_out["event(s) whose behaviour is not in the ethogram"] += 1
            elif not is_state[event.code]:
                reading.left_out[POINTS] += 1
            elif not math.isfinite(seconds := _number(event.seconds)):
                reading.left_out[UNTIMED] += 1
            else:
                switches.append(Switch(seconds, event.subject, event.code, event.modifier))
        states = pair_switches(switches, name, reading)
        if observation.type != "MEDIA" or all(map(is_sound, playlist)):
            reading.left_out[NO_VIDEO] += 1
        elif observation.events:
            lengths = observation.media_info.length
            codings += place_states(states, name, playlist, lengths, observation.offset, reading)
    return codings


def video_lengths(contents: Any) -> dict[str, float]:
    """The seconds in each video that a project links."""
    observations = shaped(contents, _Project, "BORIS").observations.values()
    return {link: n for each in observations for link, n in each.media_info.length.items()}


def pair_switches(switches: Iterable[Switch], observation: str, reading: Reading) -> list[State]:
    states, unpaired = [], []
    running: dict[Hashable, Switch] = {}
    for switch in sorted(switches, key=lambda switch: switch.seconds):
        key = bare_label(switch.subject), bare_label(switch.code), switch.modifiers
        start = running.pop(key, None)
        if start and not switch.starts:
            states.append(State(start.subject, start.code, start.seconds, switch.seconds))
        elif switch.starts is False:
            unpaired.append(switch)
        else:
            unpaired += [start] if start else []
            running[key] = switch
    for switch in (*unpaired, *running.values()):
        count_unclosed(switch.code, observation, reading)
    return states


def count_unclosed(code: str, observation: str, reading: Reading) -> None:
    reading.left_out[f"unclosed state(s) of {code!r} in the observation {observation!r}"] += 1


def place_states(
    states: Sequence[State],
    observation: str,
    playlist: Sequence[str],
    lengths: Mapping[str, float],
    offset: float,
    reading: Reading,
) -> list[Coding]:
    """A coding for each video that an observation plays in turn. A state may be cut between two."""
    edges = video_starts(playlist, lengths, reading)
    bounds = list(pairwise([-math.inf, *edges[1:], math.inf]))
    codings = [
        Coding([Medium((link,))], name=observation, session=observation, tiers_add_up=True)
        for link in playlist
    ]
    for state in states:
        start, end, tier = state.start - offset, state.end - offset, state.subject or NO_SUBJECT
        if not start < end:
            reading.add(codings[0], tier, state.code, start, end)
        for place, first, last in _parts(start, end, bounds):
            reading.add(codings[place], tier, state.code, first - edges[place], last - edges[place])
    return codings


def video_starts(
    playlist: Sequence[str], lengths: Mapping[str, float], reading: Reading
) -> list[float]:
    """When each video begins on its observation's clock."""
    earlier = []
    for link in playlist[:-1]:
        length = lengths.get(link) or reading.length_of(link)
        if length is None or not 0 < length < math.inf:
            raise BadAnnotations(
                f"Its times run on across several videos, and it doesn't say how long "
                f"{Medium((link,)).name} is. Put that video or the .boris project beside it."
            )
        earlier.append(length)
    return [0.0, *accumulate(earlier)]


def _parts(
    start: float, end: float, bounds: Sequence[tuple[float, float]]
) -> Iterator[tuple[int, float, float]]:
    for place, (first, last) in enumerate(bounds):
        if round(min(end, last) - max(start, first), 6) > 0:
            yield place, max(start, first), min(end, last)


def _number(value: float | str | None) -> float:
    try:
        return float(value) if value is not None else math.nan
    except ValueError:
        return math.nan
