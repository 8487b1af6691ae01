import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from drm_tf import files
from drm_tf.serving.outputs import fonts, timeline_files
from drm_tf.serving.outputs.plot import plot, to_png
from drm_tf.wording import clock
from tests.serving.stand_in import long_timeline, two_classes


def read_table(stem, suffix):
    text = Path(f"{stem}.{suffix}").read_bytes().decode("utf-8-sig")
    return list(csv.reader(io.StringIO(text), delimiter="," if suffix == "csv" else "\t"))


def test_class_names_stay_text_in_every_file(tmp_path):
    label = "=1, <b>\n\n--> $\\привет$"
    timeline = two_classes([0, 0.9, 0.9, 0], label)
    stem = timeline_files.write_timeline(timeline, tmp_path / "$\\a$.mp4", tmp_path)
    assert read_table(stem, "csv")[1] == ["0.5", "2.5", f"'{label}", "0.9"]
    assert read_table(stem, "classes.tsv")[1][0] == f"'{label}"
    assert read_table(stem, "probabilities.tsv")[0][3] == f"'{label}"
    assert stem.with_suffix(".vtt").read_text(encoding="utf-8") == (
        "WEBVTT\n\n00:00:00.500 --> 00:00:02.500\n=1, &lt;b&gt; --&gt; $\\привет$ (90%)\n"
    )
    assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_the_clock_carries_when_it_rounds():
    assert clock(3599.9996) == "01:00:00.000"
    assert clock(3723.45) == "01:02:03.450"


def test_totals_and_probabilities_are_written(tmp_path):
    timeline = replace(two_classes([0, 1, 1, 0, 0.875, 0, 1]), unfamiliar=np.arange(7) == 6)
    stem = timeline_files.write_timeline(timeline, tmp_path / "a.mp4", tmp_path)
    assert read_table(stem, "classes.tsv") == [["label", "count", "seconds"], ["wave", "2", "3.0"]]
    header, *rows = read_table(stem, "probabilities.tsv")
    assert header == ["seconds", "unfamiliar", "idle", "wave"]
    assert np.array(rows, float)[[4, 6]].tolist() == [[4, 0, 0.125, 0.875], [6, 1, 0, 1]]
    saved = json.loads(stem.with_suffix(".json").read_text())
    assert saved["classes"] == {"wave": {"count": 2, "seconds": 3}}
    assert saved["unfamiliar_seconds"] == 1


def write(label, folder):
    """Returns the contents of each visible file."""
    timeline_files.write_timeline(two_classes([0, 1, 1, 0], label), folder / "[a].mp4", folder)
    return {path: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_rerun_replaces_its_own_files_and_never_an_edited_one(tmp_path, capsys):
    first, second = write("first", tmp_path), write("second", tmp_path)
    assert len(second) == 8 and all(second[path] != first[path] for path in second)
    for path in second:
        path.write_bytes(second[path] + b" ")
    for _ in range(2):
        assert write("third", tmp_path) == {path: second[path] + b" " for path in second}
    assert capsys.readouterr().err.count("has been edited, so it is kept") == 16
    (table := next(tmp_path.glob("*.csv"))).unlink()
    assert b"fourth" in write("fourth", tmp_path)[table]


def test_files_without_a_receipt_are_left_whole(tmp_path):
    earlier = write("first", tmp_path)
    next(tmp_path.glob(".*.written.json")).unlink()
    found = write("second", tmp_path)
    assert len(found) == 16 and earlier.items() <= found.items()


def test_a_killed_rerun_leaves_nothing_that_passes_for_edited(tmp_path, monkeypatch, capsys):
    def write_until_killed(target, content):
        if target.suffix == ".vtt":
            raise KeyboardInterrupt
        write_bytes(target, content)

    write("first", tmp_path)
    write_bytes = files.write_bytes
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "write_bytes", write_until_killed)
        write("second", tmp_path)
    assert sum(b"third" in content for content in write("third", tmp_path).values()) == 7
    assert capsys.readouterr().err == ""


def test_the_page_and_the_elan_file_hold_no_absolute_path(tmp_path):
    stem = timeline_files.write_timeline(two_classes([0, 1]), tmp_path / "v/a.mp4", tmp_path / "t")
    for suffix in ("html", "eaf"):
        text = Path(f"{stem}.{suffix}").read_text()
        assert '"../v/a.mp4"' in text and tmp_path.name not in text


def test_an_hour_wraps_into_lines_of_five_minutes():
    *lines, _ = plot(long_timeline(1, 600, ["a", "b"]), "").axes
    assert [axes.get_xlim() for axes in lines] == [(300 * n, 300 * n + 300) for n in range(12)]
    assert sum(len(bars.get_paths()) for axes in lines for bars in axes.collections) == 600


@pytest.mark.filterwarnings("error")
def test_no_letter_is_drawn_as_an_empty_box():
    to_png(two_classes([0, 1], "握手 привет مرحبا \U0010fffd"), "안녕")
    assert fonts.legible("я\n\U0010fffd") == "я [10FFFD]"
