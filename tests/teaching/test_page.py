"""Whole jobs on the teaching page, in a real browser."""

import errno
import os
import threading
from unittest.mock import Mock

import pytest
from selenium.webdriver import Keys

from drm_tf.data.video import read_frames
from drm_tf.teaching.server import Teacher
from tests.browser import FIRST_COLOUR, GROUND, IDLE
from tests.stand_ins import pans, write_video
from tests.teaching.teacher import true_label

PLAYING = "!byId('asking').inert && document.querySelector('#clip video')?.paused === false"
RIBBONS = "timelinesView.ribbons"


@pytest.fixture
def serve(page):
    running = []

    def serve(study, tab=""):
        teacher = Teacher(study)
        running.append((teacher, server := teacher.listen(0)))
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        page.driver.get(f"http://127.0.0.1:{server.port}/{teacher.token}/#{tab}")
        page.wait("study")

    yield serve
    for teacher, server in running:
        teacher.stop()
        server.shutdown()


def question(page):
    page.wait(PLAYING)
    name, _, time = page.text("#whereabouts").partition(" at 0:")
    return name, float(time)


def answer(page, key=None):
    asked, shown = question(page), page.text("#whereabouts")
    page.press(key or {"background": "0", "left": "1", "right": "2"}[true_label(*asked)])
    page.wait(f"byId('whereabouts').textContent !== {shown!r}")
    return asked


def saved(study):
    return {
        (each.video, round(each.seconds, 1)): each.label for each in study.labels.taught.all_answers
    }


def test_from_naming_classes_to_the_results(page, serve, open_study, folder):
    # A browser plays no such file.
    frames = [each.image for each in read_frames(folder / "3.mp4")]
    write_video(folder / "3.avi", frames, 5)
    (folder / "3.mp4").unlink()
    serve(study := open_study(()))
    name = "<img src=x onerror=alert(1)>"
    page.press(f"left, {name}{Keys.ENTER}")
    page.wait("document.querySelectorAll('.class-row').length === 2")
    page.find(".class-row:nth-of-type(2) input").send_keys(Keys.CONTROL, "a", Keys.NULL, "right\n")
    page.wait("byId('tier-cards').textContent.includes('is now right')")
    assert f"{name} is now right" in page.text("#tier-cards")
    assert study.classes == {"interaction": ["left", "right"]}
    page.wait("!study.is_analysing && !study.is_learning")
    page.find("#begin").click()

    asked = [answer(page) for _ in range(20)]
    assert saved(study) == {each: true_label(*each) for each in asked}
    assert "3.avi" in dict(asked)
    unsure = answer(page, "x")
    assert saved(study)[unsure] is None
    answer(page, "u")
    assert question(page) == unsure and unsure not in saved(study)
    page.driver.refresh()
    page.wait("study?.answers === 20")
    assert question(page) not in asked

    page.find("a[href='#score']").click()
    page.wait("document.querySelector('#scores svg')")
    assert f"{study.accuracy().overall.value:.0%} of moments" in page.text(".headline")
    assert "from 4 random answers" in page.text("#scores")
    page.find("a[href='#results']").click()
    page.find("#write").click()
    page.wait("byId('written').children.length")
    assert f"Timelines of 4 recordings, each with a page to review it\n{folder}" in page.text(
        "#written"
    )
    assert len(list(folder.glob("timelines/*.html"))) == 4
    assert page.run("return document.querySelectorAll('img').length") == 0


def test_a_failed_save_stops_the_page_and_loses_nothing(page, serve, open_study, monkeypatch):
    serve(study := open_study())
    first, second = answer(page, "1"), question(page)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space")))
        page.press("2")
        page.wait("byId('stopped').open")
        assert "That was not saved\nThe disk is full." in page.text("#stopped")
        page.press("00 ")
        assert page.run("return byId('stopped').open") and saved(study) == {first: "left"}
    page.find("#stopped button").click()
    page.wait("study.answers === 2")
    assert saved(study) == {first: "left", second: "right"}


def test_a_timeline_is_corrected_by_mouse_and_by_keyboard(page, serve, open_study):
    study = open_study()
    for number in (1, 2, 3):
        study.check(f"{number}.mp4", 0, 30, [(*span.times, span.label) for span in pans(number)])
    study.refit()
    serve(study, "timelines")
    page.wait(f"{RIBBONS}.data?.found.length === 2")
    page.press("w")

    def edited(*spans, coded=None):
        """Waits for the page to show the edit, and holds her labels against these."""
        page.wait(f"{RIBBONS}.data.annotated.length === {len(spans)} && !isRefreshing")
        page.driver.execute_async_script("saving.then(() => setTimeout(arguments[0], 300))")
        truth = study.labels.truth(study.video("0.mp4"), "interaction")
        assert [span.label for span in truth.spans] == [span[2] for span in spans]
        times = [time for span in truth.spans for time in span.times]
        assert times == pytest.approx([time for span in spans for time in span[:2]], abs=0.4)
        assert truth.coded_seconds == pytest.approx(coded, abs=0.8)

    page.point_at("found", 5).click().perform()
    page.wait(f"{RIBBONS}.video.paused && {RIBBONS}.video.currentTime > 5.6")
    assert page.colour("found", 5) == FIRST_COLOUR and page.colour("annotated", 5) == GROUND
    page.press("c")
    edited((4, 6, "left"), coded=2)
    end = study.labels.truth(study.video("0.mp4"), "interaction").end
    page.drag("annotated", end, 9)
    edited((4, 9, "left"), coded=5)
    page.point_at("axis", 7).click().perform()
    page.press(f"{Keys.UP}s")
    edited((4, 7, "left"), (7, 9, "left"), coded=5)
    page.press("2")
    edited((4, 7, "left"), (7, 9, "right"), coded=5)
    page.press(Keys.DELETE)
    edited((4, 7, "left"), coded=5)
    assert page.colour("annotated", 8) == IDLE
    page.press("u")
    edited((4, 7, "left"), (7, 9, "right"), coded=5)
    page.drag("annotated", 12, 24)
    page.press("c")
    edited((4, 7, "left"), (7, 9, "right"), (14, 22, "right"), coded=17)
    page.point_at("axis", 26).click().perform()
    page.press("i>>o1")
    edited((4, 7, "left"), (7, 9, "right"), (14, 22, "right"), (26, 28, "left"), coded=19)
    page.press("<]")
    edited((4, 7, "left"), (7, 9, "right"), (14, 22, "right"), (26, 27, "left"), coded=19)
    page.press("f")
    edited((4, 7, "left"), (7, 9, "right"), (14, 22, "right"), coded=18)
    # It plays on from one piece into the next.
    page.point_at("axis", 7.5).click().perform()
    page.press(" ")
    page.wait(f"{RIBBONS}.video.currentTime > 8.3")
