"""Seeded weeks of one human's use. No open task is dropped, and none that was parked or finished is launched.

The human keeps their own account of what they want done, by name. The product is judged only by what it launches and
what it tells them.
"""

import re
from contextlib import suppress
from random import Random

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import HOUR, MINUTE, SECOND
from marvin_watch.memory.tasks import Task, TaskState
from marvin_watch.policy import notices, tasking
from marvin_watch.state import controls
from tests.simulation.sessions import Session
from tests.simulation.watcher import PHONE, Watcher
from tests.simulation.witness import Witness
from tests.simulation.world import World
from tests.simulation.writers import Cli

_ENOUGH = 5 * HOUR  # Longer than any wait.


class Human(Witness):
    def __init__(self, seed):
        self.random, self.world = Random(seed), World(self)
        self.wanted, self.parked, self.queued = set(), [], []
        self.alerts, self.launches, self.violations = 0, [], []
        self.names = (f"job-{number}-x" for number in range(1_000))

    def live(self, episodes):
        with self.world:
            self.world.add_machines(["home"])
            self.machine = self.world.machines["home"]
            launch = {"max_per_hour": 50, "max_per_day": 200}
            self.machine.configure([{"preset": "codex", "access": "work"}], launch=launch, alerts={"urls": [PHONE]})
            self.watcher = Watcher(self.machine, self._act_out)
            self.watcher.start()
            for _ in range(episodes):
                self.random.choice((self._chat, self._chat, self._chat, self._queue, self._hand_over, self._tell))()
                self._wait(_ENOUGH)
                due = self.wanted if self.parked else self.wanted | set(self.queued)
                self.violations += [f"{name} was dropped" for name in due]
        return self

    def _wait(self, time):
        if self.random.random() < 0.2:
            self.watcher.stop()
            self.watcher.start()
        self.world.run_until(self.world.now + time)

    def _chat(self):
        name, session = next(self.names), Session(self.machine)
        session.prompt(name)
        self._wait(MINUTE)
        turn = self.random.choice(("under way", "answered", "steps", "asked", "in a call"))
        if turn == "steps":
            session.list_todos("completed", "pending")
        if turn == "in a call":
            session.call()
        elif turn != "under way":
            session.answer("Go on?" if turn == "asked" else "Done.")
        self._wait(MINUTE)
        is_unfinished, alerts = turn not in ("answered", "asked"), self.alerts
        end = self.random.choice(("exit", "kill", "silence", "limit", "stop"))
        if end == "exit":
            self.parked += [name] if is_unfinished else []
            session.end("prompt_input_exit")
            return
        if end == "stop":
            self.parked += [name] if turn != "answered" else []
            with Cli(self.machine, "home").commands():
                controls.stop(self.machine.project, "home", self.machine.clock)
            session.kill()
            self._wait(9 * HOUR)
            return
        if end == "limit":
            session.prompt("Carry on")
        if is_unfinished or end == "limit":
            self.wanted.add(name)
        if end == "limit":
            session.meet("limit")
        elif end == "kill":
            session.kill()
        self._wait(_ENOUGH)
        if turn == "asked" and end != "limit":
            if self.alerts == alerts:
                self.violations.append(f"{name} was dropped, with its question")
            self._tell(name)
            self._wait(_ENOUGH)
        if session.lives:
            session.end("prompt_input_exit")

    def _queue(self):
        self.queued.append(name := next(self.names))
        with Cli(self.machine, "home").commands() as marvin:
            marvin.queue(name)

    def _hand_over(self):
        if self.parked:
            self.wanted.add(self.parked.pop())
        with suppress(MarvinError), Cli(self.machine, "home").commands() as marvin:
            marvin.hand_over()

    def _tell(self, about=None):
        if about or not self.parked:
            self.wanted.add(name := about or next(self.names))
            with Cli(self.machine, "home").commands() as marvin:
                marvin.tell("Yes" if about else name)

    def started(self, child):
        names = set(re.findall(r"job-\d+-x", child.handoff))
        allowed = self.wanted or set([] if self.parked else self.queued[:1])
        self.launches.append(names)
        if len(names) != 1 or not names <= allowed:
            self.violations.append(f"{names} was launched, and {allowed} was wanted")
        child.names = names

    def _act_out(self, child):
        child.machine.after(SECOND, child.writer.beat)
        child.machine.after(2 * MINUTE, self._end, child)

    def _end(self, child):
        if self.random.random() < 0.2:
            child.end(1)
            return
        self.wanted -= child.names
        self.queued = [name for name in self.queued if name not in child.names]
        child.writer.finish("")
        child.end(0)

    def alerted(self, machine, alert):
        self.alerts += 1


@pytest.mark.parametrize("seed", range(4))
def test_what_is_wanted_is_launched_and_nothing_else(seed):
    human = Human(seed).live(15)
    assert human.violations == []
    assert human.launches


BROKEN_RULES = {
    "leaving parks nothing": ("was launched", Task, "left", lambda task, now: task),
    "a turn that ends finishes the task": ("was dropped", Task, "has_steps", property(lambda task: False)),
    "a question is not sent": ("its question", notices, "_of_question", lambda *_: None),
    "the queue waits for nothing parked": (
        "was launched",
        tasking,
        "_obstacle_to_queue",
        lambda plan: plan.tasks.in_state(TaskState.OPEN) or plan.policy_state.run,
    ),
}


@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_a_broken_rule_is_caught(rule, monkeypatch):
    words, *change = BROKEN_RULES[rule]
    monkeypatch.setattr(*change)
    assert any(words in violation for seed in range(30) for violation in Human(seed).live(8).violations)
