"""A frozen process and a wall clock that is set. The rules themselves are in tests/policy."""

import re
import signal
import time

import pytest

from marvin_watch.base.times import DAY, SECOND
from tests.support.ferry import Ferry
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, RIGGED, beating, successor


def test_after_a_freeze_it_settles_before_it_judges(site, watch):
    lead = Ferry.of(site)
    lead.brief(next="Go on.")
    site.configure([successor("works")], watch=AT_ONCE | {"quiet_after": 3, "settle": 8})
    with beating(lead):
        watcher = watch(site)
        watcher.process.send_signal(signal.SIGSTOP)
    first_settling_ends = time.time_ns() + 8 * SECOND
    wait_for(lambda: time.time_ns() > first_settling_ends)
    # The folder stands still for longer than the window, as it does while a laptop sleeps.
    wait_for(lambda: site.json("status")["state"] == "gone")
    watcher.process.send_signal(signal.SIGCONT)
    watcher.wait("settling")
    wait_for(lambda: watcher.states()[-1] != "alive")
    with beating(lead):
        wait_for(lambda: watcher.states()[-1] == "alive")
        assert set(watcher.states()) == {"alive", "late"}
    watcher.wait("state", state="gone")


@pytest.mark.parametrize("step", [DAY, -DAY])
def test_setting_the_wall_clock_neither_kills_the_holder_nor_hides_its_death(site, watch, tmp_path, step):
    lead, offset = Ferry.of(site), tmp_path / "offset"
    offset.write_text("0")
    lead.brief(next="Go on.")
    site.configure(watch=AT_ONCE | {"quiet_after": 6})
    with beating(lead):
        watcher = watch(site, program=RIGGED, CLOCK_FILE=str(offset))
    (tmp_path / "next").write_text(str(step // SECOND))
    (tmp_path / "next").rename(offset)
    wait_for(lambda: any("clock was set" in event["text"] for event in watcher.events("settling")))
    silence = re.search(r"silent for ([\d.]+)s", watcher.wait("state", state="gone")["reason"])
    assert 6 <= float(silence[1]) < 11
