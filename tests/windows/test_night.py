"""The whole product on Windows."""

import re
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from tests.support.site import PATIENCE, wait_for
from tests.support.watcher import AT_ONCE, starts
from tests.windows.machine import PYTHON


def test_the_demo(site):
    assert "handoff" in site.run("demo").stdout


def test_a_night(site, watch, phone):
    def started(nth):
        return wait_for(lambda: starts(site)[nth - 1 :], lambda: watcher.log)[0]

    def lives(start):
        return site.call(PYTHON, "-c", f"import psutil; print(psutil.pid_exists({start['pid']}))").stdout == "True\n"

    site.install_as_npm_does()
    launch = {"confirm_within": "10m", "backoff": 0}
    site.configure([{"preset": "codex"}], watch=AT_ONCE, launch=launch, alerts={"urls": [phone.url]})
    watcher = watch()
    assert "would run" in site.run("doctor").stdout

    # The evening: the human's own session, which writes no brief, and crashes.
    evening = site.start(*site.program[1:], "run", "--", "codex")
    started(1)
    site.order(prompt="Export the orders as CSV, déjà vu.")
    site.order(exit=0xC0000005)
    evening.wait(PATIENCE)

    # A successor knows what the human said, and hears what they say now.
    first = started(2)
    assert "Export the orders as CSV, déjà vu." in first["handoff"]
    site.order(run='marvin-watch brief --next "Write the export."')
    site.order(run="dir")
    assert list(site.guarded.passes.glob("*"))  # So the hook's quick way out is open, and must not hide a message.
    site.run("tell", "--wait", "0", "Use semicolons.")
    site.order(run="dir")
    assert "delivered" in site.run("tell").stdout
    wait_for(lambda: "Use semicolons." in site.run("logs").stdout, "the message in the log")
    assert site.json("status")["state"] == "alive"

    site.run("stop")
    assert not lives(first)
    site.run("unpause")

    # The next one outlives its watcher, and finishes.
    second = started(3)
    assert "Use semicolons." in second["handoff"]
    site.order(run="marvin-watch beat")
    watcher.kill()
    watcher = watch()
    site.order(run='marvin-watch done --summary "The export is written."', exit=0)
    wait_for(lambda: "The export is written." in str(phone.alerts), lambda: watcher.log)

    # The morning.
    report = site.json("report")
    assert (report["finished"], len(report["runs"]), len(starts(site))) == (True, 2, 3), report
    address = re.search(r"http://\S+", site.start(*site.program[1:], "web", "--port", "0").stdout.readline())[0]
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    assert "The export is written." in browser.open(address, timeout=PATIENCE).read().decode()

    site.run("take-back", "--", "codex", "--at-once")
    assert len(starts(site)) == 4
