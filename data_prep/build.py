"""From a data set on disk to a folder of records."""

import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from data_prep.clips import Clip, Footage, Problem, Request, Source, Summary, refuse
from data_prep.masks import choose_masks
from data_prep.records.extraction import Extractor
from data_prep.records.pieces import PIECE_SAMPLING, cut_pieces
from data_prep.records.shards import keep_earlier_records, remove_other_shards, write_shards
from data_prep.records.workers import failed_clips, failed_recordings
from data_prep.sources import read_source
from data_prep.splits import copied_clips, folds
from data_prep.splits.copied_recordings import check_copies, find_copies
from data_prep.splits.piece_folds import describe_split, split_pieces
from drm_tf import files
from drm_tf.data.description import FILE_NAME, FORMAT_VERSION, ClipEntry, Description, Fold
from drm_tf.data.recordings import Recording
from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError
from drm_tf.wording import some

UNFINISHED = ".unfinished"
VIEW_LENGTH_TOLERANCE = 0.1


@dataclass(frozen=True)
class _Build:
    source: Source
    extractor: Extractor
    request: Request
    skip_bad: bool
    distinct: Sequence[Sequence[str]]

    def report(self, failed: Mapping[str, Problem], any_left: bool) -> list[Problem]:
        """Stops with all problems, unless they are to be skipped."""
        problems = natsorted([*self.source.problems, *failed.values()], key=str)
        if not self.skip_bad or not any_left:
            refuse(problems, self.request.verbose)
        return problems


@dataclass(frozen=True)
class _Selection:
    """The clips or pieces that can be used, how they are split, and what was set aside."""

    clips: Sequence[Clip]
    summaries: Mapping[Footage, Summary]
    classes: tuple[str, ...]
    folds: tuple[Fold, ...]
    final: Fold
    problems: Sequence[Problem]
    notes: Sequence[str]
    recordings: tuple[Recording, ...] = ()


def build(
    request: Request,
    out: Path,
    sampling: Sampling,
    *,
    builtin_masks: bool = False,
    segmenter: Path | None = None,
    skip_bad: bool = False,
    distinct: Sequence[Sequence[str]] = (),
) -> Description:
    """Writes records to `out`. Earlier ones there stay whole until these are.

    Args:
        builtin_masks: Use the built-in segmenter even where it isn't the default.
        segmenter: Its model file, if it shouldn't be downloaded.
        skip_bad: Leave out, and list, what would otherwise stop the build.
        distinct: Pairs of clips or recordings that are different footage, however alike they look.
    """
    with files.own_folder(out, "records"):
        source = read_source(request, out)
        if not source.clips and not source.recordings:
            refuse(source.problems, request.verbose)
        sampling = PIECE_SAMPLING if source.recordings else sampling
        masks = choose_masks(request, builtin_masks, segmenter)
        extractor = Extractor(out / UNFINISHED, sampling, masks)
        select = _select_pieces if source.recordings else _select_clips
        chosen = select(_Build(source, extractor, request, skip_bad, distinct))
        clips, summaries = chosen.clips, chosen.summaries
        classes = chosen.classes
        notes = [*source.notes, *chosen.notes]
        notes += [f"{one} and {other} were declared distinct." for one, other in distinct]
        shares_groups = copied_clips.shares_groups(clips, chosen.folds)
        moments = clips[0].view.moments

        shards, places = write_shards(clips, classes, extractor, out)
        description = Description(
            format_version=FORMAT_VERSION,
            dataset=request.dataset,
            classes=classes,
            clips=tuple(
                _entry(clip, classes, summaries[clip.view], place)
                for clip, place in zip(clips, places, strict=True)
            ),
            folds=chosen.folds,
            final=chosen.final,
            shards=shards,
            sampling=sampling,
            mask_source=masks.description,
            subjects_known=source.subjects_known and not shares_groups,
            second_view=clips[0].second_view is not None,
            true_motion=clips[0].view.truth is not None,
            background=source.background if source.background in classes else None,
            relation_classes=source.relation_classes,
            skipped=tuple(map(str, chosen.problems)),
            notes=(*notes, *_caveats(chosen, shares_groups)),
            recordings=chosen.recordings,
            step=moments.step if moments else None,
        )
        keep_earlier_records(out, description)
        files.write_json(out / FILE_NAME, description)
        remove_other_shards(out, shards)
        shutil.rmtree(out / UNFINISHED)
    return description


def _select_clips(job: _Build) -> _Selection:
    source, request = job.source, job.request
    official = request.dataset != "custom"
    summaries, failures = job.extractor.run(source.clips)
    failed = failed_clips(source.clips, failures)
    readable = [clip for clip in source.clips if clip.id not in failed]
    failed |= _unequal_views(readable, summaries)
    if not official:  # A benchmark is what it is.
        failed |= copied_clips.copies(readable, summaries)
    clips = [clip for clip in readable if clip.id not in failed]
    problems = job.report(failed, any_left=bool(clips))

    classes = _classes({clip.label for clip in clips})
    twins = copied_clips.find_twins(clips, summaries, job.distinct)
    test_folds, final = folds.split(
        copied_clips.with_twins(clips, twins), source.plan, request.seed
    )
    notes = copied_clips.check_split(twins, test_folds, official)
    label = {clip.id: clip.label for clip in clips}
    for number, fold in enumerate(test_folds, 1):
        if unseen := {label[id_] for id_ in fold.test} - {label[id_] for id_ in fold.train}:
            notes.append(f"Fold {number} has no training clip of {', '.join(sorted(unseen))}.")
    classes = source.classes or classes
    return _Selection(clips, summaries, classes, test_folds, final, problems, notes)


def _select_pieces(job: _Build) -> _Selection:
    source, request = job.source, job.request
    pieces = cut_pieces(source)
    summaries, failures = job.extractor.run(pieces)
    failed = failed_recordings(pieces, failures)
    videos = [video for video in source.recordings if video.recording.name not in failed]
    pieces = [piece for piece in pieces if piece.view.name not in failed]
    problems = job.report(failed, any_left=bool(pieces))

    recordings = tuple(video.recording for video in videos)
    labels = {span.label for recording in recordings for span in recording.spans}
    classes = _classes({*labels, str(source.background)})
    copies = find_copies(pieces, summaries, job.distinct)
    test_folds, final = split_pieces(videos, pieces, copies, source.plan, request)
    notes = check_copies(copies, pieces, test_folds) + describe_split(pieces, test_folds)
    return _Selection(pieces, summaries, classes, test_folds, final, problems, notes, recordings)


def _unequal_views(
    clips: Sequence[Clip], summaries: Mapping[Footage, Summary]
) -> dict[str, Problem]:
    problems = {}
    for clip in clips:
        own, second = summaries[clip.view], summaries[clip.views[-1]]
        # A folder of frames has no rate, so equal counts settle it.
        if own.frames != second.frames and not math.isclose(
            own.seconds, second.seconds, rel_tol=VIEW_LENGTH_TOLERANCE
        ):
            problems[clip.id] = Problem(
                clip.origin,
                f"Its views last {own.seconds:.1f} s and {second.seconds:.1f} s. "
                "Trim them to the same moments.",
            )
    return problems


def _classes(labels: set[str]) -> tuple[str, ...]:
    if len(labels) < 2:
        raise UserError(f"Every usable clip is labelled {min(labels)!r}. Add a second class.")
    return tuple(natsorted(sorted(labels)))


def _entry(
    clip: Clip, classes: Sequence[str], summary: Summary, place: tuple[int, int, int]
) -> ClipEntry:
    shard, offset, size = place
    return ClipEntry(
        id=clip.id,
        label=classes.index(clip.label),
        group=clip.group,
        recording=clip.view.name,
        start=summary.start,
        frames=summary.frames,
        seconds=summary.seconds,
        digest=summary.digest,
        empty_masks=summary.empty_masks,
        shard=shard,
        offset=offset,
        size=size,
    )


def _caveats(chosen: _Selection, shares_groups: bool) -> list[str]:
    notes = []
    losses = dict.fromkeys(
        f"{clip.origin} lost {chosen.summaries[view].lost}"
        for clip in chosen.clips
        for view in clip.views
        if chosen.summaries[view].lost
    )
    if losses:
        kind = "place(s)" if chosen.recordings else "clip(s)"
        notes.append(f"{len(losses)} {kind} are slightly damaged: {some(list(losses), '; ')}.")
    if shares_groups:
        notes.append("The split tests on subjects or recordings that it also trains on.")
    return notes
