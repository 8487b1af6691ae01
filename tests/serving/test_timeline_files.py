import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from drm_tf.serving import fonts, timeline_files
from drm_tf.serving.plot import plot, write_plot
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
    assert timeline_files.clock(3599.9996) == "01:00:00.000"
    assert timeline_files.clock(3723.45) == "01:02:03.450"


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


def test_a_rerun_replaces_its_own_elan_file_and_never_a_corrected_one(tmp_path, capsys):
    def write(label):
        timeline = two_classes([0, 1, 1, 0], label)
        stem = timeline_files.write_timeline(timeline, tmp_path / "a.mp4", tmp_path)
        return stem.with_suffix(".eaf")

    write("first")
    eaf = write("second")
    assert ">second<" in eaf.read_text()
    eaf.write_text(corrected := eaf.read_text().replace(">second<", ">mended<"))
    assert write("third").read_text() == corrected
    assert "has been edited, so it is kept" in capsys.readouterr().err
    next(tmp_path.glob(".*.sha256")).unlink()
    assert write("fourth").read_text() == corrected


def test_an_hour_wraps_into_lines_of_five_minutes():
    *lines, _ = plot(long_timeline(1, 600, ["a", "b"]), "").axes
    assert [axes.get_xlim() for axes in lines] == [(300 * n, 300 * n + 300) for n in range(12)]
    assert sum(len(bars.get_paths()) for axes in lines for bars in axes.collections) == 600


@pytest.mark.filterwarnings("error")
def test_no_letter_is_drawn_as_an_empty_box(tmp_path):
    write_plot(two_classes([0, 1], "握手 привет مرحبا \U0010fffd"), "안녕", tmp_path / "plot.png")
    assert fonts.legible("я\n\U0010fffd") == "я [10FFFD]"
