import json
from dataclasses import replace

import pytest

from drm_tf import files
from drm_tf.cli.main import main
from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.runs import run as runs
from tests.results import fold_result
from tests.tiny import tiny_settings


@pytest.fixture
def write_run(records, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_run(name, results, binding="", seed=0, **data):
        described = runs.describe_run(tiny_settings(binding), None, seed, records.description, None)
        runs.start_run(tmp_path / name, replace(described, data=replace(described.data, **data)))
        for result in results:
            files.write_json(tmp_path / name / f"folds/{result.fold}/result.json", result)

    return write_run


def right(count, fold="1"):
    """So many of ten clips."""
    return fold_result([0] * 10, [0] * count + [1] * (10 - count), fold)


def compare(capsys, *names):
    main(["compare", "--json", *names])
    return json.loads(capsys.readouterr().out)


def test_it_gives_what_differs_the_scores_and_mcnemars_test(write_run, capsys):
    write_run("a", [right(3), right(9, "2")])
    write_run("b", [right(9)], "segmentation.weight = 2.0")
    found = compare(capsys, "a", "b")
    assert found["settings"] == {"segmentation.weight": [1, 2]}
    a, b = found["runs"]
    assert (a["accuracy"], a["difference"], b["paired_folds"]) == (0.6, None, [1])
    assert b["interval"] == pytest.approx([0.5958, 0.9821], abs=1e-4)
    assert (b["difference"], b["p"]) == pytest.approx((0.6, 2 / 2**6))
    main(["compare", "a", "b"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[5].split() == ["b", "90.0", "59.6-98.2", "90.0", "1", "1", "+60.0", "0.031"]
    assert "on the 1 fold that they share" in lines[-1]


def test_runs_that_tested_other_clips_are_not_paired(write_run, capsys):
    write_run("a", [right(3)])
    write_run("b", [fold_result([0] * 9, [0] * 9)], fingerprint="other")
    found = compare(capsys, "a", "b")
    assert list(found["settings"]) == ["records"] and found["runs"][1]["p"] is None


def test_a_folder_of_seeds_is_one_result_and_a_folder_of_settings_is_refused(write_run, capsys):
    write_run("a", [right(3)])
    for seed in (0, 1):
        write_run(f"b/{seed}", [right(9)], seed=seed)
        write_run(f"c/{seed}", [right(9)], f"head.units = {8 + seed}", seed)
    b = compare(capsys, "a", "b")["runs"][1]
    assert (b["seeds"], b["p"]) == ([0, 1], pytest.approx(2 / 2**6))
    with pytest.raises(SystemExit, match="differ in more than their seeds"):
        main(["compare", "a", "c"])


def test_timelines_are_paired_by_recording(write_run, capsys):
    truths = [Recording(str(n), (LabelledSpan(0, 5, "nod"),), 0, 10) for n in range(4)]
    for name, end in (("a", 3), ("b", 4)):
        timelines = tuple((truth, (LabelledSpan(0, end, "nod"),)) for truth in truths)
        write_run(name, [replace(right(5), timelines=timelines)], step=0.1)
    b = compare(capsys, "a", "b")["runs"][1]
    assert (b["accuracy"], b["difference"], b["p"]) == pytest.approx((0.9, 0.1, 2 / 2**4))


def test_stretches_of_one_recording_are_no_evidence_about_others(write_run, capsys):
    starts = range(0, 80, 10)
    truths = [Recording("a", (LabelledSpan(n, n + 5, "nod"),), n, n + 10) for n in starts]
    for name, end in (("a", 3), ("b", 4)):
        found = [(LabelledSpan(n, n + end, "nod"),) for n in starts]
        timelines = tuple(zip(truths, found, strict=True))
        write_run(name, [replace(right(5), timelines=timelines)], step=0.1)
    b = compare(capsys, "a", "b")["runs"][1]
    assert (b["timeline"]["recordings"], b["interval"], b["p"]) == (1, None, 1)
