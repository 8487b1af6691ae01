"""A card's scores, each beside what it takes no model to score."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from drm_tf.evaluation import statistics
from drm_tf.evaluation.summary import TieredSummary, summarize, tested, tested_folds
from drm_tf.evaluation.timelines import score_timelines
from drm_tf.runs.results import FoldResult
from drm_tf.runs.run import DataSummary, Run
from drm_tf.wording import counted

NOTHING, MAJORITY = "labelling nothing", "always naming the majority class"


def card_scores(run: Run, fold: str) -> tuple[str, ...]:
    """Sentences on the model's validation, its own test if it had one, and the run's folds."""
    data, result = run.description.data, run.result(fold)
    if held := result.held_out:
        name, value, baseline = (
            "Held-out accuracy in training",
            held.accuracy,
            held.majority_accuracy,
        )
    else:
        best = result.stages[-1].best.score
        name, value, baseline = "Validation accuracy, which chose it", best.value, best.baseline
    is_idle = data.step and data.classes[result.majority] == data.background
    lines = [f"{name}: {value:.1%}. {_beside(value, {NOTHING if is_idle else MAJORITY: baseline})}"]
    if result.timelines:
        own = score_timelines(result.timelines, data.classes, str(data.background))
        scope = f"{own.seconds / 60:.1f} minutes of {counted(own.recordings, 'recording')}"
        lines.append(f"Test: {own.headline}, on {scope}. {_verdict([result], data)}")
    elif result.predictions:
        scope = counted(len(result.predictions), "clip")
        lines.append(f"Test accuracy: {result.accuracy:.1%} on {scope}. {_verdict([result], data)}")
    if folds := tested_folds(run):
        summary = summarize(tested(run))
        lines.append(f"The run's folds: {summary.headline}. {_verdict(folds, data)}")
        for name, own in summary.tiers.items() if isinstance(summary, TieredSummary) else ():
            verdict = _beside(own.frame_accuracy, {NOTHING: own.background_accuracy})
            lines.append(f"The run's folds, on {name!r}: {own.headline}. {verdict}")
    return tuple(lines)


def _verdict(results: Sequence[FoldResult], data: DataSummary) -> str:
    if pairs := [pair for result in results for pair in result.timelines]:
        timeline = score_timelines(pairs, data.classes, str(data.background))
        return _beside(timeline.frame_accuracy, {NOTHING: timeline.background_accuracy})
    score = statistics.accuracy(results)
    guesses = {MAJORITY: score.majority}
    if data.background:
        guesses[NOTHING] = fmean(
            fmean(data.classes[each.label] == data.background for each in result.predictions)
            for result in results
        )
    return _beside(score.mean, guesses)


def _beside(score: float, guesses: Mapping[str, float]) -> str:
    scored = ", and ".join(f"{name} scores {value:.1%}" for name, value in guesses.items())
    # As they are printed, so that equal figures are never called a gain.
    is_better = round(score, 3) > round(max(guesses.values()), 3)
    return f"{scored.capitalize()}{'' if is_better else ', so the model is no better'}."
