import pytest

from data_prep.cli import main
from data_prep.clips import Request
from data_prep.sources.custom import read_custom
from drm_tf.errors import UserError
from tests.data_prep.sources.annotations.samples import (
    AGGREGATED,
    EVENTS,
    NEW_TABULAR,
    OLD_TABULAR,
    SPANS,
    boris,
    observation,
    recordings,
    rows,
)

HUG = [("a.mp4", "hug", 2.5, 4)]
DATE = 1_700_000_000
OLD_AGGREGATED = (
    "Observation id,Source,Media duration (s),Subject,Behavior,Behavior type,Start (s),Stop (s)\n"
    "one,player #1:a.mp4,5.000,,wave,STATE,{},{}\n"
)


def source_of(path, **options):
    return read_custom(Request("custom", path, **options))


def project(*events, **more):
    """Events are seconds, subject, code and modifier."""
    return boris(one=observation([]) | {"events": [[*event, ""] for event in events]}, **more)


def cameras(offset, first=("room.mp4",), second=("head.mp4",), events=EVENTS):
    info = {"length": dict.fromkeys([*first, *second], 5), "offset": {"1": 0, "2": offset}}
    return observation(events) | {"file": {"1": first, "2": second}, "media_info": info}


def dated(events, dates):
    own = observation(events, list(dates)) | {"media_creation_date_as_offset": True}
    own["media_info"]["media_creation_time"] = dates
    return own


HUGS = [(2.5, "", "hug", ""), (4, "", "hug", "")]
UNPAIRED = {
    "missed.boris": project(*HUGS, *((t, "", "wave", "") for t in (0.5, 1, 2))),
    "untimed.boris": project(*HUGS, *((t, "", "wave", "") for t in ("NA", 1, 2, "NA"))),
    "modifier.boris": project(
        *HUGS, *((t, "", "wave", m) for t, m in enumerate(["", "left", "right", ""]))
    ),
    "new.csv": NEW_TABULAR.replace("Bo,blink,,POINT", "Ann,wave,,START"),
    "old.csv": OLD_TABULAR + "14.5,/v/a.mp4,9,,wave,START\n",
    "aggregated.tsv": AGGREGATED + "one\ta.mp4\t3\tAnn\twave\tSTATE\t4.5\tUNPAIRED\n",
}


@pytest.mark.parametrize("name", UNPAIRED)
def test_an_unpaired_state_is_neither_printed_nor_taught(name, put, film):
    film("a.mp4")
    path = put(name, UNPAIRED[name])
    assert rows(path) == HUG
    for background in (None, True, False):
        source = source_of(path, background=background)
        [problem] = source.problems
        assert problem.origin == f"{name} (observation 'one')" and "'wave'" in problem.cause
        assert not source.clips and not source.recordings


def test_an_unpaired_state_spares_other_subjects_and_observations(put, film):
    film("a.mp4", "b.mp4")
    events = [(1, "Ann", "wave", ""), (2, "Ann", "wave", ""), (3, "Bo", "wave", "")]
    path = put("a.boris", project(*events, two=observation(EVENTS, ["b.mp4"])))
    assert rows(path)[0] == ("a.mp4", "wave", 1, 2)
    assert [each.name for each in recordings(path)] == ["b"]
    for options in ({"tier": ["Ann"]}, {"label": ["hug"]}):
        assert not source_of(path, **options).problems
    assert source_of(path, tier=["Bo"]).problems and source_of(path, label=["wave"]).problems


def test_many_unpaired_states_are_one_notice(put, capsys):
    many = {f"day {n}": observation([*EVENTS, (3, "wave")], [f"{n}.mp4"]) for n in range(60)}
    path = put("a.boris", boris(**many))
    assert len(rows(path)) == 60
    notices = capsys.readouterr().err
    assert notices.count("be paired") == 1 and "60 like this, and --verbose" in notices
    main(["labels", str(path), "--verbose"])
    assert capsys.readouterr().err.count("be paired") == 60


@pytest.mark.parametrize(
    ("offset", "times"),
    [(0.5, [(0.5, 1.5), (2, 3.5)]), (-2, [(3, 4), (4.5, 5)]), (3, [(0, 1)])],
)
def test_a_second_camera_has_its_own_offset(offset, times, put):
    path = put("a.boris", boris(one=cameras(offset)))
    with pytest.raises(UserError, match=r"--video room.mp4\n  --video head.mp4"):
        rows(path)
    assert [row[2:] for row in rows(path, video=["head.mp4"])] == times
    assert [row[1:] for row in rows(path, video=["room*"])] == [row[1:] for row in SPANS]


def test_a_camera_is_chosen_whole_and_by_its_folder_if_need_be(put, film):
    events = [(4, "hug"), (8, "hug")]
    chapters = cameras(1, ["r1.mp4", "r2.mp4"], ["h1.mp4", "h2.mp4"], events)
    path = put("a.boris", boris(one=chapters, two=cameras(1, ["x/c.mp4"], ["y/c.mp4"], events)))
    with pytest.raises(UserError, match=r"--video x/c.mp4\n  --video y/c.mp4"):
        source_of(path)
    expected = [("h1.mp4", "hug", 3, 5), ("h2.mp4", "hug", 0, 2), ("y/c.mp4", "hug", 3, 5)]
    assert rows(path, video=["h1.mp4", "y/c.mp4"]) == expected
    film("h1.mp4", "h2.mp4", "y/c.mp4")
    assert rows(path) == expected


@pytest.mark.parametrize("export", [NEW_TABULAR, OLD_TABULAR])
def test_an_export_has_only_the_first_cameras_times(export, put):
    path = put("a.csv", export.replace("b.wav", "b.mp4"))
    with pytest.raises(UserError, match=r"--video a.mp4\n  --video b.mp4"):
        rows(path)
    assert rows(path, video=["a.mp4"]) == SPANS
    with pytest.raises(UserError, match="how far another camera is offset"):
        rows(path, video=["b.mp4"])


def test_a_creation_date_is_taken_off_with_the_time_offset(put):
    events = [(DATE + 10 + seconds, code) for seconds, code in EVENTS]
    own = dated(events, {"a.mp4": DATE}) | {"time offset": 10}
    assert rows(put("a.boris", boris(one=own))) == SPANS
    for wrong in (dated(events, {"a.mp4": None}), dated(EVENTS, {"a.mp4": DATE})):
        with pytest.raises(UserError, match="creation dates"):
            rows(put("a.boris", boris(one=wrong)))


@pytest.mark.parametrize(("later", "stop"), [(100, 107), (100, 102), (5, 12), (0, 7)])
def test_each_video_in_turn_has_its_own_creation_date(later, stop, put):
    own = dated([(DATE + 4, "hug"), (DATE + stop, "hug")], {"b.mp4": DATE, "a.mp4": DATE + later})
    assert rows(put("a.boris", boris(one=own))) == [("b.mp4", "hug", 4, 5), ("a.mp4", "hug", 0, 2)]


@pytest.mark.parametrize("times", [(110, 112), (4, 9), (-3, 1), (DATE + 1, DATE + 2)])
def test_an_old_export_whose_times_cannot_lie_in_its_video_is_refused(times, put):
    assert rows(put("a.csv", OLD_AGGREGATED.format(1, 2))) == SPANS[:1]
    with pytest.raises(UserError, match=r"Row 2, .* outside its video.*\.boris project"):
        rows(put("a.csv", OLD_AGGREGATED.format(*times)))


def test_an_old_export_is_checked_against_its_total_length(put, film):
    header = "Observation id,Media file,Total length,Behavior,Behavior type,Start (s),Stop (s)\n"
    with pytest.raises(UserError, match="outside its video"):
        rows(put("a.csv", f"{header}one,a.mp4,5,wave,STATE,11,12"))
    film("a.mp4")
    assert rows(put("a.csv", f"{header}one,a.mp4,8,wave,STATE,1,2")) == SPANS[:1]
    with pytest.raises(UserError, match=r"3\.0 s of video that this export doesn't name"):
        rows(put("a.csv", f"{header}one,a.mp4,8,wave,STATE,4,5"))
