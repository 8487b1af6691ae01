import argparse
import errno
import re
import subprocess
import sys

import pytest

from drm_tf.cli import entry
from drm_tf.cli.main import main
from tests.tiny import ROOT


def test_help_does_not_import_tensorflow():
    program = (
        "import sys; sys.modules['tensorflow'] = None; from drm_tf.cli.main import main; main()"
    )
    assert "evaluate" in subprocess.check_output([sys.executable, "-c", program, "-h"], text=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--preset", "tpu"], "no preset 'tpu'"),
        (["--gin_param", "head.unit=3"], "unit"),
        (["--gin_file", "absent.gin"], "absent.gin"),
        ([], "no records in nowhere.*drm-prep build"),
    ],
)
def test_a_mistake_exits_with_its_cause(flags, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        main(["train", "--records", "nowhere", "--run", str(tmp_path / "run"), *flags])
    assert not (tmp_path / "run").exists()


def test_a_full_disk_is_explained():
    def fill(flags):
        raise OSError(errno.ENOSPC, "No space left on device")

    parser = argparse.ArgumentParser()
    parser.set_defaults(command=fill)
    with pytest.raises(SystemExit, match="disk is full"):
        entry.run(parser, [])


def test_the_docs_example_of_the_cell_in_another_model_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs/export.md").read_text(encoding="utf-8")
    example = next(
        code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "Cell" in code
    )
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    before, after = (names[model](names["sequences"]).numpy() for model in ("model", "reloaded"))
    assert before.std() > 0 and (before == after).all()
