"""The file of a person's answers, and how training reads it."""

import resource
import subprocess
import sys
import time

import pytest

from data_prep.clips import Request
from data_prep.sources.answers import journal
from data_prep.sources.answers.journal import FILE_NAME, Answered, Named, add_lines, read_lines
from data_prep.sources.custom import read_custom
from drm_tf.errors import UserError
from tests.data_prep.sources.annotations.samples import eaf

# As version 1 of the format was first written. Every later release must read it alike.
FORMAT_1 = """\
{"kind":"header","format_version":1,"id":"0"}
{"kind":"named","tier":"interaction","label":"wink","id":"1"}
{"kind":"pool","time":{"SIGNED":[[0.067,4.9]]},"id":"p"}
{"kind":"answered",PLACE,"seconds":0.4,"label":"wink","pool":"p","id":"2"}
{"kind":"answered",PLACE,"seconds":1.2,"label":"background","id":"3"}
{"kind":"answered",PLACE,"seconds":1.6,"label":null,"id":"4"}
{"kind":"marked",PLACE,"spans":[[2.0,3.0,"hug"],[3.0,4.0,"background"]],"id":"5"}
{"kind":"marked",PLACE,"spans":[[3.5,4.0,null]],"id":"6"}
{"kind":"marked",PLACE,"spans":[[0.0,5.0,"hug"]],"id":"7"}
{"kind":"undone","line":"7","id":"8"}
{"kind":"renamed","tier":"interaction","old":"wink","new":"wave","id":"9"}
""".replace("PLACE", '"video":"a.mp4","signature":"SIGNED","tier":"interaction"')
WRITER = """
import itertools, pathlib, sys
from data_prep.sources.answers.journal import Named, add_lines
for number in itertools.count():
    add_lines(pathlib.Path(sys.argv[1]), [Named(sys.argv[2], str(number))])
    print(number, flush=True)
"""


@pytest.fixture
def text(film, tmp_path):
    film("a.mp4")
    return FORMAT_1.replace("SIGNED", journal.signature(tmp_path / "a.mp4"))


def recording_in(folder, **options):
    [video] = read_custom(Request("custom", folder, **options)).recordings
    return [(*span.times, span.label) for span in video.recording.spans], video.recording.coded


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.rstrip(),
        lambda text: text + '{"kind":"answ\0\0\0',
    ],
)
def test_format_1_codes_only_what_she_said(put, text, tmp_path, saved):
    put(FILE_NAME, saved(text))
    spans = [(0.377, 0.423, "wave"), (2, 3, "hug")]
    coded = [(0.377, 0.423), (1.177, 1.223), (2, 3.5)]
    assert recording_in(tmp_path) == recording_in(tmp_path, background=True) == (spans, coded)
    add_lines(tmp_path, [Named("interaction", "new")])
    assert len(read_lines(tmp_path)) == 12


def test_the_signature_is_of_the_bytes_alone(put):
    assert journal.signature(put("a.mp4", b"abc")) == "02b1ec563a29f341"


def test_her_marks_overrule_a_file_and_its_coded_time_her_answers(put, text, tmp_path):
    put(FILE_NAME, text)
    put("a.eaf", eaf({"acts": [(1000, 2500, "wink"), (3200, 4500, "hug")]}, "a.mp4"))
    spans = [(0.377, 0.423, "wave"), (1, 2, "wave"), (2, 3, "hug"), (3.5, 4.5, "hug")]
    assert recording_in(tmp_path) == (spans, [(0.377, 0.423), (1, 4.5)])


def test_as_clips_only_her_spans_count(put, text, tmp_path):
    put(FILE_NAME, text)
    clips = read_custom(Request("custom", tmp_path, background=False)).clips
    assert [(clip.id, clip.label) for clip in clips] == [("a@2-3", "hug")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('"seconds":1.2', '"seconds":1,2'), "Line 5 of .* is damaged"),
        (('"format_version":1', '"format_version":2'), "format version 2.* Upgrade"),
    ],
)
def test_a_damaged_or_later_file_is_refused(put, text, tmp_path, change, message):
    put(FILE_NAME, text.replace(*change))
    with pytest.raises(UserError, match=message):
        read_lines(tmp_path)


def test_two_writers_that_are_killed_lose_nothing_that_they_were_told_is_saved(tmp_path):
    writers = {
        name: subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, name], stdout=-1)
        for name in "ab"
    }
    told = {name: [each.stdout.readline()] for name, each in writers.items()}
    time.sleep(0.2)
    for name, writer in writers.items():
        writer.kill()
        told[name] += writer.communicate()[0].split()
    add_lines(tmp_path, [Named("c", "after")])
    _, *lines = read_lines(tmp_path)
    for name in writers:
        own = [int(line.label) for line in lines if line.tier == name]
        assert own == list(range(len(own))) and own[-1] >= int(told[name][-1])


def test_a_write_that_fails_half_way_leaves_the_file_as_it_was(tmp_path):
    add_lines(tmp_path, [Named("a", "b")])
    before, limits = (tmp_path / FILE_NAME).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            add_lines(tmp_path, [Answered("a.mp4", "0", "a", 1.0, "b")])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / FILE_NAME).read_bytes() == before
