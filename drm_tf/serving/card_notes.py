"""A run's notes as its card may carry them, without the names of recordings, people or folders.

Runs of every release hold their notes as sentences. So each kind is recognised and written anew
from its numbers, and no text is copied. A note of an unknown kind is only counted.
"""

import re
from collections.abc import Iterable, Sequence

from drm_tf.wording import counted

# A pattern for the start of a note that lists names, and the card's words for it.
WITH_NAMES = {
    r"(\d+) (clip|place)\(s\) are slightly damaged": r"\1 \2(s) are slightly damaged.",
    r"(\d+) pair\(s\) of clips share footage, yet": (
        r"\1 pair(s) of clips share footage, yet lie on both sides of the benchmark's own split."
    ),
    r"(\d+) pair\(s\) of clips look like copies": (
        r"\1 pair(s) of clips look like copies of each other, and stay on one side of every split."
    ),
    r"(\d+) pair\(s\) of recordings share footage": (
        r"\1 pair(s) of recordings share footage, and stay on one side."
    ),
    r"(?s).* were declared distinct\b": (
        "Some footage that looks alike was declared distinct, and may be on both sides of a split."
    ),
}
WITH_NUMBERS = {
    r"(\d+) inputs were skipped": r"\1 inputs were skipped.",
    r"The (given )?split tests on subjects": (
        "The split tests on subjects or recordings that it also trains on."
    ),
    r"The folds split (\d+) recording": (
        r"The folds split \1 recording(s) by time, with a margin between the sides. Test and "
        "training share a scene and its people, so a new recording will score lower."
    ),
    r"([\d.]+) s in (\d+) place\(s\) have two labels": (
        r"\1 s in \2 place(s) have two labels or more. Each takes the label that began later."
    ),
    r"Of ([\d.]+ (?:s|minutes)) of video, ([\d.]+ (?:s|minutes)) are coded": (
        r"Of \1 of video, \2 are coded. Only coded time counts."
    ),
    r"Records leave out ([\d.]+ (?:s|minutes)) of coded time": (
        r"Records leave out \1 of coded time, in pieces that are partly uncoded."
    ),
    r"The labels include answers": (
        "The labels include answers, most of which were chosen for being hard, so a score on them "
        "is too low."
    ),
    r"Subjects are unknown": (
        "Subjects are unknown, so one person may be in both training and test clips, and the "
        "score may flatter."
    ),
}
UNCHANGED = (
    "These clips are generated, so the score says nothing about real video.",
    "The folds are seeded random halves of the clips.",
    "The folds are seeded random halves of JPL's sets.",
    "This is the one released split. The paper averages over random splits.",
    "This is JPL's released split, which has the same sets on both sides.",
    "UT-Interaction is third-person video from a nearly still camera, so it doesn't test "
    "ego-motion. The shape and length of its crops give away part of the label.",
    "Its folds are by sequence over both sets, so published figures aren't comparable.",
)
UNTRAINED = re.compile(r"(?s)Fold (\d+) has no training (clip|footage) of (.*)\.")
IMPORTED_MASKS = "label maps imported from"


def card_notes(notes: Iterable[str], fold: str, classes: Sequence[str]) -> tuple[str, ...]:
    """The notes that apply to this fold's model."""
    kept, unknown = [], 0
    for note in notes:
        if untrained := UNTRAINED.fullmatch(note):
            names = [name for name in sorted(classes) if f", {name}, " in f", {untrained[3]}, "]
            if untrained[1] == fold and names:
                kept.append(f"Fold {fold} has no training {untrained[2]} of {', '.join(names)}.")
        elif written := note if note in UNCHANGED else _written_anew(note):
            kept.append(written)
        else:
            unknown += 1
    if unknown:
        kept.append(f"The run has {counted(unknown, 'more note')} on its data, in its report.")
    return tuple(dict.fromkeys(kept))


def card_mask_source(mask_source: str) -> str:
    return f"{IMPORTED_MASKS} a folder" if mask_source.startswith(IMPORTED_MASKS) else mask_source


def holds_names(notes: Iterable[str], mask_source: str) -> bool:
    """Whether an earlier release put names in a card that has these."""
    return card_mask_source(mask_source) != mask_source or any(
        re.match(pattern, note) and note != _written_anew(note)
        for note in notes
        for pattern in WITH_NAMES
    )


def _written_anew(note: str) -> str | None:
    for pattern, words in (WITH_NAMES | WITH_NUMBERS).items():
        if found := re.match(pattern, note):
            return found.expand(words)
    return None
