"""Keeping a test score honest: finding clips that share footage, and splits that part them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from data_prep.clips import Clip, Footage, Problem, Summary
from drm_tf.data import sketches
from drm_tf.data.description import Fold
from drm_tf.errors import UserError
from drm_tf.usage import plain_flag
from drm_tf.wording import some

MAX_LISTED = 20


@dataclass(frozen=True)
class Twins:
    """Two clips that share footage: as cuts of one file that overlap, or else by their looks."""

    one: Clip
    other: Clip
    overlap: bool

    @property
    def ids(self) -> frozenset[str]:
        return frozenset((self.one.id, self.other.id))

    def __str__(self) -> str:
        return f"{self.one.origin} and {self.other.origin}"


def copies(clips: Sequence[Clip], summaries: Mapping[Footage, Summary]) -> dict[str, Problem]:
    """A problem for each clip, by id, that has exactly the same pictures as another."""
    by_digest = defaultdict(list)
    for clip in clips:
        by_digest[summaries[clip.view].digest].append(clip)
    problems = {}
    for first, *others in by_digest.values():
        for clip in others:
            problems[clip.id] = clip.repeating(first)
            if clip.label != first.label:
                problems[first.id] = first.repeating(clip)
    return problems


def find_twins(
    clips: Sequence[Clip], summaries: Mapping[Footage, Summary], distinct: Sequence[Sequence[str]]
) -> list[Twins]:
    """Every pair that must stay on one side of a split.

    Args:
        distinct: Pairs of ids that the user says are different footage, however alike they look.
    """
    ids = {clip.id for clip in clips}
    if unknown := [id_ for pair in distinct for id_ in pair if id_ not in ids]:
        raise UserError(
            f"--distinct names {unknown[0]!r}, and no usable clip has that id. An id is a path "
            f"without its suffix, with the times of a cut, such as {clips[0].id!r}."
        )
    overruled = set(map(frozenset, distinct))
    found = {twins.ids: twins for twins in _overlapping(clips, summaries)}
    views = [(clip, view) for clip in clips for view in clip.views]
    for first, second in sketches.matches([summaries[view].sketch for _, view in views]):
        (one, its_view), (other, their_view) = views[first], views[second]
        twins = Twins(one, other, overlap=False)
        # Within one file, the times say for certain.
        if its_view.path != their_view.path and twins.ids not in overruled:
            found.setdefault(twins.ids, twins)
    return [twins for ids, twins in found.items() if len(ids) == 2]


def with_twins(clips: Sequence[Clip], all_twins: Sequence[Twins]) -> list[Clip]:
    """The clips, each knowing its twins, which the drawing of folds then keeps together."""
    others = defaultdict(list)
    for twins in all_twins:
        others[twins.one.id].append(twins.other.id)
        others[twins.other.id].append(twins.one.id)
    return [replace(clip, twins=tuple(others[clip.id])) for clip in clips]


def check_split(all_twins: Sequence[Twins], folds: Sequence[Fold], official: bool) -> list[str]:
    """Refuses a user's folds that part twins. Returns notes on the twins that remain.

    Args:
        official: Whether the folds are a benchmark's, which stand as they are.
    """
    parted: set[Twins] = set()
    for fold in folds:
        sides = (fold.train, fold.validation, fold.test)
        side = {id_: number for number, ids in enumerate(sides) for id_ in ids}
        parted.update(t for t in all_twins if len({side[id_] for id_ in t.ids if id_ in side}) > 1)
    leaks = [twins for twins in all_twins if twins in parted]
    if leaks and not official:
        raise UserError(_refusal(leaks))
    kept = [twins for twins in all_twins if not twins.overlap and twins not in parted]
    findings = {
        "share footage, yet lie on both sides of the benchmark's own split": leaks,
        "look like copies of each other, and stay on one side of every split": kept,
    }
    return [
        f"{len(pairs)} pair(s) of clips {finding}: {some(list(map(str, pairs)), '; ')}."
        for finding, pairs in findings.items()
        if pairs
    ]


def shares_groups(clips: Sequence[Clip], folds: Sequence[Fold]) -> bool:
    """Whether any fold tests on a subject or a recording that it also learns from."""
    group = {clip.id: clip.group for clip in clips}
    return any(
        {group[id_] for id_ in fold.test} & {group[id_] for id_ in fold.train + fold.validation}
        for fold in folds
    )


def _refusal(leaks: Sequence[Twins]) -> str:
    lines = ["These clips share frames, yet your split puts them on different sides:"]
    for twins in leaks[:MAX_LISTED]:
        overrule = plain_flag("--distinct", twins.one.id, twins.other.id)
        lines.append(f"  {twins} " + ("overlap" if twins.overlap else f"look alike ({overrule})"))
    if len(leaks) > MAX_LISTED:
        lines.append(f"  and {len(leaks) - MAX_LISTED} more pair(s)")
    lines.append("Give each pair the same fold or split, or change its times, or remove one.")
    if not all(twins.overlap for twins in leaks):
        lines.append("If a pair is really different footage, add the flag beside it.")
    return "\n".join(lines)


def _overlapping(clips: Sequence[Clip], summaries: Mapping[Footage, Summary]) -> Iterator[Twins]:
    cuts = defaultdict(list)
    for clip in clips:
        for view in clip.views:
            cuts[view.path.resolve()].append((summaries[view], clip))
    for recording in cuts.values():
        recording.sort(key=lambda cut: cut[0].start)
        unfinished: list[tuple[float, Clip]] = []
        for summary, clip in recording:
            unfinished = [(last, other) for last, other in unfinished if last >= summary.start]
            yield from (Twins(other, clip, overlap=True) for _, other in unfinished)
            unfinished.append((summary.last, clip))
