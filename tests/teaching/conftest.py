import shutil

import pytest

from drm_tf import Study
from tests.stand_ins import write_pans
from tests.tiny import TINY_MODERN


@pytest.fixture(scope="package")
def filmed(tmp_path_factory):
    labels = write_pans(tmp_path_factory.mktemp("pans"))
    labels.unlink()
    return labels.parent


@pytest.fixture
def folder(filmed, tmp_path):
    """Four recordings in which the camera pans, and no labels."""
    return shutil.copytree(filmed, tmp_path / "study")


@pytest.fixture
def open_study(folder, tmp_path):
    opened = []

    def open_study(classes=("left", "right"), folder=folder, **options):
        opened.append(
            Study(folder, classes, run=tmp_path / "run", gin_param=TINY_MODERN, **options)
        )
        return opened[-1]

    yield open_study
    for study in opened:
        study.analysis.stop()
