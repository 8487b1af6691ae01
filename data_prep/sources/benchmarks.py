"""PEV, NUS, JPL and UT-Interaction, from their videos or from the authors' folders of frames."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from natsort import natsorted

from data_prep.clips import AUTHORS_FOLDER, Clip, Footage, Plan, Problem, Request, Source
from data_prep.sources.benchmark_lists import HOW_TO_GET, Entry, find_lists, read_splits
from data_prep.sources.video_files import find_recordings, without_video_suffix
from data_prep.splits import folds
from drm_tf.data.video import Span
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag

PEV_CLASSES = (
    *("Pointing", "Attention", "Passing", "Receiving"),
    *("Positive", "Negative", "Gesture", "None"),
)
NUS_CLASSES = ("cell", "door", "pass", "shake", "throw", "type", "wave", "write")
NUS_HH_CLASSES = ("pass", "shake", "throw", "wave")
JPL_CLASSES = ("shake", "hug", "pet", "wave", "point", "punch", "throw")
UT_CLASSES = ("shake", "hug", "kick", "point", "punch", "push")
PEV_FOLDS, UT_FOLDS = 3, 5


def read_pev(request: Request) -> Source:
    lists = find_lists(request, "PEV", "testlist1.txt")
    if lists is None:
        raise UserError(f"PEV's labels and folds are in the authors' lists. {HOW_TO_GET}")
    pairs = [
        (lists / f"trainlist{number}.txt", lists / f"testlist{number}.txt")
        for number in range(1, PEV_FOLDS + 1)
    ]
    entries, splits = read_splits(pairs, PEV_CLASSES)
    # Each fold tests one pair of subjects.
    pair = {id_: f"pair {number}" for number, fold in enumerate(splits, 1) for id_ in fold.test}
    recordings = _Recordings(request, r"\d+_[fs]", "00000_f.mp4")
    clips, problems = recordings.clips(entries, lambda id_: pair.get(id_, id_))
    return Source(
        clips, folds.listed(splits), problems, PEV_CLASSES, subjects_known=True, background="None"
    )


def read_nus(request: Request) -> Source:
    classes, subset = (NUS_CLASSES, "full") if request.dataset == "nus" else (NUS_HH_CLASSES, "hh")
    recordings = _Recordings(request, rf"({'|'.join(classes)})/\d+", "wave/01.mp4")
    entries = recordings.labelled(lambda id_: id_.split("/")[0])
    plan = folds.random_halves(request.folds, request.seed)
    note = "The folds are seeded random halves of the clips."
    if lists := find_lists(request, f"NUSFPID/{subset}", "test_list.txt"):
        entries, plan = _released_split(request, lists, classes)
        note = "This is the one released split. The paper averages over random splits."
    clips, problems = recordings.clips(entries, lambda id_: id_)
    return Source(clips, plan, problems, classes, notes=(note,))


def read_jpl(request: Request) -> Source:
    recordings = _Recordings(request, r"\d+_[1-7](_\d)?", "1_1.avi")
    entries = recordings.labelled(lambda id_: JPL_CLASSES[int(id_.split("_")[1]) - 1])
    plan = folds.random_halves(request.folds, request.seed)
    note = "The folds are seeded random halves of JPL's sets."
    # The released split shares sets, so lists that merely lie under the source aren't used.
    if request.lists and (lists := find_lists(request, "JPL", "test_list.txt")):
        entries, plan = _released_split(request, lists, JPL_CLASSES)
        note = "This is JPL's released split, which has the same sets on both sides."
    clips, problems = recordings.clips(entries, lambda id_: f"set {id_.split('_')[0]}")
    return Source(clips, plan, problems, JPL_CLASSES, notes=(note,))


def read_ut(request: Request) -> Source:
    recordings = _Recordings(request, r"\d+_\d+_[0-5]", "0_1_4.avi")
    entries = recordings.labelled(lambda id_: UT_CLASSES[int(id_.split("_")[2])])
    sequence = {id_: int(id_.split("_")[1]) for id_ in entries}
    clips, problems = recordings.clips(entries, lambda id_: f"sequence {sequence[id_]}")
    plan = folds.numbered({id_: (number - 1) % UT_FOLDS + 1 for id_, number in sequence.items()})
    notes = (
        "UT-Interaction is third-person video from a nearly still camera, so it doesn't test "
        "ego-motion. The shape and length of its crops give away part of the label.",
        "Its folds are by sequence over both sets, so published figures aren't comparable.",
    )
    return Source(clips, plan, problems, UT_CLASSES, notes=notes)


def _released_split(
    request: Request, lists: Path, classes: tuple[str, ...]
) -> tuple[dict[str, Entry], Plan]:
    if request.folds:
        raise UserError(
            f"The lists in {lists} fix the split. Drop {bare_flag('--folds')}, or the lists."
        )
    entries, splits = read_splits([(lists / "train_list.txt", lists / "test_list.txt")], classes)
    return entries, folds.listed(splits)


class _Recordings:
    """The recordings under a source whose paths end in one of a benchmark's ids."""

    def __init__(self, request: Request, id_pattern: str, example: str) -> None:
        self._request = request
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in find_recordings(request.root, [request.root / AUTHORS_FOLDER, request.masks]):
            name = without_video_suffix(path.as_posix())
            if match := re.search(rf"(?:^|/)({id_pattern})$", name):
                self._paths[match[1]].append(path)
        if not self._paths:
            raise UserError(
                f"Found no {request.dataset} clips, such as {example}, under {request.root}. "
                "docs/datasets.md shows the layout."
            )

    def labelled(self, label: Callable[[str], str]) -> dict[str, Entry]:
        return {id_: Entry(label(id_), Span()) for id_ in natsorted(self._paths)}

    def clips(
        self, entries: Mapping[str, Entry], group: Callable[[str], str]
    ) -> tuple[list[Clip], list[Problem]]:
        clips, problems = [], []
        for id_, entry in entries.items():
            names = [id_, id_.removesuffix("_f") + "_s"] if self._request.second_view else [id_]
            try:
                views = [Footage(self._only(name), name, entry.span) for name in names]
            except LookupError as error:
                problems.append(Problem(id_, str(error)))
            else:
                origin = self._relative(views[0].path)
                clips.append(Clip(id_, entry.label, group(id_), origin, *views))
        return clips, problems

    def _only(self, name: str) -> Path:
        found = self._paths.get(name, [])
        # Beside a video, the authors' frames are what their masks were made from.
        found = [path for path in found if path.is_dir()] or found
        if not found:
            raise LookupError(f"There is no video or folder of frames named {name}.")
        if len(found) > 1:
            raise LookupError(f"It could be {' or '.join(map(self._relative, found))}. Keep one.")
        return found[0]

    def _relative(self, path: Path) -> str:
        return path.relative_to(self._request.root).as_posix()
