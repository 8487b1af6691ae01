import pytest

from drm_tf.serving.recognizer import Recognizer
from tests.serving.stand_in import write_colors, write_export


@pytest.fixture(scope="session")
def color_export(tmp_path_factory):
    return write_export(tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="session")
def recognizer(color_export):
    return Recognizer(color_export)


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """Red from 4 to 8 s and blue from 12 to 15 s, in 18 s."""
    path = tmp_path_factory.mktemp("videos") / "recording.mp4"
    return write_colors(path, ("idle", 4), ("red", 4), ("idle", 4), ("blue", 3), ("idle", 3))
