import shutil

import pytest

from tests.stand_ins import clip_frames, write_video


@pytest.fixture
def put(tmp_path):
    def put(name, contents):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return put


@pytest.fixture
def film(tmp_path):
    """Writes videos of five seconds."""
    first = write_video(tmp_path / ".film.mp4", clip_frames(0, 50))

    def film(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(first, tmp_path / name)

    return film
