"""Whom the server answers, and the pieces of video that it serves."""

import io

import av
import numpy as np
import pytest

from drm_tf.teaching.playback import piece_of
from drm_tf.teaching.server import Teacher
from tests.stand_ins import clip_frames, write_frames, write_video

HERE = "http://127.0.0.1:8000"


@pytest.fixture
def teacher(open_study):
    return Teacher(open_study())


def test_only_its_own_page_with_its_token_is_answered(teacher, folder):
    client, token = teacher.app.test_client(), teacher.token
    body = {"tier": "", "names": ["added"]}

    def status(path, method="GET", host=HERE, **headers):
        return client.open(path, host, method=method, json=body, headers=headers).status_code

    assert status(f"/{token}/") == status(f"/{token}/state", host="http://localhost:9") == 200
    assert {status(path) for path in ("/", "/state", "/é/state", f"/{token[:-1]}/")} == {403}
    assert status(f"/{token}/state", host="http://study.example") == 400
    assert status(f"/{token}/state", Origin="http://127.0.0.1:8001") == 403
    assert (
        status(f"/{token}/name", "POST") == status(f"/{token}/name", "POST", Origin="null") == 403
    )
    assert teacher.study.classes == {"interaction": ["left", "right"]}
    assert status(f"/{token}/name", "POST", Origin=HERE) == 200
    assert teacher.study.classes == {"interaction": ["left", "right", "added"]}

    [ticket] = teacher.tickets
    assert client.get(f"/{ticket}/", HERE).location == f"/{token}/"
    assert status(f"/{ticket}/") == 403

    outside = write_video(folder.parent / "outside.mp4", clip_frames(0))
    for name in (outside, "../outside.mp4", "drm-answers.jsonl"):
        assert status(f"/{token}/piece?video={name}&start=0&seconds=1") == 400
    assert status(f"/{token}/piece?video=0.mp4&start=0&seconds=1") == 200
    assert status(f"/{token}/piece?video=0.mp4&start=nan&seconds=1") == 400


def test_it_listens_on_loopback_alone(teacher):
    server = teacher.listen(0)
    teacher.stop()
    server.server_close()
    assert server.server_address[0] == "127.0.0.1"


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.avi", {"codec": "mpeg4", "g": 12, "bf": 2, "qmax": 2}),
        ("a.mp4", {"codec": "libx265", "x265-params": "keyint=12:log-level=none:qp=5"}),
        ("a.mkv", {"codec": "libx264", "g": 12, "qp": 5}),
        ("a.ts", {"codec": "mpeg2video", "g": 12, "qmax": 2}),
        ("a.h264", {"codec": "libx264", "g": 12, "qp": 5}),
        ("frames", {}),
    ],
)
def test_a_piece_shows_the_frames_of_its_own_time(tmp_path, name, settings):
    # Frame n is white up to column n.
    frames = np.tile(255 * np.tri(100, 128, dtype=np.uint8)[:, None, :, None], (1, 32, 1, 3))
    if settings:
        video = write_video(tmp_path / name, frames, 30, **settings)
    else:
        video = write_frames(tmp_path / name, frames)
    with av.open(io.BytesIO(piece_of(video, 2.5, 1))) as piece:
        shown = [(each.to_ndarray(format="gray")[16] > 127).sum() - 1 for each in piece.decode()]
    # The last frame is held.
    assert shown == [*range(75, 100), *[99] * 5]
