"""BORIS projects, and what they share with BORIS's exports: states, on a clock over many videos."""

import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from data_prep.clips import CHANGES
from data_prep.sources.annotations.codings import (
    MAX_SECONDS,
    BadAnnotations,
    Coding,
    Medium,
    Reading,
    shaped,
)
from data_prep.sources.annotations.video_links import is_sound
from data_prep.sources.spelling import bare_label
from drm_tf.data import intervals
from drm_tf.data.intervals import Interval

NO_SUBJECT = "No focal subject"
NO_VIDEO = "observation(s) without a video"
FIRST_PLAYER = "1"
# BORIS rounds each length, and counts a video's sound in it.
LENGTH_TOLERANCE = 1.0

# A subject, and a behaviour's code.
Act = tuple[str, str]


@dataclass(frozen=True)
class State:
    """A point event is one that ends when it starts."""

    subject: str
    code: str
    start: float
    end: float
    modifier: str = ""


@dataclass(frozen=True)
class Switch:
    """A state's start or stop. In a project, only its turn says which."""

    seconds: float
    subject: str
    code: str
    modifiers: str
    starts: bool | None = None


@dataclass(frozen=True)
class Camera:
    """A player, and the videos that it plays in turn.

    Attributes:
        offset: The second on the first player's clock at which this one starts.
        fault: Why the observation's times can't be placed in its videos, if they can't.
    """

    player: str
    playlist: Sequence[str]
    offset: float = 0.0
    fault: str = ""


@dataclass(frozen=True)
class Observation:
    """`states` are on the first player's clock, and `lengths` are the videos', where stated.

    Attributes:
        interval: The part of that clock that was coded, where the observation is limited to one.
    """

    name: str
    cameras: Sequence[Camera]
    lengths: Mapping[str, float]
    states: Sequence[State]
    unpaired: Collection[Act]
    interval: Interval | None = None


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
    offset: dict[str, float] = {}
    media_creation_time: dict[str, float | str | None] = {}


class _Observation(
    msgspec.Struct, rename={"offset": "time offset", "interval": "observation time interval"}
):
    type: str = "MEDIA"
    file: dict[str, list[str]] | list[str] = {}
    offset: float = 0.0
    interval: tuple[float | None, float | None] | None = None
    media_creation_date_as_offset: bool = False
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
        switches = []
        for event in shaped(observation.events, list[_Event], "BORIS"):
            if event.code not in is_state:
                reading.left_out["event(s) whose behaviour is not in the ethogram"] += 1
            else:
                seconds = _number(event.seconds) - observation.offset
                switches.append(Switch(seconds, event.subject, event.code, event.modifier))
        files, info = observation.file, observation.media_info
        playlists = files if isinstance(files, dict) else {FIRST_PLAYER: files}
        # The clock is the first player's own position, whatever offset is typed beside it.
        offsets = info.offset | {FIRST_PLAYER: 0.0}
        cameras = [Camera(n, playlist, offsets.get(n, 0.0)) for n, playlist in playlists.items()]
        if observation.type != "MEDIA" or not with_picture(cameras):
            reading.left_out[NO_VIDEO] += 1
        elif observation.events:
            if observation.media_creation_date_as_offset:
                try:
                    switches = _undated(switches, playlists.get(FIRST_PLAYER, []), info, reading)
                except BadAnnotations as error:
                    cameras = [replace(camera, fault=str(error)) for camera in cameras]
            states, unpaired = pair_switches([each for each in switches if is_state[each.code]])
            states += [
                State(each.subject, each.code, each.seconds, each.seconds, each.modifiers)
                for each in switches
                if not is_state[each.code]
            ]
            # BORIS writes 0 for a limit that isn't set.
            first, last = observation.interval or (0, 0)
            interval = (first or 0.0, last or math.inf) if first or last else None
            own = Observation(name, cameras, info.length, states, unpaired, interval)
            codings += place(own, reading)
    return codings


def video_lengths(contents: Any) -> dict[str, float]:
    """The seconds in each video that a project links."""
    observations = shaped(contents, _Project, "BORIS").observations.values()
    return {link: n for each in observations for link, n in each.media_info.length.items()}


def with_picture(cameras: Iterable[Camera]) -> list[Camera]:
    """Less those that play only sound, or nothing, or what an earlier one plays."""
    by_playlist: dict[tuple[str, ...], Camera] = {}
    for camera in sorted(cameras, key=lambda camera: camera.player):
        if not all(map(is_sound, camera.playlist)):
            by_playlist.setdefault(tuple(camera.playlist), camera)
    return list(by_playlist.values())


def pair_switches(switches: Sequence[Switch]) -> tuple[list[State], set[Act]]:
    """The states, and the acts that have a start or a stop with no partner."""
    states = []
    unpaired = [switch for switch in switches if not math.isfinite(switch.seconds)]
    timed = [switch for switch in switches if math.isfinite(switch.seconds)]
    running: dict[Hashable, Switch] = {}
    for switch in sorted(timed, key=lambda switch: switch.seconds):
        key = _bare(switch.subject, switch.code), switch.modifiers
        start = running.pop(key, None)
        if start and not switch.starts:
            times = start.seconds, switch.seconds
            states.append(State(start.subject, start.code, *times, start.modifiers))
        elif switch.starts is False:
            unpaired.append(switch)
        else:
            unpaired += [start] if start else []
            running[key] = switch
    return states, {(switch.subject, switch.code) for switch in (*unpaired, *running.values())}


def place(observation: Observation, reading: Reading) -> list[Coding]:
    """A coding for each video of each camera. A state may be cut between two videos."""
    # Nothing says where a key press was missed, or which modifier it should have had. So any of
    # that act's spans may be the gap between two true ones.
    doubted = {_bare(*act) for act in observation.unpaired}
    states = [each for each in observation.states if _bare(each.subject, each.code) not in doubted]
    unpaired = frozenset((subject or NO_SUBJECT, code) for subject, code in observation.unpaired)
    codings = []
    for camera in with_picture(observation.cameras):
        edges = []
        if not camera.fault:
            try:
                edges = video_starts(camera.playlist, observation.lengths, reading)
            except BadAnnotations as error:
                camera = replace(camera, fault=str(error))
        own = [
            Coding(
                [Medium((link,))],
                name=observation.name,
                session=observation.name,
                camera=camera.player,
                tiers_add_up=True,
                unpaired=unpaired,
                fault=camera.fault,
                coded=coded,
                length=observation.lengths.get(link),
            )
            for link, coded in zip(
                camera.playlist, _coded_in_each(observation.interval, camera, edges), strict=True
            )
        ]
        for coding in own:
            # A subject is coded in all of an observation's videos, also in one where it is idle.
            subjects = {state.subject or NO_SUBJECT for state in states}
            coding.tiers.update({tier: [] for tier in sorted(subjects | dict(unpaired).keys())})
        if edges:
            # Coding goes on after another camera has stopped.
            last = observation.lengths.get(camera.playlist[-1]) or math.inf
            end = math.inf if camera.player == FIRST_PLAYER else edges[-1] + last
            _add_states(states, camera.offset, [*edges, end], own, reading)
        codings += own
    return codings


def _coded_in_each(
    interval: Interval | None, camera: Camera, starts: Sequence[float]
) -> list[list[Interval] | None]:
    """The part of each of a camera's videos that lies in the observation's interval."""
    if not (interval and starts):
        return [None] * len(camera.playlist)
    first, last = (time - camera.offset for time in interval)
    return [
        intervals.parts_in((first - start, last - start), [(0.0, end - start)])
        for start, end in pairwise([*starts, math.inf])
    ]


def _add_states(
    states: Sequence[State],
    offset: float,
    edges: Sequence[float],
    codings: Sequence[Coding],
    reading: Reading,
) -> None:
    """`edges` are each video's start, and then the last one's end."""
    bounds = list(pairwise([-math.inf, *edges[1:]]))

    def add(video: int, state: State, start: float, end: float) -> None:
        tier, origin = state.subject or NO_SUBJECT, edges[video]
        modifier = _modifier_name(state.modifier)
        reading.add(codings[video], tier, state.code, start - origin, end - origin, modifier)

    for state in states:
        start, end = state.start - offset, state.end - offset
        if start == end and math.isfinite(start):
            for video in (n for n, (first, last) in enumerate(bounds) if first <= start < last):
                add(video, state, start, end)
        elif not start < end:
            add(0, state, start, end)
        for video, first, last in _parts(start, end, bounds):
            add(video, state, first, last)
    if reading.points == CHANGES:  # The state that a point began goes on in the next video.
        points = sorted((s for s in states if s.start == s.end), key=lambda state: state.start)
        for video, edge in list(enumerate(edges[:-1]))[1:]:
            for state in {s.subject: s for s in points if s.start - offset <= edge}.values():
                if state.start - offset < edge:
                    add(video, state, edge, edge)


def _modifier_name(modifiers: str) -> str:
    """BORIS joins the choices from several sets with `|`, and writes None for no choice."""
    chosen = (each.strip() for each in modifiers.split("|"))
    return "|".join(each for each in chosen if each not in ("", "None", "NA"))


def _undated(
    switches: Sequence[Switch], playlist: Sequence[str], info: _MediaInfo, reading: Reading
) -> list[Switch]:
    """Takes from each time the creation date of the video that was playing."""
    starts = video_starts(playlist, info.length, reading)
    videos = [
        (start, _number(info.media_creation_time.get(link)), info.length.get(link) or MAX_SECONDS)
        for link, start in zip(playlist, starts, strict=False)
    ]

    def on_clock(seconds: float, runs_on: bool) -> float | None:
        """With `runs_on` the date was added to the clock, and else to the time in that video."""
        for slack in (0.0, LENGTH_TOLERANCE):
            fits = {
                round(start + within, 6)
                for start, date, length in videos
                if -slack <= (within := seconds - date - runs_on * start) < length + slack
            }
            if fits:
                return fits.pop() if len(fits) == 1 else None
        return None if math.isfinite(seconds) else math.inf

    readings = {tuple(on_clock(each.seconds, way) for each in switches) for way in (True, False)}
    fitting = [[time for time in times if time is not None] for times in readings]
    fitting = [times for times in fitting if len(times) == len(switches)]
    if len(fitting) != 1:
        raise BadAnnotations(
            "Its times count from its videos' creation dates, and the dates in the project don't "
            "give each event one place in them. Correct the times in BORIS, with that option off."
        )
    return [replace(each, seconds=time) for each, time in zip(switches, fitting[0], strict=True)]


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
    for video, (first, last) in enumerate(bounds):
        if round(min(end, last) - max(start, first), 6) > 0:
            yield video, max(start, first), min(end, last)


def _bare(subject: str, code: str) -> Act:
    return bare_label(subject or NO_SUBJECT), bare_label(code)


def _number(value: float | str | None) -> float:
    try:
        return float(value) if value is not None else math.nan
    except ValueError:
        return math.nan
