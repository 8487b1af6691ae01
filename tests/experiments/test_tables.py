import csv
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from drm_tf.cli.main import main
from drm_tf.config import GIN_FOLDER
from drm_tf.errors import UserError
from drm_tf.experiments import formats, runner, tables
from drm_tf.experiments.comparison import compare
from drm_tf.experiments.rows import TablesPlan, choose_rows, split_own
from drm_tf.features.store import Store
from drm_tf.runs.run import DataSummary, Run
from drm_tf.training import folds
from tests.results import fold_result
from tests.tiny import TINY_GIN, TINY_MODERN

PLAN = TablesPlan(None, [TINY_GIN], [], finetune=False)
AWKWARD = ("=SUM(A1)", "007", "[a]|b_c & 5% <é>")


def job(space, rows, plan=PLAN):
    return runner.TablesJob.of(space, plan, rows, ["1"], [0], Store(space.cache))


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_variant_is_a_row_and_no_two_rows_are_the_same_model():
    rows = choose_rows()
    assert {*rows, "baseline"} - {"modern"} == {
        path.stem for path in (GIN_FOLDER / "variants").iterdir()
    }
    assert len({PLAN.settings(row) for row in rows}) == len(rows)
    assert choose_rows(["two_stream", "full"]) == ["full", "two_stream_rgb", "two_stream_flow"]
    with pytest.raises(UserError, match="no row 'lrnc'"):
        choose_rows(["lrnc"])
    assert choose_rows(["table5"]) == []


def test_no_binding_turns_one_row_into_another():
    meddling = replace(PLAN, bindings=["head.coupled = False", "head.kind = 'trn'"])
    assert meddling.settings("interaction_motion") == PLAN.settings("interaction_motion")


def test_rows_share_stages_and_finished_rows_are_skipped(space, tiny_run, monkeypatch):
    shutil.copytree(tiny_run.folder, space.run)
    rows = ["full", "trn", "two_stream", "two_view", "no_segmentation"]
    text = job(space, rows).run()
    stages = [path.name.split("-")[0] for path in (space.run / "stages").iterdir()]
    assert [stages.count(name) for name in ("attention", "motion", "interaction")] == [1, 1, 6]
    assert "stops before end-to-end fine-tuning" in text

    folder = space.run / "tables/before-finetuning"
    table = {row["Row"]: row for row in read_csv(folder / "table1.csv")}
    assert (table["LRCN"]["Ours"], table["LRCN"]["Paper, PEV"]) == ("not run", "45.3")
    backbones = [table[row]["Our backbone"] for row in ("TRN", "Two-stream", "RMF")]
    assert backbones == ["frozen", "RGB frozen, flow trained", ""]
    assert table["RMF"]["Ours"] == "quoted"
    kept = read_csv(folder / "predictions.csv")
    for row, title in [("trn", "TRN"), ("two_stream", "Two-stream"), ("full", "Full model")]:
        right = [line["label"] == line["predicted"] for line in kept if line["row"] == row]
        assert (len(right), table[title]["Ours"]) == (9, f"{100 * np.mean(right):.1f}")

    full, trn = (next(space.run.glob(f"tables/runs/{row}-*")) for row in ("full", "trn"))
    compared = compare([full, trn]).runs[1]
    assert f"{100 * compared.difference:.1f}" == table["TRN"]["Against full"]
    assert (full / "seed-0/backbone.safetensors").samefile(trn / "seed-0/backbone.safetensors")

    # Format 1 kept a row's results under the same name, and nothing else.
    earlier = space.run / "tables/results" / trn.name
    earlier.mkdir(parents=True)
    shutil.copy(trn / "seed-0/folds/1/result.json", earlier / "fold1-seed0.json")
    shutil.rmtree(trn)
    monkeypatch.setattr(folds, "train_stages", lambda job: pytest.fail("trained again"))
    assert job(space, rows).run() == text


def test_two_stream_averages_its_streams_where_both_were_run():
    rgb = {(fold, 0): fold_result([0], [0], fold, sureness=0.6) for fold in "12"}
    flow = {("1", 0): fold_result([0], [1], sureness=0.9)}
    (place, fused), *others = runner.fuse([rgb, flow]).items()
    assert (place, others) == (("1", 0), [])
    assert fused.predictions[0].probabilities == pytest.approx((0.325, 0.55, 0.125))


def test_names_stay_text_in_every_format(records, tmp_path):
    data = replace(DataSummary.of(records.description), classes=AWKWARD, relation_classes=("007",))
    results = {row: {} for row in choose_rows()}
    results["full"] = {("1", 0): fold_result([0, 1, 2], [0, 1, 2])}
    results["ego"] = {("1", 0): fold_result([0, 1, 2], [0, 0, 2])}
    formats.write(tmp_path, tables.compose(data, PLAN, results, {"full": 10**9}))
    assert [row["Class"] for row in read_csv(tmp_path / "classes.csv")] == [
        "'=SUM(A1)",
        "'007",
        AWKWARD[2],
    ]
    ego = read_csv(tmp_path / "table2.csv")[0]
    assert (ego["Against full"], ego["Relation classes"]) == ("-33.3", "0.0")
    assert r"| \[a\]\|b\_c \& 5% \<é\> | 100.0 |" in (tmp_path / "tables.md").read_text("utf-8")
    latex = (tmp_path / "tables.tex").read_text("utf-8")
    assert r"{[}a]\textbar{}b\_c \& 5\% \textless{}é\textgreater{} & 100.0" in latex
    assert ",'=SUM(A1),'=SUM(A1)," in formats.predictions(results, AWKWARD).decode()


def test_the_modern_row_is_fitted_and_counted(space):
    plan = TablesPlan("modern", [], TINY_MODERN, finetune=True)
    text = job(space, [], plan).run()
    [folder] = space.run.glob("tables/runs/modern-*/seed-0")
    accuracy = Run(folder).result("1").accuracy
    assert accuracy > 0.5 and f"not in the paper) | frozen |  | {100 * accuracy:.1f} |" in text
    assert re.search(r"\| modern \|  \| 0\.\d*[1-9]", text)


def test_a_users_gin_file_is_a_row_on_the_full_models_stages(space, tiny_run, tmp_path):
    shutil.copytree(tiny_run.folder, space.run)
    (path := tmp_path / "wide.gin").write_text("head.units = 12")
    asked, own = split_own(["full", str(path)])
    job(space, asked, replace(PLAN, own=own)).run()
    stages = [path.name.split("-")[0] for path in (space.run / "stages").iterdir()]
    assert [stages.count(name) for name in ("attention", "motion", "interaction")] == [1, 1, 2]
    full, wide = read_csv(space.run / "tables/before-finetuning/own.csv")
    assert (full["Row"], wide["Row"], wide["Runs"]) == ("Full model", "wide", "1")
    assert float(wide["Against full"]) == pytest.approx(
        float(wide["Ours"]) - float(full["Ours"]), abs=0.11
    )
    with pytest.raises(UserError, match="already a row called 'ego'"):
        split_own([str(path.rename(tmp_path / "ego.gin"))])
    with pytest.raises(UserError, match="no file"):
        split_own([str(path)])


def test_table_5_needs_no_records(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runner, "choose_rows", lambda: ["concat", "full"])
    main(["tables", "--dataset", "pev", "--rows", "table5", "--gin_file", str(TINY_GIN)])
    rows = [line.split(" | ") for line in capsys.readouterr().out.strip().splitlines()[-2:]]
    assert [row[:2] for row in rows] == [["| concat", "84.971"], ["| full", "84.984"]]
    assert not list(tmp_path.iterdir())
