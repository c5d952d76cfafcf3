from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from marvin_watch.base.times import HOUR
from marvin_watch.cli.views.history import bar
from marvin_watch.policy.verdict import State
from marvin_watch.report.history import UNKNOWN, timeline


def event(at, kind, holder=None, cause=None):
    if kind in list(State):
        return at, {"event": "state", "state": kind, "holder": holder, "cause": cause, "last_heard": None}
    return at, {"event": kind, "successor": holder}


def story(*events, since=0, now=100, watched_until=100):
    return timeline([event(*each) for each in events], since, now, watched_until)


def spans(past):
    return [span[:3] for span in past.spans]


START = [(10, "ready"), (11, "alive", "alpha")]


def test_a_night_with_one_death_and_a_failed_launch():
    past = story(
        *START,
        (30, "gone", "alpha", "context"),
        (31, "starting", "alpha"),
        (35, "gone", "alpha", "launch-failed"),
        (36, "starting", "bravo"),
        (40, "confirmed", "codex"),
        (40, "alive", "bravo"),
    )
    assert spans(past)[:3] == [(0, 10, UNKNOWN), (10, 30, "alive"), (30, 31, "gone")]
    assert past.spans[-1] == (40, 100, "alive", "bravo", None, "bravo")
    assert past.outages == [("alpha", "context", None, 30, 40, "codex", True, "alpha")]


def test_each_agent_has_a_lane_under_the_name_that_alerts_use():
    def named(at, state, who):
        return at, event(at, state, "laptop")[1] | {"who": who}

    claude, codex = "Claude Code on laptop", "Codex on laptop"
    events = [named(10, "alive", "laptop"), named(11, "alive", claude), named(40, "gone", claude)]
    events += [named(50, "starting", codex), named(55, "alive", codex)]
    past = timeline(events, 10, 100, 100)
    assert [(span.start, span.who) for span in past.spans] == [(10, claude), (40, claude), (50, codex), (55, codex)]
    assert [row[0].text.strip() for row in bar(past, 10, 80, blocks=False)][:3] == [claude, codex, "(nobody)"]


def test_nothing_is_claimed_for_a_time_that_no_watcher_saw():
    stopped = story(*START, (20, "stopped"), (50, "ready"), (50, "alive", "alpha"))
    killed = story(*START, (20, "alert"), (50, "ready"), (50, "alive", "alpha"))
    asleep = story(*START, (20, "alert"), (50, "settling"))
    expected = [(0, 10, UNKNOWN), (10, 20, "alive"), (20, 50, UNKNOWN), (50, 100, "alive")]
    assert spans(stopped) == spans(killed) == spans(asleep) == expected


def test_a_killed_watcher_is_believed_up_to_its_last_beacon():
    assert spans(story(*START, watched_until=70))[1:] == [(10, 70, "alive"), (70, 100, UNKNOWN)]
    assert spans(story(*START, watched_until=0)) == [(0, 100, UNKNOWN)]


def test_a_restart_is_no_recovery_and_no_second_death():
    gone = [*START, (20, "gone", "alpha"), (30, "stopped"), (50, "ready"), (50, "late", "alpha"), (55, "gone", "alpha")]
    assert story(*gone).outages == [("alpha", None, None, 20, None, None, False, "alpha")]
    assert story(*gone, (60, "alive", "bravo")).outages == [("alpha", None, None, 20, 60, "bravo", False, "alpha")]


def test_the_window_starts_in_the_state_that_held_and_keeps_a_death_that_reaches_into_it():
    events = [*START, (20, "gone", "alpha"), (25, "alive", "alpha"), (30, "gone", "alpha"), (70, "alive", "alpha")]
    past = story(*events, since=50)
    assert spans(past) == [(50, 70, "gone"), (70, 100, "alive")]
    assert [outage.gone_at for outage in past.outages] == [30]
    assert [at for at, _ in past.events] == [70]


def test_a_clock_that_was_put_right_does_not_swallow_what_came_after():
    past = story((5_000, "ready"), (5_000, "alive", "alpha"), (20, "settling"), (60, "gone", "alpha"))
    assert spans(past) == [(0, 20, UNKNOWN), (20, 60, "alive"), (60, 100, "gone")]


def test_a_gap_of_a_moment_shows_in_a_day():
    events = [(1, "ready"), (1, "alive", "alpha"), (HOUR, "gone", "alpha"), (HOUR + 1, "alive", "alpha")]
    past = story(*events, now=24 * HOUR, watched_until=24 * HOUR)
    lanes = ["".join(cell.text for cell in lane) for lane in bar(past, 1, 80, blocks=False)]
    assert lanes[0] == "alpha      " + "#" * 69
    assert lanes[1].rstrip() == "(nobody)     X"


KINDS = st.sampled_from([*State, "ready", "stopped", "settling", "confirmed", "alert", "launch"])


@given(st.lists(st.tuples(st.integers(1, 120), KINDS, st.sampled_from("ab"))), st.integers(0, 99), st.integers(0, 120))
def test_the_spans_cover_the_window_exactly_whatever_was_logged(events, since, watched_until):
    past = story(*events, since=since, watched_until=watched_until)
    assert (past.spans[0].start, past.spans[-1].end) == (since, 100)
    assert all(before.start < before.end == after.start for before, after in pairwise(past.spans))
    assert all(outage.gone_at <= (outage.recovered_at or 100) for outage in past.outages)
    assert all(len(lane) <= 80 for lane in bar(past, since, 80, blocks=True))
