import shutil

import pytest

import drm_tf
from drm_tf import files
from drm_tf.cli.main import main
from tests.tiny import TINY_GIN, TINY_MODERN


def test_the_papers_job_is_counted_and_leaves_nothing(records, tiny_run, tmp_path):
    asked = {"gin_file": TINY_GIN, "fold": 1, "dry_run": True}
    found = drm_tf.train(records.folder, tmp_path / "run", **asked)
    assert not list(tmp_path.iterdir())
    stages = [f"{name} stage" for name in ("attention", "motion", "interaction", "finetune")]
    assert all(found.seconds[part] > 0 for part in (*stages, "caching maps", "caching features"))
    assert found.disk_bytes == pytest.approx(files.size(tiny_run.folder), rel=0.15)


def test_finished_work_is_not_counted(records, tiny_run, tmp_path, capsys):
    run = shutil.copytree(tiny_run.folder, tmp_path / "run")
    before = files.stamp(run)
    main(["train", f"--records={records.folder}", f"--run={run}", "--fold=1", "--dry-run"])
    assert capsys.readouterr().out == "Nothing is left to train.\n"
    assert files.stamp(run) == before


def test_the_modern_job_is_counted_and_leaves_nothing(records, tmp_path):
    asked = {"preset": "modern", "gin_param": TINY_MODERN, "fold": 1, "cache": tmp_path / "store"}
    found = drm_tf.train(records.folder, tmp_path / "run", **asked, dry_run=True)
    assert not list(tmp_path.iterdir())
    assert list(found.seconds) == ["analysing", "fitting"] and found.hours > 0
    drm_tf.train(records.folder, tmp_path / "run", **asked)
    assert found.disk_bytes == pytest.approx(files.size(tmp_path), rel=0.3)
