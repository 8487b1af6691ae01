"""A user's own clips: a folder for each class, or a list."""

from dataclasses import replace

from data_prep.clips import Request, Source
from data_prep.sources.class_folders import read_class_folders
from data_prep.sources.rows import read_rows
from data_prep.sources.whole import background_class
from drm_tf.errors import UserError


def read_custom(request: Request) -> Source:
    source = read_class_folders(request) if request.root.is_dir() else read_rows(request)
    if not (source.clips or source.recordings or source.problems):
        raise UserError(f"Found no clips in {request.root}. docs/your-data.md shows the layouts.")
    if not source.clips:
        return source
    labels = (clip.label for clip in source.clips)
    return replace(source, background=background_class(labels, request, whole=False))
