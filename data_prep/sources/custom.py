"""A user's own clips: a folder for each class, or a list."""

from dataclasses import replace

from data_prep.clips import Request, Source
from data_prep.sources.class_folders import read_class_folders
from data_prep.sources.rows import BACKGROUND, read_rows
from data_prep.sources.spelling import bare_label
from drm_tf.errors import UserError


def read_custom(request: Request) -> Source:
    source = read_class_folders(request) if request.root.is_dir() else read_rows(request)
    if not source.clips and not source.problems:
        raise UserError(f"Found no clips in {request.root}. docs/your-data.md shows the layouts.")
    named = (clip.label for clip in source.clips if bare_label(clip.label) == BACKGROUND)
    return replace(source, background=next(named, None))
