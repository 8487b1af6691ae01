"""How a timeline's files point to its video."""

from pathlib import Path

from drm_tf import files


def relative_link(video: Path, folder: Path) -> str:
    """From the folder to the video. It starts with a dot, so no program takes it for a flag."""
    way = files.relative(video.parent.resolve() / video.name, folder.resolve())
    return way if way.startswith("../") or Path(way).is_absolute() else f"./{way}"


def as_url(link: str) -> str:
    """Windows has no relative way to another drive, and a whole path there needs its scheme."""
    if link.startswith("."):
        return link
    return f"file:{link}" if link.startswith("//") else f"file:///{link.removeprefix('/')}"


def spells_whole_path(video: Path, folder: Path) -> bool:
    """Whether the link climbs to the root, and so names every folder above the video."""
    return video.parent.resolve().parts[:2] != folder.resolve().parts[:2]
