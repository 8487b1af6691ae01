"""The generated data set, which comes with true masks and true camera motion."""

from data_prep import synthetic
from data_prep.clips import Clip, Footage, Request, Source
from data_prep.splits import folds
from drm_tf import files

FOLDS = 4


def read_synthetic(request: Request) -> Source:
    """Generates the videos that aren't there yet, and lists them."""
    with files.own_folder(request.root, "videos"):
        generated = synthetic.generate(
            request.root,
            request.subjects or synthetic.DEFAULT_SUBJECTS,
            request.takes or synthetic.DEFAULT_TAKES,
            request.seed,
            request.second_view,
        )
    clips = [
        Clip(
            id=clip.id,
            label=clip.label,
            group=clip.subject,
            origin=clip.video.relative_to(request.root).as_posix(),
            view=Footage(clip.video, clip.id, truth=clip.truth),
            second_view=Footage(clip.second_video, f"{clip.id}_second")
            if clip.second_video
            else None,
        )
        for clip in generated
    ]
    return Source(
        clips,
        folds.cross_validation(request.folds, request.seed, FOLDS),
        classes=tuple(synthetic.CLASSES),
        subjects_known=True,
        background=synthetic.BACKGROUND,
        relation_classes=tuple(synthetic.RELATION_CLASSES),
        notes=("These clips are generated, so the score says nothing about real video.",),
    )
