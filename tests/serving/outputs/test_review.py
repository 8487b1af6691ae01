"""The review page, opened from disk in a real browser."""

import shlex
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from drm_tf import files
from drm_tf.data.accounts import Annotation
from drm_tf.data.recordings import LabelledSpan, Tier, TierSpan
from drm_tf.serving.outputs.review import review_files
from drm_tf.serving.timeline import TieredTimeline
from tests.browser import FIRST_COLOUR, GROUND, IDLE
from tests.serving.stand_in import RATE, color_frames, long_timeline, two_classes, write_colors
from tests.stand_ins import write_video


def write_review(timeline, video, target, spans=None):
    for path, content in review_files(timeline, video, target, spans and Annotation(spans)).items():
        files.write_bytes(path, content)


@pytest.fixture
def reviewed(page, recording, tmp_path):
    """Spans at 1.5, 5.5 (unsure), 9.5 (not annotated) and 13.5 s. One at 16 s is missed."""
    timeline = two_classes([0, 0, 1, 0, 0, 0, 0.68, 0.68, 0.68, 0, 1, 1, 0, 0, 1, 0, 0, 0])
    times = [(1.5, 2.5, "wave"), (5.5, 8, "wave"), (13.5, 14.5, "wave"), (16, 17, "hug")]
    video = shutil.copy(recording, tmp_path / "a #1?%20 é.mp4")
    write_review(timeline, video, tmp_path / "out/a.html", [LabelledSpan(*each) for each in times])
    page.review(tmp_path / "out/a.html")
    return page


def test_it_shows_both_ribbons_the_probabilities_and_the_totals(reviewed):
    assert [reviewed.colour("found", time) for time in (4, 11)] == [GROUND, FIRST_COLOUR]
    assert [reviewed.colour("annotated", time) for time in (1, 7.5, 11)] == [
        GROUND,
        FIRST_COLOUR,
        IDLE,
    ]
    assert [reviewed.colour("probability", time, 1) for time in (4, 11)] == [GROUND, FIRST_COLOUR]
    assert reviewed.text("tbody").splitlines() == ["wave 4 7.0 s 3 4.5 s", "hug 0 0.0 s 1 1.0 s"]


def test_each_tier_has_its_own_ribbons(page, recording, tmp_path):
    acts = {"parent": [0, 1, 1, 0, 0, 0], "child": [0, 0, 1, 1, 1, 0]}
    parts = [replace(two_classes(own), tier=Tier(name, (), name)) for name, own in acts.items()]
    annotation = [TierSpan(1.5, 4.5, "wave", tier="child")]
    write_review(TieredTimeline.of(parts), recording, tmp_path / "a.html", annotation)
    page.review(tmp_path / "a.html")
    lanes = [(lane, tier) for lane in ("found", "annotated") for tier in (0, 1)]
    assert [page.colour(lane, 4, tier) != GROUND for lane, tier in lanes] == [False, True] * 2
    totals = ["parent: wave 1 2.0 s 0 0.0 s", "child: wave 1 3.0 s 1 3.0 s"]
    assert page.text("tbody").splitlines() == totals


def test_clicking_a_span_plays_it_to_its_end(reviewed):
    reviewed.point_at("found", 2).click().perform()
    reviewed.wait("video.paused && video.currentTime >= 2.5")
    assert reviewed.run("return [video.played.length, video.played.start(0)]") == [1, 1.5]
    assert reviewed.run("return video.ended") is False
    assert reviewed.text("#chosen") == "wave (100%), 0:01.5 to 0:02.5"


def test_keys_go_to_the_next_span_or_the_next_doubt(reviewed):
    reviewed.run("video.playbackRate = 0")
    assert "0:05.5 to" in reviewed.press("nn")
    assert "0:01.5 to" in reviewed.press("p")
    assert reviewed.text("#doubts") == "(3)"
    assert reviewed.press("d").endswith("0:05.5 to 0:08.5. Doubtful: low confidence")
    assert reviewed.press("d").endswith("0:09.5 to 0:11.5. Doubtful: the annotation differs")
    assert reviewed.press("d") == "hug (annotated), 0:16.0 to 0:17.0. Doubtful: the model differs"
    assert reviewed.press("d") == "There is no later doubtful span."
    assert reviewed.run("return video.currentTime") == 16


def test_the_ribbon_zooms_and_drags(reviewed):
    reviewed.press("+")
    reviewed.point_at("axis", 6).click_and_hold().move_by_offset(-200, 0).release().perform()
    start, length, width = reviewed.run(
        "return [ribbons.view.start, ribbons.view.length, ribbons.view.width]"
    )
    assert (start, length) == pytest.approx((8.5 * 200 / width, 8.5))


def test_names_stay_text(page, tmp_path):
    name = "</script><img src=x onerror=alert(1)>{{7*7}} 握手 مرحبا"
    video = tmp_path / "<b>$(x) 'a'.avi"
    write_review(two_classes([0, 1, 1, 0], name), video, tmp_path / "a.html")
    page.review(tmp_path / "a.html")
    page.press("n")
    assert page.run("return ribbons.said.firstChild.textContent") == name
    assert page.text("tbody bdi") == name
    assert page.text("h1") == video.name
    assert page.run("return document.querySelectorAll('img, b').length") == 0
    assert shlex.split(page.text("#command"))[:3] == ["ffmpeg", "-i", f"./{video.name}"]


@pytest.mark.parametrize(("name", "sound"), [("old.avi", 0), ("sound_alone.mp4", 2)])
def test_a_video_that_cannot_be_played_is_explained_until_converted(page, tmp_path, name, sound):
    video = write_video(tmp_path / name, color_frames(("red", 2)), sound=sound)
    write_review(two_classes([0, 1, 0]), video, tmp_path / "a.html")
    page.review(tmp_path / "a.html")
    page.wait("video.hidden")
    assert f"can't play {name}" in page.text("#unplayable")
    assert "0:00.5 to 0:01.5" in page.press("n")
    write_colors(tmp_path / shlex.split(page.text("#command"))[-1], ("red", 2))
    page.review(tmp_path / "a.html")
    page.wait("video.videoWidth == 48 && !video.hidden")


def test_a_far_video_plays_though_the_page_does_not_hold_its_path(page, real_data, tmp_path):
    video = real_data.resolve() / "faults/untagged_hd.mp4"
    if video.parts[1] == tmp_path.parts[1]:
        pytest.skip("needs the real data under another top folder than the temporary one")
    write_review(two_classes([0, 1, 0]), video, target := tmp_path / "a #1.html")
    assert "faults" not in target.read_text()
    page.review(target)
    assert page.run("return video.videoWidth") > 0
    next(tmp_path.glob(".*.js")).unlink()
    page.review(target)
    page.wait("video.hidden")
    assert "-i ./untagged_hd.mp4" in page.text("#command")


def test_three_hours_stay_small_and_readable(page, tmp_path):
    timeline = long_timeline(3, 2000, [f"class {number}" for number in range(10)])
    write_review(timeline, tmp_path / "long.mp4", target := tmp_path / "a.html", timeline.spans)
    assert len(timeline.spans) == 2000 and target.stat().st_size < 3.5e6
    page.review(target)
    assert page.run("return ribbons.xOf(data.found[0].end) - ribbons.xOf(data.found[0].start)") > 20
    assert page.run("return document.querySelectorAll('*').length") < 300
    page.press("0")
    page.point_at("found", 10_000).click().perform()
    start = page.run("return ribbons.chosen.start")
    assert start == pytest.approx(10_000, abs=15)
    assert "class 9 (65%), 2:4" in page.press("+++++d")


def test_a_span_is_replayed_and_zoomed_to_and_a_pan_keeps_its_place(reviewed):
    view = "return [ribbons.view.start, ribbons.view.length]"
    reviewed.run("video.playbackRate = 0")
    reviewed.press("nnz")
    assert reviewed.run(view) == [4, 6]
    reviewed.run("video.currentTime = 8")
    reviewed.press("r")
    assert reviewed.run("return video.currentTime") == 5.5
    reviewed.wait("!video.seeking")
    reviewed.run("ribbons.show(10)")
    reviewed.press("+")
    assert reviewed.run(view) == [11.5, 3]
    assert reviewed.colour("overview", 6, height=0.2) == [180, 83, 9]


def test_spelling_is_no_difference_and_a_span_over_coded_background_is(page, recording, tmp_path):
    annotation = [LabelledSpan(0.5, 2.5, "Wave"), LabelledSpan(3, 7, "Idle")]
    write_review(two_classes([0, 1, 1, 0, 0, 1, 0, 0]), recording, tmp_path / "a.html", annotation)
    page.review(tmp_path / "a.html")
    assert page.text("tbody").splitlines() == ["wave 2 3.0 s 1 2.0 s"]
    assert page.press("d").endswith("0:04.5 to 0:05.5. Doubtful: the annotation differs")
    assert page.text("#doubts") == "(1)"


def test_a_moved_page_finds_the_video_beside_it_and_notices_a_wrong_one(page, tmp_path):
    video = write_h264(tmp_path / "videos/a.mp4", 3)
    write_review(two_classes([0, 1, 1, 0]), video, tmp_path / "out/a-1.html")
    (tmp_path / "far").mkdir()
    folder = (tmp_path / "out").rename(tmp_path / "far/out")
    page.review(folder / "a-1.html")
    page.wait("video.hidden")
    page.find("#way").clear()
    page.find("#way").send_keys("../../videos/it's.mp4")
    assert shlex.split(page.text("#command"))[2] == "../../videos/it's.mp4"
    page.find("#choose").send_keys(str(write_h264(tmp_path / "other.mp4", 3)))
    page.wait("!byId('wrong').hidden")
    assert "You chose other.mp4, and the timeline is of a.mp4" in page.text("#wrong")
    for seconds, warning in ((3, ""), (9, "This video lasts 0:09.0, and the timeline 0:03.0")):
        write_h264(folder / "a.mp4", seconds)
        page.review(folder / "a-1.html")
        assert page.run("return video.duration") == seconds
        assert page.text("#wrong").partition(". If")[0] == warning


def test_spans_play_from_their_own_time_on_a_server_without_ranges(page, tmp_path):
    write_review(
        two_classes([0, 0, 0, 1, 0]), write_h264(tmp_path / "a.mp4", 4), tmp_path / "a.html"
    )
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.driver.get(f"http://127.0.0.1:{server.server_port}/a.html")
        page.wait("video.readyState >= 2 && !video.hidden")
        page.press("n")
        page.wait("video.paused && video.currentTime >= 3.5")
        server.shutdown()
    assert page.run("return video.played.start(0)") == 2.5


def test_half_a_screen_holds_the_video_the_ribbons_and_the_reason(page, recording, tmp_path):
    timeline = two_classes([0, 0.68, 0.68, 0.68, 0], "a very long name " * 8)
    write_review(timeline, recording, tmp_path / "a.html", timeline.spans)
    with page.sized(660, 620):
        page.review(tmp_path / "a.html")
        page.press("d")
        edge = "return document.querySelector(arguments[0]).getBoundingClientRect()[arguments[1]]"
        assert page.run(edge, "[data-lane=found]", "bottom") < 620
        assert page.run(edge, "#chosen em", "right") < 660
        assert page.run("return document.documentElement.scrollWidth") <= 660


def write_h264(path, seconds):
    return write_video(path, color_frames(("red", seconds)), RATE, codec="libx264")
