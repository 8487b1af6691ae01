import errno
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from data_prep.cli import main
from data_prep.demo import verdict
from data_prep.sources import READERS
from data_prep.sources.class_folders import read_class_folders
from drm_tf import files
from drm_tf.data.description import read_description
from tests.stand_ins import clip_frames, write_class_folders, write_masks, write_video


def prep(*words):
    main([str(word) for word in words])


def test_help_does_not_import_tensorflow():
    command = [sys.executable, "-X", "importtime", "-c", "from data_prep.cli import main; main()"]
    result = subprocess.run([*command, "build", "--help"], capture_output=True, text=True)
    assert "--dataset" in result.stdout
    assert "tensorflow" not in result.stderr


def test_a_name_gives_the_reader_and_the_default_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips, masks = write_class_folders(tmp_path)
    Path("data/raw").mkdir(parents=True)
    for name in ("mine", "new"):
        Path("data/raw", name).symlink_to(clips)
    # All that docs/architecture.md asks for, to add a data set.
    monkeypatch.setitem(READERS, "new", (read_class_folders, ("folds",)))
    for name, reader in (("mine", "custom"), ("new", "new")):
        prep("build", "--dataset", name, "--masks", masks, "--folds=2")
        written = read_description(Path("data/records", name))
        assert (written.dataset, len(written.clips), len(written.folds)) == (reader, 6, 2)


def test_the_demo_marks_only_a_wrong_label():
    assert verdict(Path("a.mp4"), "nod", "nod", 0.9) == "a.mp4: nod (90%)"
    assert verdict(Path("a.mp4"), "nod", "wave", 0.5) == "a.mp4: wave (50%)  <- WRONG: it is nod"


def test_a_mistake_ends_with_its_cause_and_remedy(tmp_path):
    with pytest.raises(SystemExit, match=r"error: There is no .*absent.*--source"):
        prep("build", "--dataset=ut", "--source", tmp_path / "absent", "--out", tmp_path / "out")


def test_the_exported_frames_are_exactly_those_that_need_masks(tmp_path, capsys):
    clips, _ = write_class_folders(tmp_path, ["high five", "握手"], length=50)
    frames, parsed = tmp_path / "frames", tmp_path / "parsed"
    flags = ["--dataset=custom", "--source", clips]
    prep("frames", *flags, "--out", frames, "--samplings=2")
    prep("frames", *flags, "--out", frames, "--samplings=1")
    assert "NUM_STEPS = 120" in capsys.readouterr().out
    listed = [frames / line[1:] for line in (frames / "list.txt").read_text().split()]
    assert listed == sorted((frames / "images").iterdir()) and len(listed) == 6 * 20

    parsed.mkdir()
    for path in listed:
        square = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 220
        cv2.imwrite(str(parsed / f"{path.stem}.png"), square.astype(np.uint8))
    prep("build", *flags, "--masks", parsed, "--out", tmp_path / "records", "--samplings=1")
    assert [clip.empty_masks for clip in read_description(tmp_path / "records").clips] == [0] * 6


def test_inspect_points_out_doubtful_clips_and_draws_the_masks(tmp_path, capsys):
    clips, masks = write_class_folders(tmp_path)
    write_video(clips / "nod/1.avi", clip_frames(1, 8))
    write_video(clips / "wave/1.avi", clip_frames(2, 48), rate=2)
    write_masks(masks / "wave/1", 48)
    for path in (masks / "wave/2").iterdir():
        cv2.imwrite(str(path), np.zeros((32, 64), np.uint8))
    out = tmp_path / "records"
    prep("build", "--dataset=custom", "--source", clips, "--masks", masks, "--out", out)
    assert "1 clip(s) have under 20 frames, and repeat some: nod/1" in capsys.readouterr().out

    prep("inspect", out, "--json")
    found = json.loads(capsys.readouterr().out)
    doubtful = [found[key] for key in ("short", "far_apart", "empty_masks")]
    assert doubtful == [["nod/1"], ["wave/1"], ["wave/2"]]
    assert found["clips"][0].items() >= {"id": "nod/1", "label": "nod", "frames": 8}.items()
    assert [len(fold["test"]) for fold in found["folds"]] == [2, 2, 2]

    prep("inspect", out)
    counts = capsys.readouterr().out.splitlines()[-1].split()
    assert counts[0] == "wave" and [cell[-1] for cell in counts[1:]] == ["1", "1", "1", "0"]
    rows = np.split(cv2.imread(str(out / "contact-sheet.png")), 6)
    square_is_tinted = [row[100, 40, 2] < 200 for row in rows]
    assert square_is_tinted == [True, True, True, True, False, True]


def test_inspect_draws_elsewhere_if_the_records_are_read_only(tmp_path, monkeypatch, capsys):
    clips, masks = write_class_folders(tmp_path)
    out, write = tmp_path / "records", files.write_bytes
    prep("build", "--dataset=custom", "--source", clips, "--masks", masks, "--out", out)

    def write_elsewhere(target, content):
        if target.parent == out:
            raise OSError(errno.EROFS, "Read-only file system")
        write(target, content)

    monkeypatch.setattr(files, "write_bytes", write_elsewhere)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    prep("inspect", out)
    assert Path(capsys.readouterr().err.split()[-1]).read_bytes().startswith(b"\x89PNG")
