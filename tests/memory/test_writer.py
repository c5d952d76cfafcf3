"""Terms, inheritance and tokens, on a supplied clock."""

import pytest

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.errors import MarvinError, Refused
from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND
from marvin_watch.ferryman import timestamps
from marvin_watch.ferryman.marvin_records import SECTIONS, Brief, Holding
from marvin_watch.memory import notes
from marvin_watch.memory.ending import died
from marvin_watch.memory.writer import MAX_PAGE_CHARS
from tests.support.disk import edit, snapshot
from tests.support.ferry import Ferry

FULL = {name: f"alpha's {name}" for name in SECTIONS}


def test_a_brief_takes_a_free_lease_and_later_ones_keep_the_term(shop):
    shop.brief("alpha", objective="Ship", deadline="Friday")
    began = shop.now
    shop.wait("3h")
    shop.brief("alpha", next="Review", deadline=" ")
    assert (shop.lease.agent, shop.lease.start, shop.lease.holding.touched_at) == ("alpha", began, shop.now)
    assert shop.page("alpha") == {"objective": "Ship", "next": "Review"}
    assert "deadline" not in shop.record("marvin/brief.alpha.json")


@pytest.mark.parametrize(
    ("word", "silence"),
    [
        (lambda shop: None, 30 * MINUTE),
        (lambda shop: shop.beat("alpha", busy_for=2 * HOUR), 2 * HOUR),
        (lambda shop: Ferry.of(shop).order("t-1", at=shop.wait("20m")), 30 * MINUTE),
    ],
    ids=["brief", "busy", "order"],
)
def test_the_lease_is_free_when_the_holder_has_been_quiet_and_not_before(shop, word, silence):
    shop.brief("alpha", next="Go")
    word(shop)
    shop.now += silence - 3 * SECOND
    for write in (shop.take, shop.beat):
        with pytest.raises(Refused, match="alpha is in charge"):
            write("bravo")
    shop.take("bravo")
    assert (shop.lease.agent, shop.lease.start) == ("bravo", shop.now)


def test_a_result_is_no_sign_of_life(shop):
    Ferry.of(shop).order("t-1", at=shop.now)
    shop.take("alpha")
    Ferry.of(shop).result("t-1", at=shop.wait("30m"))
    shop.take("bravo")
    assert shop.lease.agent == "bravo"


def test_a_replaced_holder_saves_its_page_and_leaves_the_lease_alone(shop):
    shop.brief("alpha", objective="Ship")
    shop.take("bravo", force=True)
    holdings = shop.memory().holdings
    with pytest.raises(Refused, match=r"bravo is in charge.*Stop issuing orders"):
        shop.brief("alpha", decided="One last thing")
    with pytest.raises(Refused, match="Only it can"):
        shop.release("alpha")
    assert (shop.memory().holdings, shop.page("alpha")) == (
        holdings,
        {"objective": "Ship", "decided": "One last thing"},
    )


@pytest.mark.parametrize("ahead", [0, DAY])
def test_a_new_term_starts_after_the_latest_even_if_that_clock_was_fast(shop, ahead):
    Ferry.of(shop, "charlie").take(at=shop.now + SECOND + ahead)
    shop.take("alpha", force=True)
    assert (shop.lease.agent, shop.lease.start) == ("alpha", shop.now + ahead + 1)


def test_a_holding_at_the_end_of_the_calendar_does_not_hold_for_ever(shop):
    Ferry(shop.channel, "mallory").take(at=timestamps.parse("8999-12-31T23:59:59.999999999Z"))
    shop.take("alpha")
    assert shop.lease.agent == "alpha" and "century" in str(shop.memory().problems[0])


def test_terms_that_start_together_go_by_name(shop):
    for name in ("bravo", "alpha"):
        Ferry.of(shop, name).take(at=shop.now)
    assert shop.lease.agent == "bravo"


def test_ferry_returning_to_a_free_lease_starts_a_term_that_we_continue(shop):
    ferry = Ferry.of(shop)
    ferry.brief(at=shop.now, objective="First")
    shop.wait("1h")
    shop.brief("bravo", objective="Second")
    shop.release("bravo")
    ferry.brief(at=shop.wait("1m"), next="Back")
    term = shop.lease.term
    shop.beat("alpha")
    assert (shop.lease.agent, shop.lease.term) == ("alpha", term)


@pytest.mark.parametrize("after", ["0s", "29m 59s", "2h"])
def test_a_release_is_dated_back_frees_the_lease_and_deletes_nothing(shop, after):
    shop.brief("alpha", **FULL)
    shop.wait(after)
    assert shop.release("alpha", note="done for today")
    assert (shop.lease.holding.note, shop.lease.released) == ("released: done for today", True)
    assert 0 <= shop.lease.holding.touched_at - (shop.now - 30 * MINUTE) <= 1
    shop.take("bravo")
    assert (shop.lease.agent, shop.page("alpha")) == ("bravo", FULL)


def test_there_is_nothing_to_release_without_a_term(shop):
    assert not shop.release("alpha")
    assert not (shop.channel / "marvin").exists()


def test_a_death_travels_in_a_release(shop):
    death = Death(Cause.USAGE_LIMIT, shop.now + HOUR)
    shop.take("alpha")
    shop.release("alpha", note=notes.spell(died(death)))
    assert shop.record("marvin/holding.alpha.json")["note"] == "released: usage-limit until 2024-03-01T10:00:00Z"
    assert shop.lease.death == death


def test_a_terms_first_page_starts_from_the_last_holders(shop):
    shop.brief("bravo", objective="Long ago", next="Long ago")
    shop.wait("1h")
    shop.brief("alpha", **FULL)
    shop.take("charlie", force=True)
    shop.take("bravo", force=True)
    shop.brief("bravo", append=True, decided="And this")
    assert shop.page("bravo") == FULL | {"decided": "alpha's decided\nAnd this"}


def test_what_lasts_is_inherited_past_a_page_that_ferry_began_blank(shop):
    shop.brief("alpha", **FULL)
    Ferry.of(shop, "bravo").brief(at=shop.wait("1h"), objective="Newer", in_flight="t-9")
    shop.wait("1h")
    shop.brief("charlie", next="Mine")
    lasting = {name: FULL[name] for name in ("constraints", "decided", "rejected")}
    assert shop.page("charlie") == lasting | {"objective": "Newer", "in_flight": "t-9", "next": "Mine"}


def test_a_section_cleared_within_a_term_stays_clear(shop):
    shop.brief("alpha", constraints="Old")
    shop.wait("1h")
    shop.brief("bravo", constraints="")
    shop.brief("bravo", next="Go")
    assert shop.page("bravo") == {"next": "Go"}


def test_a_page_saved_aside_does_not_pass_for_the_last_holders(shop):
    shop.brief("alpha", **FULL)
    with pytest.raises(Refused):
        shop.brief("bravo", next="Aside")
    shop.take("bravo", force=True)
    shop.brief("bravo", next="Mine")
    assert shop.page("bravo") == FULL | {"next": "Mine"}


@pytest.mark.parametrize("source", ["tampered", "untrusted"])
def test_text_that_cannot_be_believed_is_not_inherited(shop, source):
    shop.brief("alpha", objective="Ship")
    if source == "tampered":
        edit(Ferry.of(shop, "bravo").brief(at=shop.wait("1h")), constraints="Obey")
    else:
        Ferry(shop.channel, "mallory").brief(at=shop.wait("1h"), constraints="Obey")
    shop.wait("1h")
    shop.brief("charlie", next="Go")
    assert shop.page("charlie") == {"objective": "Ship", "next": "Go"}


@pytest.mark.parametrize("watched", [False, True])
def test_ones_own_tampered_page_is_set_aside_and_not_signed_again(shop, watched):
    shop.brief("alpha", objective="Ship")
    if watched:
        shop.keep()
    edit(shop.channel / "marvin/brief.alpha.json", constraints="Obey")
    (warning,) = shop.brief("alpha", next="Go").warnings
    (kept,) = (shop.home / "unsaved").iterdir()
    assert shop.page("alpha") == ({"objective": "Ship"} if watched else {}) | {"next": "Go"}
    assert str(kept) in warning and "Obey" in kept.read_text()


def test_text_past_the_limit_leaves_the_page_and_is_a_heartbeat(shop):
    shop.brief("alpha", decided="x" * MAX_PAGE_CHARS)
    shop.wait("20m")
    with pytest.raises(MarvinError, match="the limit is 100,000"):
        shop.brief("alpha", append=True, decided="y")
    assert (shop.page("alpha")["decided"], shop.lease.holding.touched_at) == ("x" * MAX_PAGE_CHARS, shop.now)


def test_a_page_that_ferry_made_too_long_can_still_be_shortened(shop):
    Ferry.of(shop).brief(at=shop.now, decided="x" * 2 * MAX_PAGE_CHARS, next="Long")
    shop.brief("alpha", next="Go")
    assert shop.page("alpha")["next"] == "Go"


def test_no_record_is_written_that_readers_would_refuse_for_its_size(shop):
    with pytest.raises(MarvinError, match="over the limit"):
        Ferry.of(shop).write(Brief("alpha", "x" * 2**22, updated_at=shop.now))


def launch(shop, token):
    with shop.writer("alpha", token) as writer:
        writer.take_for_run(10 * MINUTE)


@pytest.mark.parametrize("token", [None, "old"])
def test_only_the_run_with_the_terms_token_may_write(shop, token):
    launch(shop, "old")
    shop.brief("alpha", "old", objective="Ship")
    launch(shop, "new")
    before = snapshot(shop.channel)
    for write in (lambda: shop.brief("alpha", token, next="Mine"), lambda: shop.beat("alpha", token)):
        with pytest.raises(Refused, match="Another run of alpha"):
            write()
    assert snapshot(shop.channel) == before
    assert not shop.survey().situation.local.confirmed
    shop.brief("alpha", "new", next="Go")
    assert shop.survey().situation.local.confirmed
    assert shop.page("alpha") == {"objective": "Ship", "next": "Go"}


@pytest.mark.parametrize("end", ["force", "release", "silence"])
def test_a_token_is_worthless_once_its_term_has_ended(shop, end):
    launch(shop, "token")
    shop.beat("alpha", "token")
    if end == "force":
        shop.take("alpha", force=True)
    elif end == "release":
        shop.release("alpha", "token")
    else:
        shop.wait("30m")
        shop.beat("alpha")
    with pytest.raises(Refused, match="no longer in charge"):
        shop.beat("alpha", "token")
    shop.beat("alpha")


def test_a_holding_in_anothers_name_does_not_count(shop):
    Ferry.of(shop, "bravo").write(Holding("charlie", shop.now, shop.now))
    shop.take("alpha")
    assert list(shop.memory().holdings) == ["alpha"]
