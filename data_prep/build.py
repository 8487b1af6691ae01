"""From a data set on disk to a folder of records."""

import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from natsort import natsorted

from data_prep import folds, leaks
from data_prep.clips import Clip, Footage, Problem, Request, Source, refuse, some
from data_prep.extraction import Extractor, Summary
from data_prep.masks import choose_masks
from data_prep.shards import keep_earlier_records, remove_other_shards, write_shards
from data_prep.sources import read_source
from data_prep.workers import failed_clips
from drm_tf import files
from drm_tf.data.description import FILE_NAME, FORMAT_VERSION, ClipEntry, Description, Fold
from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError

UNFINISHED = ".unfinished"
VIEW_LENGTH_TOLERANCE = 0.1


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
        distinct: Pairs of clip ids that are different footage, however alike they look.
    """
    official = request.dataset != "custom"
    with files.own_folder(out, "records"):
        source = read_source(request, out)
        masks = choose_masks(request, builtin_masks, segmenter)
        extractor = Extractor(out / UNFINISHED, sampling, masks)
        clips, summaries, problems = _usable_clips(source, extractor, official)
        if not skip_bad or not clips:
            refuse(problems)

        classes = _classes(source, clips)
        twins = leaks.find_twins(clips, summaries, distinct)
        test_folds, final = folds.split(leaks.with_twins(clips, twins), source.plan, request.seed)
        notes = [*source.notes, *leaks.check_split(twins, test_folds, official)]
        notes += [f"{one} and {other} were declared distinct." for one, other in distinct]
        shares_groups = leaks.shares_groups(clips, test_folds)

        shards, places = write_shards(clips, classes, extractor, out)
        description = Description(
            format_version=FORMAT_VERSION,
            dataset=request.dataset,
            classes=classes,
            clips=tuple(
                _entry(clip, classes, summaries[clip.view], place)
                for clip, place in zip(clips, places, strict=True)
            ),
            folds=test_folds,
            final=final,
            shards=shards,
            sampling=sampling,
            mask_source=masks.description,
            subjects_known=source.subjects_known and not shares_groups,
            second_view=clips[0].second_view is not None,
            true_motion=clips[0].view.truth is not None,
            background=source.background if source.background in classes else None,
            relation_classes=source.relation_classes,
            skipped=tuple(map(str, problems)),
            notes=(*notes, *_caveats(clips, summaries, test_folds, shares_groups)),
        )
        keep_earlier_records(out, description)
        files.write_json(out / FILE_NAME, description)
        remove_other_shards(out, shards)
        shutil.rmtree(out / UNFINISHED)
    return description


def _usable_clips(
    source: Source, extractor: Extractor, official: bool
) -> tuple[list[Clip], dict[Footage, Summary], list[Problem]]:
    """Extracts every clip, and sets aside those with something wrong."""
    summaries, failures = extractor.run(
        masked=[clip.view for clip in source.clips],
        unmasked=[clip.second_view for clip in source.clips if clip.second_view],
    )
    problems = failed_clips(source.clips, failures)
    readable = [clip for clip in source.clips if clip.id not in problems]
    problems |= _unequal_views(readable, summaries)
    if not official:  # A benchmark is what it is.
        problems |= leaks.copies(readable, summaries)
    clips = [clip for clip in readable if clip.id not in problems]
    return clips, summaries, natsorted([*source.problems, *problems.values()], key=str)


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


def _classes(source: Source, clips: Sequence[Clip]) -> tuple[str, ...]:
    labels = natsorted(sorted({clip.label for clip in clips}))
    if len(labels) < 2:
        raise UserError(f"Every usable clip is labelled {labels[0]!r}. Add a second class.")
    return source.classes or tuple(labels)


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


def _caveats(
    clips: Sequence[Clip],
    summaries: Mapping[Footage, Summary],
    test_folds: Sequence[Fold],
    shares_groups: bool,
) -> tuple[str, ...]:
    notes = []
    losses = [
        f"{clip.origin} lost {summaries[view].lost}"
        for clip in clips
        for view in clip.views
        if summaries[view].lost
    ]
    if losses:
        notes.append(f"{len(losses)} clip(s) are slightly damaged: {some(losses, '; ')}.")
    if shares_groups:
        notes.append("The given split tests on subjects or recordings that it also trains on.")
    label = {clip.id: clip.label for clip in clips}
    for number, fold in enumerate(test_folds, 1):
        if unseen := {label[id_] for id_ in fold.test} - {label[id_] for id_ in fold.train}:
            notes.append(f"Fold {number} has no training clip of {', '.join(sorted(unseen))}.")
    return tuple(notes)
