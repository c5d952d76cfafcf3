"""Plays one timeline in the simulated world. `timelines/README.md` describes the format."""

import re
import shlex
import tomllib
from collections import defaultdict
from contextlib import suppress
from functools import cache
from itertools import pairwise

from marvin_watch.arbiter.claims import load_known
from marvin_watch.arbiter.store import Stored
from marvin_watch.base.death import Cause, Death, account_in
from marvin_watch.base.errors import Refused
from marvin_watch.base.times import DAY, MINUTE, SECOND, format_duration, parse_duration
from marvin_watch.base.usage import Spent, Window
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending, died
from marvin_watch.policy import spending
from marvin_watch.policy.budget import Bill, Place, Rest
from marvin_watch.policy.evidence import Screen, ToolCall, Wait
from marvin_watch.policy.ranking import standing
from marvin_watch.policy.state import Audience
from marvin_watch.state import controls
from tests.simulation.arbiter import Store
from tests.simulation.sessions import Session
from tests.simulation.watcher import PHONE, Watcher
from tests.simulation.witness import Witness
from tests.simulation.world import EPOCH, FORGED, POISON, World
from tests.simulation.writers import Cli, Ferry

_PRESETS = ("claude", "codex", "gemini")
_WORKER_BEATS_EVERY = 4 * MINUTE
_ELSEWHERE = Place("another project", "main")
_FLEET = ("order", "claim", "result", "review", "heartbeat", "message")


def timelines_in(file):
    """Each title, with its numbered lines."""
    found = {}
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        if line.startswith("=="):
            lines = found[line.strip("= ")] = []
        elif words := shlex.split(line, comments=True):
            lines.append((f"{file.name}:{number}", words))
    return found


@cache
def _duration(text):
    return -parse_duration(text[1:]) if text.startswith("-") else parse_duration(text.lstrip("+"))


def _is_news(word):
    return ":" in word and "=" not in word


def _next_step(notification):
    return notification.body.partition("What happens next")[2]


class Timeline(Witness):
    def __init__(self):
        self.delay = SECOND
        self.world = World(self, lambda: self.delay)
        self.config, self.watchers = {"watch": {}, "alerts": {"urls": [PHONE]}, "launch": {}}, ["home"]
        self.chains, self.places, self.ferries, self.habits = {}, {}, set(), {}
        self.accounts, self.keys, self.first_alert = {}, defaultdict(dict), None
        self.children, self.kept, self.news = {}, {}, []
        self.sessions, self.editors = {}, set()
        self.let_go = {}  # When each task's worker stopped its heartbeats.

    def play(self, lines):
        with self.world:
            self._play(lines)

    def _play(self, lines):
        at, expected = 0, False
        for step, (place, words) in enumerate(lines, 1):
            try:
                if not re.match(r"[0-9+]", words[0]):
                    self._set_up(*words)
                    continue
                if not self.world.machines:
                    self._begin()
                at = _duration(words[0]) + (at if words[0].startswith("+") else 0)
                assert EPOCH + at + SECOND > self.world.now, "time runs backwards"
                # Lines with the same time follow each other closely.
                self.world.run_until(EPOCH + at + step * SECOND // 1000)
                expected = words[1] == "expect"
                self._expect(words[2:]) if expected else self._happen(*words[1:])
            except Exception as error:
                error.add_note(f"at {place}: {' '.join(words)}")
                raise
        assert expected, "a timeline ends with an expectation"

    def _set_up(self, *words):
        match words:
            case "set", key, value:
                table, name = key.split(".")
                self.config[table][name] = (
                    tomllib.loads(f"x={value}")["x"] if value[0] == "[" or value == "false" else value
                )
            case ("arbiter",):
                Store(self.world)
            case "watchers", *names:
                self.watchers = names
            case "successors", *names:
                self.chains[None] = names
            case machine, "has", "successors", *names:
                self.chains[machine] = names
            case name, "is", "on", machine:
                self.places[name] = machine
            case name, "uses", "ferry":
                self.ferries.add(name)
            case name, "is", "untrusted":
                self.world.untrusted.add(name)
            case name, "spends", account:
                self.accounts[name] = account
            case name, "pays", "by", "key":
                self.keys[name]["env"] = {f"{'ANTHROPIC' if 'claude' in name else name.upper()}_API_KEY": "dummy"}
            case name, "has", "args", *args:
                self.keys[name]["args"] = args
            case name, "may", "edit":
                self.editors.add(name)
            case name, "always", habit:
                self.habits[name] = habit
            case _:
                raise ValueError("not understood")

    def _begin(self):
        self.world.add_machines(dict.fromkeys([*self.watchers, *self.places.values()]))
        for name, machine in self.world.machines.items():
            chain = [
                {"name": name} | ({"preset": vendor} if vendor in _PRESETS else {"command": [name]}) | self.keys[name]
                for name in self.chains.get(name, self.chains.get(None, ()))
                for vendor in [name.partition("-")[0]]
            ]
            chain = [each | {"access": "work"} if each["name"] in self.editors else each for each in chain]
            machine.configure(chain, **self.config)
        for name in self.watchers:
            watcher = Watcher(self.world.machines[name], self._act_out)
            watcher.accounts = self.accounts
            watcher.start()

    def _act_out(self, child):
        match self.habits.get(child.successor):
            case "fails":
                child.machine.after(SECOND, child.end, 1)
            case "missing":
                child.end(None, misconfigured=True)
            case "confirms":
                child.machine.after(SECOND, child.writer.beat)
            case "progresses":
                child.traces["changed"] = True
                child.machine.after(SECOND, child.writer.beat)
                child.machine.after(2 * SECOND, child.end, 0)
            case "works":
                child.machine.after(SECOND, self._work, child)
            case "finishes":
                child.machine.after(SECOND, lambda: child.writer.brief(next="more"))
                child.machine.after(2 * SECOND, child.end, 0)

    def _work(self, child):
        with suppress(Refused):
            if not child.ending:
                child.writer.beat()
                child.machine.after(_duration("5m"), self._work, child)

    def started(self, child):
        assert POISON not in child.handoff
        assert not self.world.arbiter or all(each.ending or each.machine.asleep for each in self.children.values())
        self.children[child.successor] = child
        self._report(f"launch:{child.successor}", child.machine)

    def ended(self, child):
        if child.ending.code == -15:
            self._report(f"stop:{child.successor}", child.machine)

    def alerted(self, machine, alert):
        self.first_alert, self.last_alert = self.first_alert or alert, alert
        self._report(f"alert:{alert.kind}" + "+escalated" * (alert.audience is Audience.BOTH), machine)

    def _report(self, what, machine):
        self.news.append((f"{what}@{machine.name}" if len(self.watchers) > 1 else what, self.world.now - EPOCH))

    def _expect(self, words):
        watchers = [self.world.machines[name].watcher for name in self.watchers]
        for word in (word for word in words if not _is_news(word)):
            word, _, only = word.partition("@")
            for watcher in (watcher for watcher in watchers if only in ("", watcher.machine.name)):
                key, _, value = word.rpartition("=")
                if key in ("handoff", "lacks"):
                    assert (value in watcher.keepers.latest.handoff) == (key == "handoff"), (
                        watcher.keepers.latest.handoff
                    )
                    continue
                if key == "says":
                    assert value in self.last_alert.title + self.last_alert.body
                    continue
                assert self._fact(key, watcher) == value, f"{watcher.machine.name}: {watcher.plan.verdict.reason}"
        wanted = [
            what
            for word in words
            if _is_news(word)
            for what, _, times in [word.partition("*")]
            for _ in range(int(times or 1))
        ]
        news, self.news = self.news, []
        assert sorted(what for what, _ in news) == sorted(wanted), [
            f"{what} at {format_duration(at)}" for what, at in news
        ]

    def _fact(self, key, watcher):
        plan = watcher.plan
        situation, verdict, policy_state = plan.evidence.situation, plan.verdict, plan.policy_state
        match key:
            case "":
                return verdict.state
            case "holder":
                return situation.holder.lease.agent
            case "term":
                return str(load_known(watcher.machine.project.home).claim.number)
            case "swaps":
                return f"{self.world.arbiter.swaps}"
            case "tasks":
                return ",".join(task.state for task in plan.tasks.all)
            case "cause":
                return verdict.cause
            case "page":
                return situation.page.agent
            case "objective":
                return situation.page.brief.objective
            case "changes":
                return format_duration(verdict.next_change - watcher.machine.skew - EPOCH).replace(" ", "")
            case "told":
                failures = watcher.keepers.latest.handoff.partition("before you failed:\n\n")[2].partition("\n\n")[0]
                return ",".join(re.findall(r"(?m)^- ([^:]+):", failures))
            case "dollars" | "tokens":
                amount = getattr(spending.spent_today(watcher.plan_now()), key)
                return "unknown" if amount is None else f"{amount:g}"
            case "allowed":
                return f"{watcher.keepers.latest.dollars:g}"
            case flag if flag.startswith("--"):
                return dict(pairwise(watcher.keepers.latest.argv))[flag]
            case "next-try":
                return re.search(r", in ([^.]+)\.", _next_step(self.last_alert))[1].split()[0]
            case "priority":
                return self.last_alert.priority
            case "answers" | "first-answers":
                alert = self.last_alert if key == "answers" else self.first_alert
                return ",".join(each for each in alert.answers if alert.occasion in standing(policy_state, each))
            case "advice":
                return "start" if "Start an agent yourself" in _next_step(self.last_alert) else "wait"
        raise ValueError(f"no such fact: {key}")

    def _happen(self, who, *words):
        if who == "link":
            self.delay = _duration(words[1])
        elif who == "arbiter":
            self._befall_arbiter(self.world.arbiter, " ".join(words))
        elif who == "someone":
            self._meddle(*words)
        elif who in ("my", "other"):
            self._in_session(who, *words)
        elif who in self.world.machines:
            self._befall(self.world.machines[who], *words)
        elif words[-1] == "refused":
            try:
                self._do(who, *words[:-1])
            except Refused:
                return
            raise AssertionError("it was not refused")
        else:
            self._do(who, *words)

    def _do(self, who, *words):
        child = self.children.get(who)
        machine = self.world.machines[self.places.get(who, self.watchers[0])]
        kind = Ferry if who in self.ferries else Cli
        writer = child.writer if child else kind(machine, who.partition("/")[0])
        match words:
            case "briefs", *sections:
                writer.brief(**dict(section.split("=") for section in sections))
            case ("beats",):
                writer.beat()
            case "beats", "every", interval, "until", end:
                writer.beat()
                if self.world.now + _duration(interval) < EPOCH + _duration(end) + SECOND:
                    writer.machine.after(_duration(interval), self._do, who, *words)
            case "is", "busy", length:
                writer.beat(_duration(length))
            case "takes", *note:
                writer.take(*note)
            case "loses", "trust":
                self.world.distrust(who)
            case ("forces",):
                writer.take(force=True)
            case "releases", note if kind is Cli:
                writer.release(notes.read(note).ending or Ending(text=note))
            case "releases", *note:
                writer.release(*note)
            case "dies", *how:
                writer.release(died(self._death(writer.machine, *how)))
            case "exits", code, *how:
                child.end(int(code), self._death(child.machine, *how) if how else None)
            case "finishes", *summary:
                writer.finish(*summary)
            case ("edits",):
                child.traces["changed"] = True
            case "leaves", "changes":
                child.traces["left_uncommitted"] = True
            case "shows", *traces:
                for name, text in (trace.split("=") for trace in traces):
                    child.traces[name] = (text,) if name == "denied" else text
            case "reports", *amounts:
                child.report(spent=Spent(**tomllib.loads("\n".join(amounts))), unreported=(), worked=True)
            case "withholds", measure, *own_cap:
                child.report(unreported=(measure,), own_cap=float(own_cap[0]) if own_cap else None)
            case "uses", percent, "for", resets_in:
                child.report(windows=(Window("", float(percent), child.machine.clock + _duration(resets_in)),))
            case "calls", call:
                child.show(ToolCall(call))
            case ("returns",):
                child.show(None)
            case "hangs", *how:
                child.hang(self._death(child.machine, *how))
            case "writes", kind, *task if kind in _FLEET:
                writer.act(kind, *task)
                if kind == "claim":
                    writer.machine.after(_WORKER_BEATS_EVERY, self._beat_for_task, writer, *task, self.world.now)
                elif kind in ("heartbeat", "result"):
                    self.let_go[task[0]] = self.world.now
            case _:
                raise ValueError("not understood")

    def _in_session(self, who, *words):
        machine = self.world.machines[self.watchers[0]]
        kinds = {
            ("is", "headless"): {"entry": "sdk-cli"},
            ("is", "in", "the", "background"): {"CLAUDE_JOB_DIR": "/job"},
        }
        if who not in self.sessions:
            self.sessions[who] = Session(machine, **kinds.get(words, {}))
        session = self.sessions[who]
        match words:
            case "is", "asked", text:
                session.prompt(text)
            case "answers", text:
                session.answer(text)
            case ("waits",):
                session.answer("It runs.", background_tasks=[{"id": "1", "status": "running"}])
            case "lists", *statuses:
                session.list_todos(*statuses)
            case ("calls",):
                session.call()
            case ("returns",):
                session.returns()
            case ("plans",):
                session.mode = "plan"
            case "meets", what:
                session.meet(what)
            case "runs", "done":
                Cli(machine, machine.name).finish()
            case "runs", "brief", *sections:
                Cli(machine, machine.name).brief(**dict(section.split("=") for section in sections))
            case "is", "interrupted":
                session.interrupt()
            case "is", "killed":
                session.kill()
            case "is", "closed":
                session.end("other")
            case ("exits",):
                session.end("prompt_input_exit")
            case "comes", "back":
                session.start("resume")
            case _ if words not in kinds:
                raise ValueError("not understood")

    def _beat_for_task(self, worker, task, claimed):
        if self.let_go.get(task, 0) < claimed:
            worker.act("heartbeat", task)
            worker.machine.after(_WORKER_BEATS_EVERY, self._beat_for_task, worker, task, claimed)

    def _death(self, machine, cause, resets_in=None, vendor=""):
        return Death(Cause(cause), resets_in and machine.clock + _duration(resets_in), *account_in(vendor) or ())

    def _befall(self, machine, *words):
        watcher, human = machine.watcher, Cli(machine, machine.name).commands()
        match words:
            case ("sleeps" | "wakes" as what,):
                machine.sleep() if what == "sleeps" else machine.wake()
            case ("splits" | "rejoins" as what,):
                machine.cut(what == "splits")
            case ("loses" | "finds") as what, "the", "arbiter":
                machine.lose_arbiter(what == "loses")
            case "misses", "an", "answer":
                self.world.arbiter.answers_to_drop.append(machine)
            case "clock", step:
                machine.step_clock(_duration(step))
            case ("stops" | "signs-off" as what,):
                watcher.stop(sign_off=what == "signs-off")
            case "stops", "after", steps, "steps":
                watcher.dies_in = int(steps)
            case "cannot", "spawn":
                watcher.keepers.can_start = False
            case ("starts",):
                watcher.start()
            case ("blind" | "sees" as what,):
                watcher.blind = "The channel is missing." if what == "blind" else None
                watcher.poke()
            case "disk", ("full" | "mended") as what:
                watcher.fill_disk(what == "full")
            case "pauses", length:
                with human as marvin:
                    marvin.pause(length)
            case ("unpauses",):
                with human as marvin:
                    marvin.unpause()
            case "queues", text:
                with human as marvin:
                    marvin.queue(text)
            case "drops", number:
                with human as marvin:
                    marvin.queue(drop=int(number))
            case "hands", "over":
                with human as marvin:
                    marvin.hand_over()
            case "tells", text:
                with human as marvin:
                    marvin.tell(text)
            case ("halts",):
                with human:  # As from another machine: the command would wait for the successor to end.
                    controls.stop(machine.project, machine.name, machine.clock)
            case "shows", *question:
                watcher.screen = Screen(Wait(machine.clock, question[0]) if question else None)
                watcher.poke()
            case "rouses", successor:
                with human as marvin:
                    marvin.wake(successor)
            case "sees", account, "work":
                watcher.by_hooks["at_work"] = (account_in(account), machine.clock)
                watcher.poke()
            case "spends", dollars, "elsewhere":
                bill = Bill(_ELSEWHERE, "run", at=machine.clock, dollars=float(dollars), by_key=True)
                watcher.change_budget(lambda budget: budget.with_bill(bill))
            case "sets", "aside", dollars, "elsewhere":
                bill = Bill(_ELSEWHERE, "run", by_key=True, allowed=float(dollars), open_until=machine.clock + DAY)
                watcher.change_budget(lambda budget: budget.with_bill(bill))
            case "hears", "of", "a", "limit", "on", account, "for", length, "from", which, "project":
                teller = watcher.plan.evidence.place._replace(worktree="side") if which == "this" else _ELSEWHERE
                rest = Rest(
                    machine.clock + _duration(length), Cause.USAGE_LIMIT, machine.clock, account, told=(teller,)
                )
                watcher.change_budget(lambda budget: budget.with_rest(rest))
            case ("acks",):
                with human as marvin:
                    marvin.ack()
            case "hears", "from", other:
                path = ("watch", f"watcher.{other}.json")
                machine.receive(self.world.machines[other], path, self.world.machines[other].files[path])
            case _:
                raise ValueError("not understood")

    def _befall_arbiter(self, store, what):
        match what:
            case "fails" | "recovers":
                store.fail(what == "fails")
            case "is copied":
                self.kept["arbiter"] = store.stored
            case "is restored":
                store.put(self.kept["arbiter"])
            case "is emptied":
                store.put(None)
            case "is overwritten":
                store.put(Stored("foreign", b"Something else."))
            case _:
                raise ValueError("not understood")

    def _meddle(self, verb, kind, agent):
        machine, path = self.world.machines[self.watchers[0]], (kind, agent)
        match verb:
            case "copies":
                self.kept[path] = machine.files[path].record
            case "replays":
                machine.plant(path, self.kept[path])
            case "deletes":
                machine.plant(path, None)
            case "forges":
                machine.plant(path, machine.files[path].record._replace(signature=FORGED))
            case _:
                raise ValueError("not understood")
