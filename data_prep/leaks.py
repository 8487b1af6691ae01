"""Checks that a test score will be earned on footage, and people, that training never saw."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from data_prep.clips import Clip, Footage, Problem
from data_prep.extraction import Summary
from drm_tf.data.description import Fold
from drm_tf.errors import UserError


def copies(clips: Sequence[Clip], summaries: Mapping[Footage, Summary]) -> dict[str, Problem]:
    """A problem for each clip, by id, that has the same pictures as another."""
    by_digest = defaultdict(list)
    for clip in clips:
        by_digest[summaries[clip.view].digest].append(clip)
    problems = {}
    for first, *others in by_digest.values():
        for clip in others:
            cause = (
                f"It is the same clip as {first.origin}, and could be both trained and tested on."
            )
            problems[clip.id] = Problem(clip.origin, f"{cause} Remove one.")
            if clip.label != first.label:
                cause = f"It is the same clip as {clip.origin}, with another label. Remove one."
                problems[first.id] = Problem(first.origin, cause)
    return problems


def refuse_shared_frames(
    clips: Sequence[Clip], summaries: Mapping[Footage, Summary], folds: Sequence[Fold]
) -> None:
    """Stops if cuts that overlap in one recording lie on both sides of a split."""
    sides = [({*fold.train, *fold.validation}, set(fold.test)) for fold in folds]
    leaks = dict.fromkeys(
        f"\n  {one.origin} and {other.origin}"
        for one, other in _overlapping(clips, summaries)
        if any({one.id, other.id} & seen and {one.id, other.id} & test for seen, test in sides)
    )
    if leaks:
        raise UserError(
            f"These clips share frames, yet lie on both sides of a split:{''.join(leaks)}\n"
            "Change their times, or give them the same subject, fold or split."
        )


def shares_groups(clips: Sequence[Clip], folds: Sequence[Fold]) -> bool:
    """Whether any fold tests on a subject or a recording that it also learns from."""
    group = {clip.id: clip.group for clip in clips}
    return any(
        {group[id_] for id_ in fold.test} & {group[id_] for id_ in fold.train + fold.validation}
        for fold in folds
    )


def _overlapping(
    clips: Sequence[Clip], summaries: Mapping[Footage, Summary]
) -> Iterator[tuple[Clip, Clip]]:
    cuts = defaultdict(list)
    for clip in clips:
        for view in clip.views:
            cuts[view.path.resolve()].append((summaries[view], clip))
    for recording in cuts.values():
        recording.sort(key=lambda cut: cut[0].first)
        unfinished: list[tuple[int, Clip]] = []
        for summary, clip in recording:
            unfinished = [(stop, other) for stop, other in unfinished if stop > summary.first]
            yield from ((other, clip) for _, other in unfinished)
            unfinished.append((summary.first + summary.frames, clip))
