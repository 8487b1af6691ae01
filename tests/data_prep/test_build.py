import errno
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tensorflow as tf

from data_prep.build import build
from data_prep.clips import Request
from data_prep.records import extraction, shards
from drm_tf.data.description import FILE_NAME, earlier_folder, mark_used
from drm_tf.data.records import Records
from drm_tf.data.sampling import Sampling
from drm_tf.data.tfrecord import parse
from drm_tf.errors import UserError
from tests import stand_ins
from tests.stand_ins import (
    clip_frames,
    clip_masks,
    frame_number,
    stored_clip,
    write_masks,
    write_video,
)

ONE = Sampling(1)


@pytest.fixture
def folders(tmp_path):
    clips, masks = stand_ins.write_class_folders(tmp_path)
    return Request("custom", clips, masks=masks)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "records"


@pytest.fixture
def table(tmp_path):
    """Makes a request of a CSV about `a.avi` and `b.avi`, which last eight seconds each."""
    for seed, name in enumerate("ab"):
        write_video(tmp_path / f"{name}.avi", clip_frames(seed, 80))
        write_masks(tmp_path / "masks" / name, 80)

    def table(text, **options):
        (tmp_path / "clips.csv").write_text(text.replace(" ", "\n"))
        return Request("custom", tmp_path / "clips.csv", masks=tmp_path / "masks", **options)

    return table


def stored(out, clip_id, key):
    """One entry of a clip's evaluated sampling."""
    records = Records(out)
    sampling = tf.constant(records.description.sampling.evaluated[0])
    return parse(records.read(clip_id), sampling, tf.range(20), [key])[key].numpy()


def test_records_hold_the_frames_that_prediction_sees_with_their_masks(folders, out, monkeypatch):
    monkeypatch.setattr(shards, "CLIPS_PER_SHARD", 4)
    description = build(folders, out, Sampling())
    assert description.classes == ("nod", "wave")
    assert [shard.count for shard in description.shards] == [4, 2]
    assert [(clip.label, clip.frames, clip.seconds) for clip in description.clips][-1] == (
        1,
        24,
        2.4,
    )
    frames = stored(out, "wave/3", "frames")
    predicted = stored_clip(folders.source / "wave/3.avi", Sampling())[0]
    assert np.abs(frames.astype(int) - predicted).mean() < 2
    masks = stored(out, "wave/3", "reference_masks")[:, ::5, ::5, 0]
    np.testing.assert_array_equal(masks, 255 * clip_masks()[list(map(frame_number, frames))])


def test_the_same_input_anywhere_gives_the_same_records(folders, out, tmp_path_factory, tmp_path):
    (folders.source / "nod/bad.mp4").touch()
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "copy")
    build(folders, out, ONE, skip_bad=True)
    build(
        Request("custom", moved / "clips", masks=moved / "masks"), moved / "out", ONE, skip_bad=True
    )
    assert (out / FILE_NAME).read_text() == (moved / "out" / FILE_NAME).read_text()


def test_one_pass_lists_every_problem_and_only_skipping_drops_them(folders, out):
    clips, masks = stand_ins.write_class_folders(folders.source.parent, clips=6)
    (clips / "nod/1.avi").write_bytes(b"")
    (masks / "nod/2/frame000001.png").unlink()
    cv2.imwrite(str(masks / "nod/3/frame000001.png"), np.zeros((9, 9), np.uint8))
    shutil.copy(clips / "wave/1.avi", clips / "wave/2.avi")
    with pytest.raises(UserError, match="4 problem") as refusal:
        build(folders, out, ONE)
    assert not (out / FILE_NAME).exists()

    description = build(folders, out, ONE, skip_bad=True)
    assert len(description.clips) == 8
    beginnings = [
        "nod/1.avi: The file is empty",
        "nod/2.avi: 1 of its 20 masks are missing",
        "nod/3.avi: Its mask nod/3/frame000001.png is 9x9, and the frame is 64x32",
        "wave/2.avi: It is the same clip as wave/1.avi",
    ]
    for skipped, beginning in zip(description.skipped, beginnings, strict=True):
        assert skipped.startswith(beginning) and skipped in str(refusal.value)


def test_a_copy_with_another_label_leaves_neither_label_trusted(folders, out):
    shutil.copy(folders.source / "nod/1.avi", folders.source / "wave/1.avi")
    with pytest.raises(UserError, match=r"2 problem.*\n.*nod/1.avi.*two labels"):
        build(folders, out, ONE)


def test_cuts_keep_their_frames_and_their_recording(table, out):
    rows = "a.avi,x,0,2 a.avi,y,4,6 b.avi,x,1,3 b.avi,y,3,5"
    description = build(table(f"path,label,start,end {rows}"), out, ONE)
    assert (description.classes, description.background) == (("x", "y"), None)
    tested = sorted(fold.test for fold in description.folds)
    assert tested == [("a@0-2", "a@4-6"), ("b@1-3", "b@3-5")]
    assert list(map(frame_number, stored(out, "a@4-6", "frames"))) == list(range(40, 60))
    assert not (description.subjects_known or description.recordings or description.step)


def test_given_splits_may_share_a_subject_but_never_frames(table, out):
    rows = "path,label,start,end,split,subject b.avi,y,0,2,train,Bo a.avi,x,0,2,train,Al"
    with pytest.raises(UserError, match=r"share frames.*\n  row 3 \(a.avi\) and row 4 \(a.avi\)"):
        build(table(f"{rows} a.avi,x,1.9,4,test,Al"), out, ONE)
    description = build(table(f"{rows} a.avi,x,2,4,test,Al"), out, ONE)
    assert not description.subjects_known and "also trains on" in description.notes[-1]


def test_a_second_view_at_another_rate_shows_the_same_moments(table, out, tmp_path):
    for seed, name in enumerate("cd", 2):
        write_video(tmp_path / f"{name}.avi", clip_frames(seed, 160), rate=20)
    rows = "a.avi,x,0,2,c.avi a.avi,y,2,4,c.avi b.avi,x,0,2,d.avi b.avi,y,2,4,d.avi"
    assert build(table(f"path,label,start,end,second_view {rows}"), out, ONE).second_view
    assert list(map(frame_number, stored(out, "a@2-4", "second_frames"))) == list(range(41, 80, 2))


def test_views_of_unequal_length_are_a_problem(table, out, tmp_path):
    write_video(tmp_path / "c.avi", clip_frames(2, 30))
    with pytest.raises(UserError, match=r"row 2 \(a.avi\): Its views last 8.0 s and 3.0 s"):
        build(table("path,label,second_view a.avi,x,c.avi"), out, ONE)


def test_a_rebuild_removes_its_old_shards_and_nothing_else(folders, out):
    build(folders, out, ONE)
    (out / "mine.tfrecord").touch()
    [shard] = build(folders, out, Sampling(2)).shards
    names = {path.name for path in out.glob("[!.]*")}
    assert names == {shard.name, FILE_NAME, "mine.tfrecord"}


def test_a_full_disk_spares_the_old_records_and_the_finished_work(folders, out, monkeypatch):
    earlier = build(folders, out, ONE)

    def fill_disk(path, examples):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(shards, "write_shard", fill_disk)
        build(folders, out, Sampling(2))
    assert Records(out).description == earlier

    write_video(folders.source / "nod/2.avi", clip_frames(99))
    redone, run = [], extraction.for_each_sample
    monkeypatch.setattr(
        extraction,
        "for_each_sample",
        lambda views, *rest: redone.extend(views) or run(views, *rest),
    )
    build(folders, out, Sampling(2))
    assert [view.name for view in redone] == ["nod/2"]


def test_a_rebuild_killed_at_the_last_moment_spares_the_old_records(folders, out):
    earlier = build(folders, out, ONE)
    script = (
        "import os; from data_prep import cli; from drm_tf import files;"
        "files.write_json = lambda *_: os.kill(os.getpid(), 9); cli.main()"
    )
    flags = ["--dataset=custom", f"--source={folders.source}", f"--masks={folders.masks}"]
    killed = subprocess.run([sys.executable, "-c", script, "build", *flags, f"--out={out}"])
    assert killed.returncode == -9 and len(list(out.glob("*.tfrecord"))) == 2
    assert Records(out).description == earlier
    assert build(folders, out, ONE) == earlier and len(list(out.glob("*.tfrecord"))) == 1


def test_a_damaged_shard_is_named(folders, out):
    [shard] = build(folders, out, ONE).shards
    with (out / shard.name).open("r+b") as file:
        file.write(b"damage")
    with pytest.raises(UserError, match=shard.name):
        Records(out)


def test_pev_carries_its_second_view_and_keeps_none_as_a_class(tmp_path, out):
    source = stand_ins.write_pev(tmp_path / "pev", clips=12)
    description = build(Request("pev", source, second_view=True), out, ONE)
    assert description.folds[1].test == ("00001_f", "00004_f", "00007_f", "00010_f")
    assert description.classes[7] == "None" and description.subjects_known
    assert description.background == "None"
    second = stored_clip(source / "videos/00004_s.mp4", ONE)[0]
    assert np.abs(stored(out, "00004_f", "second_frames").astype(int) - second).mean() < 2

    shutil.rmtree(source / "parsing")
    with pytest.raises(UserError, match="--masks builtin"):
        build(Request("pev", source), out, ONE)


def test_generated_clips_carry_their_truth_and_are_split_by_subject(out):
    description = build(Request("synthetic", subjects=2, takes=1), out, ONE)
    assert description.true_motion and description.subjects_known
    assert {description.background, *description.relation_classes} < set(description.classes)
    group = {clip.id: clip.group for clip in description.clips}
    assert [len({group[id_] for id_ in fold.test}) for fold in description.folds] == [1, 1]
    clip = description.clips[0]
    numbers = ONE.indices(clip.frames)[0]
    with np.load(out / "videos" / f"{clip.id}.npz") as truth:
        masks, poses = truth["masks"][numbers], truth["camera_poses"][numbers]
    np.testing.assert_array_equal(stored(out, clip.id, "reference_masks")[..., 0] > 0, masks)
    np.testing.assert_array_equal(stored(out, clip.id, "camera_poses"), poses)


def test_a_rebuild_keeps_the_records_that_a_run_uses(folders, out, capsys):
    unused = build(folders, out, Sampling(3))
    used = build(folders, out, ONE)
    mark_used(out, used.fingerprint)
    assert build(folders, out, ONE) == used and not (out / "earlier").exists()
    build(folders, out, Sampling(2))
    kept = earlier_folder(out, used.fingerprint)
    assert Records(kept).description == used and f"MB) in {kept}" in capsys.readouterr().err
    assert not earlier_folder(out, unused.fingerprint).exists()


def test_format_1_opens_with_its_fingerprint_and_outlives_a_rebuild(table, out):
    request = table("path,label,start,end a.avi,x,0,2 a.avi,y,4.5,6 b.avi,x,1,3 b.avi,y,3,5")
    built = build(request, out, ONE)
    old = json.loads((out / FILE_NAME).read_text()) | {"format_version": 1}
    for clip in old["clips"]:
        del clip["recording"], clip["start"]
    (out / FILE_NAME).write_text(json.dumps(old))
    migrated = Records(out).description
    assert (migrated.clips, migrated.fingerprint) == (built.clips, built.fingerprint)
    assert [(clip.recording, clip.start) for clip in built.clips[1:3]] == [("a", 4.5), ("b", 1)]
    build(request, out, Sampling(2))
    assert Records(earlier_folder(out, built.fingerprint)).description == migrated


def test_damaged_unfinished_work_is_done_again(folders, out, tmp_path):
    (folders.source / "nod/bad.mp4").touch()
    with pytest.raises(UserError):
        build(folders, out, ONE)
    for number, path in enumerate((out / ".unfinished").iterdir()):
        data = path.read_bytes()
        path.write_bytes(data[:3000] + bytes(500) + data[3500:] if number else b"")
    fresh = build(folders, tmp_path / "fresh", ONE, skip_bad=True)
    assert build(folders, out, ONE, skip_bad=True) == fresh


def test_a_few_lost_frames_are_noted_and_more_are_a_problem(folders, out):
    for name, size in (("nod/1.avi", 1500), ("nod/2.avi", 20_000)):
        data = bytearray((folders.source / name).read_bytes())
        data[12_000 : 12_000 + size] = bytes(size)
        (folders.source / name).write_bytes(data)
    description = build(folders, out, ONE, skip_bad=True)
    assert description.notes[0].startswith("1 clip(s) are slightly damaged: nod/1.avi lost")
    assert description.skipped[0].startswith("nod/2.avi: The file is damaged, and lost")
