"""Clips laid out as `<class>/<clip>` or `<class>/<subject>/<clip>`, with or without a split."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from data_prep.clips import Clip, Footage, Problem, Request, Source, whole_recordings
from data_prep.sources.folder_names import read_subjects
from data_prep.sources.spelling import bare_label, side_named, tidy, unify_spelling
from data_prep.sources.video_files import find_recordings, recording_names, subfolders
from data_prep.splits import folds
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.usage import bare_flag

LAYOUT = (
    "Put each clip at <class>/<clip>, or each at <class>/<subject>/<clip>. Folders named train, "
    "val and test can go above or below the classes."
)


def read_class_folders(request: Request) -> Source:
    root = request.root
    if request.background or request.second_view or request.columns:
        raise UserError(
            f"{bare_flag('--second-view')} and {bare_flag('--columns')} need a CSV, and "
            f"{bare_flag('--background')} a CSV or annotation files. See docs/your-data.md."
        )
    masks = [request.masks.resolve()] if request.masks else []
    paths = [path.relative_to(root).as_posix() for path in find_recordings(root, masks)]
    folders = {path: [tidy(folder) for folder in path.split("/")[:-1]] for path in paths}
    level = _split_level(list(folders.values()))
    class_folders = _class_folders(root, masks, under_split=level == 0)
    count = len({bare_label(folder.name) for folder in class_folders})
    if count < (2 if request.for_training else 1):
        raise UserError(
            f"{root} has {count} class folder(s), and training needs two or more. {LAYOUT} "
            "To use a CSV, name the file itself."
        )

    sides = {}
    if level is not None:
        for path, above in folders.items():
            if side := len(above) > level and side_named(above[level]):
                sides[path] = side
                del above[level]
    depths = [len(above) for above in folders.values()]
    by_subject = depths.count(2) > depths.count(1)
    used = {bare_label(above[0]) for above in folders.values() if above}
    problems = [
        Problem(folder.relative_to(root).as_posix(), "This class folder holds no clips.")
        for folder in class_folders
        if bare_label(folder.name) not in used
    ]
    names = recording_names(paths)
    recordings = whole_recordings(names.values())
    clips = []
    for path, name in names.items():
        above = folders[path]
        if len(above) == (2 if by_subject else 1) and (level is None or path in sides):
            clips.append(Clip(name, above[0], recordings[name], path, Footage(root / path, name)))
        else:
            problems.append(Problem(path, f"It is out of place. {LAYOUT}"))

    subjects = read_subjects({clip.id: folders[clip.origin][1:] for clip in clips}, labels=())
    if has_groups := len(set(subjects.groups.values())) > 1:
        clips = [replace(clip, group=subjects.groups.get(clip.id, clip.group)) for clip in clips]
        say(subjects.describe(request.verbose))

    plan = folds.cross_validation(request.folds, request.seed)
    if len(set(sides.values())) > 1:
        if request.folds:
            raise UserError(
                f"The folders in {root} are a split already. Drop {bare_flag('--folds')}."
            )
        plan = folds.sided({names[path]: side for path, side in sides.items()})
    clips = unify_spelling(clips, has_groups, request.verbose)
    return Source(clips, plan, problems, subjects_known=subjects.known)


def _split_level(folders: Sequence[Sequence[str]]) -> int | None:
    """The depth at which folders name the sides of a split, given those above each clip.

    One class may be `train`, and one person `Val`, so it takes two sides, or one for every clip.
    """
    for level in range(3):
        sides = [side_named(above[level]) for above in folders if len(above) > max(level, 1)]
        named = set(sides) - {None}
        if (len(named) > 1 and "train" in named) or (named and None not in sides):
            return level
    return None


def _class_folders(root: Path, masks: Collection[Path], under_split: bool) -> list[Path]:
    found = subfolders(root, masks)
    if under_split:
        sides = [folder for folder in found if side_named(folder.name)]
        found = [folder for side in sides for folder in subfolders(side, masks)]
    elif len(found) > 1 and all(side_named(folder.name) for folder in found):
        raise UserError(f"The folders in {root} are a split, with no classes in them. {LAYOUT}")
    return found
