"""`make test-wheel`: the whole job from a wheel, in a fresh environment outside the checkout."""

import json
import re
import shutil
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.tiny import ROOT, TINY_GIN, TINY_MODERN


def test_the_wheel_does_the_whole_job(tmp_path, monkeypatch):
    # The install compiles nothing, so each command would otherwise compile TensorFlow again.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    # The wheel is built from the source archive, so this checks both.
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    run(sys.executable, "-m", "venv", "env")
    wheel = next(tmp_path.glob("dist/*.whl"))
    run("env/bin/pip", "install", "--quiet", "--no-compile", "-c", ROOT / "constraints.txt", wheel)
    assert str(tmp_path) in run("env/bin/python", "-c", "import drm_tf; print(drm_tf.__file__)")

    size = ["--subjects=4", "--takes=1"]
    run(
        "env/bin/drm-prep", "build", "--dataset=synthetic", "--source=clips", "--out=records", *size
    )
    training = ["--records=records", "--run=run", f"--gin_file={TINY_GIN}", "--device=cpu"]
    run("env/bin/drm", "train", *training, "--fold=1")
    assert "| Both | 64.2 |" in run("env/bin/drm", "tables", *training, "--fold=1", "--rows=full")
    assert json.loads(run("env/bin/drm", "evaluate", "--run=run", "--json"))["folds_finished"] == 1

    run("env/bin/drm", "train", *training, "--fold=final")
    assert "fold final" in run("env/bin/drm", "export", "--run=run", "--out=model")
    video = "clips/nod/s01_1.mp4"
    (answer,) = json.loads(run("env/bin/drm", "predict", "--model=model", "--json", video))
    assert sum(answer["probabilities"].values()) == pytest.approx(1, abs=1e-4)
    run("env/bin/drm", "predict", "--model=model", "--timeline", video)
    assert next(tmp_path.glob("timelines/*.vtt")).read_text().startswith("WEBVTT")
    run("env/bin/drm", "overlay", "--model=model", "--out=overlay.gif", video)
    assert (tmp_path / "overlay.gif").read_bytes().startswith(b"GIF89a")

    modern = ["--preset=modern", *(f"--gin_param={each}" for each in TINY_MODERN)]
    run("env/bin/drm", "train", "--records=records", "--run=modern", *modern, "--fold=1")
    compared = json.loads(run("env/bin/drm", "compare", "run", "modern", "--json"))
    assert compared["settings"]["head.kind"] == ["interactive", "ridge"]
    run("env/bin/drm", "export", "--run=modern", "--out=model")
    scores = json.loads(run("env/bin/drm", "evaluate", "--model=model", "--source=clips", "--json"))
    assert scores["accuracy"] == compared["runs"][1]["accuracy"] > 0.5

    teaching = ["env/bin/drm", "teach", "clips/nod", "--classes=nod", *modern[1:]]
    with subprocess.Popen(teaching, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, direct = server.stdout.readline().strip(), build_opener(ProxyHandler({}))
            assert "class Ribbons" in direct.open(address).read().decode()
            piece = direct.open(f"{address}piece?video=s01_1.mp4&start=0&seconds=1").read()
            assert piece[4:8] == b"ftyp"
        finally:
            server.kill()

    # The light install, as docs/export.md gives it.
    [packages] = re.findall(
        r"^pip install (ai-edge.*)", (ROOT / "docs/export.md").read_text(), re.M
    )
    run(sys.executable, "-m", "venv", "light")
    install = [
        "light/bin/pip",
        "install",
        "--quiet",
        "--no-compile",
        "-c",
        ROOT / "constraints.txt",
    ]
    run(*install, "--no-deps", wheel)
    run(*install, *packages.split())
    assert not re.search("tensorflow|keras", run("light/bin/pip", "list"))
    shutil.copytree(tmp_path / "model/2/assets.extra", tmp_path / "board/assets.extra")
    full, light = (
        json.loads(run(f"{env}/bin/drm", "predict", f"--model={model}", "--json", video))
        for env, model in (("env", "model"), ("light", "board"))
    )
    assert light == full
    for command in (["predict", "--timeline"], ["watch"]):
        spans = run(
            "light/bin/drm", *command, "--model=board", "--threshold=0", "--label-unfamiliar", video
        )
        assert f" {light[0]['label']} (" in spans
    run("light/bin/drm", "overlay", "--model=board", "--out=light.gif", video)
