from dataclasses import dataclass

import filelock
import pytest

from drm_tf import files
from drm_tf.errors import UserError


@dataclass(frozen=True)
class Note:
    format_version: int
    text: str


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    target = tmp_path / "result"
    files.write_bytes(target, b"earlier")
    with pytest.raises(OSError, match="full"), files.publish(target) as scratch:
        scratch.write_bytes(b"ha")
        raise OSError("full")
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_bytes() == b"earlier"


def test_a_folder_appears_only_when_whole_and_never_replaces_another(tmp_path):
    target = tmp_path / "model"

    def publish(text):
        with files.publish(target) as scratch:
            scratch.mkdir()
            (scratch / text).write_text(text)
            assert not (target / text).exists()

    publish("first")
    with pytest.raises(OSError):
        publish("second")
    assert [path.name for path in target.iterdir()] == ["first"]


def test_a_folder_made_by_someone_else_or_for_something_else_is_left_alone(tmp_path):
    with files.own_folder(tmp_path / "run", "run"):
        pass
    for folder in (tmp_path, tmp_path / "run"):
        before = sorted(folder.iterdir())
        with pytest.raises(UserError, match="left alone"), files.own_folder(folder, "records"):
            pass
        assert sorted(folder.iterdir()) == before


def test_a_folder_takes_one_job_at_a_time_and_loses_only_leftovers(tmp_path):
    with files.own_folder(tmp_path, "run"):
        (tmp_path / f"{files.PARTIAL}-1-weights").touch()
        (tmp_path / "notes.txt").touch()
        with pytest.raises(UserError, match="in use"), files.own_folder(tmp_path, "run"):
            pass
    with files.own_folder(tmp_path, "run"):
        assert not list(tmp_path.glob(f"{files.PARTIAL}*"))
        assert (tmp_path / "notes.txt").exists()


def test_json_comes_back_unless_it_is_damaged_or_from_a_later_version(tmp_path):
    path = tmp_path / "note.json"
    files.write_json(path, Note(2, "握手"))
    assert files.read_versioned_json(path, Note, 2) == Note(2, "握手")
    with pytest.raises(UserError, match="Upgrade"):
        files.read_versioned_json(path, Note, 1)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(UserError, match="damaged"):
        files.read_json(path, Note)


def test_a_fingerprint_follows_values_and_not_key_order():
    assert files.fingerprint({"a": 1, "b": 2}) == files.fingerprint({"b": 2, "a": 1})
    assert files.fingerprint(Note(1, "a")) != files.fingerprint(Note(1, "b"))


def test_a_lock_from_another_machine_is_named_with_how_to_clear_it(tmp_path, monkeypatch):
    monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)
    files.claim_folder(tmp_path, "run")
    (tmp_path / files.LOCK).write_text("4321\nnode-7\n")
    remedy = r"process 4321 on the machine node-7.*delete .*\.lock"
    with pytest.raises(UserError, match=remedy), files.own_folder(tmp_path, "run"):
        pass
    (tmp_path / files.LOCK).unlink()
    with files.own_folder(tmp_path, "run"):
        pass
