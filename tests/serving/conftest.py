import argparse
import shutil
from pathlib import Path

import pytest

from drm_tf.cli import entry, overlay, predict, watch
from drm_tf.serving.recognizer import Recognizer
from tests.serving.stand_in import OF_RECORDINGS, put_card, write_colors, write_export


@pytest.fixture(scope="session")
def color_export(tmp_path_factory):
    return write_export(tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="session")
def recognizer(color_export):
    return Recognizer(color_export)


@pytest.fixture(scope="session", params=["clips", "recordings"])
def either_recognizer(request, color_export, tmp_path_factory):
    version = shutil.copytree(color_export / "1", tmp_path_factory.mktemp("export") / "1")
    put_card(version, **(OF_RECORDINGS if request.param == "recordings" else {}))
    return Recognizer(version)


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """Red from 4 to 8 s and blue from 12 to 15 s, in 18 s."""
    path = tmp_path_factory.mktemp("videos") / "recording.mp4"
    return write_colors(path, ("idle", 4), ("red", 4), ("idle", 4), ("blue", 3), ("idle", 3))


@pytest.fixture
def drm(color_export, tmp_path, monkeypatch):
    """Runs a command in a folder with a model, a red `a/clip.mp4` and a blue `b/clip.mp4`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(color_export, "model")
    write_colors(Path("a/clip.mp4"), ("red", 2))
    write_colors(Path("b/clip.mp4"), ("blue", 2))
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers()
    for each in (predict, watch, overlay):
        each.add_command(commands)
    return lambda line: entry.run(parser, [*line.split(), "--model", "model"])
