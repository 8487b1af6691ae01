"""A generated data set: first-person videos with true masks and true camera motion."""

from data_prep.synthetic.actions import BACKGROUND, CLASSES, RELATION_CLASSES
from data_prep.synthetic.clips import DEFAULT_SUBJECTS, DEFAULT_TAKES, GeneratedClip, generate
from data_prep.synthetic.recordings import write_pair_recordings, write_recording, write_recordings

__all__ = [
    "BACKGROUND",
    "CLASSES",
    "DEFAULT_SUBJECTS",
    "DEFAULT_TAKES",
    "RELATION_CLASSES",
    "GeneratedClip",
    "generate",
    "write_pair_recordings",
    "write_recording",
    "write_recordings",
]
