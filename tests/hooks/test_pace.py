"""Beats and nudges, as timelines on the pure decision."""

from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND
from marvin_watch.ferryman.marvin_records import Holding
from marvin_watch.hooks.binding import HookInput, Processes
from marvin_watch.hooks.lease_view import Activity, LeaseView
from marvin_watch.hooks.rules import Beat, decide
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.terms import Agent, LocalTerm, Term, Terms
from marvin_watch.project.config import LeaseRules

START = 20_000 * DAY


class Timeline:
    """A holder that wrote its brief at the start."""

    def __init__(self, busy_for=0):
        lease = Lease("alpha", START, Holding("alpha", START, START), None, False)
        self.lease_view = LeaseView(
            lease, LocalTerm(lease.term), START, START, busy_for and START + busy_for, START + HOUR
        )
        self.terms, self.activity = (
            Terms([Term(lease.term, "alpha", START, Agent("claude", "s"), hooked=True)]),
            Activity(),
        )

    def at(self, elapsed, moment=HookEvent.AFTER_TOOL, **fields):
        payload, now = Payload("", moment, "claude", "s", **fields), START + elapsed
        plan = decide(
            HookInput(
                payload, now, LeaseRules(), "alpha", "", False, self.lease_view, self.terms, self.activity, Processes()
            )
        )
        self.terms, self.activity = plan.terms, plan.activity
        if plan.write is not None:
            self.lease_view = self.lease_view._replace(touched=now)
        return plan

    def brief(self, elapsed):
        self.lease_view = self.lease_view._replace(briefed=START + elapsed, touched=START + elapsed)


def test_at_most_one_beat_a_minute():
    timeline = Timeline()
    assert [second for second in range(200) if timeline.at(second * SECOND).write is not None] == [60, 120, 180]


def test_a_clock_that_was_set_back_does_not_stop_the_beats():
    assert Timeline().at(-HOUR).write == Beat()


def test_a_subagents_work_beats_but_gets_no_nudge():
    timeline = Timeline()
    plans = [timeline.at(hour * HOUR, subagent=True) for hour in range(1, 9)]
    assert {(plan.write, plan.reply.tell) for plan in plans} == {(Beat(), "")}


def test_a_beat_keeps_what_is_left_of_an_excuse():
    timeline = Timeline(busy_for=2 * HOUR)
    assert timeline.at(30 * MINUTE).write == Beat(90 * MINUTE)
    assert timeline.activity.live_until == START + 2 * HOUR
    assert timeline.at(2 * HOUR).write == Beat()


def test_steady_work_is_nudged_every_quarter_of_an_hour_until_it_is_recorded():
    timeline = Timeline()
    assert [minute for minute in range(40) if timeline.at(minute * MINUTE).reply.tell] == [15, 30]
    timeline.brief(40 * MINUTE)
    assert [minute for minute in range(40, 60) if timeline.at(minute * MINUTE).reply.tell] == [55]


def test_waiting_is_not_work_until_the_brief_is_stale():
    timeline = Timeline()
    assert not timeline.at(0).reply.tell
    assert not timeline.at(2 * HOUR).reply.tell
    assert not timeline.at(2 * HOUR, HookEvent.STOP).reply.refuse
    assert "marvin-watch brief" in timeline.at(5 * HOUR).reply.tell


def test_a_turn_is_kept_from_stopping_once_for_each_brief():
    timeline = Timeline()
    timeline.at(5 * HOUR)
    assert not timeline.at(5 * HOUR, HookEvent.STOP, second_pass=True).reply.refuse
    assert "marvin-watch brief" in timeline.at(5 * HOUR, HookEvent.STOP).reply.refuse
    timeline.at(6 * HOUR)
    assert not timeline.at(6 * HOUR, HookEvent.STOP).reply.refuse
