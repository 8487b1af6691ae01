"""A timeline of ours that a person has corrected. Only what she checked counts as a label."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from data_prep.sources.annotations.codings import BadAnnotations, Coding, Correction, Entry
from data_prep.sources.annotations.selection import CodedVideo
from data_prep.sources.spelling import bare_label
from drm_tf.data import intervals
from drm_tf.data.guesses import CHECKED_TIER, GuessedTier, Guesses
from drm_tf.data.recordings import UNNAMED_TIER, TierSpan, spans_within


def read_guesses(stated: str | None, path: Path, coding: Coding) -> Guesses:
    """What the model wrote. An `.eaf` of release 0.2.0 leaves that to the JSON beside it."""
    if stated:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(stated, type=Guesses)
    with suppress(OSError, ValueError, LookupError, TypeError):
        spans = json.loads(path.with_suffix(".json").read_bytes())["spans"]
        own = [(round(s["start"] * 1000), round(s["end"] * 1000), s["label"]) for s in spans]
        return Guesses({UNNAMED_TIER: GuessedTier(UNNAMED_TIER, own)})
    if coding.tiers.get(CHECKED_TIER):
        names = [name for name in coding.tiers if name != CHECKED_TIER]
        written = {name: list(map(_as_written, coding.tiers[name])) for name in names}
        return Guesses({name: GuessedTier(name, spans) for name, spans in written.items()})
    raise BadAnnotations(
        "A model wrote it, and it doesn't say which spans are still the model's. In ELAN, add a "
        f"tier named {CHECKED_TIER!r} with an annotation over what you have checked."
    )


def as_correction(coding: Coding, guesses: Guesses, date: str) -> Coding:
    """Its tiers go back to those that they were split from, and its coded time is what was checked.

    Edits are found by comparing annotations, since ELAN writes other bytes and ids as it saves.
    """
    tiers: defaultdict[str, list[Entry]] = defaultdict(list)
    added, removed = [], []
    for name, entries in coding.tiers.items():
        if name == guesses.checked:
            continue
        guessed = guesses.tiers.get(name, GuessedTier(name, []))
        tiers[guessed.given] += entries
        before, now = set(guessed.spans), set(map(_as_written, entries))
        added += [(guessed.given, e) for e in entries if _as_written(e) not in before]
        gone = (Entry(start / 1000, end / 1000, value) for start, end, value in before - now)
        removed += [(guessed.given, entry) for entry in gone]
    # Notes on a tier of her own say nothing about the model's.
    own = {each.given for each in guesses.tiers.values()}
    edits = [(entry.start, entry.end) for tier, entry in (*added, *removed) if tier in own]
    marks = intervals.union((e.start, e.end) for e in coding.tiers.get(guesses.checked, []))
    checked = intervals.union([*marks, *edits]) if marks else intervals.first_to_last(edits)
    correction = Correction(frozenset(own), added, removed, marks, date)
    return replace(
        coding,
        tiers=tiers,
        coded=checked,
        correction=correction,
        tiers_add_up=True,
        lists_empty_tiers=False,
    )


def corrected(
    original: CodedVideo,
    correction: CodedVideo,
    added: Sequence[TierSpan],
    removed: Sequence[TierSpan],
) -> tuple[CodedVideo, int]:
    """Where the original has coded time, only her edits change it, and never the model's guesses.

    Returns:
        Both as one coding, and how many of the original's spans the edits overrule.
    """
    spans, overruled = [], 0
    for span in original.spans:
        holes = [
            each.times
            for each in added
            if each.tier == span.tier and _excludes(each, span, correction.spans)
        ]
        holes += [each.times for each in removed if _is_same_act(each, span)]
        left = intervals.without([span.times], holes)
        overruled += left != [span.times]
        # Of a span that she has redrawn, the edges would be left as spans of their own.
        if 2 * intervals.seconds_of(left) > span.end - span.start:
            spans += spans_within([span], left)
    coded = dict(original.coded)
    for tier, checked in correction.coded.items():
        new = intervals.without(checked, original.coded.get(tier, []))
        own = (span for span in correction.spans if span.tier == tier)
        spans += [part for span in own for part in _parts(span, new, added)]
        coded[tier] = intervals.union([*original.coded.get(tier, []), *checked])
    spans.sort(key=lambda span: (span.start, span.end, span.label))
    return replace(original, spans=spans, coded=coded), overruled


def _parts(
    span: TierSpan, new: Iterable[intervals.Interval], added: Sequence[TierSpan]
) -> list[TierSpan]:
    return [span] if span in added else spans_within([span], new)


def _excludes(edit: TierSpan, span: TierSpan, kept: Iterable[TierSpan]) -> bool:
    """A span that she drew takes the place of another, unless her own file has both at once."""
    return _is_same_act(edit, span) or not any(
        _is_same_act(each, span) and each.start < edit.end and edit.start < each.end
        for each in kept
    )


def _is_same_act(one: TierSpan, other: TierSpan) -> bool:
    return one.tier == other.tier and bare_label(one.label) == bare_label(other.label)


def _as_written(entry: Entry) -> tuple[int, int, str]:
    return round(entry.start * 1000), round(entry.end * 1000), entry.value
