"""From each row's predictions to the cells of the tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from drm_tf.evaluation import statistics
from drm_tf.experiments.cost import FLOPS_PER_MULTIPLY_ADD
from drm_tf.experiments.rows import (
    FULL,
    FUSED,
    OWN,
    PAPER_COLUMNS,
    PAPER_COSTS,
    TABLES,
    TITLES,
    PaperRow,
    TablesPlan,
)
from drm_tf.runs.results import FoldResult
from drm_tf.runs.run import DataSummary

# One row's results, by fold and seed.
Results = dict[tuple[str, int], FoldResult]


@dataclass(frozen=True)
class Number:
    """A cell that a spreadsheet may read as a number. Every other cell is text."""

    value: float
    digits: int = 1

    def __str__(self) -> str:
        return f"{self.value:.{self.digits}f}"


Cell = str | Number | None


@dataclass(frozen=True)
class ResultTable:
    name: str
    title: str
    rows: Sequence[Mapping[str, Cell]]

    @property
    def header(self) -> list[str]:
        """The columns that any row fills, in the order of the fullest row."""
        names = dict.fromkeys(name for row in sorted(self.rows, key=len)[::-1] for name in row)
        return [name for name in names if any(row.get(name) is not None for row in self.rows)]


@dataclass(frozen=True)
class Document:
    notes: Sequence[str]
    tables: Sequence[ResultTable]


def compose(
    data: DataSummary, plan: TablesPlan, results: Mapping[str, Results], costs: Mapping[str, int]
) -> Document:
    listed = dict(TABLES)
    if plan.own:
        listed[OWN] = (PaperRow(FULL, "Full model"), *(PaperRow(name, name) for name in plan.own))
    tables = [
        ResultTable(
            name,
            TITLES[name],
            [_heading(row, data, plan, name) | _scores(row, data, results) for row in rows],
        )
        for name, rows in listed.items()
    ]
    tables.insert(4, cost_table(costs))
    if any(results[row.name] for row in TABLES["table2"] if row.name):
        tables.append(_class_table(data.classes, results))
    return Document(_notes(data, plan, results), tables)


def _heading(row: PaperRow, data: DataSummary, plan: TablesPlan, table: str) -> dict[str, Cell]:
    column = data.dataset if data.dataset in PAPER_COLUMNS else "pev"
    paper = dict(zip(PAPER_COLUMNS, row.paper, strict=False)).get(column)
    return {
        "Row": row.title,
        "Our backbone": _backbone(row.name, plan) if row.name and table == "table1" else None,
        f"Paper, {PAPER_COLUMNS[column]}": None if paper is None else Number(paper),
    }


def _backbone(row: str, plan: TablesPlan) -> str:
    """The baselines' authors fine-tuned theirs, so a frozen one may score below the paper's."""
    states = [
        "frozen" if plan.settings(each).freezes_backbone else "trained"
        for each in FUSED.get(row, [row])
    ]
    return "RGB {}, flow {}".format(*states) if row in FUSED else states[0]


def _scores(row: PaperRow, data: DataSummary, results: Mapping[str, Results]) -> dict[str, Cell]:
    if row.name is None:
        return {"Ours": "quoted"}
    if not (own := results.get(row.name)):
        return {"Ours": "not run"}
    runs, full = list(own.values()), results[FULL]
    score = statistics.accuracy(runs)
    pairs = [(own[place], full[place]) for place in own if place in full and row.name != FULL]
    difference, p_value = statistics.paired_comparison(pairs) if pairs else (None, None)
    relation_labels = [data.classes.index(name) for name in data.relation_classes]
    focus = [run.measures["focus"] for run in runs if run.measures]
    return {
        "Ours": _percent(score.mean),
        "SD": _percent(score.spread),
        "Low": _percent(score.interval[0]),
        "High": _percent(score.interval[1]),
        "Mean class": _percent(score.mean_class),
        "Relation classes": _percent(statistics.accuracy_on(relation_labels, runs)),
        "Majority": _percent(score.majority),
        "Against full": _percent(difference),
        "p": None if p_value is None else Number(p_value, 4),
        "On the person": _percent(fmean(focus) if focus else None),
        "Folds": Number(len({fold for fold, _ in own}), 0),
        "Runs": Number(len(own), 0),
        "Last stage kept": ", ".join(sorted({run.last_stage_kept for run in runs})),
    }


def cost_table(counted: Mapping[str, int]) -> ResultTable:
    costs = dict(counted)
    for name, streams in FUSED.items():
        if costs.keys() >= set(streams):
            costs[name] = sum(costs[stream] for stream in streams)
    rows: list[dict[str, Cell]] = [
        {
            "Row": name,
            "Paper": Number(PAPER_COSTS[name] / 1e9, 3) if name in PAPER_COSTS else None,
            "Multiply-adds": Number(count / 1e9, 3),
            "FLOPs": Number(count * FLOPS_PER_MULTIPLY_ADD / 1e9, 3),
        }
        for name, count in sorted(costs.items(), key=lambda item: item[1])
    ]
    return ResultTable("table5", "Table 5: the cost of labelling one clip, in billions", rows)


def _class_table(classes: Sequence[str], results: Mapping[str, Results]) -> ResultTable:
    runs = {row.title: list(results[row.name].values()) for row in TABLES["table2"] if row.name}
    rows = [
        {"Class": name}
        | {row: _percent(statistics.accuracy_on([label], runs[row])) for row in runs}
        for label, name in enumerate(classes)
    ]
    return ResultTable("classes", "Table 2 by class", rows)


def _notes(data: DataSummary, plan: TablesPlan, results: Mapping[str, Results]) -> list[str]:
    sizes = [run.training_clips for row in results.values() for run in row.values()] or [0]
    notes = [
        f"Data set {data.dataset}: {data.folds} folds, {min(sizes)} to {max(sizes)} training clips "
        f"in those that were run. Preset: {plan.preset or 'none'}. Masks: {data.mask_source}.",
        "Accuracies are percentages, averaged over runs: one for each fold and seed. SD is their "
        "spread, and Low to High a 95% Wilson interval. Against full is the difference from the "
        "full model on the runs that both have, and p its paired test, with no correction for "
        "the number of rows.",
        "The paper's Ego row has no attention module. Ours shares the motion stage, which was "
        "trained with masks.",
        "The flow stream's backbone trains. Where its last stage kept is interaction, the frozen "
        "backbone validated better.",
        *data.caveats,
    ]
    if changes := [*(path.name for path in plan.files), *plan.bindings]:
        notes.insert(1, f"Changed settings: {'; '.join(changes)}.")
    if plan.run:
        notes.insert(1, "With the run's preset, rows start from the settings in its config.gin.")
    if not plan.finetune:
        notes.insert(1, "Every row of our model stops before end-to-end fine-tuning.")
    if data.relation_classes:
        notes.append(f"Relation classes: {', '.join(data.relation_classes)}.")
    return notes


def _percent(share: float | None) -> Number | None:
    return None if share is None else Number(100 * share)
