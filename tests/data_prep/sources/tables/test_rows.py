import csv
import datetime
import io
import tempfile
from pathlib import Path

import openpyxl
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
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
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
        ("b.mp4,nod,1,5,2,5", "'2 5' lies past the last column"),
        ('b.mp4,nod,1,"1,234"', "decimal or thousands"),
        ("b.mp4,nod,-1,2", "start is '-1'"),
        ("b.mp4,nod,1,nan", "end is 'nan'"),
        ("b.mp4,nod,1,1:75", "end is '1:75'"),
        ("b.mp4,nod,3,2", "not after its start"),
        ("b.mp4,nod,3,", "only one of start and end"),
        ("./a.mp4,Wave,0:00,1.5", "same clip as row 2"),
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


@pytest.mark.parametrize("time", ["1,067.5", "1.067,5", "1\u202f067,5", "1'067.5"])
def test_thousands_are_read_where_they_are_plain(time):
    assert cuts(read(f'{HEADER}a,x,0,"{time}"')) == [("a", "x", 0, 1067.5)]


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
        ("path,verb\na,x", "likeliest has 'path', 'verb'.*--columns"),
        ("path,class,action\na,x,y", "any could be `label`.*--columns label=class"),
        ("path,label,folder,subjetc\na,x,f,Al", "--columns subject=subjetc"),
        ("path,label,onset\na,x,1", "needs a start with either an end or a duration"),
        ("path,label,offset,duration\na,x,5,2", "needs a start"),
        ("path,label,t0,t1\na,x,1,2", "--columns start=t0,end=t1"),
        ("path,label,Anfang,Ende\na,x,0:01,0:02", "may hold the clips' times"),
        ("path,label,start frame,end frame\na,x,1,2", "--time-unit frames"),
        ("path,label,time,duration\na,x,7,2", "may hold the clips' times"),
        ("path,label,when\na,x,0:01-0:02", "Split it into `start` and `end`"),
        ("path,label,from,to\na,x,1,2\nb,x,2,1", "may hold the clips' times"),
        ("path,label,phase\na,x,train\nb,x,test", "--columns split=phase"),
        ("path,label,is_test\na,x,0\nb,x,1", "may hold the clips' split"),
        ("path,label,fold,split", "each set the folds"),
        ('path,label\na,x\nb,"y\nc,z', "row 3: .*quotes"),
        ("path,label\0\0", "is not text"),
        ("PK\3\4", "can't be read as a workbook"),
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
    assert [clip.group for clip in named.clips] == ["Ann"] * 3
    assert named.subjects_known and not plain.subjects_known


def test_fold_and_split_columns_decide_the_sides():
    numbered = read("path,label,fold\na,x,10\nb,y,9\nc,x,9.0")
    assert [fold.test for fold in numbered.plan(numbered.clips)] == [("b", "c"), ("a",)]
    sided = read("path,label,split\na,x,Train\nb,y,val\nc,x,test\nd,x,tset")
    assert sided.plan(sided.clips) == [Fold(("a",), ("b",), ("c",))]
    assert "'tset'" in sided.problems[0].cause


@given(
    st.lists(
        st.sampled_from(["crème", "ça", "Ü", "año", "œuf", "5€", "it\u2019s", "Åsa"]), min_size=1
    ),
    st.sampled_from(["cp1252", "utf-8", "utf-16"]),
)
def test_accents_survive_each_of_excels_encodings(labels, encoding):
    rows = "".join(f"{number};{label}\r\n" for number, label in enumerate(labels))
    assert [clip.label for clip in read(f"path;label\r\n{rows}", encoding).clips] == labels


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("path,label,participant,set,starttime,endtime", "a.mp4,x,Al,test,1.5,4"),
        ("File,Class,Person,Split,Onset (s),Offset (s)", "a.mp4,x,Al,test,1.5,4"),
        ("video,behaviour,pair,subset,from,to", "a.mp4,x,Al,test,0:01.5,0:04"),
        ("clip,FileName,action,SubjectID,set,begin,duration", "7,a.mp4,x,Al,test,1.5 s,2.5"),
        ("path,class_id,class_name,subject,split,start_ms,stop_ms", "a.mp4,3,x,Al,test,1500,4000"),
        ("path,label,subject,split,start,end,duration,pair", "a.mp4,x,Al,test,1.5,4,9,Z"),
        ("path,label,subject,split,from,to,onset,stop", "a.mp4,x,Al,test,Al,Bo,1.5,4"),
    ],
)
def test_columns_are_known_by_their_usual_names(header, row):
    source = read(f"{header}\n{row}")
    assert cuts(source) == [("a", "x", 1.5, 4)] and source.clips[0].group == "Al"
    assert source.plan(source.clips) == [Fold((), (), ("a@1.5-4",))]


def test_a_usual_name_with_other_values_is_passed_over(capsys):
    source = read("path,label,from,to,set,duration,height,width\na,x,Al,Bo,2,3.5,480,640")
    assert cuts(source) == [("a", "x", 0, float("inf"))]
    assert "Passing over 6 column(s): 'from', 'to', 'set'," in capsys.readouterr().err


def test_the_user_can_name_any_column_or_say_that_there_is_none():
    text = "film,label,Verb (EN),t0,t1,phase\na,cup,take,1,2,test"
    named = read(text, columns=["path=film,label=verb en,start=t0,end=t1", "split="])
    assert cuts(named) == [("a", "take", 1, 2)]
    whole = read(text, columns=["path=film,start=,split=phase"])
    assert cuts(whole) == [("a", "cup", 0, float("inf"))]
    for choice, message in (("verb=label", "Write a role"), ("path=film,end=t2", "named 't2'")):
        with pytest.raises(UserError, match=message):
            read(text, columns=[choice])


def test_spellings_become_the_commonest_and_numbers_stay_apart(capsys):
    labels = [
        "High-five",
        "high five",
        "high five",
        "high_Five",
        "007",
        "7",
        "1-2",
        "12",
        "a-1",
        "a1",
    ]
    subjects = ["03", "3", "3", "3.0", "30", "P-01", "p1", "p1", "1.1", "1.01"]
    rows = "".join(f"\n{n},{a},{b}" for n, (a, b) in enumerate(zip(labels, subjects, strict=True)))
    source = read(f"path,label,subject{rows}")
    assert [clip.label for clip in source.clips] == ["high five"] * 4 + labels[4:]
    assert [clip.group for clip in source.clips] == [*"3333", "30", *["p1"] * 3, "1.1", "1.01"]
    assert "label 'High-five' and 'high_Five' as 'high five'" in capsys.readouterr().err


def test_two_labels_on_one_span_are_called_that():
    source = read(f"{HEADER}a,wave,0,1.5\na,nod,0:00,1.5")
    assert not source.clips and len(source.problems) == 2
    assert "One span has two labels: 'nod' here, and 'wave' in row 2" in source.problems[0].cause


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("Clips")
    for row in (
        ["Day 1"],
        ["Video", "Label", "Start", "End"],
        ["a", 7, datetime.time(0, 1, 4, 200_000), datetime.timedelta(hours=1, seconds=2)],
        [],
        ["b", "007", 1.234, "2,5"],
        ["c", 7, datetime.time(1, 15), datetime.time(1, 20)],
    ):
        sheet.append(row)
    sheet["B3"].number_format = "000"
    sheet["C6"].number_format = sheet["D6"].number_format = "h:mm"
    book.save(path := tmp_path / "clips.xlsx")
    expected = [("a", "007", 64.2, 3602), ("b", "007", 1.234, 2.5), ("c", "7", 75, 80)]
    assert cuts(read_custom(Request("custom", path))) == expected

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(UserError, match="each of the sheets 'Clips', 'Clips Copy'"):
        read_custom(Request("custom", path))


RATED = "path,{},label,start,end\na,r1,x,1,3\na,R2,x,1.5,3\na,r1,y,5,7\na,r2,y,5,7\nb,r2,x,0,1\n"


@pytest.mark.parametrize("title", ["rater", "Coder", "annotator_id", "Observer name", "coded by"])
def test_two_raters_of_one_video_need_a_choice(title):
    text = RATED.format(title)
    with pytest.raises(
        UserError, match=r"^a: .*\n  --coding r1  \(2 row.*\n  --coding R2  \(2 row"
    ):
        read(text)
    first = [("a", "x", 1, 3), ("a", "y", 5, 7), ("b", "x", 0, 1)]
    assert cuts(read(text, coding=["r1"])) == first
    merged = read(text, coding=["*"])
    assert sorted(cuts(merged)) == sorted([*first, ("a", "x", 1.5, 3)]) and not merged.problems


def test_raters_who_share_no_video_or_who_agree_need_none():
    text = "path,rater,label\na,r1,x\nb,r2,y\nc,,y\na,r2,X\n"
    assert [cut[:2] for cut in cuts(read(text))] == [("a", "x"), ("b", "y"), ("c", "y")]


def test_a_column_of_raters_can_be_named_or_passed_over():
    assert len(read(RATED.format("who"), columns=["rater=who"], coding=["r2"]).clips) == 3
    assert len(read(RATED.format("rater"), columns=["rater="]).clips) == 4
    with pytest.raises(UserError, match="--columns rater=coder_initials"):
        read(RATED.format("Coder initials"))
    with pytest.raises(UserError, match="no `rater` column"):
        read(RATED.format("who"), coding=["r1"])
