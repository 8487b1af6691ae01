"""What labelled video a source holds, for scoring a model on it or showing it beside one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.clips import Request, Source, refuse
from data_prep.sources import read_source
from data_prep.sources.annotations.formats import TABLE_SUFFIXES
from data_prep.sources.recordings import describe_coded
from data_prep.sources.spans import spans_by_video
from data_prep.sources.spelling import bare_label
from data_prep.sources.tables.cells import read_table
from data_prep.sources.tables.columns import TIMELINE_COLUMNS, rate_as_timeline
from drm_tf.data.recordings import Recording, Tier, TierSpan
from drm_tf.data.video import Span
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.usage import option, quoted
from drm_tf.wording import some


@dataclass(frozen=True)
class ListedClip:
    """`origin` is its file or row, for messages."""

    id: str
    label: str
    origin: str
    path: str
    span: Span


@dataclass(frozen=True)
class Listing:
    """Clips, or else whole recordings with their videos' paths. Nothing is decoded yet."""

    clips: tuple[ListedClip, ...]
    recordings: tuple[tuple[str, Recording], ...]
    background: str | None
    problems: tuple[str, ...]
    notes: tuple[str, ...]


def list_source(
    request: Request, skip_bad: bool, tiers: Sequence[Tier], background: str | None
) -> list[Listing]:
    """One for each of a model's tiers, whose classes and background are spelt as it has them."""
    several = tiers if len(tiers) > 1 else ()
    request = replace(request, for_training=False, model_tiers=several, merge_tiers=not several)
    source = read_source(request, Path())
    if not (skip_bad and (source.clips or source.recordings)):
        refuse(source.problems, request.verbose)
    if several and not source.recordings:
        raise UserError(
            "A model with several tiers is scored on whole recordings. Give annotation files, or "
            f"a list with {option('--background')}."
        )
    strange = [repr(name) for name in source.tiers if name not in {t.name for t in tiers}]
    if several and strange:
        say(f"Left out the tier(s) {some(strange)}, since the model has none of that name")
    return [_listing(source, tier, background) for tier in tiers]


def _listing(source: Source, tier: Tier, background: str | None) -> Listing:
    known = {bare_label(name): name for name in tier.classes}
    if source.background and background:
        known[bare_label(source.background)] = background

    def spelt(label: str) -> str:
        return known.get(bare_label(label), label)

    clips = tuple(
        ListedClip(clip.id, spelt(clip.label), clip.origin, str(clip.view.path), clip.view.span)
        for clip in source.clips
    )
    recordings = []
    for video in source.recordings:
        if (own := video.tiers.get(tier.name, video.recording)).coded:
            spans = tuple(replace(span, label=spelt(span.label)) for span in own.spans)
            recordings.append((str(video.path), replace(own, spans=spans)))
    idle = source.background and spelt(source.background)
    notes = (*source.notes, *describe_coded(source.recordings))
    return Listing(clips, tuple(recordings), idle, tuple(map(str, source.problems)), notes)


def is_timeline_table(path: Path) -> bool:
    """Whether it has the columns of a timeline's CSV, even if a spreadsheet has saved it since."""
    with suppress(UserError, OSError):
        if path.suffix.lower() in TABLE_SUFFIXES:
            return set(read_table(path, rate_as_timeline).header) - {"", "tier"} == TIMELINE_COLUMNS
    return False


def list_labels(
    path: Path, tiers: Sequence[Tier] = (), timeline_of: Path | None = None
) -> dict[Path, list[TierSpan]]:
    """Each video's spans, by where a list or an annotation file says it is. It needn't be there."""
    several = tiers if len(tiers) > 1 else ()
    request = Request(
        "custom", path, for_training=False, model_tiers=several, merge_tiers=not several
    )
    request = replace(request, timeline_of=timeline_of)
    if not request.root.exists():
        raise UserError(f"There is no file {path}. Name a list, or annotation files.")
    try:
        return {video.resolve(): spans for video, spans in spans_by_video(request).items() if spans}
    except UserError as error:
        raise UserError(
            f"{error}\nTo use such flags, or to check it: drm-prep labels {quoted(str(path))} "
            "> labels.csv, and give that CSV."
        ) from error
