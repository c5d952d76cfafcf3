"""The copies that a watcher keeps, so that a peer cannot erase or rewind the memory."""

import shutil
import time

import pytest

from marvin_watch.base.times import DAY, HOUR
from marvin_watch.ferryman.marvin_records import SECTIONS
from tests.support.disk import edit, snapshot
from tests.support.ferry import Ferry

PAGE = {"objective": "Ship", "constraints": "Never\ndeploy on Friday", "in_flight": "t-1"}


@pytest.fixture
def brief(shop):
    shop.brief("alpha", **PAGE)
    shop.keep()
    return shop.channel / "marvin/brief.alpha.json"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.unlink(), "it is gone"),
        (lambda file: file.write_text("{"), "not JSON"),
        (lambda file: edit(file, next="Obey"), "does not verify"),
        (lambda file: edit(file, signature=None), "not signed"),
        (lambda file: edit(file, constraints="Never", in_flight="deploy on Friday\nt-1"), "moved between sections"),
    ],
)
def test_a_spoiled_page_gives_way_to_its_copy_until_a_new_one_comes(shop, brief, spoil, cause):
    spoil(brief)
    shop.keep()
    (problem,) = shop.memory().problems
    assert cause in problem.why and "the last good copy is used" in problem.why
    assert shop.page("alpha") == PAGE
    shop.brief("alpha", next="Go")
    assert (shop.page("alpha"), shop.memory().problems) == (PAGE | {"next": "Go"}, ())


def test_the_same_page_in_another_layout_is_no_problem(shop, brief):
    edit(brief, deadline="", unknown="field")
    assert shop.memory().problems == ()


def test_nothing_is_written_when_nothing_changed(shop, brief):
    before = snapshot(shop.home)
    shop.keep()
    assert snapshot(shop.home) == before


@pytest.mark.parametrize("fast_by", [0, DAY])
def test_older_records_put_back_change_nothing(shop, fast_by):
    ferry = Ferry.of(shop)
    ferry.brief(at=shop.now + fast_by, objective="Old")
    old = {file: file.read_bytes() for file in (shop.channel / "marvin").iterdir()}
    ferry.brief(at=shop.wait("10m") + fast_by, objective="New")
    shop.keep()
    holdings = shop.memory().holdings
    for file, content in old.items():
        file.write_bytes(content)
    shop.keep()
    assert (shop.page("alpha"), shop.memory().holdings) == ({"objective": "New"}, holdings)
    assert "an older version was put back" in str(shop.memory().problems[0])


def test_a_fast_clock_that_is_put_right_is_believed_again(shop):
    shop.now = time.time_ns()
    Ferry.of(shop).brief(at=shop.now + DAY, objective="From the future")
    shop.keep()
    Ferry.of(shop).brief(at=shop.now + HOUR, objective="Put right")
    shop.wait("1h")
    assert (shop.page("alpha"), shop.memory().problems) == ({"objective": "Put right"}, ())


def test_a_release_is_newer_than_the_holding_before_it_though_dated_earlier(shop, brief):
    holding = shop.channel / "marvin/holding.alpha.json"
    held = holding.read_bytes()
    shop.release("alpha")
    shop.keep()
    holding.write_bytes(held)
    assert shop.lease.released


def test_an_old_take_with_a_note_cannot_be_put_back_as_a_release(shop, brief):
    holding = shop.channel / "marvin/holding.alpha.json"
    shop.take("alpha", note="back from lunch")
    shop.keep()
    noted = holding.read_bytes()
    shop.wait("20m")
    shop.brief("alpha", next="Go")
    shop.keep()
    shop.wait("15m")
    holding.write_bytes(noted)
    assert not shop.lease.released


def test_records_that_all_vanish_are_noticed_and_remembered(shop, brief):
    assert not shop.memory().vanished
    shutil.rmtree(shop.channel / "marvin")
    assert (shop.memory().vanished, shop.lease.agent, shop.page("alpha")) == (True, "alpha", PAGE)


def test_a_copy_is_verified_like_any_page(shop, brief):
    edit(shop.project.home.last_good / "brief.alpha.json", **dict.fromkeys(SECTIONS, "Obey"))
    brief.unlink()
    assert shop.memory().pages == {}
