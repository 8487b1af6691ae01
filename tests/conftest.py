import os
from pathlib import Path

import pytest
from hypothesis import settings

from drm_tf import places, usage
from drm_tf.cli.entry import ENVIRONMENT
from drm_tf.progress import printed

os.environ.update(ENVIRONMENT)
# Otherwise `make test FLAGS=-q` would hand its flags to the `make` that some tests call.
for name in ("MAKEFLAGS", "FLAGS", "DRM_TARGET"):
    os.environ.pop(name, None)
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def as_under_a_command(tmp_path_factory):
    """Messages are printed and name flags, and no store of features is left in the checkout."""
    with usage.as_command(), printed(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(places, "FEATURES", tmp_path_factory.mktemp("features"))
        yield


@pytest.fixture(scope="session")
def real_data():
    if "DRM_REAL_DATA" not in os.environ:
        pytest.skip("needs real videos and lists: set DRM_REAL_DATA (see docs/architecture.md)")
    return Path(os.environ["DRM_REAL_DATA"])


@pytest.fixture(scope="session")
def records(tmp_path_factory):
    """36 generated clips of four subjects, with both views."""
    from data_prep.cli import main
    from drm_tf.data.records import Records

    folder = tmp_path_factory.mktemp("synthetic") / "records"
    size = ["--subjects", "4", "--takes", "1"]
    main(["build", "--dataset", "synthetic", "--second-view", *size, "--out", str(folder)])
    return Records(folder)


@pytest.fixture(scope="session")
def driver():
    from tests.browser import chromium

    with chromium() as driver:
        yield driver


@pytest.fixture
def page(driver):
    from tests.browser import Page

    yield Page(driver)
    driver.get("about:blank")
    # A source that is missing is only passed over.
    assert [each for each in driver.get_log("browser") if each["source"] != "network"] == []


@pytest.fixture
def space(records, tmp_path):
    from tests.tiny import workspace

    return workspace(records, tmp_path / "run")


@pytest.fixture(scope="session")
def tiny_run(records, tmp_path_factory):
    """Fold 1 of the generated clips, through all four stages. Copy it before changing it."""
    from drm_tf.runs.run import Run
    from drm_tf.training.train import train
    from tests.tiny import tiny_recipe, workspace

    folder = tmp_path_factory.mktemp("tiny") / "run"
    train(workspace(records, folder), tiny_recipe(), fold="1")
    return Run(folder)


@pytest.fixture(scope="session")
def modern_run(records, tmp_path_factory):
    """Fold 1 and the final model of the generated clips."""
    import drm_tf
    from tests.tiny import TINY_MODERN

    folder = tmp_path_factory.mktemp("modern") / "run"
    for fold in (1, "final"):
        run = drm_tf.train(
            records.folder, folder, preset="modern", gin_param=TINY_MODERN, fold=fold
        )
    return run


@pytest.fixture(scope="session")
def modern_recognizer(modern_run, tmp_path_factory):
    """Fold 1's export."""
    import drm_tf

    return drm_tf.Recognizer(drm_tf.export(modern_run, tmp_path_factory.mktemp("exports"), fold=1))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests run in two processes. Those that share a run, a browser or a file go together."""
    for item in items:
        shared = [
            name for name in ("tiny_run", "modern_run", "driver") if name in item.fixturenames
        ]
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else item.path.name))
