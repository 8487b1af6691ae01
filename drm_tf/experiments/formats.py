"""The tables as Markdown, CSV and LaTeX. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from drm_tf import files
from drm_tf.experiments.tables import Cell, Document, Number, Results, ResultTable

LATEX_WORDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
}
LATEX_ESCAPES = str.maketrans(LATEX_WORDS | {mark: f"\\{mark}" for mark in "&%$#_{}"})


def write(folder: Path, document: Document) -> None:
    files.write_bytes(folder / "tables.md", markdown(document).encode())
    files.write_bytes(folder / "tables.tex", latex(document).encode())
    for table in document.tables:
        files.write_bytes(folder / f"{table.name}.csv", _csv(_grid(table)))
    files.write_bytes(folder / "notes.csv", _csv([note] for note in document.notes))


def markdown(document: Document) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(text.split()))

    parts = ["\n".join(f"- {escape(note)}" for note in document.notes)]
    for table in document.tables:
        header, *rows = (_texts(row, escape) for row in _grid(table))
        rule = ["---", *["---:"] * (len(header) - 1)]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        parts.append(f"## {table.title}\n\n{lines}")
    return "\n\n".join(parts) + "\n"


def latex(document: Document) -> str:
    """A fragment for `\\input`. It needs no package."""

    def escape(text: str) -> str:
        return " ".join(text.split()).translate(LATEX_ESCAPES)

    parts = [escape(note) for note in document.notes]
    for table in document.tables:
        header, *rows = (" & ".join(_texts(row, escape)) + r" \\" for row in _grid(table))
        lines = [
            rf"\begin{{table}}\centering\scriptsize\caption{{{escape(table.title)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            rf"\hline {header} \hline",
            *rows,
            r"\hline\end{tabular}\end{table}",
        ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def predictions(results: Mapping[str, Results], classes: Sequence[str]) -> bytes:
    """Every clip's prediction by every row, fold and seed."""
    lines: list[list[Cell]] = [
        ["row", "fold", "seed", "clip", "label", "predicted", *(f"p({name})" for name in classes)]
    ]
    for row, runs in results.items():
        for (fold, seed), result in runs.items():
            for each in result.predictions:
                place: list[Cell] = [row, Number(int(fold), 0), Number(seed, 0), each.clip]
                names = [classes[each.label], classes[each.predicted]]
                lines.append([*place, *names, *(Number(p, 6) for p in each.probabilities)])
    return _csv(lines)


def _grid(table: ResultTable) -> list[Sequence[Cell]]:
    header = table.header
    return [header, *([row.get(name) for name in header] for row in table.rows)]


def _texts(cells: Sequence[Cell], escape: Callable[[str], str]) -> list[str]:
    return [escape(cell) if isinstance(cell, str) else str(cell or "") for cell in cells]


def _csv(rows: Iterable[Sequence[Cell]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(_texts(row, files.spreadsheet_text) for row in rows)
    # Without the byte-order mark, Excel garbles accents.
    return text.getvalue().encode("utf-8-sig")
