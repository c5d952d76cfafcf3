"""A result that only Ferryman's master can accept."""

import time

import pytest

from marvin_watch.base.times import HOUR, MINUTE
from marvin_watch.ferryman.fleet_records import Master
from marvin_watch.project.trust import trust
from tests.support.ferry import Ferry
from tests.support.watcher import AT_ONCE, successor


@pytest.fixture
def owner(site, phone):
    """The holder fell silent an hour ago, and a worker has since finished what it ordered."""
    then = time.time_ns() - HOUR
    holder, worker, owner = Ferry.of(site), Ferry(site.channel, "worker"), Ferry(site.channel, "owner")
    trust(site.project, "owner")
    holder.order("t-1", at=then, requires_review=True, requires_approval=True)
    holder.brief(at=then, objective="Ship the export")
    worker.claim("t-1", at=then + MINUTE)
    worker.result("t-1", at=then + 2 * MINUTE)
    site.configure([successor("works")], watch=AT_ONCE, alerts={"urls": [phone.url]})
    return owner


def test_it_waits_on_the_human_until_the_master_has_spoken(site, phone, watch, owner):
    owner.write(Master("demo", "owner", "demo", time.time_ns()))
    watcher = watch(site)
    assert "t-1 can be accepted only by the master, owner" in phone.wait("a result waits for you")["message"]
    assert "Waiting on you: approve t-1" in phone.wait("is idle")["message"]
    assert (watcher.states(), watcher.events("launch")) == (["idle"], [])
    assert "t-1 can be accepted only by the master, owner" in site.run("resume").stdout
    assert site.json("resume")["approvals"] == [{"task": "t-1", "master": "owner"}]

    owner.review("t-1")
    watcher.wait("confirmed")
    assert len(watcher.events("alert", kind="approval")) == 1


def test_it_is_work_for_a_holder_who_is_the_master(site, owner):
    owner.write(Master("demo", "alpha", "demo", time.time_ns()))
    assert site.json("status")["state"] == "gone"
    assert "accepted only by" not in site.run("resume").stdout
