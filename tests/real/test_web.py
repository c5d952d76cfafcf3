"""The page in a real Chromium. With SCREENSHOTS=DIR it leaves its pictures there."""

import base64
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from marvin_watch import Marvin
from tests.support.site import Site, environment, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago
from tests.support.web import a_night, serving

PHONE, DESKTOP = (390, 844), (1280, 900)
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script> [a](//example.org) ' + "W" * 200
_QUIET = "gpu quic background-networking component-update sync dev-shm-usage"


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def visit(self, address, size=PHONE, scheme="light"):
        self.be(size, scheme)
        self.driver.get(address)

    def be(self, size, scheme):
        screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 2 if size == PHONE else 1}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen | {"mobile": size == PHONE})
        colours = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": colours})
        self._size = size

    def js(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def text(self, selector):
        return self.js("document.querySelector(arguments[0] + ':not([hidden])')?.innerText ?? ''", selector)

    def sees(self, words, selector="main"):
        wait_for(lambda: words in self.text(selector), lambda: f"{words!r} in {self.text('body')}")

    def click(self, selector):
        self.js("document.querySelector(arguments[0]).click()", selector)

    def check(self, name):
        """Nothing runs off the screen, and nothing came from elsewhere."""
        assert self.js("document.documentElement.scrollWidth") <= self._size[0]
        loaded = self.js("performance.getEntriesByType('resource').map(each => new URL(each.name).origin)")
        assert set(loaded) <= {self.js("location.origin")}
        if folder := os.environ.get("SCREENSHOTS"):
            height = max(self.js("document.documentElement.scrollHeight"), self._size[1])
            whole = {"x": 0, "y": 0, "width": self._size[0], "height": height, "scale": 1}
            shot = self.driver.execute_cdp_cmd("Page.captureScreenshot", {"clip": whole, "captureBeyondViewport": True})
            Path(folder, f"{name}.png").write_bytes(base64.b64decode(shot["data"]))

    def complaints(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert program and driver, "Install Debian's chromium and chromium-driver, as .ci/run does."
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["--headless", "--no-first-run", "--hide-scrollbars", *(f"--disable-{what}" for what in _QUIET.split())]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    service = webdriver.ChromeService(driver, env=environment(tmp_path_factory.mktemp("home")))
    with webdriver.Chrome(options, service) as running:
        yield running


@pytest.fixture
def browser(chromium):
    chromium.get("about:blank")
    chromium.get_log("browser")
    return Browser(chromium)


def test_a_finished_night_on_a_phone_and_a_desktop(tmp_path, watch, browser):
    site = Site(tmp_path / "shop", "laptop")
    site.configure([{"name": name, "command": ["true"]} for name in ("codex", "claude")])
    a_night(site)
    watch(site)
    with serving(site) as web:
        browser.visit(web.address)
        assert browser.driver.current_url == f"{web.origin}/"
        backgrounds = set()
        for size, name in ((PHONE, "phone"), (DESKTOP, "desktop")):
            for scheme in ("light", "dark"):
                browser.be(size, scheme)
                browser.check(f"{name}-{scheme}")
                backgrounds.add(browser.js("getComputedStyle(document.body).backgroundColor"))
                assert browser.js("document.querySelector('.chart').getBoundingClientRect().bottom") < size[1]
        assert len(backgrounds) == 2
        assert "The work is finished." in browser.text("#outcome") and "Nothing waits" in browser.text("#outcome")
        browser.visit(f"{web.origin}/p/shop/handoff")
        browser.check("handoff")
        assert browser.complaints() == []


def test_it_keeps_current_steers_and_says_when_it_has_lost_touch(site, watch, browser):
    script = "cat >/dev/null; marvin-watch beat >/dev/null; touch ../say; exec tail -f ../say"
    site.configure([{"name": "spare", "command": ["sh", "-c", script]}], watch=AT_ONCE)
    marvin = Marvin.open(site.root)
    with serving(site) as web:
        browser.visit(web.address)
        browser.sees("Nothing has happened yet.")
        browser.check("empty")
        browser.driver.find_element(By.ID, "text").send_keys("Leave billing alone")
        died_long_ago(site)
        watch(site).wait("confirmed")
        (site.root.parent / "say").write_text(f"{HOSTILE}\n")
        browser.sees(HOSTILE, ".log")
        browser.sees("spare is at work.", "h1")
        assert browser.js("document.querySelectorAll('main img, main script').length") == 0
        browser.check("live")

        browser.click(".tell button")  # What was typed has lived through the updates.
        assert wait_for(marvin.told)[0].text == "Leave billing alone"
        browser.sees("Leave billing alone", "#told")
        browser.click(".run .more")
        browser.sees("New lines appear")
        with open(site.root.parent / "say", "a") as said:
            print("One more line", file=said)
        browser.sees("One more line")
        browser.check("log")
        browser.driver.get(web.origin)
        browser.driver.find_element(By.CSS_SELECTOR, ".danger").click()
        browser.driver.switch_to.alert.accept()
        browser.sees("Stopped spare.", "#answer")
        browser.sees("End the pause")
        assert browser.complaints() == []

        web.process.send_signal(signal.SIGTERM)
        browser.sees("Lost touch", "#lost")
        browser.check("lost")
    (file := site.root.parent / "token").write_text(web.token)
    with serving(site, "--port", web.port, "--token-file", file):
        wait_for(lambda: not browser.text("#lost"), "the page to come back")


def test_several_projects_of_which_one_asks_and_one_is_broken(tmp_path, browser):
    shop, blog, docs = (Site(tmp_path / name, "laptop") for name in ("shop", "blog", "docs"))
    a_night(shop)
    Marvin.open(blog.root).brief(waiting_on_human=f"May I drop the old comments table? {HOSTILE}")
    with serving(shop, shop.root, blog.root, docs.root) as web:
        docs.project.home.database.write_text(json.dumps("not a database"))
        browser.visit(web.origin)
        browser.check("token")
        browser.driver.find_element(By.NAME, "token").send_keys(f"{web.token}\n")
        browser.sees("3 projects need you.")
        assert browser.js("[...document.querySelectorAll('.project')].map(each => each.innerText)")[0] == "docs"
        browser.check("projects-phone")
        browser.be(DESKTOP, "dark")
        browser.check("projects-desktop")
        for name, words in (("blog", HOSTILE), ("docs", "is damaged")):
            browser.visit(f"{web.origin}/p/{name}")
            browser.sees(words)
            browser.check(name)
