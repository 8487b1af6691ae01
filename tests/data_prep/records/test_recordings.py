import json
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from pytest import approx

from data_prep import synthetic
from data_prep.build import build
from data_prep.cli import main
from data_prep.clips import Clip, Footage, LabelledVideo, Request, Source
from data_prep.masks.builtin import BuiltinMasks
from data_prep.records import extraction
from data_prep.records.mask_frames import export_frames
from data_prep.sources.custom import read_custom
from data_prep.sources.recordings import describe_overlaps, one_at_a_time
from data_prep.splits import folds
from data_prep.splits.piece_folds import describe_split, split_pieces
from data_prep.splits.pieces import choose_step, cut_pieces
from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.data.records import Records
from drm_tf.data.sampling import Sampling
from drm_tf.data.tfrecord import parse
from drm_tf.data.video import Span, frames_every, open_recording
from drm_tf.errors import UserError
from tests.stand_ins import clip_frames, frame_number, take, write_frames, write_video

HEADER = "path,label,start,end"


@pytest.fixture(autouse=True)
def quick_masks(monkeypatch):
    """Each mask shows the number of the frame that it was made from, as a count of rows."""

    def segment(self, image):
        return np.broadcast_to(np.arange(160)[:, None] < frame_number(image), (160, 320))

    monkeypatch.setattr(BuiltinMasks, "__init__", lambda self, _: setattr(self, "key", "quick"))
    monkeypatch.setattr(BuiltinMasks, "segment", segment)


@pytest.fixture
def table(tmp_path):
    """Makes a request of a CSV about `a.avi`, `b.avi` and `c.avi`, of eight seconds each."""
    for seed, name in enumerate("abc"):
        write_video(tmp_path / f"{name}.avi", clip_frames(seed, 80))

    def table(text, **options):
        (tmp_path / "labels.csv").write_text(text.replace(" ", "\n"))
        return Request("custom", tmp_path / "labels.csv", background=True, **options)

    return table


ROWS = f"{HEADER} a.avi,x,0.5,3.5 a.avi,y,4,7 b.avi,x,1,4 c.avi,x,2,5"


def stored(out, piece, key="frames"):
    return parse(Records(out).read(piece), tf.constant(0), tf.range(20), [key])[key].numpy()


def labelled(name, seconds, group=None, length=3.0, gap=1 / 30):
    """A recording with an action every ten seconds."""
    spans = [LabelledSpan(t, t + length, "xyz"[t % 3]) for t in range(2, seconds - 5, 10)]
    views = [Footage(Path(name), name, Span(span.start, span.end)) for span in spans]
    cuts = [
        Clip(f"{name}{span.start}", span.label, group or name, name, view)
        for span, view in zip(spans, views, strict=True)
    ]
    return LabelledVideo(Recording(name, tuple(spans), 0, seconds), tuple(cuts), name, gap, seconds)


def split(videos, copies=None):
    plan = folds.cross_validation(None, 0)
    pieces = cut_pieces(Source((), plan, background="idle", recordings=videos))
    test_folds, final = split_pieces(videos, pieces, copies or {}, plan, Request("custom"))
    places = {piece.id: (piece.series, place) for place, piece in enumerate(pieces)}
    assert sorted(id_ for fold in test_folds for id_ in fold.test) == sorted(places)
    splits = []
    for fold in (*test_folds, final):
        sides = [[places[id_] for id_ in ids] for ids in (fold.train, fold.validation, fold.test)]
        for one, other in combinations(sides, 2):
            assert all(a != b or abs(m - n) > 2 for a, m in one for b, n in other)
        splits.append(sides)
    return splits, describe_split(pieces, test_folds)


def names(side):
    return {name for name, _ in side}


def stretches(side):
    return 1 + sum(second != (name, place + 1) for (name, place), second in pairwise(side))


def test_pieces_hold_every_moment_with_its_label(table, tmp_path, capsys):
    out = tmp_path / "records"
    description = build(table(ROWS), out, Sampling())
    assert "Of 24.0 s, 12.0 s became 'background'" in capsys.readouterr().err
    assert (description.step, description.sampling) == (0.2, Sampling(count=1))
    assert (description.classes, description.background) == (("background", "x", "y"), "background")
    assert description.recordings[1] == Recording("b", (LabelledSpan(1, 4, "x"),), 0, 8)
    pieces = [clip for clip in description.clips if clip.recording == "a"]
    assert [(piece.start, piece.label) for piece in pieces] == [(0, 1), (3.6, 2), (7.2, 0)]
    numbers = [list(map(frame_number, stored(out, piece.id))) for piece in pieces]
    assert numbers == [list(range(0, 40, 2)), list(range(36, 76, 2)), [72, 74, 76] + [78] * 17]
    masks = stored(out, pieces[0].id, "reference_masks")[:, :, 0, 0].astype(bool).sum(axis=1)
    assert masks.tolist() == [2 + 6 * (n // 3) for n in range(20)]
    assert Records(out).description == description
    moved = replace(description.recordings[1], spans=(LabelledSpan(1, 4.2, "x"),))
    assert replace(description, recordings=(moved,)).fingerprint != description.fingerprint

    main(["inspect", str(out)])
    shown = capsys.readouterr().out
    assert "3 recording(s), 24.0 s, 4 spans" in shown and "Background: 12.0 s (50%)" in shown
    main(["inspect", str(out), "--json"])
    assert json.loads(capsys.readouterr().out)["recordings"][2]["spans"][0]["end"] == 5


def test_a_frame_is_held_where_the_rate_drops(tmp_path):
    video = write_video(tmp_path / "a.mkv", clip_frames(0, 5), codec="ffv1", times=[0, 1, 2, 9, 10])
    shown = [frame.number for frame in frames_every(open_recording(video), 0.2, start=0.05)]
    assert shown == [1, 2, 2, 2, 3]


@pytest.mark.parametrize(
    ("length", "gap", "step"),
    [(2, 1 / 15, 2 / 15), (0.5, 0.04, 0.12), (9, 1001 / 30000, 0.2002), (2, 0.5, 0.2)],
)
def test_the_step_is_whole_frames(length, gap, step):
    videos = [labelled("a", 60, length=length, gap=gap), labelled("b", 20, length=length, gap=0.01)]
    assert choose_step(videos) == approx(step)


def test_overlaps_are_resolved_and_counted():
    rows = [(0, 10, "x"), (4, 5, "y"), (9, 12, "x"), (12, 13, "x"), (12.5, 14, "y")]
    spans = [LabelledSpan(*row) for row in rows]
    flat = [(0, 4, "x"), (4, 5, "y"), (5, 12, "x"), (12, 12.5, "x"), (12.5, 14, "y")]
    assert one_at_a_time(spans) == [LabelledSpan(*row) for row in flat]
    assert describe_overlaps([spans]).startswith("1.50 s in 2 place(s)")


def test_a_background_class_of_the_users_own(table):
    rows = f"{HEADER} a.avi,Idle,0,2 a.avi,x,2,4 b.avi,Idle,, c.avi,x,,"
    source = read_custom(table(rows, background_class="idle"))
    spans = [video.recording.spans for video in source.recordings]
    assert spans == [(LabelledSpan(2, 4, "x"),), (), (LabelledSpan(0, 8, "x"),)]
    as_clips = read_custom(replace(table(rows, background_class="idle"), background=None))
    assert source.background == as_clips.background == "Idle"
    with pytest.raises(UserError, match="the labels are 'Idle', 'x'"):
        read_custom(table(rows, background_class="idel"))


def test_a_bad_row_never_becomes_background(table):
    source = read_custom(table(f"{ROWS} b.avi,x,5,oops c.avi,y,7,9"))
    assert [video.recording.name for video in source.recordings] == ["a"]
    assert [problem.origin for problem in source.problems] == ["row 6 (b.avi)", "b", "c"]


def test_a_hole_is_a_named_problem(table, tmp_path):
    video = write_video(tmp_path / "d.mkv", take(0, 200), codec="mpeg4", g=10)
    data = bytearray(video.read_bytes())
    data[len(data) // 2 : len(data) * 6 // 10] = bytes(len(data) * 6 // 10 - len(data) // 2)
    video.write_bytes(data)
    request = table(f"{ROWS} d.mkv,x,1,4")
    with pytest.raises(UserError, match=r"1 problem\(s\):\n  d: The file is damaged, and lost"):
        build(request, tmp_path / "records", Sampling())
    description = build(request, tmp_path / "records", Sampling(), skip_bad=True)
    assert {clip.recording for clip in description.clips} == {"a", "b", "c"}


def test_an_interrupted_build_goes_on(table, tmp_path, monkeypatch):
    encode, encoded = extraction._encode, []

    def failing_once(*arguments):
        encoded.append(None)
        if len(encoded) == 6:
            raise KeyboardInterrupt
        return encode(*arguments)

    monkeypatch.setattr(extraction, "_encode", failing_once)
    with pytest.raises(KeyboardInterrupt):
        build(table(ROWS), tmp_path / "records", Sampling())
    resumed = build(table(ROWS), tmp_path / "records", Sampling())
    assert len(encoded) == len(resumed.clips) + 1
    assert resumed == build(table(ROWS), tmp_path / "fresh", Sampling())


def test_masks_made_from_the_exported_frames_and_a_second_view(table, tmp_path):
    rows = "a.avi,x,0.5,3.5,a.avi b.avi,x,1,4,b.avi c.avi,x,2,5,c.avi"
    request = table(f"{HEADER},second_view {rows}")
    assert export_frames(request, tmp_path / "frames", Sampling()) == (120, [])
    for frame in (tmp_path / "frames" / "images").iterdir():
        write_frames(tmp_path / "masks", np.full((1, 32, 64, 3), 9, np.uint8), f"{frame.stem}.png")
    out = tmp_path / "records"
    last = build(replace(request, masks=tmp_path / "masks"), out, Sampling()).clips[-1].id
    assert stored(out, last, "reference_masks").all()
    assert list(map(frame_number, stored(out, last, "second_frames")))[2:5] == [76, 78, 78]


def test_copies_stay_together_and_still_scenes_are_not_copies(tmp_path):
    films = {name: take(seed, 200) for seed, name in enumerate("abc")}
    for frames in films.values():
        frames[120:] = films["a"][120]
    for name, frames in (films | {"copy": films["a"][13:]}).items():
        write_video(tmp_path / f"{name}.mp4", frames)
    rows = [f"{name}.mp4,x,1,4,{n}" for n, name in enumerate([*films, "copy"])]
    (tmp_path / "a.csv").write_text("\n".join([f"{HEADER},fold", *rows]))
    request, out = Request("custom", tmp_path / "a.csv", background=True), tmp_path / "records"
    with pytest.raises(
        UserError, match=r"different sides:\n  a and copy \(--distinct a copy\)\nGive"
    ):
        build(request, out, Sampling())
    description = build(replace(request, columns=["fold="]), out, Sampling())
    tested = [{id_.partition("@")[0] for id_ in fold.test} for fold in description.folds]
    assert sorted(map(sorted, tested)) == [["a", "copy"], ["b"], ["c"]]
    assert len(build(request, out, Sampling(), distinct=[("a", "copy")]).folds) == 4


def test_many_subjects_validate_on_whole_recordings():
    videos = [labelled(f"{who}{n}", 60, who) for who in "abcdefg" for n in "12"]
    splits, notes = split(videos)
    assert len(splits) == 6 and not notes
    for sides in splits:
        for one, other in combinations(sides, 2):
            assert not {name[0] for name in names(one)} & {name[0] for name in names(other)}


def test_few_recordings_validate_on_stretches():
    splits, notes = split([labelled(name, 400) for name in "abc"])
    assert not notes
    for train, validation, test in splits:
        assert not names(train + validation) & names(test)
        assert stretches(validation) == len(names(validation))
        assert len(validation) / len(train) == approx(0.19, abs=0.03)


def test_a_stretch_is_never_trained_on_in_a_copy():
    copies = {"a": ["b"], "b": ["a"]}
    for train, validation, _ in split([labelled(name, 100) for name in "abc"], copies)[0]:
        assert not names(train) & {
            copy for name in names(validation) for copy in copies.get(name, [])
        }


def test_a_single_recording_is_split_by_time():
    splits, notes = split([labelled("a", 600)])
    assert len(splits) == 6 and "split 1 recording(s) by time" in notes[0]
    assert all(
        stretches(test) == 1 and stretches(validation) <= 2 for _, validation, test in splits
    )
    with pytest.raises(UserError, match=r"Label more, .* --no-background"):
        split([labelled("a", 18)])


def test_generated_recordings_come_with_their_list(tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic.recordings, "CLASSES", synthetic.CLASSES[:2])
    source = read_custom(
        Request("custom", synthetic.write_recordings(tmp_path, [3]), background=True)
    )
    [video] = source.recordings
    assert (video.path, video.cuts[0].group) == (tmp_path / "s03.mp4", "s03")
    assert video.recording.start < video.recording.spans[0].start - 2
