"""Windows' rules, imitated here: no test has run on Windows itself."""

import errno
import fcntl
import json
import ntpath
import os
import sys
from pathlib import Path

import pytest

from drm_tf import files, usage
from drm_tf.addresses import hide_addresses
from drm_tf.cli.entry import print_result
from drm_tf.runs.origin import Origin, path_from
from drm_tf.serving.outputs.elan import to_eaf
from drm_tf.serving.outputs.links import as_url


def test_a_folder_is_published_though_only_files_open_for_writing_can_be_synced(
    tmp_path, monkeypatch
):
    def open_no_folder(path, *rest, **more):
        if Path(path).is_dir():
            raise PermissionError(errno.EACCES, "Permission denied")
        return os_open(path, *rest, **more)

    def sync(descriptor):
        modes.append(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE)

    os_open, modes = os.open, []
    with monkeypatch.context() as patch, files.publish(tmp_path / "model") as scratch:
        patch.setattr(os, "open", open_no_folder)
        patch.setattr(os, "fsync", sync)
        scratch.mkdir()
        (scratch / "weights").write_text("1")
    assert modes == [os.O_RDWR] and (tmp_path / "model/weights").read_text() == "1"


def test_a_video_on_another_drive_is_found_by_its_whole_path(tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:/a.mp4", "C:/runs"))
    video, run = tmp_path / "videos/a.mp4", tmp_path / "run"
    assert Origin(path_from(run, video)).place(run) == video
    document = to_eaf({}, video, run).decode()
    assert f'MEDIA_URL="{video.as_uri()}"' in document and "RELATIVE_MEDIA_URL" not in document


@pytest.mark.parametrize(
    ("link", "url"),
    [
        ("../a.mp4", "../a.mp4"),
        ("D:/a.mp4", "file:///D:/a.mp4"),
        ("//nas/v/a.mp4", "file://nas/v/a.mp4"),
    ],
)
def test_a_whole_path_becomes_a_file_url(link, url):
    assert as_url(link) == url


def test_advice_is_quoted_for_the_shell_and_a_password_stays_hidden(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert usage.bare_flag("--video", "C:\\my films\\a.mp4") == '--video "C:\\my films\\a.mp4"'
    address = "rtsp://me:secret@127.0.0.1/a"
    assert hide_addresses(f"No {ntpath.normpath(address)}", [address]) == "No rtsp://127.0.0.1"


def test_json_keeps_names_in_any_encoding(capsys):
    print_result({"label": "拥抱é"}, as_json=True)
    assert json.loads(capsys.readouterr().out.encode("ascii")) == {"label": "拥抱é"}
