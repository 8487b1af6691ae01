"""Many recordings into the store: on this machine's cores, and on a cluster on this machine."""

import os
import signal
import socket
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from drm_tf import progress
from drm_tf.config import load_settings
from drm_tf.errors import UserError
from drm_tf.features import filling
from drm_tf.features.extractor import Extractor
from drm_tf.features.filling import Filling, fill_store
from drm_tf.features.graphs import converted
from drm_tf.features.store import Store
from drm_tf.progress import VideosBar
from tests.stand_ins import take, write_video
from tests.tiny import TINY_MODERN


@pytest.fixture(scope="module")
def extractor():
    return Extractor(converted(load_settings("modern", bindings=TINY_MODERN)), as_records=False)


def fill(work, videos, scheduler=None):
    with VideosBar("Analysing", dict.fromkeys(videos, 4)) as bar:
        return {
            video: str(error or "") for video, error in fill_store(work, videos, bar, scheduler)
        }


def entries(store):
    return {path.name: dict(np.load(path)) for path in store.glob("extractor-*/*.npz")}


def test_a_cluster_gives_the_same_features_though_a_worker_is_killed(
    extractor, tmp_path, monkeypatch
):
    def step_after_one_death(mark, video):
        if video.path.name == "1.mp4" and not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return 0.2

    monkeypatch.chdir(tmp_path)
    videos = [Path("bad.mp4"), *(write_video(Path(f"{n}.mp4"), take(n)) for n in range(3))]
    videos[0].write_text("not a video")
    here = fill(Filling(Store(Path("here")), extractor, 0.2), videos)
    assert [error[:25] for error in here.values()] == ["bad.mp4: It can't be read", "", "", ""]
    there = Filling(
        Store(Path("there")), extractor, partial(step_after_one_death, tmp_path / "died")
    )
    loopback = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **loopback) as cluster:
        assert fill(there, videos, cluster.scheduler_address) == here
    assert int(Path("died").read_text()) != os.getpid() and len(entries(Path("here"))) == 3
    np.testing.assert_equal(entries(Path("there")), entries(Path("here")))


def test_a_scheduler_that_does_not_answer_is_named_as_the_cause(extractor, tmp_path, monkeypatch):
    monkeypatch.setattr(filling, "CONNECT_SECONDS", 0.1)
    with socket.socket() as deaf, pytest.raises(UserError, match="No Dask scheduler answers"):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        fill(Filling(Store(tmp_path), extractor, 0.2), [tmp_path / "a.mp4"], address)


def test_one_bar_stands_for_all_videos_and_their_own_bars():
    short, long = Path("short"), Path("long")
    with VideosBar("Labelling", {short: 10, long: 30}) as whole:
        whole.advance(short, 25)
        whole.finish(short)
        with whole.of_bars(long), progress.progress_bar("Analysing", 100, "frame") as own:
            own.update(50)
            assert own.disable
        assert "Labelling, 1 of 2 done:  62%" in str(whole._bar)
