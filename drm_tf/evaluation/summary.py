"""`drm evaluate`: the test scores of a run or an export, with what is needed to judge them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from drm_tf.data.description import NO_MASKS
from drm_tf.data.recordings import PIECE_STEPS, UNNAMED_TIER, Tier, on_tier
from drm_tf.errors import UserError
from drm_tf.evaluation import statistics
from drm_tf.evaluation.agreement import CodersAndModel
from drm_tf.evaluation.mistakes import picture_of
from drm_tf.evaluation.timelines import TimelineScore, score_timelines, with_kappas_of_tiers
from drm_tf.runs.results import FIT, FoldResult, Growth
from drm_tf.runs.run import Run, RunDescription
from drm_tf.usage import command, option


@dataclass(frozen=True)
class Tested:
    """A run's results on its test folds, or an export's on a `source`.

    Attributes:
        picture: A JPEG, if there is one, of a result's confident mistake with this rank.
        left_out: The source's clips or stretches that weren't scored, by the reason.
        growth: By each tier's name, how a modern run's score grew with its labels.
        moment_offset: In recordings, the seconds from the time in a prediction's name to the
            moment that it is of. A run names a piece by its start, and predicts its middle.
    """

    name: str
    classes: tuple[str, ...]
    background: str | None
    results: Sequence[FoldResult]
    mask_source: str
    caveats: tuple[str, ...]
    picture: Callable[[FoldResult, int], bytes | None]
    run: RunDescription | None = None
    source: str | None = None
    left_out: dict[str, tuple[str, ...]] = field(default_factory=dict)
    moment_offset: float = 0.0
    tiers: tuple[Tier, ...] = ()
    two_coders: CodersAndModel | None = None
    growth: dict[str, Growth] = field(default_factory=dict)


@dataclass(frozen=True)
class FoldSummary:
    """Errors are means: of intensity in [-1, 1], and of the camera's motion in input pixels.

    `focus` is the share of Eq. 2's weight that falls on the person.
    """

    fold: int | str
    accuracy: float
    test_clips: int
    training_clips: int
    last_stage_kept: str
    predictions: dict[str, str]
    mask_iou: float | None = None
    focus: float | None = None
    reconstruction_error: float | None = None
    reconstruction_error_of_no_motion: float | None = None
    camera_error: float | None = None
    camera_error_of_no_motion: float | None = None

    def __str__(self) -> str:
        lines = [
            f"Fold {self.fold}: accuracy {self.accuracy:.1%} on {self.test_clips} clips, trained "
            f"on {self.training_clips}"
            + ("" if self.last_stage_kept == FIT else f", last stage kept: {self.last_stage_kept}")
        ]
        if self.mask_iou is not None:
            lines.append(
                f"  mask IoU {self.mask_iou:.3f}, reconstruction error "
                f"{self.reconstruction_error:.4f} (no motion: "
                f"{self.reconstruction_error_of_no_motion:.4f})"
            )
        if self.camera_error is not None:
            lines.append(
                f"  camera-motion error {self.camera_error:.2f} px (no motion: "
                f"{self.camera_error_of_no_motion:.2f} px)"
            )
        return "\n".join(lines)


@dataclass(frozen=True)
class ScoreSummary:
    accuracy: float
    spread: float | None
    interval: tuple[float, float]
    mean_class_accuracy: float
    majority_class_accuracy: float
    folds_finished: int
    folds_in_all: int
    mask_source: str
    caveats: tuple[str, ...]
    folds: tuple[FoldSummary, ...]
    timeline: TimelineScore | None
    source: str | None
    left_out: dict[str, tuple[str, ...]]
    two_coders: CodersAndModel | None
    growth: dict[str, Growth]

    @property
    def scope(self) -> str:
        if not self.source:
            return f"over {self.folds_finished} of {self.folds_in_all} folds"
        return f"on {'' if self.timeline else f'{self.folds[0].test_clips} clips of '}{self.source}"

    @property
    def growth_sentences(self) -> list[str]:
        several = len(self.growth) > 1
        return [on_tier(t, str(own)) if several else str(own) for t, own in self.growth.items()]

    @property
    def headline(self) -> str:
        if self.timeline:
            return f"{self.timeline.headline}, {self.scope}"
        low, high = self.interval
        return f"accuracy {self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}) {self.scope}"

    def __str__(self) -> str:
        of_clips = [
            *map(str, () if self.source else self.folds),
            f"{'Test' if self.source else 'Mean'} {self.headline}",
            f"Mean class accuracy {self.mean_class_accuracy:.1%}; always naming the majority "
            f"class scores {self.majority_class_accuracy:.1%}",
        ]
        lines = [
            *([f"Scored {self.scope}.", *self._timelines()] if self.timeline else of_clips),
            *([f"{self.two_coders}\n"] if self.two_coders else []),
            *self.growth_sentences,
            *([] if self.mask_source == NO_MASKS else [f"Masks: {self.mask_source}"]),
            *(f"Note: {caveat}" for caveat in self.caveats),
        ]
        return "\n".join(lines)

    def _timelines(self) -> list[str]:
        return [f"{self.timeline}\n"]


@dataclass(frozen=True)
class TieredSummary(ScoreSummary):
    """Its `timeline` pools the tiers, so its seconds are the sum of theirs."""

    tiers: dict[str, TimelineScore]

    def _timelines(self) -> list[str]:
        assert self.timeline
        each = [f"Tier {name!r}\n{score}\n" for name, score in self.tiers.items()]
        return [*each, f"All tiers: {self.timeline.headline}"]


def tested_folds(run: Run) -> list[FoldResult]:
    """The finished folds that have test clips, which the final model doesn't."""
    return [result for fold in run.finished_folds() if (result := run.result(fold)).predictions]


def tested(run: Run) -> Tested:
    results, data = tested_folds(run), run.description.data
    if not results:
        raise UserError(
            f"{run.folder} has no finished fold with test clips. Run {command('train')}, for all "
            f"folds or with {option('--fold', 1)}."
        )

    return Tested(
        run.folder.resolve().name,
        data.classes,
        data.background,
        results,
        data.mask_source,
        data.caveats,
        partial(picture_of, run),
        run.description,
        moment_offset=(PIECE_STEPS // 2 + 1) * (data.step or 0.0),
        tiers=data.tiers,
        growth=_growth(run.result(run.choose_fold(None))),
    )


def _growth(result: FoldResult) -> dict[str, Growth]:
    fits = {name: each.held_out for name, each in (result.tiers or {UNNAMED_TIER: result}).items()}
    return {name: each.growth for name, each in fits.items() if each and each.growth}


def summarize(tests: Tested) -> ScoreSummary:
    results = tests.results
    folds = tuple(
        FoldSummary(
            int(result.fold) if result.fold.isdecimal() else result.fold,
            result.accuracy,
            len(result.predictions),
            result.training_clips,
            result.last_stage_kept,
            {each.clip: tests.classes[each.predicted] for each in result.predictions},
            **result.measures,
        )
        for result in results
    )
    timeline, by_tier = score_folds(tests, results)
    overall = statistics.accuracy(results)
    summary = ScoreSummary(
        overall.mean,
        overall.spread,
        overall.interval,
        overall.mean_class,
        overall.majority,
        len(folds),
        tests.run.data.folds if tests.run else len(folds),
        tests.mask_source,
        tests.caveats,
        folds,
        timeline,
        tests.source,
        tests.left_out,
        tests.two_coders,
        tests.growth,
    )
    return TieredSummary(**vars(summary), tiers=by_tier) if by_tier else summary


def score_folds(
    tests: Tested, results: Sequence[FoldResult]
) -> tuple[TimelineScore | None, dict[str, TimelineScore]]:
    """Their timelines' pooled score, if they have any, and each tier's where there are several."""
    pairs, background = [pair for each in results for pair in each.timelines], tests.background
    if not (pairs and background):
        return None, {}
    pooled, by_tier = score_timelines(pairs, tests.classes, background), {}
    for tier in tests.tiers:
        folds = (each.tiers[tier.name] for each in results if tier.name in each.tiers)
        if own := [pair for fold in folds for pair in fold.timelines]:
            by_tier[tier.name] = score_timelines(own, tier.classes, background)
    return with_kappas_of_tiers(pooled, by_tier) if by_tier else pooled, by_tier
