"""The review page, opened from disk in a real browser."""

import os
import shlex
import shutil
from dataclasses import replace

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from drm_tf import files
from drm_tf.data.recordings import LabelledSpan, Tier, TierSpan
from drm_tf.serving.outputs.review import review_files
from drm_tf.serving.timeline import TieredTimeline
from tests.serving.stand_in import color_frames, long_timeline, two_classes, write_colors
from tests.stand_ins import write_video

QUIET = "headless disable-gpu disable-quic no-first-run disable-background-networking "
QUIET += "disable-component-update disable-sync window-size=1280,900"
PLACE = """
const lane = document.querySelectorAll(`[data-lane=${arguments[0]}]`)[arguments[2] ?? 0];
const box = lane.getBoundingClientRect(), frame = canvas.getBoundingClientRect();
const x = Math.round(xOf(arguments[1])), y = Math.round(box.bottom - 4 - frame.top);
const colour = [...pen.getImageData(x, y, 1, 1).data.slice(0, 3)];
return {x: x - frame.width / 2, y: y - frame.height / 2, colour};
"""
FIRST_COLOUR, GROUND = [31, 119, 180], [243, 244, 246]


def write_review(*arguments):
    for path, content in review_files(*arguments).items():
        files.write_bytes(path, content)


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, path):
        self.driver.get(path.as_uri())
        self.wait("video.readyState >= 2 || video.hidden")

    def wait(self, condition):
        WebDriverWait(self.driver, 30, 0.05).until(lambda _: self.run(f"return {condition}"))

    def text(self, selector):
        return self.driver.find_element("css selector", selector).text

    def press(self, keys):
        ActionChains(self.driver).send_keys(keys).perform()
        return self.text("#chosen")

    def point_at(self, lane, seconds):
        place, canvas = self.run(PLACE, lane, seconds), self.driver.find_element("id", "canvas")
        return ActionChains(self.driver, 0).move_to_element_with_offset(
            canvas, place["x"], place["y"]
        )

    def colour(self, *place):
        return self.run(PLACE, *place)["colour"]


@pytest.fixture(scope="module")
def driver():
    browser, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and chromedriver):
        pytest.skip("needs chromium and chromedriver on PATH (Debian: chromium, chromium-driver)")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # Chromium won't start as root with its sandbox.
    for flag in QUIET.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver


@pytest.fixture
def page(driver):
    yield Page(driver)
    # A source that is missing is only passed over.
    assert [each for each in driver.get_log("browser") if each["source"] != "network"] == []


@pytest.fixture
def reviewed(page, recording, tmp_path):
    """Spans at 1.5, 5.5 (unsure), 9.5 (not annotated) and 13.5 s. One at 16 s is missed."""
    timeline = two_classes([0, 0, 1, 0, 0, 0, 0.68, 0.68, 0.68, 0, 1, 1, 0, 0, 1, 0, 0, 0])
    times = [(1.5, 2.5, "wave"), (5.5, 8, "wave"), (13.5, 14.5, "wave"), (16, 17, "hug")]
    video = shutil.copy(recording, tmp_path / "a #1?%20 é.mp4")
    write_review(timeline, video, tmp_path / "out/a.html", [LabelledSpan(*each) for each in times])
    page.open(tmp_path / "out/a.html")
    return page


def test_it_shows_both_ribbons_the_probabilities_and_the_totals(reviewed):
    assert [reviewed.colour("found", time) for time in (4, 11)] == [GROUND, FIRST_COLOUR]
    assert [reviewed.colour("annotated", time) for time in (7.5, 11)] == [FIRST_COLOUR, GROUND]
    assert [reviewed.colour("probability", time, 1) for time in (4, 11)] == [GROUND, FIRST_COLOUR]
    assert reviewed.text("tbody").splitlines() == ["wave 4 7.0 s 3 4.5 s", "hug 0 0.0 s 1 1.0 s"]


def test_each_tier_has_its_own_ribbons(page, recording, tmp_path):
    acts = {"parent": [0, 1, 1, 0, 0, 0], "child": [0, 0, 1, 1, 1, 0]}
    parts = [replace(two_classes(own), tier=Tier(name, (), name)) for name, own in acts.items()]
    annotation = [TierSpan(1.5, 4.5, "wave", tier="child")]
    write_review(TieredTimeline.of(parts), recording, tmp_path / "a.html", annotation)
    page.open(tmp_path / "a.html")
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
    assert reviewed.press("d").endswith("0:05.5 to 0:08.5. Doubtful: low confidence")
    assert reviewed.press("d").endswith("0:09.5 to 0:11.5. Doubtful: the annotation differs")
    assert reviewed.press("d") == "hug (annotated), 0:16.0 to 0:17.0. Doubtful: the model differs"
    assert reviewed.press("d") == "There is no later doubtful span."
    assert reviewed.run("return video.currentTime") == 16


def test_the_ribbon_zooms_and_drags(reviewed):
    reviewed.press("+")
    reviewed.point_at("axis", 6).click_and_hold().move_by_offset(-200, 0).release().perform()
    start, length, width = reviewed.run("return [view.start, view.length, view.width]")
    assert (start, length) == pytest.approx((8.5 * 200 / width, 8.5))


def test_names_stay_text(page, tmp_path):
    name = "</script><img src=x onerror=alert(1)>{{7*7}} 握手 مرحبا"
    video = tmp_path / "<b>$(x) 'a'.avi"
    write_review(two_classes([0, 1, 1, 0], name), video, tmp_path / "a.html")
    page.open(tmp_path / "a.html")
    assert page.press("n").startswith(name) and page.text("tbody bdi") == name
    assert page.text("h1") == video.name
    assert page.run("return document.querySelectorAll('img, b').length") == 0
    assert shlex.split(page.text("#command"))[:3] == ["ffmpeg", "-i", f"./{video.name}"]


@pytest.mark.parametrize(("name", "sound"), [("old.avi", 0), ("sound_alone.mp4", 2)])
def test_a_video_that_cannot_be_played_is_explained_until_converted(page, tmp_path, name, sound):
    video = write_video(tmp_path / name, color_frames(("red", 2)), sound=sound)
    write_review(two_classes([0, 1, 0]), video, tmp_path / "a.html")
    page.open(tmp_path / "a.html")
    page.wait("video.hidden")
    assert f"can't play {name}" in page.text("#unplayable")
    assert "0:00.5 to 0:01.5" in page.press("n")
    write_colors(tmp_path / shlex.split(page.text("#command"))[-1], ("red", 2))
    page.open(tmp_path / "a.html")
    page.wait("video.videoWidth == 48 && !video.hidden")


def test_a_far_video_plays_though_the_page_does_not_hold_its_path(page, real_data, tmp_path):
    video = real_data.resolve() / "faults/untagged_hd.mp4"
    if video.parts[1] == tmp_path.parts[1]:
        pytest.skip("needs the real data under another top folder than the temporary one")
    write_review(two_classes([0, 1, 0]), video, target := tmp_path / "a #1.html")
    assert "faults" not in target.read_text()
    page.open(target)
    assert page.run("return video.videoWidth") > 0
    next(tmp_path.glob(".*.js")).unlink()
    page.open(target)
    page.wait("video.hidden")
    assert "-i ./untagged_hd.mp4" in page.text("#command")


def test_three_hours_stay_small_and_readable(page, tmp_path):
    timeline = long_timeline(3, 2000, [f"class {number}" for number in range(10)])
    write_review(timeline, tmp_path / "long.mp4", target := tmp_path / "a.html", timeline.spans)
    assert len(timeline.spans) == 2000 and target.stat().st_size < 3.5e6
    page.open(target)
    assert page.run("return xOf(data.found[0].end) - xOf(data.found[0].start)") > 20
    assert page.run("return document.querySelectorAll('*').length") < 300
    page.press("0")
    page.point_at("found", 10_000).click().perform()
    start = page.run("return view.chosen.start")
    assert start == pytest.approx(10_000, abs=15)
    assert "class 9 (65%), 2:4" in page.press("+++++d")
