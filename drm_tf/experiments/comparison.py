"""`drm compare`: what differs between runs, and whether that helped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from drm_tf import config
from drm_tf.errors import UserError
from drm_tf.evaluation import statistics
from drm_tf.evaluation.summary import tested
from drm_tf.evaluation.timelines import TimelineScore, score_timelines
from drm_tf.runs.origin import warn_if_outdated
from drm_tf.runs.results import FoldResult
from drm_tf.runs.run import Run
from drm_tf.wording import aligned, counted


@dataclass(frozen=True)
class ComparedRun:
    """One run, or the runs of several seeds. For recordings, `accuracy` is that of the frames.

    Attributes:
        difference: From the first run, on `paired_folds`. Without any, it and `p` are None.
    """

    run: str
    seeds: tuple[int, ...]
    folds: tuple[int, ...]
    accuracy: float
    interval: tuple[float, float] | None
    spread: float | None = None
    mean_class_accuracy: float | None = None
    timeline: TimelineScore | None = None
    paired_folds: tuple[int, ...] = ()
    difference: float | None = None
    p: float | None = None

    def cells(self) -> dict[str, str]:
        low, high = self.interval or (None, None)
        cells = {
            "Run": self.run,
            "Frames" if self.timeline else "Accuracy": f"{100 * self.accuracy:.1f}",
            "95% interval": "-"
            if low is None or high is None
            else f"{100 * low:.1f}-{100 * high:.1f}",
        }
        if self.timeline:
            f1 = self.timeline.f1_at_50
            cells["F1 at 0.5"] = "-" if f1 is None else f"{100 * f1:.1f}"
        else:
            cells["Mean class"] = f"{100 * (self.mean_class_accuracy or 0):.1f}"
        return cells | {
            "Folds": ",".join(map(str, self.folds)),
            "Seeds": str(len(self.seeds)),
            "Against first": "-" if self.difference is None else f"{100 * self.difference:+.1f}",
            "p": "-" if self.p is None else f"{self.p:.3f}" if self.p >= 0.001 else "<0.001",
        }


@dataclass(frozen=True)
class Comparison:
    """`settings` has those that differ, each with a value for every run."""

    settings: dict[str, list[Any]]
    runs: tuple[ComparedRun, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        header = ["Setting", *(each.run for each in self.runs)]
        rows = [[name, *map(str, values)] for name, values in self.settings.items()]
        scores = [list(self.runs[0].cells()), *(list(each.cells().values()) for each in self.runs)]
        settings = aligned([header, *rows]) if rows else "No setting differs."
        return "\n".join([settings, "", aligned(scores), "", *self.notes])


@dataclass(frozen=True)
class _Entry:
    name: str
    runs: Sequence[Run]
    results: Sequence[FoldResult]

    @staticmethod
    def open(folder: Path) -> "_Entry":
        runs = Run.all_in(folder) or [Run(folder)]
        alike = all(_facts(run) == _facts(runs[0]) for run in runs)
        if not alike or len({run.description.seed for run in runs}) < len(runs):
            raise UserError(
                f"The runs in {folder} differ in more than their seeds, so they aren't one result. "
                "Name each of them."
            )
        for run in runs:
            warn_if_outdated(run)
        return _Entry(str(folder), runs, [each for run in runs for each in tested(run).results])

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(sorted(run.description.seed for run in self.runs))

    def test_of(self, result: FoldResult) -> object:
        """Two results can be paired if this is the same."""
        classes = self.runs[0].description.data.classes
        truths = [truth for truth, _ in result.timelines]
        return truths or {(each.clip, classes[each.label]) for each in result.predictions}


def compare(folders: Sequence[Path]) -> Comparison:
    """Each run against the first. A folder of runs that differ only in seed counts as one."""
    if len(folders) < 2:
        raise UserError("Name two runs or more. Each is compared with the first.")
    first, *others = entries = list(map(_Entry.open, folders))
    if len({entry.runs[0].description.data.step is None for entry in entries}) > 1:
        raise UserError("Some of these runs score clips and some timelines. Name runs of one kind.")
    facts = [_facts(entry.runs[0]) | {"seeds": list(entry.seeds)} for entry in entries]
    names = dict.fromkeys(name for each in facts for name in each)
    columns = {name: [each.get(name) for each in facts] for name in names}
    differing = {name: row for name, row in columns.items() if row.count(row[0]) < len(row)}
    runs = (_score(first), *(_against(first, entry) for entry in others))
    unit = "recording" if runs[0].timeline else "clip"
    notes = [
        f"Scores are percentages. p is a two-sided paired test over {unit}s, uncorrected for the "
        "number of runs. Other seeds can move a score as much as a setting does."
    ]
    for each in runs[1:]:
        if not each.paired_folds:
            notes.append(f"{each.run} has no fold that tests what one of {first.name} does.")
        elif {each.folds, runs[0].folds} != {each.paired_folds}:
            shared = counted(len(each.paired_folds), "fold")
            notes.append(f"{each.run} is held against the first on the {shared} that they share.")
    return Comparison(differing, runs, tuple(notes))


def _facts(run: Run) -> dict[str, Any]:
    found = run.description
    return {
        "records": found.data.fingerprint,
        "masks": found.data.mask_source,
        "started from": found.started_from,
        **config.bindings_of(found.settings),
        **{f"{name} version": version for name, version in found.versions.items()},
    }


def _score(entry: _Entry) -> ComparedRun:
    data, folds = entry.runs[0].description.data, _folds(entry.results)
    if data.step and data.background:
        pairs = [pair for result in entry.results for pair in result.timelines]
        timeline = score_timelines(pairs, data.classes, data.background)
        interval = statistics.recordings_interval(_seconds_right(entry, entry.results))
        return ComparedRun(
            entry.name, entry.seeds, folds, timeline.frame_accuracy, interval, timeline=timeline
        )
    score = statistics.accuracy(entry.results)
    return ComparedRun(
        entry.name, entry.seeds, folds, score.mean, score.interval, score.spread, score.mean_class
    )


def _against(first: _Entry, entry: _Entry) -> ComparedRun:
    score = _score(entry)
    pairs = [
        (own, theirs)
        for own, theirs in product(entry.results, first.results)
        if entry.test_of(own) == first.test_of(theirs)
    ]
    if not pairs:
        return score
    own, theirs = zip(*pairs, strict=True)
    if score.timeline:
        seconds = _seconds_right(entry, own), _seconds_right(first, theirs)
        difference, p = statistics.paired_recordings(*seconds)
    else:
        difference, p = statistics.paired_comparison(pairs)
    return replace(score, paired_folds=_folds(own), difference=difference, p=p)


def _folds(results: Sequence[FoldResult]) -> tuple[int, ...]:
    return tuple(sorted({int(result.fold) for result in results}))


def _seconds_right(entry: _Entry, results: Sequence[FoldResult]) -> statistics.SecondsRight:
    data = entry.runs[0].description.data
    seconds: dict[str, tuple[float, float]] = {}
    for truth, spans in (pair for result in results for pair in result.timelines):
        score = score_timelines([(truth, spans)], data.classes, str(data.background))
        right, whole = seconds.get(truth.name, (0.0, 0.0))
        seconds[truth.name] = right + score.frame_accuracy * score.seconds, whole + score.seconds
    return [seconds[name] for name in sorted(seconds)]
