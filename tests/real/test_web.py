"""The page in a real Chromium. With SCREENSHOTS=DIR it leaves its pictures there."""

import base64
import json
import os
import re
import shutil
import signal
from itertools import pairwise
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from marvin_watch import Marvin
from tests.support.site import Site, environment, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago
from tests.support.web import Past, a_night, log_of, serving, sh

PHONE, DESKTOP = (390, 844), (1280, 900)
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script> [a](//example.org) ' + "W" * 200
_QUIET = "gpu quic background-networking component-update sync dev-shm-usage"
_GIVE_UP = "marvin-watch done || marvin-watch done --failing --summary Lost"
_LOSE_A_REPLY = """
const [send, timeout] = [fetch, AbortSignal.timeout];
AbortSignal.timeout = (time) => timeout.call(AbortSignal, time / 50);
fetch = (address, how) => how.method !== "POST" ? send(address) : new Promise((_, fail) => {
  send(address, {...how, signal: null});
  how.signal.onabort = fail;
});"""
_TAP_TWICE = """
const tap = () => document.querySelector("#controls button").click();
new MutationObserver((_, observer) => {
  if (!document.getElementById("do-unpause")) return;
  observer.disconnect();
  fetch = ((send) => (address, how) => how.method === "POST" ? console.error("Sent twice") : send(address, how))(fetch);
  setTimeout(() => tap() || arguments[0](), 400);
}).observe(document.body, {subtree: true, childList: true, attributes: true});
tap();"""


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

    def type(self, words, selector="#text"):
        self.driver.find_element(By.CSS_SELECTOR, selector).send_keys(words)

    def top_of(self, selector):
        return self.js("document.querySelector(arguments[0]).getBoundingClientRect().top", selector)

    def count(self, selector):
        return self.js("document.querySelectorAll(arguments[0]).length", selector)

    def update(self):
        """As the page does by itself every few seconds."""
        self.driver.execute_async_script("refresh().then(arguments[0])")

    def press(self, action):
        wait_for(lambda: not self.count(".busy"), "the buttons to be ready")
        self.click(f"#do-{action} button")

    def check(self, name):
        """Nothing runs off the screen or is too small for a finger, and nothing came from elsewhere."""
        assert self.js("document.documentElement.scrollWidth") <= self._size[0]
        loaded = self.js("performance.getEntriesByType('resource').map(each => new URL(each.name).origin)")
        assert set(loaded) <= {self.js("location.origin")}
        heights = "[...document.querySelectorAll('button, .windows a, .controls a, summary')].map(e => e.offsetHeight)"
        assert all(height >= 44 for height in self.js(heights) if height)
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


def test_a_finished_night_is_read_judged_and_undone(tmp_path, watch, browser):
    site = Site(tmp_path / "shop", "laptop")
    site.configure([{"name": name, "command": ["true"]} for name in ("codex", "claude")])
    a_night(site)
    watch(site)
    with serving(site) as web:
        browser.visit(web.address)
        assert browser.driver.current_url == f"{web.origin}/"
        backgrounds = set()
        for size, name in ((DESKTOP, "desktop"), (PHONE, "phone")):
            for scheme in ("light", "dark"):
                browser.be(size, scheme)
                browser.check(f"{name}-{scheme}")
                backgrounds.add(browser.js("getComputedStyle(document.body).backgroundColor"))
                assert browser.top_of("#changes .controls") < size[1]
        assert len(backgrounds) == 2
        for words in ("The work is finished.", "THE AGENT SAYS", "claude finished the work", "Nothing waits"):
            assert words in browser.text("#outcome")
        labels = browser.js("[...document.querySelectorAll('.chart text')].map(each => each.getBoundingClientRect())")
        assert all(one["right"] < other["left"] for one, other in pairwise(labels)) and labels[1:]
        assert "4 files +54 \u22121" in browser.text("#changes")

        browser.click("#changes a")
        browser.sees('return render("orders.html", orders=orders)', ".patch .removed")
        for scheme in ("dark", "light"):
            browser.be(PHONE, scheme)
            browser.check(f"diff-{scheme}")
        browser.visit(f"{web.origin}/p/shop/handoff")
        browser.sees("You hold Marvin")
        browser.check("handoff")

        browser.visit(web.origin)
        browser.click("#changes .danger")
        browser.sees("shop/export.py")
        browser.check("undo")
        assert (site.root / "shop/export.py").exists()
        browser.click("form button")
        browser.sees("Undone.", "#done")
        browser.sees("You undid the last runs.", "h1")
        assert sh(site, "git log --format=%s; ls shop").split() == ["First", "views.py"]
        assert browser.complaints() == []


def test_a_live_run_is_followed_steered_and_stopped(site, watch, browser):
    script = "cat >/dev/null; marvin-watch beat >/dev/null; touch ../say; seq -f 'line %g' 600; exec tail -f ../say"
    site.configure([{"name": "spare", "command": ["sh", "-c", script]}], watch=AT_ONCE)
    marvin = Marvin.open(site.root)

    def prints(text):
        with open(site.root.parent / "say", "a") as said:
            print(text, file=said)

    with serving(site) as web:
        browser.visit(web.address)
        browser.sees("Start your agent with", "#next")
        browser.check("empty")
        browser.type("Leave billing alone")
        died_long_ago(site)
        watch(site).wait("confirmed")
        prints(HOSTILE)
        browser.sees(HOSTILE, ".log")
        browser.sees("spare is at work.", "h1")
        assert browser.count("main img, main script") == 0
        assert browser.top_of("#do-stop") + browser.js("scrollY") < PHONE[1]
        browser.check("live")

        # The draft has lived through the updates, and now lives through a link.
        browser.click(".to-log")
        browser.sees("New lines appear")
        assert browser.count("#log li") == browser.count("#log time") == 500
        browser.check("log")
        browser.js("scrollTo(0, 3000) || getSelection().selectAllChildren(document.querySelectorAll('#log p')[90])")
        selected, entry = browser.js("String(getSelection())"), "#log li:nth-child(91)"
        place = browser.top_of(entry)
        prints("\n".join(f"more {number}" for number in range(700)))
        browser.sees("more 699")
        assert (browser.js("String(getSelection())"), browser.top_of(entry)) == (selected, place)
        assert selected in browser.text(entry) and browser.count("#log li") == 1200
        browser.click("h1 + a")
        browser.sees("line 1\n", "#log")
        browser.click("[data-back]")
        wait_for(lambda: browser.js("document.getElementById('text')?.value") == "Leave billing alone", "the draft")

        # The first send arrives, but its reply does not. During the second, more is typed.
        browser.driver.execute_script(_LOSE_A_REPLY)
        browser.click(".tell button")
        browser.sees("No answer came", "#answer")
        wait_for(marvin.told)
        browser.driver.refresh()
        browser.js("document.querySelector('.tell button').click() || (text.value += ' And the schema')")
        browser.sees("Sent. Not delivered yet: the agent in charge gets it", "#answer")
        assert [said.text for said in marvin.told()] == ["Leave billing alone"]
        assert browser.js("text.value") == "And the schema"

        browser.driver.find_element(By.CSS_SELECTOR, "#do-stop button").click()
        browser.driver.switch_to.alert.accept()
        browser.sees("Stopped spare.", "#answer")
        browser.sees("spare was stopped by you", "#outcome")
        browser.press("unpause")
        browser.sees("The pause is over.", "#answer")
        assert browser.complaints() == []

        browser.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kathmandu"})
        web.process.send_signal(signal.SIGTERM)
        browser.sees("Lost touch", "#lost")
        assert browser.text("#clock") in browser.text("#lost")
        browser.check("lost")
    (file := site.root.parent / "token").write_text(web.token)
    with serving(site, "--port", web.port, "--token-file", file):
        browser.update()
        assert not browser.text("#lost")


def test_a_long_night_keeps_the_readers_place_and_acts_once(site, browser):
    past, marvin = Past(site, minutes_ago=600), Marvin.open(site.root)
    for _ in range(40):
        past.run("spare", 5, [f"Step {n}" for n in range(45)], files_changed=[f"part_{n}.py" for n in range(20)])
    past.save()
    log_of(site, past.runs[-20], "Hello\n")
    run = f"#run-{past.runs[-20]}"
    with serving(site) as web:
        browser.visit(web.address)
        browser.visit(f"{web.origin}/p/shop/?since=1y")
        browser.check("long")
        browser.click(f"{run} summary")
        browser.js("document.querySelector(arguments[0]).scrollIntoView()", run)
        place = browser.top_of(run)
        marvin.brief(waiting_on_human="May I drop the table?")  # The page grows above the reader.
        browser.update()
        assert "May I drop" in browser.text("#needs") and abs(browser.top_of(run) - place) < 1
        for back in (browser.driver.back, lambda: browser.click("main [data-back]")):
            browser.click(f"{run} .to-log")
            browser.sees("Hello")
            back()
            wait_for(lambda: browser.count(f"{run}[open]") and abs(browser.top_of(run) - place) < 1, "the same place")
            assert browser.text(".windows [aria-current]") == "1y"
        for rest in (f"#commits-{past.runs[-20]}", f"#files-{past.runs[-20]}"):
            browser.click(f"{rest} summary")
        assert "Step 0" in browser.text(run) and "part_19.py" in browser.text(run)
        browser.click("#runs-pages a")
        wait_for(lambda: browser.count(f"#run-{past.runs[0]}"), "the first run")

        # The second tap meets the button that the first one brought.
        browser.visit(web.origin)
        browser.driver.execute_async_script(_TAP_TWICE)
        browser.update()
        assert marvin.status().paused and "Paused until" in browser.text("#outcome") and not browser.complaints()

        marvin.unpause()
        browser.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
        try:
            browser.driver.get(web.origin)
            browser.type("Only once")
            browser.driver.find_element(By.CSS_SELECTOR, ".tell button").click()
            browser.sees("Sent.", "#done")
            browser.driver.refresh()
            assert [said.text for said in marvin.told()] == ["Only once"]
        finally:
            browser.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def test_a_resting_successor_is_woken_and_an_alert_acknowledged(site, watch, browser):
    script = "cat >/dev/null; test -e ../mended || exit 1; marvin-watch done --summary Mended"
    site.configure([{"name": "spare", "command": ["sh", "-c", script]}], watch=AT_ONCE, launch={"backoff": "50m"})
    died_long_ago(site)
    alert = watch(site).wait("alert", kind="exhausted")["body"]
    with serving(site) as web:
        browser.visit(web.address)
        browser.check("resting")
        said = [alert, site.run("status").stdout, site.run("report").stdout, browser.text("#next")]
        sentence = r"Next try at (.+?), in .+?\. (Every .+ starts by itself\.) marvin-watch wake tries again now\."
        assert len({re.search(sentence, " ".join(text.replace("`", "").split())).groups() for text in said}) == 1
        browser.press("ack")
        browser.sees("Acknowledged", "#answer")
        browser.driver.refresh()
        browser.sees("no more reminders", "#outcome")
        (site.root.parent / "mended").touch()
        browser.press("wake")
        browser.sees("spare finished the work", "#outcome")


def test_tasks_are_queued_handed_over_checked_and_read(site, watch, browser):
    work = "echo 42 > answer; marvin-watch done --summary 'All is well'"
    script = f"cat >/dev/null; marvin-watch beat; if [ -e answer ]; then rm answer; {_GIVE_UP}; else {work}; fi"
    successor = {"name": "spare", "command": ["sh", "-c", script]}
    site.configure([successor], watch=AT_ONCE, check={"command": ["test", "-e", "answer"]})
    sh(site, "git init -q; git commit -q --allow-empty -m First")
    with serving(site) as web:
        browser.visit(web.address)
        for number, words in enumerate(("Find the answer", HOSTILE, "Lose it again"), 1):
            browser.type(words)
            place = browser.top_of("#text")
            browser.click("[formaction]")
            browser.sees(f"Queued as task {number}.", "#answer")
            browser.sees(words[:40], "#tasks")
            assert abs(browser.top_of("#text") - place) < 1
        browser.check("queue")
        for button, answer in (("#task-2 button", "Task 2 is dropped."), ("#do-hand-over button", "Task 1 is handed")):
            wait_for(lambda: not browser.count(".busy"), "the buttons to be ready")
            browser.driver.find_element(By.CSS_SELECTOR, button).click()
            browser.driver.switch_to.alert.accept()
            browser.sees(answer, "#answer")
        watch(site).wait("ended", times=2)
        browser.update()
        browser.sees("The check failed.", "#check")
        assert "finished · the check passed" in browser.text("#task-1")
        assert "THE AGENT SAYS\nAll is well" in browser.text("#task-1")
        assert "stuck · the check failed" in browser.text("#task-3")
        browser.check("tasks")
        browser.click("#task-1 a")
        browser.sees("42", ".patch .added")


def test_several_projects_of_which_one_asks_and_one_is_broken(tmp_path, browser):
    shop, blog, docs = (Site(tmp_path / name, "laptop") for name in ("shop", "blog", "docs"))
    a_night(shop)
    Marvin.open(blog.root).brief(waiting_on_human=f"May I drop the old comments table? {HOSTILE}")
    with serving(shop, shop.root, blog.root, docs.root) as web:
        docs.project.home.database.write_text(json.dumps("not a database"))
        browser.visit(web.origin)
        browser.check("token")
        browser.type("wrong\n", "[name=token]")
        browser.sees("That token is wrong.")
        browser.type(f"{web.address}\n", "[name=token]")
        browser.sees("3 projects need you.")
        assert browser.js("[...document.querySelectorAll('.project')].map(each => each.innerText)")[0] == "docs"
        browser.js("document.getElementById('project-shop').focus()")
        Marvin.open(shop.root).pause()
        browser.update()
        assert browser.js("document.activeElement.id") == "project-shop" and "Paused" in browser.text(":focus")
        browser.check("projects-phone")
        browser.be(DESKTOP, "dark")
        browser.check("projects-desktop")
        for name, words in (("blog", HOSTILE), ("docs", "is damaged"), ("shop/runs/1-gone", "claude, ")):
            browser.visit(f"{web.origin}/p/{name}")
            browser.sees(words)
            browser.check(name.partition("/")[0])
