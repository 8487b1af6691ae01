import os
from pathlib import Path

import pytest
from hypothesis import settings

from drm_tf.cli.entry import ENVIRONMENT

os.environ.update(ENVIRONMENT)
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if "DRM_REAL_DATA" not in os.environ:
        pytest.skip("needs real videos and lists: set DRM_REAL_DATA (see docs/architecture.md)")
    return Path(os.environ["DRM_REAL_DATA"])
