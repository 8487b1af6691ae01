"""The Makefile, with commands that only print what they are given."""

import os
import re
import subprocess
import sys

import pytest

from drm_tf import usage
from drm_tf.cli.main import main
from tests.tiny import ROOT


@pytest.fixture
def make(tmp_path):
    for name in ("drm", "drm-prep"):
        (tmp_path / name).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
        (tmp_path / name).chmod(0o755)
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (tmp_path / "python").chmod(0o755)

    def make(*words, **environment):
        command, env = ["make", "-s", f"BIN={tmp_path}", *words], os.environ | environment
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    return make


def test_users_text_reaches_the_command_as_it_is(make, tmp_path):
    video = f'-it\'s a "clip" $(shell touch {tmp_path}/ran) `id`; #1.mp4'
    expected = ["predict", "--dataset=my set", "--", video]
    assert make("predict", "DATASET=my set", f"VIDEO={video}").stdout.splitlines() == expected
    assert make("predict", DATASET="my set", VIDEO=video).stdout.splitlines() == expected
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("line", "received"),
    [
        ("tfrecords DATASET=a SEED=3", "build --dataset=a --seed=3"),
        ("export RUN=r OUT=~/e", "export --run=r --out=/home/e"),
        (
            "predict EXPORT=e VIDEO=v OUT=o FLAGS=--timeline",
            "predict --model=e --out=o --timeline -- v",
        ),
        ("evaluate DATASET=a SOURCE=s", "evaluate --dataset=a --source=s"),
        ("agree SECOND=b FIRST=a", "agree -- a b"),
        ("summarize SOURCE=s TIMELINES=t OUT=o", "summarize --out=o -- t s"),
        ("train RUN=r FOLD= CUDA_VISIBLE_DEVICES=1", "train --run=r"),
        (
            "tfrecords train evaluate DATASET=a SOURCE=s SEED=1",
            "build --dataset=a --source=s train --dataset=a --seed=1 evaluate --dataset=a",
        ),
    ],
)
def test_variables_become_flags(make, line, received):
    assert make(*line.split(), HOME="/home").stdout.split() == received.split()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train DATASET=a SEEDS=0,1", "doesn't read SEEDS=. Did you mean SEED="),
        ("tables DATASET=a FROM=b", "FROM= is for train"),
        ("tfrecords train DATSET=a", "Did you mean DATASET="),
        ("demo PRESET=modern", "It reads DEVICE"),
        ("demo FLAGS=--seed=1", "doesn't read FLAGS="),
        ("export RUN=r OUT=a EXPORT=b", "EXPORT= and OUT= say the same"),
        ("train RUN=r FOLD=1 FLAGS=--fold=2", "FOLD= and --fold say the same"),
    ],
)
def test_a_variable_that_would_be_dropped_is_refused_before_any_work(make, line, message):
    done = make(*line.split())
    assert done.returncode and message in done.stderr and not done.stdout


@pytest.mark.parametrize("address", ["rtsp://me:secret@127.0.0.1/a", "rtsp://127.0.0.1/secret?a=b"])
def test_an_address_without_its_variable_is_not_repeated(make, address):
    done = make("watch", address)
    assert done.returncode and "secret" not in done.stdout + done.stderr


def test_a_variable_in_the_environment_may_be_for_another_command(make):
    done = make("evaluate", DATASET="a", SOURCE="clips")
    assert done.stdout.split() == ["evaluate", "--dataset=a"]
    assert "doesn't read SOURCE from the environment" in done.stderr


def test_the_help_offers_only_variables_that_are_read():
    for target, text in re.findall(r"(?m)^([a-z-]+):.*## (.*)", (ROOT / "Makefile").read_text()):
        offered = set(re.findall(r"([A-Z_]+)=", text)) - {"FLAGS"}
        assert offered <= usage.VARIABLES.get(target, {}).keys()


@pytest.mark.parametrize(
    ("environment", "line", "message"),
    [
        ({}, "train --dataset absent", "data/records/absent.*`drm-prep build`"),
        ({"DRM_TARGET": "train"}, "train --dataset absent", "`make tfrecords`"),
        ({}, "export", "--dataset pev, or a folder, as in --run runs/pev"),
        ({"DRM_TARGET": "export"}, "export", "DATASET=pev, or a folder, as in RUN=runs/pev"),
        ({"DRM_TARGET": "predict"}, "predict --out o v", "OUT= applies.*Add FLAGS=--timeline"),
        ({"DRM_TARGET": "predict", "FLAGS": "--out o"}, "predict --out o v", "--out applies"),
        ({"DRM_TARGET": "train"}, "train --seed x", "SEED=: invalid int"),
        ({"DRM_TARGET": "overlay"}, "overlay", "`make overlay` needs VIDEO="),
    ],
)
def test_messages_name_what_was_typed(environment, line, message, monkeypatch, capsys):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit) as stopped:
        main(line.split())
    assert re.search(message, f"{stopped.value}{capsys.readouterr().err}")
