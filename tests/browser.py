"""Chromium, and what the tests of both pages do in it."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

QUIET = "headless disable-gpu disable-quic no-first-run disable-background-networking "
QUIET += "disable-component-update disable-sync window-size=1280,900"
# A guess is striped, so its colour is the darkest of a few pixels in a row.
PLACE = """
const [kind, seconds, number, height] = arguments;
const own = typeof ribbons === "undefined" || ribbons.id ? timelinesView.ribbons : ribbons;
const box = document.querySelectorAll(`[data-lane=${kind}]`)[number].getBoundingClientRect();
const frame = own.canvas.getBoundingClientRect();
const across = kind === "overview" ? (seconds / own.data.seconds) * frame.width : own.xOf(seconds);
const x = Math.round(across), y = Math.round(box.top + height * box.height - frame.top);
const pixels = [0, 1, 2].map((n) => [...own.pen.getImageData(x + n, y, 1, 1).data.slice(0, 3)]);
const colour = pixels.sort((one, other) => one[0] - other[0])[0];
return {x: x - frame.width / 2, y: y - frame.height / 2, colour};
"""
FIRST_COLOUR, GROUND, IDLE = [31, 119, 180], [238, 240, 243], [185, 192, 202]


def chromium():
    browser, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and chromedriver):
        pytest.skip("needs chromium and chromedriver on PATH (Debian: chromium, chromium-driver)")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # Chromium won't start as root with its sandbox.
    for flag in QUIET.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(chromedriver))


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def review(self, path):
        self.driver.get(path.as_uri())
        self.wait("video.readyState >= 2 || video.hidden")

    def wait(self, condition):
        waiting = WebDriverWait(self.driver, 60, 0.03)
        waiting.until(lambda _: self.run(f"return Boolean({condition})"), condition)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, selector):
        return self.find(selector).text

    def press(self, keys):
        ActionChains(self.driver).send_keys(keys).perform()
        return self.text("#chosen")

    def point_at(self, lane, seconds):
        place = self.run(PLACE, lane, seconds, 0, 0.85)
        return ActionChains(self.driver, 0).move_to_element_with_offset(
            self.find("#canvas"), place["x"], place["y"]
        )

    def drag(self, lane, start, end):
        first, last = (self.run(PLACE, lane, each, 0, 0.85)["x"] for each in (start, end))
        moving = self.point_at(lane, start).click_and_hold()
        moving.move_by_offset(round(last - first), 0).release().perform()

    def colour(self, lane, seconds, number=0, height=0.85):
        return self.run(PLACE, lane, seconds, number, height)["colour"]

    @contextmanager
    def sized(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
