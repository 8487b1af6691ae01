import csv
import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep import clips
from data_prep.clips import Request
from data_prep.sources.custom import read_custom
from drm_tf.data.description import Fold
from drm_tf.errors import UserError

HEADER = "path,label,start,end\n"


def read(text, encoding="utf-8", **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "clips.csv"
        path.write_bytes(text.encode(encoding))
        return read_custom(Request("custom", path, **options))


def cuts(source):
    return [(c.view.name, c.label, c.view.span.start, c.view.span.end) for c in source.clips]


@given(
    labels=st.lists(
        st.sampled_from(["None", "NA", "007", "7", "café", "握手", 'say "hi"', "a,b;c", "=1+1"]),
        min_size=1,
    ),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    restyle=st.sampled_from([str, str.upper, " {} ".format]),
    title=st.sampled_from([[], [['Study 2; day 1, "final'], []]]),
    gap=st.sampled_from([[], [[]], [[""] * 4]]),
    slash=st.sampled_from("/\\"),
    mark=st.sampled_from(".,"),
)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(
    labels, delimiter, newline, encoding, restyle, title, gap, slash, mark
):
    rows = [*title, [restyle(name) for name in ("label", "path", "start", "end")]]
    for index, label in enumerate(labels):
        rows += [[label, f"día 1{slash}a.MP4", f"{index}{mark}5", f"01:{index:02}{mark}25"], *gap]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(rows)
    source = read(text.getvalue(), encoding)
    assert not source.problems
    assert cuts(source) == [
        ("día 1/a", label, n + 0.5, n + 60.25) for n, label in enumerate(labels)
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b.mp4,,1,2", "label is empty"),
        ("b.mp4,Wave,1,2", "'Wave' differs from 'wave' only in case or spacing"),
        ("b.mp4,wa ve,1,2", "only in case or spacing"),
        ("b.mp4,nod,1,5,2,5", "'2 5' lies past the last column"),
        ('b.mp4,nod,1,"1,234"', "decimal or thousands"),
        ("b.mp4,nod,-1,2", "start is '-1'"),
        ("b.mp4,nod,1,nan", "end is 'nan'"),
        ("b.mp4,nod,1,1:75", "end is '1:75'"),
        ("b.mp4,nod,3,2", "not after its start"),
        ("b.mp4,nod,3,", "only one of start and end"),
        ("./a.mp4,nod,0:00,1.5", "same clip as row 2"),
        (".,nod,1,2", "folder of frames has no rate"),
    ],
)
def test_an_unclear_row_is_set_aside_with_its_number_and_cause(row, cause):
    source = read(f"{HEADER}a.mp4,wave,0,1.5\n\n{row}\n")
    [problem] = source.problems
    assert problem.origin.startswith("row 4 ") and cause in problem.cause
    assert cuts(source) == [("a", "wave", 0, 1.5)]


def test_exponents_and_wide_digits_are_times():
    assert cuts(read(f"{HEADER}a,x,5E-02,\uff11\uff1a\uff10\uff15")) == [("a", "x", 0.05, 65)]


def test_three_decimals_are_read_only_with_the_files_own_mark():
    assert cuts(read(f"{HEADER}a,x,1.234,1:00:02")) == [("a", "x", 1.234, 3602)]
    source = read("path;label;start;end\na;x;1,234;2,5\na;x;3;1.234")
    assert cuts(source) == [("a", "x", 1.234, 2.5)]
    assert "decimal or thousands" in source.problems[0].cause


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.mp4,wave", "no header row"),
        ("path,label", "Found no clips"),
        ("path,label,Label", "two `label` columns"),
        ("path,label,Start (s)", "If that is `start`"),
        ("path,label,subject_id", "If that is `subject`"),
        ("path,label,SubjectID", "If that is `subject`"),
        ("path,label,folder,subjetc", "If that is `subject`"),
        ("path,label,start,stop", "only one of the columns"),
        ("path,label,fold,split", "each set the folds"),
        ('path,label\na,x\nb,"y\nc,z', "row 3: .*quotes"),
        ("path,label\na,x\nb,café", "line 3: this is not UTF-8"),
        ("path,label\n" + "a,x\n" * 4, "over 3 clips"),
    ],
)
def test_an_unclear_file_is_refused(text, message, monkeypatch):
    monkeypatch.setattr(clips, "MAX_CLIPS", 3)
    with pytest.raises(UserError, match=message):
        read(text, "cp1252")


def test_cuts_are_grouped_by_recording_unless_subjects_are_given():
    plain = read(f"{HEADER}a.mp4,x,0,1\na.mp4,y,1,2\na.mov,x,0,1")
    assert [clip.group for clip in plain.clips] == ["a.mp4", "a.mp4", "a.mov"]
    named = read("path,label,subject,gender\na,x,Ann,f\nb,x,Ann,f\nc,x,ann,f")
    assert [clip.group for clip in named.clips] == ["Ann", "Ann"]
    assert "subject 'ann'" in named.problems[0].cause
    assert named.subjects_known and not plain.subjects_known


def test_fold_and_split_columns_decide_the_sides():
    numbered = read("path,label,fold\na,x,10\nb,y,9\nc,x,9.0")
    assert [fold.test for fold in numbered.plan(numbered.clips)] == [("b", "c"), ("a",)]
    sided = read("path,label,split\na,x,Train\nb,y,val\nc,x,test\nd,x,tset")
    assert sided.plan(sided.clips) == [Fold(("a",), ("b",), ("c",))]
    assert "'tset'" in sided.problems[0].cause


def test_gaps_become_background_clips_as_long_as_the_cuts():
    rows = "a,x,1,3,Ann\na,y,3.5,5.5,Ann\na,x,9.5,11.5,Bob\nb,x,0,2,Cy\nb,x,4,oops,Cy\nb,y,8,10,Cy"
    source = read(f"path,label,start,end,subject\n{rows}", background=True)
    gaps = [(clip.id, clip.group) for clip in source.clips if clip.label == source.background]
    assert gaps == [("a@5.5-7.5", "Ann"), ("a@7.5-9.5", "Bob")]


def test_a_gap_inside_a_longer_cut_is_not_background():
    with pytest.raises(UserError, match="no gaps"):
        read(f"{HEADER}a,x,0,20\na,y,1,2\na,y,9,10", background=True)
