"""ELAN's `.eaf`: tiers of annotations between time slots, or that refer to other annotations."""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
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
from data_prep.sources.annotations.corrections import as_correction, read_guesses
from data_prep.sources.annotations.video_links import is_sound
from drm_tf.data import guesses

Times = tuple[float, float] | None
# Slots' seconds, by their ids.
Slots = dict[str, float]


def read_elan(data: bytes, reading: Reading) -> list[Coding]:
    document = _parse(data)
    if (header := document.find("HEADER")) is None or document.tag != "ANNOTATION_DOCUMENT":
        raise BadAnnotations("It is not an ELAN document. Save it again from ELAN.")
    if (units := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
        raise BadAnnotations(f"It counts time in {units!r}. Save it again from a current ELAN.")
    slots = {
        slot.get("TIME_SLOT_ID", ""): _seconds(value)
        for slot in document.iterfind("TIME_ORDER/TIME_SLOT")
        if (value := slot.get("TIME_VALUE"))
    }
    tiers = _parents_first(document.findall("TIER"))
    for tier in tiers:
        _space_unaligned(tier, slots)
    shares = {child: share for tier in tiers for child, share in _shares(tier)}
    by_id = {each.get("ANNOTATION_ID"): each for each in document.iterfind("TIER/ANNOTATION/*")}

    def times_of(annotation: Element | None, depth: int = 0) -> Times:
        if annotation is None or depth > MAX_DEPTH:
            return None
        if annotation.tag != "REF_ANNOTATION":
            start, end = map(slots.get, _slots_of(annotation))
            return None if start is None or end is None else (start, end)
        if not (parent := times_of(by_id.get(annotation.get("ANNOTATION_REF", "")), depth + 1)):
            return None
        place, count = shares[annotation]
        length = (parent[1] - parent[0]) / count
        return parent[0] + place * length, parent[0] + (place + 1) * length

    def known_edges(annotation: Element | None) -> tuple[float | None, float | None]:
        for _ in range(MAX_DEPTH):
            if annotation is not None and annotation.tag == "REF_ANNOTATION":
                annotation = by_id.get(annotation.get("ANNOTATION_REF", ""))
        start, end = ("", "") if annotation is None else _slots_of(annotation)
        return slots.get(start), slots.get(end)

    of_answers = header.find(f"PROPERTY[@NAME='{guesses.ANSWERS_PROPERTY}']") is not None
    coding = Coding(_media(header), lists_empty_tiers=True, codes_only_spans=of_answers)
    for tier in document.iterfind("TIER"):
        name = tier.get("TIER_ID", "")
        earlier = coding.tiers.setdefault(name, [])
        for annotation in tier.iterfind("ANNOTATION/*"):
            if times := times_of(annotation):
                value = annotation.findtext("ANNOTATION_VALUE", "").strip()
                reading.add(coding, name, value or name, round(times[0], 3), round(times[1], 3))
            else:
                reading.left_out[UNTIMED] += 1
                start, end = known_edges(annotation)
                if start is None and end is None:  # A tier is saved in the order of time.
                    start = (earlier[-1].start + earlier[-1].end) / 2 if earlier else -1.0
                coding.untimed.append((name, start, end))
    stated = header.findtext(f"PROPERTY[@NAME='{guesses.PROPERTY}']")
    if stated or document.get("AUTHOR") == guesses.AUTHOR:
        guessed = read_guesses(stated, reading.path, coding)
        return [as_correction(coding, guessed, document.get("DATE", ""))]
    return [coding]


def linked_media(path: Path) -> list[Medium]:
    header = _parse(path.read_bytes()).find("HEADER")
    return [] if header is None else _media(header)


def _parents_first(tiers: list[Element]) -> list[Element]:
    parents = {tier.get("TIER_ID"): tier.get("PARENT_REF") for tier in tiers}

    def depth(tier: Element) -> int:
        name, count = tier.get("PARENT_REF"), 0
        while name is not None and count < MAX_DEPTH:
            name, count = parents.get(name), count + 1
        return count

    return sorted(tiers, key=depth)


def _space_unaligned(tier: Element, slots: Slots) -> None:
    """Times the slots that have no value, evenly along the annotations between two that have."""
    edges = list(map(_slots_of, tier.iterfind("ANNOTATION/ALIGNABLE_ANNOTATION")))
    following = {start: end for start, end in edges if start not in slots}
    for start, end in [edge for edge in edges if edge[0] in slots]:
        between = []
        while end in following:
            between.append(end)
            end = following.pop(end)
        if end in slots:
            step = (slots[end] - slots[start]) / (len(between) + 1)
            slots.update({slot: slots[start] + n * step for n, slot in enumerate(between, 1)})


def _shares(tier: Element) -> Iterator[tuple[Element, tuple[int, int]]]:
    """Each reference annotation, with its place among those that divide a parent, and how many."""
    families = defaultdict(list)
    for child in tier.iterfind("ANNOTATION/REF_ANNOTATION"):
        families[child.get("ANNOTATION_REF")].append(child)
    for children in families.values():
        after = {child.get("PREVIOUS_ANNOTATION") or None: child for child in children}
        chain, last = [], None
        while last in after:
            chain.append(after.pop(last))
            last = chain[-1].get("ANNOTATION_ID")
        # Other programs leave the order to the file.
        for place, child in enumerate(chain if len(chain) == len(children) else children):
            yield child, (place, len(children))


def _slots_of(annotation: Element) -> tuple[str, str]:
    return annotation.get("TIME_SLOT_REF1", ""), annotation.get("TIME_SLOT_REF2", "")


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
        # Some files link themselves, which says nothing of their video.
        urls = [url for url in urls if not url.lower().endswith(".eaf")]
        if urls and not is_sound(urls[0]) and not medium.get("MIME_TYPE", "").startswith("audio"):
            # ELAN writes a name as it is, and other programs escape it.
            links = dict.fromkeys(link for url in urls for link in (url, unquote(url)))
            media.append(Medium(tuple(links), _seconds(medium.get("TIME_ORIGIN") or "0")))
    old = header.get("MEDIA_FILE", "")
    if not media and old and not is_sound(old) and not old.lower().endswith(".eaf"):
        media.append(Medium((old,)))
    return media


def _seconds(milliseconds: str) -> float:
    try:
        return round(float(milliseconds)) / 1000
    except (ValueError, OverflowError):
        raise BadAnnotations(
            f"It has the time {milliseconds[:40]!r}, which is no number. Save it again from ELAN."
        ) from None
