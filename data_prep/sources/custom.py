"""A user's own data: a folder for each class, a list, or annotation files."""

from dataclasses import replace

from data_prep.clips import Request, Source
from data_prep.sources.annotations import check_without_annotations, read_annotations
from data_prep.sources.annotations.formats import timelines_beside
from data_prep.sources.class_folders import read_class_folders
from data_prep.sources.recordings import background_class
from data_prep.sources.tables.rows import read_rows
from drm_tf.errors import UserError
from drm_tf.progress import warn
from drm_tf.wording import some


def read_custom(request: Request) -> Source:
    """Labelled `clips`, or with background whole `recordings`. Nothing is decoded or written."""
    source = read_annotations(request)
    if source is None:
        check_without_annotations(request)
        source = read_class_folders(request) if request.root.is_dir() else read_rows(request)
        if source.recordings and (beside := [p.name for p in timelines_beside(request.root)]):
            warn(
                f"A list is read without the timeline(s) beside it: {some(beside)}. Corrections "
                "count only with annotation files."
            )
    if not (source.clips or source.recordings or source.problems):
        raise UserError(
            f"Found no clips or spans in {request.root}. docs/your-data.md shows the layouts."
        )
    if not source.clips:
        return source
    labels = (clip.label for clip in source.clips)
    return replace(source, background=background_class(labels, request, whole=False))
