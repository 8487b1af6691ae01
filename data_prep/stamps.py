"""Telling whether an input has changed since an interrupted run, without reading it."""

from pathlib import Path

from drm_tf import files


def stamp(path: Path) -> str:
    """Changes when a file, or any file under a folder, is added, removed or written to."""
    found = [
        (str(file.absolute()), (status := file.stat()).st_size, status.st_ctime_ns)
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file.is_file()
    ]
    return files.fingerprint(found)
