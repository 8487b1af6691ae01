"""Which of a source's clips or pieces can be used, and their folds. Both routes begin here."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from data_prep.clips import Clip, Footage, Problem, Request, Source, Summary, refuse
from data_prep.sources import read_source
from data_prep.sources.recordings import describe_coded
from data_prep.splits import copied_clips, folds
from data_prep.splits.copied_recordings import check_copies, find_copies
from data_prep.splits.piece_folds import describe_split, split_pieces
from data_prep.splits.pieces import PIECE_SAMPLING, cut_pieces, describe_unused
from drm_tf.data.description import FORMAT_VERSION, NO_MASKS, ClipEntry, Description, Fold
from drm_tf.data.recordings import Recording, Tier
from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError
from drm_tf.wording import some

VIEW_LENGTH_TOLERANCE = 0.1

# Decodes the clips' views. It gives a summary of each, and the cause for each that failed.
Summarize = Callable[[Sequence[Clip]], tuple[Mapping[Footage, Summary], Mapping[Footage, str]]]


@dataclass(frozen=True)
class Reading:
    """All that a user says about how a source is read.

    Attributes:
        skip_bad: Leave out, and list, what would otherwise stop the job.
        distinct: Pairs of clips or recordings that are different footage, however alike they look.
    """

    request: Request
    sampling: Sampling
    skip_bad: bool = False
    distinct: Sequence[Sequence[str]] = ()

    def read(self, out: Path) -> Source:
        """Generated videos go inside `out`, unless the request names a source."""
        source = read_source(self.request, out)
        if not source.clips and not source.recordings:
            refuse(source.problems, self.request.verbose)
        return source

    def report(
        self, source: Source, failed: Mapping[str, Problem], any_left: bool
    ) -> list[Problem]:
        """Stops with all problems, unless they are to be skipped."""
        problems = natsorted([*source.problems, *failed.values()], key=str)
        if not self.skip_bad or not any_left:
            refuse(problems, self.request.verbose)
        return problems


@dataclass(frozen=True)
class Selection:
    """The clips or pieces that can be used, how they are split, and what was set aside.

    Attributes:
        twins: Pairs of clips' ids, or of recordings' names, that share footage.
    """

    reading: Reading
    source: Source
    clips: Sequence[Clip]
    summaries: Mapping[Footage, Summary]
    classes: tuple[str, ...]
    folds: tuple[Fold, ...]
    final: Fold
    problems: Sequence[Problem]
    notes: Sequence[str]
    twins: Sequence[tuple[str, str]]
    recordings: tuple[Recording, ...] = ()

    def describe(self) -> Description:
        """Without shards or masks, which only records have."""
        source, first = self.source, self.clips[0]
        notes = [*source.notes, *self.notes]
        notes += [f"{a} and {b} were declared distinct." for a, b in self.reading.distinct]
        shares_groups = copied_clips.shares_groups(self.clips, self.folds)
        tiers = self._tiers()
        return Description(
            format_version=FORMAT_VERSION,
            dataset=self.reading.request.dataset,
            classes=self.classes,
            clips=tuple(
                _entry(clip, self.classes, self.summaries[clip.view]) for clip in self.clips
            ),
            folds=self.folds,
            final=self.final,
            shards=(),
            sampling=PIECE_SAMPLING if self.recordings else self.reading.sampling,
            mask_source=NO_MASKS,
            subjects_known=source.subjects_known and not shares_groups,
            second_view=first.second_view is not None,
            true_motion=first.view.truth is not None,
            background=source.background if source.background in self.classes else None,
            relation_classes=source.relation_classes,
            skipped=tuple(map(str, self.problems)),
            notes=(*notes, *_caveats(self, shares_groups)),
            recordings=self.recordings,
            step=first.view.moments.step if first.view.moments else None,
            tiers=tuple(tiers),
            tier_recordings=tuple(tiers.values()) if len(tiers) > 1 else (),
        )

    def _tiers(self) -> dict[Tier, tuple[Recording, ...]]:
        """Those that have spans, with the one that is coded in the most recordings first."""
        usable = {recording.name for recording in self.recordings}
        videos = [video for video in self.source.recordings if video.recording.name in usable]
        tiers = {}
        for name, given in self.source.tiers.items():
            own = tuple(video.tiers.get(name, video.recording) for video in videos)
            if labels := {span.label for recording in own for span in recording.spans}:
                tiers[Tier(name, _classes({*labels, str(self.source.background)}), given)] = own
        return dict(sorted(tiers.items(), key=lambda each: sum(not r.coded for r in each[1])))


def select(
    reading: Reading, source: Source, summarize: Summarize, step: float | None = None
) -> Selection:
    """Checks every clip or piece, and draws the folds. `step` is as for `cut_pieces`."""
    if source.recordings:
        return _select_pieces(reading, source, summarize, step)
    return _select_clips(reading, source, summarize)


def _select_clips(reading: Reading, source: Source, summarize: Summarize) -> Selection:
    request = reading.request
    official = request.dataset != "custom"
    summaries, failures = summarize(source.clips)
    failed = failed_clips(source.clips, failures)
    readable = [clip for clip in source.clips if clip.id not in failed]
    failed |= _unequal_views(readable, summaries)
    if not official:  # A benchmark is what it is.
        failed |= copied_clips.copies(readable, summaries)
    clips = [clip for clip in readable if clip.id not in failed]
    problems = reading.report(source, failed, any_left=bool(clips))

    classes = _classes({clip.label for clip in clips})
    twins = copied_clips.find_twins(clips, summaries, reading.distinct)
    test_folds, final = folds.split(
        copied_clips.with_twins(clips, twins), source.plan, request.seed
    )
    notes = copied_clips.check_split(twins, test_folds, official)
    label = {clip.id: clip.label for clip in clips}
    for number, fold in enumerate(test_folds, 1):
        if unseen := {label[id_] for id_ in fold.test} - {label[id_] for id_ in fold.train}:
            notes.append(f"Fold {number} has no training clip of {', '.join(sorted(unseen))}.")
    classes = source.classes or classes
    pairs = [(each.one.id, each.other.id) for each in twins]
    return Selection(
        reading, source, clips, summaries, classes, test_folds, final, problems, notes, pairs
    )


def _select_pieces(
    reading: Reading, source: Source, summarize: Summarize, step: float | None
) -> Selection:
    request, pieces = reading.request, cut_pieces(source, step)
    summaries, failures = summarize(pieces)
    failed = failed_recordings(pieces, failures)
    videos = [video for video in source.recordings if video.recording.name not in failed]
    pieces = [piece for piece in pieces if piece.view.name not in failed]
    problems = reading.report(source, failed, any_left=bool(pieces))

    recordings = tuple(video.recording for video in videos)
    labels = {span.label for recording in recordings for span in recording.spans}
    classes = _classes({*labels, str(source.background)})
    copies = find_copies(pieces, summaries, reading.distinct)
    test_folds, final = split_pieces(videos, pieces, copies, source.plan, request)
    notes = check_copies(copies, pieces, test_folds) + describe_split(pieces, test_folds)
    notes += [*describe_coded(videos), *describe_unused(videos, pieces)]
    pairs = [(one, other) for one, others in copies.items() for other in others]
    found = (pieces, summaries, classes, test_folds, final, problems, notes, pairs, recordings)
    return Selection(reading, source, *found)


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


def _entry(clip: Clip, classes: Sequence[str], summary: Summary) -> ClipEntry:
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
    )


def _caveats(chosen: Selection, shares_groups: bool) -> list[str]:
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


def failed_clips(clips: Sequence[Clip], failures: Mapping[Footage, str]) -> dict[str, Problem]:
    """A problem for each clip, by id, whose own view or second view failed."""
    problems = {}
    for clip in clips:
        causes = [
            failures[view] if view is clip.view else f"Second view {view.name}: {failures[view]}"
            for view in clip.views
            if view in failures
        ]
        if causes:
            problems[clip.id] = Problem(clip.origin, " ".join(causes))
    return problems


def failed_recordings(clips: Sequence[Clip], failures: Mapping[Footage, str]) -> dict[str, Problem]:
    """The first problem of each recording, by name, that has a piece which failed."""
    return {each.origin: each for each in reversed(failed_clips(clips, failures).values())}
