"""The label and split lists that the paper's authors released."""

import re
from dataclasses import dataclass
from pathlib import Path

from data_prep.clips import Request, check_count
from drm_tf.data.description import Fold
from drm_tf.data.video import Span
from drm_tf.errors import UserError
from drm_tf.usage import option

HOW_TO_GET = (
    "Clone https://github.com/lihaoxin05/egocentric-interaction, and copy its "
    "`human-human interaction/data` to `lists` under the source, or name that folder with "
    f"{option('--lists')}."
)
LINE = re.compile(r"(?P<id>\S+)(?:\s+(?P<start>\d+)\s+(?P<end>\d+))?\s+(?P<label>\d+)")


@dataclass(frozen=True)
class Entry:
    label: str
    span: Span


def find_lists(request: Request, subfolder: str, file_name: str) -> Path | None:
    """The folder with `file_name`, given all data sets' lists, one data set's, or one subset's."""
    root = request.lists or request.root / "lists"
    parts = subfolder.split("/")
    for depth in range(len(parts) + 1):
        folder = root.joinpath(*parts[depth:])
        if (folder / file_name).is_file():
            return folder
    if request.lists:
        raise UserError(f"There is no {subfolder}/{file_name} under {root}. {HOW_TO_GET}")
    return None


def read_splits(
    pairs: list[tuple[Path, Path]], classes: tuple[str, ...]
) -> tuple[dict[str, Entry], list[Fold]]:
    """Every listed clip by id, and a fold for each pair of training and test lists."""
    entries: dict[str, Entry] = {}
    folds = []
    for train_list, test_list in pairs:
        train, test = (_read_list(path, classes, entries) for path in (train_list, test_list))
        if shared := sorted(set(train) & set(test)):
            raise UserError(
                f"{train_list} and {test_list} both name {', '.join(shared)}. Keep each in one."
            )
        folds.append(Fold(train, (), test))
    return dict(sorted(entries.items())), folds


def _read_list(path: Path, classes: tuple[str, ...], entries: dict[str, Entry]) -> tuple[str, ...]:
    """The ids in one list. Their labels and spans are added to `entries`."""
    if not path.is_file():
        raise UserError(f"There is no {path}. {HOW_TO_GET}")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    check_count(len(lines), path)
    ids = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        match = LINE.fullmatch(line.strip())
        if not match or int(match["label"]) >= len(classes):
            raise UserError(
                f"{path}, line {number}: expected `id label` or `id start end label`, with a label "
                f"from 0 to {len(classes) - 1}, and found {line[:80]!r}."
            )
        span = Span()
        if match["start"]:
            span = Span(int(match["start"]) - 1, int(match["end"]) - 1, in_frames=True)
        entry = Entry(classes[int(match["label"])], span)
        if entries.setdefault(match["id"], entry) != entry:
            raise UserError(
                f"{path}, line {number}: {match['id']} has another label or other frames elsewhere "
                "in the lists. Make them agree."
            )
        ids.append(match["id"])
    return tuple(ids)
