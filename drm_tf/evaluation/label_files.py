"""People's labels of recordings, from our CSV or from any file that `drm-prep labels` reads."""

import csv
import io
import math
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path

from drm_tf.data.recordings import LabelledSpan
from drm_tf.errors import UserError

COLUMNS = ("path", "label", "start", "end")
SUFFIXES = (".eaf", ".boris", ".csv", ".tsv", ".xlsx", ".json")
MAX_BYTES = 50_000_000
# The apostrophe that keeps a spreadsheet from taking a label for a formula or a number.
TEXT_MARK = re.compile(r"^'(?='*[=+\-@\d])")


def read_labels(file: Path) -> dict[Path, list[LabelledSpan]]:
    """Each video's spans, by where the file says that it is. A blank end is infinite."""
    if not file.is_file():
        raise UserError(f"There is no file {file}. Name a CSV or an annotation file.")
    if file.stat().st_size > MAX_BYTES:
        raise UserError(f"{file} is over the limit of {MAX_BYTES // 10**6} MB. Save it in parts.")
    text = file.read_text("utf-8-sig", errors="replace") if file.suffix.lower() == ".csv" else ""
    header = re.findall(r"[^,\"\s]+", text.partition("\n")[0].lower())
    if not set(COLUMNS) <= set(header):
        text = annotations_as_csv(file)
    elif "\N{REPLACEMENT CHARACTER}" in text:
        raise UserError(f"{file} is not UTF-8. Save it as CSV UTF-8.")
    spans = defaultdict(list)
    for path, span in _rows(text, file):
        spans[path].append(span)
    return {(file.parent / path).resolve(): its_own for path, its_own in spans.items()}


def annotations_as_csv(file: Path, *flags: str) -> str:
    """Runs `drm-prep labels`, since its readers are in a package that this one can't import."""
    program = "from data_prep.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-P", "-c", program, "labels", *flags, "--", str(file)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        check=False,
    )
    if done.returncode:
        raise UserError(
            f"{done.stderr.strip().removeprefix('error: ')}\nTo use such flags, or to check it: "
            f"drm-prep labels {shlex.quote(str(file))} > labels.csv, and give that CSV "
            f"({','.join(COLUMNS)})."
        )
    print(done.stderr, end="", file=sys.stderr)
    return done.stdout


def spans_of(
    video: Path, labels: Mapping[Path, list[LabelledSpan]], is_its_own: bool = False
) -> list[LabelledSpan] | None:
    """A video's spans: by its path, or else by its name if the listed video isn't in its place.

    Args:
        is_its_own: Whether the file is known to be about this video, under whatever name.
    """
    if (found := labels.get(video.resolve())) is not None:
        return found
    absent = [path for path in labels if not path.exists()]
    namesakes = [path for path in absent if video.stem in (path.stem, path.name)]
    candidates = namesakes or (absent if is_its_own and len(labels) == 1 else [])
    return labels[candidates[0]] if len(candidates) == 1 else None


def files_beside(video: Path) -> list[Path]:
    """The files under a video's name that may hold its labels, the likeliest first."""
    video = video.absolute()
    names = (f"{stem}{suffix}" for suffix in SUFFIXES for stem in (video.stem, video.name))
    beside = (video.parent / name for name in dict.fromkeys(names))
    return list(filter(os.path.isfile, beside))


def _rows(text: str, file: Path) -> Iterator[tuple[str, LabelledSpan]]:
    table = csv.DictReader(io.StringIO(text), restval="")
    table.fieldnames = [name.strip().lower() for name in table.fieldnames or COLUMNS]
    try:
        for row in table:
            path, label, start, end = cells = [row[name].strip() for name in COLUMNS]
            if not any(cells):
                continue
            span = LabelledSpan(
                _seconds(start or "0"), _seconds(end or "inf"), TEXT_MARK.sub("", label)
            )
            if not (path and label and 0 <= span.start < span.end <= math.inf) or "\0" in path:
                raise ValueError
            yield path, span
    except (ValueError, KeyError, csv.Error):
        raise UserError(
            f"{file}, line {table.line_num}: Give a path, a label, and a start before an end, in "
            "seconds or as 1:02:03.5."
        ) from None


def _seconds(time: str) -> float:
    return reduce(lambda total, part: 60 * total + float(part), time.split(":"), 0.0)
