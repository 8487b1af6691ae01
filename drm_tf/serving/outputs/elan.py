"""A timeline as an ELAN file, which people can correct and then train on."""

import datetime
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import msgspec

from drm_tf.data import guesses
from drm_tf.data.guesses import GuessedTier, Guesses
from drm_tf.data.recordings import LabelledSpan, Tier
from drm_tf.serving.outputs.links import as_url, relative_link

TIER_TYPE = "default-lt"
SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
MIME_TYPES = {".mp4": "video/mp4", ".mov": "video/quicktime", ".mpg": "video/mpeg"}
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_eaf(
    spans: Mapping[Tier, Iterable[LabelledSpan]], video: Path, folder: Path, model: str = ""
) -> bytes:
    """Each tier's spans, which must not overlap, for a file in this folder.

    It has an empty tier for marking what has been checked, and a copy of the spans, by which a
    person's edits are later told from the model's guesses.
    """
    guessed = {
        _text(tier.name): GuessedTier(_text(tier.given), sorted(map(_written, own)))
        for tier, own in spans.items()
    }
    checked = guesses.CHECKED_TIER
    while checked in guessed:
        checked += "_"
    copy = msgspec.json.encode(Guesses(guessed, checked)).decode()
    properties = {"model": NOT_IN_XML.sub("_", model), guesses.PROPERTY: copy}
    tiers = {name: own.spans for name, own in guessed.items()}
    tiers[checked] = []
    return _document(tiers, video, folder, guesses.AUTHOR, properties)


def answers_to_eaf(spans: Mapping[str, Iterable[LabelledSpan]], video: Path, folder: Path) -> bytes:
    """A person's own labels, by tier. It says that the time between them is not coded."""
    tiers = {_text(name): list(map(_written, own)) for name, own in spans.items()}
    properties = {guesses.ANSWERS_PROPERTY: "Only the annotated time is coded."}
    return _document(tiers, video, folder, "", properties)


def _document(
    tiers: Mapping[str, Iterable[tuple[int, int, str]]],
    video: Path,
    folder: Path,
    author: str,
    properties: Mapping[str, str],
) -> bytes:
    now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    about = {"AUTHOR": author, "DATE": now, "FORMAT": "3.0", "VERSION": "3.0"}
    document = Element("ANNOTATION_DOCUMENT", about | SCHEMA)
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    SubElement(header, "MEDIA_DESCRIPTOR", _links(video, folder))
    for name, value in properties.items():
        SubElement(header, "PROPERTY", NAME=name).text = value
    slots = SubElement(document, "TIME_ORDER")
    for name, own in tiers.items():
        tier = SubElement(document, "TIER", LINGUISTIC_TYPE_REF=TIER_TYPE, TIER_ID=name)
        for *times, label in own:
            references = {"ANNOTATION_ID": f"a{len(slots) // 2 + 1}"}
            for side, time in enumerate(times, 1):
                references[f"TIME_SLOT_REF{side}"] = slot = f"ts{len(slots) + 1}"
                SubElement(slots, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
            aligned = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", references)
            SubElement(aligned, "ANNOTATION_VALUE").text = label
    # ELAN numbers the annotations that people add from here.
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(slots) // 2)
    SubElement(
        document,
        "LINGUISTIC_TYPE",
        GRAPHIC_REFERENCES="false",
        LINGUISTIC_TYPE_ID=TIER_TYPE,
        TIME_ALIGNABLE="true",
    )
    ElementTree.indent(document, "    ")
    return ElementTree.tostring(document, "UTF-8", xml_declaration=True) + b"\n"


def _written(span: LabelledSpan) -> tuple[int, int, str]:
    return round(span.start * 1000), round(span.end * 1000), _text(span.label)


def _text(name: str) -> str:
    """As it will be read back."""
    return " ".join(NOT_IN_XML.sub(" ", name).split())


def _links(video: Path, folder: Path) -> dict[str, str]:
    """ELAN's URLs are plain paths, without escapes.

    The format requires `MEDIA_URL`. Where that leads nowhere, ELAN follows the relative link.
    """
    link = NOT_IN_XML.sub("_", relative_link(video, folder))
    kind = MIME_TYPES.get(video.suffix.lower(), "video/*")
    relative = {"RELATIVE_MEDIA_URL": link} if link == as_url(link) else {}
    return {"MEDIA_URL": as_url(link), "MIME_TYPE": kind, **relative}
