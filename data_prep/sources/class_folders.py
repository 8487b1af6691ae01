"""Clips laid out as `<class>/<clip>` or `<class>/<subject>/<clip>`."""

from data_prep import folds
from data_prep.clips import Clip, Footage, Problem, Request, Source
from data_prep.sources.cells import SIDES
from data_prep.sources.search import find_recordings, recording_names, subfolders
from data_prep.sources.spelling import consistently_spelt, tidy
from drm_tf.errors import UserError

LAYOUT = "Put each clip at <class>/<clip>, or each at <class>/<subject>/<clip>."


def read_class_folders(request: Request) -> Source:
    root = request.root
    if request.background or request.second_view:
        raise UserError("--background and --second-view need a CSV. See docs/your-data.md.")
    masks = [request.masks.resolve()] if request.masks else []
    classes = [folder.name for folder in subfolders(root, masks)]
    if len(classes) < 2:
        raise UserError(
            f"{root} has {len(classes)} class folder(s), and needs two or more. {LAYOUT} "
            "To use a CSV, name the file itself."
        )
    if all(name.casefold() in SIDES for name in classes):
        raise UserError(
            f"The folders in {root} look like a split, not like classes. {LAYOUT} "
            "To keep that split, list the clips in a CSV with a `split` column."
        )

    paths = [path.relative_to(root).as_posix() for path in find_recordings(root, masks)]
    names = recording_names(paths)
    depths = [path.count("/") for path in paths]
    by_subject = depths.count(2) > depths.count(1)
    used = {path.split("/")[0] for path in paths}
    problems = [
        Problem(name, "This class folder holds no clips.") for name in classes if name not in used
    ]
    clips = []
    for path, name in names.items():
        folders = [tidy(folder) for folder in path.split("/")[:-1]]
        if len(folders) == (2 if by_subject else 1):
            group = folders[1] if by_subject else name
            clips.append(Clip(name, folders[0], group, path, Footage(root / path, name)))
        else:
            problems.append(Problem(path, f"It is out of place. {LAYOUT}"))
    clips, misspelt = consistently_spelt(clips, by_subject)
    plan = folds.cross_validation(request.folds, request.seed)
    return Source(clips, plan, problems + misspelt, subjects_known=by_subject)
