"""What a card says, and what it keeps to itself."""

import json
import tarfile
from dataclasses import replace

import pytest

from drm_tf.cli.main import main
from drm_tf.exporting.card_scores import card_scores
from drm_tf.serving.card import read_card, remove_earlier_names
from drm_tf.serving.card_notes import card_notes
from tests.results import CLASSES, fold_result, stored_run, timeline_result
from tests.serving.stand_in import put_card

# As release 0.2.0 wrote them, and a word from each that must still travel.
NAMING_NOTES = {
    "1 clip(s) are slightly damaged: /home/anna/a.mp4 lost 3 frame(s).": "1 clip(s) are slightly",
    "2 place(s) are slightly damaged: anna lost 3 frame(s); b lost 1.": "2 place(s) are slightly",
    "1 pair(s) of clips look like copies of each other, and stay on one side of every split: "
    "anna/1 and anna/2.": "look like copies",
    "3 pair(s) of clips share footage, yet lie on both sides of the benchmark's own split: "
    "anna and b.": "both sides of the benchmark",
    "1 pair(s) of recordings share footage, and stay on one side: anna and b.": "of recordings",
    "anna: 1\nand b were declared distinct.": "declared distinct",
    "A note of a later release about anna.": "1 more note",
}
MASKS = "label maps imported from the folder 'anna-masks'"


@pytest.mark.parametrize(("note", "gist"), NAMING_NOTES.items())
def test_a_caveat_travels_without_its_names(note, gist):
    [written] = card_notes([note], "1", CLASSES)
    assert gist in written and "anna" not in written


def test_a_folds_note_is_only_on_its_own_card():
    notes = ["Fold 1 has no training clip of hug, wave.", "Fold 12 has no training footage of hug."]
    assert card_notes(notes, "1", CLASSES) == (notes[0],)
    assert card_notes(notes, "12", CLASSES) == (notes[1],)
    assert card_notes(notes, "final", CLASSES) == ()


def test_timelines_are_set_beside_labelling_nothing(tmp_path):
    results = [timeline_result(), timeline_result((4, 8, "wave"), fold="2")]
    run = stored_run(tmp_path, results, step=0.2)
    assert card_scores(run, "1") == (
        "Validation accuracy, which chose it: 90.0%. Labelling nothing scores 70.0%.",
        "Test: frame accuracy 80.0% and F1 at IoU 0.5 of 0.0%, on 0.3 minutes of 1 recording. "
        "Labelling nothing scores 80.0%, so the model is no better.",
        "The run's folds: frame accuracy 90.0% and F1 at IoU 0.5 of 66.7%, over 2 of 2 folds. "
        "Labelling nothing scores 80.0%.",
    )
    assert "no better" not in " ".join(card_scores(run, "2"))


def test_clips_are_set_beside_the_majority_class_and_the_background(tmp_path):
    result = replace(fold_result([0, 1, 1, 1], [0, 1, 0, 0]), majority=1)
    assert card_scores(stored_run(tmp_path, [result]), "1")[1] == (
        "Test accuracy: 50.0% on 4 clips. Always naming the majority class scores 75.0%, and "
        "labelling nothing scores 25.0%, so the model is no better."
    )


def test_only_an_earlier_card_with_names_is_rewritten(tmp_path, capsys):
    put_card(tmp_path / "1", caveats=tuple(NAMING_NOTES)[:2])
    put_card(tmp_path / "2", caveats=("Fold 2 has no training clip of red.",))
    for _ in range(2):
        remove_earlier_names(tmp_path)
    assert read_card(tmp_path / "1").caveats[0] == "1 clip(s) are slightly damaged."
    assert read_card(tmp_path / "2").caveats == ("Fold 2 has no training clip of red.",)
    assert capsys.readouterr().err.count("Took the names") == 1


def test_no_file_of_an_earlier_runs_export_holds_a_name(real_data, tmp_path):
    with tarfile.open(real_data / "format-2.tar.gz") as archive:
        archive.extractall(home := tmp_path / "anna", filter="data")
    run, out = home / "paper-run", home / "paper-export"
    stored = json.loads((run / "run.json").read_text())
    stored["data"] |= {"caveats": list(NAMING_NOTES), "mask_source": MASKS}
    (run / "run.json").write_text(json.dumps(stored))
    put_card(out / "1", mask_source=MASKS)
    main(["export", "--run", str(run), "--out", str(out)])
    clips = json.loads((home / "clip-records/records.json").read_text())["clips"]
    names = {"anna/", "anna-", "anna ", "paper-run", str(tmp_path), *(c["id"] for c in clips)}
    for path in filter(lambda path: path.is_file(), out.rglob("*")):
        content = path.read_bytes()
        assert not [name for name in names if name.encode() in content], path
    assert all(gist in (out / "card.txt").read_text() for gist in NAMING_NOTES.values())
