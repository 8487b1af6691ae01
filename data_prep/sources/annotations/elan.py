"""ELAN's `.eaf`: tiers of annotations between time slots, or that refer to other annotations."""

import io
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from data_prep.sources.annotations.codings import (
    MAX_DEPTH,
    UNTIMED,
    BadAnnotations,
    Coding,
    Medium,
    Reading,
)
from data_prep.sources.annotations.videos import is_sound

Times = tuple[float, float] | None


def read_elan(data: bytes, reading: Reading) -> list[Coding]:
    document = _parse(data)
    if (header := document.find("HEADER")) is None or document.tag != "ANNOTATION_DOCUMENT":
        raise BadAnnotations("It is not an ELAN document. Save it again from ELAN.")
    if (units := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
        raise BadAnnotations(f"It counts time in {units!r}. Save it again from a current ELAN.")
    slots = {
        slot.get("TIME_SLOT_ID"): _seconds(value)
        for slot in document.iterfind("TIME_ORDER/TIME_SLOT")
        if (value := slot.get("TIME_VALUE"))
    }
    by_id = {each.get("ANNOTATION_ID"): each for each in document.iterfind("TIER/ANNOTATION/*")}

    def times_of(annotation: Element | None) -> Times:
        for _ in range(MAX_DEPTH):
            if annotation is None:
                break
            if annotation.tag != "REF_ANNOTATION":
                start, end = (slots.get(annotation.get(f"TIME_SLOT_REF{n}", "")) for n in (1, 2))
                return None if start is None or end is None else (start, end)
            annotation = by_id.get(annotation.get("ANNOTATION_REF", ""))
        return None

    coding = Coding(_media(header))
    for tier in document.iterfind("TIER"):
        name = tier.get("TIER_ID", "")
        coding.tiers.setdefault(name, [])
        for annotation in tier.iterfind("ANNOTATION/*"):
            if times := times_of(annotation):
                value = annotation.findtext("ANNOTATION_VALUE", "").strip()
                reading.add(coding, name, value or name, *times)
            else:
                reading.left_out[UNTIMED] += 1
    return [coding]


def _parse(data: bytes) -> Element:
    depth = 0
    try:
        for event, element in iterparse(io.BytesIO(data.lstrip()), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_DEPTH:
                raise BadAnnotations(f"It nests deeper than the limit of {MAX_DEPTH} levels.")
            last = element
    except DefusedXmlException:
        raise BadAnnotations(
            "It declares XML entities, which ELAN never does. Save it again from ELAN."
        ) from None
    except (ParseError, ValueError, LookupError) as error:  # The last two are about its encoding.
        raise BadAnnotations(
            f"Its XML is damaged ({error}). Restore it, or save it again from ELAN."
        ) from None
    return last


def _media(header: Element) -> list[Medium]:
    media = []
    for medium in header.iterfind("MEDIA_DESCRIPTOR"):
        urls = [url for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if (url := medium.get(key))]
        if urls and not is_sound(urls[0]) and not medium.get("MIME_TYPE", "").startswith("audio"):
            # ELAN writes a name as it is, and other programs escape it.
            links = dict.fromkeys(link for url in urls for link in (url, unquote(url)))
            media.append(Medium(tuple(links), _seconds(medium.get("TIME_ORIGIN") or "0")))
    if not media and (old := header.get("MEDIA_FILE")) and not is_sound(old):
        media.append(Medium((old,)))
    return media


def _seconds(milliseconds: str) -> float:
    try:
        return round(float(milliseconds)) / 1000
    except (ValueError, OverflowError):
        raise BadAnnotations(
            f"It has the time {milliseconds[:40]!r}, which is no number. Save it again from ELAN."
        ) from None
