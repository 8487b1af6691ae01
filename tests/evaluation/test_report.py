import errno
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from drm_tf import files
from drm_tf.cli.main import main
from drm_tf.errors import UserError
from drm_tf.runs.run import Run, mistake_picture
from tests.results import fold_result, stored_run, timeline_result


@pytest.fixture
def run(tiny_run, tmp_path):
    shutil.copytree(tiny_run.folder / "folds", tmp_path / "folds")
    data = tiny_run.description.data
    data = replace(data, classes=("<script>alert(1)</script>", *data.classes[1:]))
    files.write_json(tmp_path / "run.json", replace(tiny_run.description, data=data))
    return Run(tmp_path)


def test_evaluate_prints_the_scores_and_writes_one_self_contained_page(run, capsys):
    main(["evaluate", "--run", str(run.folder), "--json"])
    printed, result = json.loads(capsys.readouterr().out), run.result("1")
    right = sum(each.predicted == each.label for each in result.predictions)
    assert printed["accuracy"] == printed["folds"][0]["accuracy"] == right / 9
    assert printed["folds"][0]["mask_iou"] == result.measures["mask_iou"]
    assert (printed["folds_finished"], printed["folds_in_all"]) == (1, 4)

    page = (run.folder / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;alert(1)" in page
    sources = re.findall(r'(?:src|href)="(.{11})', page)
    assert sources == ["data:image/"] * (1 + min(9 - right, 6))
    assert result.confident_mistakes()[0].clip in page


def test_a_runs_score_is_not_passed_off_as_that_of_other_records(run, records, tmp_path, capsys):
    main(["evaluate", "--run", str(run.folder), "--records", str(records.folder)])
    assert "Mean accuracy" in capsys.readouterr().out
    other = replace(records.description, folds=records.description.folds[::-1])
    files.write_json(tmp_path / "other/records.json", other)
    with pytest.raises(SystemExit, match=r"not trained and tested on --records.*--source"):
        main(["evaluate", "--run", str(run.folder), "--records", str(tmp_path / "other")])


def test_export_takes_the_final_model_or_else_the_lowest_fold(run):
    for fold, expected in [("10", "1"), ("final", "final")]:
        shutil.copytree(run.folder / "folds/1", run.folder / "folds" / fold)
        assert run.choose_fold(None) == expected
    with pytest.raises(UserError, match="not finished fold 2"):
        run.choose_fold("2")


def test_a_run_from_a_later_version_is_refused(run):
    files.write_json(run.folder / "run.json", replace(run.description, format_version=99))
    with pytest.raises(SystemExit, match=r"format version 99.*Upgrade"):
        main(["evaluate", "--run", str(run.folder)])


def test_a_read_only_run_is_scored_and_its_report_goes_elsewhere(run, capsys, monkeypatch):
    real = files.write_bytes

    def write(target, content):
        if target.parent == run.folder:
            raise OSError(errno.EROFS, "Read-only file system")
        real(target, content)

    monkeypatch.setattr(files, "write_bytes", write)
    main(["evaluate", "--run", str(run.folder)])
    printed = capsys.readouterr()
    assert f"accuracy {run.result('1').accuracy:.1%}" in printed.out
    assert "test accuracy" in Path(printed.err.removeprefix("Report: ").strip()).read_text()


def report_of(run, *flags):
    main(["evaluate", "--run", str(run.folder), *flags])
    return (run.folder / "report.html").read_text()


def test_a_report_of_timelines_has_the_timelines_figures_alone(tmp_path):
    page = report_of(stored_run(tmp_path, [timeline_result((5, 10, "wave"))], step=0.2))
    text = " ".join(re.sub("<.*?>", " ", page, flags=re.S).split())
    assert "Found spans Precision Recall Kappa" in text and "wave 1 1 60.0% 75.0% 0.57" in text
    assert "Tests Recall" not in text and "Test clips" not in text
    assert "1 85.0% 80.0% 0.57 100.0% 1 0.3" in text
    assert "idle 14.0 2.0 wave 1.0 3.0 hug" in text
    assert "anna@home at 5.6 s (fold 1) is wave" in text
    assert "beyond what chance" in text and "Intersection over union is" in text


@pytest.mark.parametrize(
    ("dataset", "flags", "pictures"),
    [("custom", [], 0), ("custom", ["--show-frames"], 1), ("ut", [], 1)],
)
def test_participants_are_shown_only_on_request(tmp_path, dataset, flags, pictures):
    run = stored_run(tmp_path, [fold_result([0, 1], [0, 0])], dataset=dataset)
    mistake_picture(tmp_path / "folds/1", 0).write_bytes(b"a face")
    assert report_of(run, *flags).count("data:image/jpeg") == pictures
