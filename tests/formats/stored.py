"""Commands among the records, runs and exports that an earlier release stored."""

import json
import tarfile
from pathlib import Path

import pytest

from drm_tf.cli.main import main


def among(archive, folder, monkeypatch, capsys):
    """A function that runs a command beside the archive's contents, and gives what it printed."""
    with tarfile.open(archive) as contents:
        contents.extractall(folder, filter="data")
    monkeypatch.chdir(folder)

    def drm(line):
        main(line.split())
        return capsys.readouterr()

    return drm


def stored(name):
    return json.loads(Path(name).read_text())


def assert_holds(found, expected, tolerance=1e-4):
    """Later versions may say more, but not otherwise."""
    if isinstance(expected, dict):
        for name in expected:
            assert_holds(found[name], expected[name], tolerance)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair, tolerance)
    else:
        assert found == pytest.approx(expected, abs=tolerance)
