"""How a timeline's files point to its video."""

import os
from pathlib import Path


def relative_link(video: Path, folder: Path) -> str:
    """From the folder to the video. It starts with a dot, so no program takes it for a flag."""
    path = video.parent.resolve() / video.name
    if path.anchor != folder.resolve().anchor:  # Windows has no way from one drive to another.
        return path.as_posix()
    relative = Path(os.path.relpath(path, folder.resolve())).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"


def spells_whole_path(video: Path, folder: Path) -> bool:
    """Whether the link climbs to the root, and so names every folder above the video."""
    return video.parent.resolve().parts[:2] != folder.resolve().parts[:2]
