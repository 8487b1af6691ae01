"""A timeline as an ELAN file, which people can correct and then train on."""

import datetime
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from drm_tf.data.recordings import LabelledSpan
from drm_tf.serving.outputs.links import relative_link

TIER, TIER_TYPE = "interaction", "default-lt"
SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
MIME_TYPES = {".mp4": "video/mp4", ".mov": "video/quicktime", ".mpg": "video/mpeg"}
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_eaf(spans: Iterable[LabelledSpan], video: Path, folder: Path, model: str = "") -> bytes:
    """One tier of spans, which must not overlap, for a file in this folder."""
    now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    about = {"AUTHOR": "drm-tf", "DATE": now, "FORMAT": "3.0", "VERSION": "3.0"}
    document = Element("ANNOTATION_DOCUMENT", about | SCHEMA)
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    SubElement(header, "MEDIA_DESCRIPTOR", _links(video, folder))
    SubElement(header, "PROPERTY", NAME="model").text = NOT_IN_XML.sub("_", model)
    slots = SubElement(document, "TIME_ORDER")
    tier = SubElement(document, "TIER", LINGUISTIC_TYPE_REF=TIER_TYPE, TIER_ID=TIER)
    for number, span in enumerate(sorted(spans, key=lambda span: span.start), 1):
        references = {"ANNOTATION_ID": f"a{number}"}
        for side, seconds in enumerate((span.start, span.end), 1):
            references[f"TIME_SLOT_REF{side}"] = slot = f"ts{len(slots) + 1}"
            SubElement(slots, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(seconds * 1000)))
        annotation = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", references)
        SubElement(annotation, "ANNOTATION_VALUE").text = NOT_IN_XML.sub(" ", span.label)
    # ELAN numbers the annotations that people add from here.
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(tier))
    SubElement(
        document,
        "LINGUISTIC_TYPE",
        GRAPHIC_REFERENCES="false",
        LINGUISTIC_TYPE_ID=TIER_TYPE,
        TIME_ALIGNABLE="true",
    )
    ElementTree.indent(document, "    ")
    return ElementTree.tostring(document, "UTF-8", xml_declaration=True) + b"\n"


def _links(video: Path, folder: Path) -> dict[str, str]:
    """ELAN's URLs are plain paths, without escapes.

    The format requires `MEDIA_URL`. Where that leads nowhere, ELAN follows the relative link.
    """
    link = NOT_IN_XML.sub("_", relative_link(video, folder))
    kind = MIME_TYPES.get(video.suffix.lower(), "video/*")
    return {"MEDIA_URL": link, "MIME_TYPE": kind, "RELATIVE_MEDIA_URL": link}
