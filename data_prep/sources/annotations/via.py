"""VIA 3's projects: temporal segments, with a value for each of some attributes."""

from typing import Any

import msgspec

from data_prep.sources.annotations.codings import (
    UNLABELLED,
    UNTIMED,
    Coding,
    Medium,
    Reading,
    shaped,
)
from data_prep.sources.annotations.video_links import is_sound

CHECKBOXES = 2
# What a segment holds until someone labels it.
UNSET = "_DEFAULT"


class _Attribute(msgspec.Struct):
    aname: str
    type: int = 1
    options: dict[str, str] | list[str] = {}


class _File(msgspec.Struct):
    fname: str
    src: str = ""


class _View(msgspec.Struct):
    fid_list: list[str | int]


class _Segment(msgspec.Struct):
    vid: str | int
    z: list[float] = []
    av: dict[str, str | int | None] = {}


class _ViaProject(msgspec.Struct):
    attribute: dict[str, _Attribute]
    file: dict[str, _File]
    view: dict[str, _View]
    metadata: dict[str, _Segment]


def read_via(contents: Any, reading: Reading) -> list[Coding]:
    project = shaped(contents, _ViaProject, "VIA 3")
    codings: dict[str, Coding] = {}
    for segment in project.metadata.values():
        view = str(segment.vid)
        if view not in codings and view in project.view and (media := _media(project, view)):
            codings[view] = Coding(media)
        labels = [
            (project.attribute[key].aname, label)
            for key, value in segment.av.items()
            if key in project.attribute and value not in (None, "", UNSET)
            for label in _labels(project.attribute[key], str(value))
        ]
        if view not in codings:
            reading.left_out["annotation(s) without a video"] += 1
        elif len(segment.z) not in (1, 2):
            reading.left_out[UNTIMED] += 1
        elif not labels:
            reading.left_out[UNLABELLED] += 1
        else:
            for tier, label in labels:
                reading.add(codings[view], tier, label, segment.z[0], segment.z[-1])
    return [coding for coding in codings.values() if coding.tiers]


def _media(project: _ViaProject, view: str) -> list[Medium]:
    files = filter(None, (project.file.get(str(fid)) for fid in project.view[view].fid_list))
    return [
        # A source can also be the file's whole contents.
        Medium((file.src, file.fname) if 0 < len(file.src) < 1000 else (file.fname,))
        for file in files
        if not is_sound(file.fname)
    ]


def _labels(attribute: _Attribute, value: str) -> list[str]:
    options = attribute.options if isinstance(attribute.options, dict) else {}
    ids = value.split(",") if attribute.type == CHECKBOXES else [value]
    return [options.get(id_) or id_ for id_ in ids]
