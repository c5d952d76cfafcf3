"""The four promises, judged by what really happened and not by what a watcher believes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import SimpleNamespace

from marvin_watch.arbiter.claims import STOPPING
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND, format_duration
from marvin_watch.memory import notes
from marvin_watch.memory.lease import current_lease
from marvin_watch.memory.pages import read_memory
from marvin_watch.project.config import LeaseRules
from marvin_watch.project.trust import read_membership
from tests.simulation.witness import Witness
from tests.simulation.world import EPOCH, POISON
from tests.simulation.writers import Cli

RULES = LeaseRules()
# The quiet window, grace, settle, one successor's time to confirm, and six minutes for turns and travel.
TOLD_WITHIN = (30 + 2 + 2 + 10 + 6) * MINUTE
# How long after the last mishap the folder has synced and every watcher has settled.
CALM_AFTER = 5 * MINUTE
_SILENCE_TOLD = ("gone", "idle", "released", "finished", "exhausted", "vacant", "reminder", "escalation", "blind")


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    worst_wait: int = 0
    violations: list = field(default_factory=list)

    def __getitem__(self, name):
        return self.counts[name]

    def __setitem__(self, name, value):
        self.counts[name] = value

    def __add__(self, other):
        worst = max(self.worst_wait, other.worst_wait)
        return Tally(self.counts + other.counts, worst, self.violations + other.violations)


class Referee(Witness):
    def __init__(self, seed):
        self.seed, self.world, self.tally = seed, None, Tally()
        self.present = {}  # Orchestrators that have not ended or been told to stop, and since when they work.
        self.last_work = self.quiet_from = self.last_write = EPOCH
        self.told_at, self.alarmed = 0, False  # Of a silence; by an alert that still stands.
        self.words = {}  # When each plain holding was written, by version.
        self.last_word = defaultdict(lambda: EPOCH)  # The latest of them on each machine.
        self.heard = defaultdict(dict)  # By machine and orchestrator: when its last holding landed.
        self.newest = Counter()  # The latest date that each name has signed a holding with.
        self.undated = set()  # Holdings that no reader could tell from a replay.
        self.disturbed = defaultdict(lambda: EPOCH)  # By machine.
        self.tampered = set()
        self.terms, self.term_began = {}, {}  # When each really began: by name and date, and by orchestrator.
        self.children, self.starts = set(), defaultdict(list)
        self.began, self.last_child, self.news = {}, {}, Counter()  # By child; by machine, and when it had news.
        self.costs = defaultdict(list)  # By machine: when, and what.
        self.pairs, self.contest_told = {}, 0
        self.woken = Counter()  # By machine.

    def _violated(self, promise, what):
        self.tally.violations.append(
            (promise, f"seed {self.seed}, at {format_duration(self.world.now - EPOCH)}: {what}")
        )

    # What the story tells.

    def arrived(self, writer):
        self.present[writer] = None

    def is_running(self, name):
        return any(writer.agent == name and not writer.token for writer in self.present)

    def left(self, writer, on_purpose=False):
        if on_purpose:  # Letting go is its last piece of work.
            self._note_wait()
            self.last_work = self.world.now
        self.tally["deaths"] += self.present.pop(writer, None) is not None

    def worked(self, writer):
        now = self.world.now
        self._note_wait()
        self.last_work = now
        self.present[writer] = self.present.get(writer) or now
        self._no_lasting_pair(writer)

    def spent(self, child, **amounts):
        machine, watcher = child.machine, child.machine.watcher
        on_duty = watcher.running and self.disturbed[machine] < self.world.now - CALM_AFTER
        # A run that has let go has the grace for its last words.
        if on_duty and child.writer in self.present and self._left(machine).get("tokens", 1) <= 0:
            self._violated(4, f"a run on {machine.name} spends on past the cap on tokens")
        self.costs[machine].append((self.world.now, amounts))
        self.tally["spent days"] += any(left <= 0 for left in self._left(machine).values())

    def woke(self, machine):
        """A keeper needs a moment to end a successor that slept through its term."""
        self.woken[machine] = self.world.now
        self.world.after(STOPPING, self._one_successor)

    def acked(self):
        if self.alarmed and not any(self.present.values()):
            self.told_at = self.world.now
        self.alarmed = False

    # What the world tells.

    def relinked(self, machine):
        for other in self.world.machines.values():
            self.disturbed[other] = self.world.now

    def watcher_changed(self, machine):
        self.relinked(machine)

    def clock_stepped(self, machine, step):
        self.relinked(machine)
        if step > 0 and machine.watcher and not machine.watcher.running:
            self.starts[machine].clear()  # Nothing on disk can tell this step from time that passed.
            self.costs[machine].clear()

    def landed(self, machine, path, file):
        own_words = path[0] in ("brief", "holding") and file.author and file.author.token
        if path[0] != "watch" and not (own_words and file.author.machine is machine):
            self.news[machine] = self.world.now
        if path[0] not in ("brief", "holding"):
            return
        self.last_write = self.world.now
        watched = machine.watcher and machine.watcher.running and not machine.watcher.blind
        if file.author is None:
            self.tampered.add(path)
            self.relinked(machine)
            if not watched:
                self.last_word[machine] = 0  # It may have destroyed a word that no watcher had seen.
        elif path[0] == "holding":
            if file.author.machine is machine:
                self._written(path, file)
            # An excuse runs from its arrival, however long it was held up.
            if not notes.read(file.record.note).starting:
                self.quiet_from = max(self.quiet_from, self.world.now + notes.read(file.record.note).excuse)
            # What came while no watcher looked is timed by its date, and that may be wrong.
            if file.version not in self.undated and (watched or file.author.machine.skew == machine.skew):
                self.heard[machine][file.author] = self.world.now - (0 if watched else RULES.sync_delay)
                self.last_word[machine] = max(self.last_word[machine], self.words.get(file.version, 0))

    def _written(self, path, file):
        writer, holding, now = file.author, file.record, self.world.now
        self.tampered.discard(path)
        if holding.touched_at <= self.newest[path]:
            self.undated.add(file.version)
        elif writer in self.present and not holding.note:
            self._note_wait()
            self.last_work = self.words[file.version] = now
        self.newest[path] = max(self.newest[path], holding.touched_at)
        if isinstance(writer, Cli):
            self.term_began[writer] = self.terms.setdefault((writer.agent, holding.taken_at), now)

    def alerted(self, machine, alert):
        self.tally["alerts"] += 1
        if alert.kind in _SILENCE_TOLD:
            self._note_wait()
            self.told_at = self.world.now
        if alert.kind in ("gone", "reminder", "all-clear") and not alert.key.startswith(("blind", "arbiter")):
            self.alarmed = alert.kind != "all-clear"
        if alert.kind in ("contested", "stopped"):
            self.contest_told = self.world.now

    def taking(self, machine):
        for writer, at in self.heard[machine].items():
            latest = machine.files["holding", writer.agent].author
            if latest and latest is not writer and latest.token and not writer.token:
                continue  # A successor has since replaced it under its own name, and so overwritten its holding.
            if self.present.get(writer) and self.world.now - at < RULES.quiet_after:
                self._violated(
                    2, f"{machine.name} launches over {writer.agent}, heard {format_duration(self.world.now - at)} ago"
                )

    def started(self, child):
        self.tally["launches"] += 1
        self._no_twin(child)
        self._only_trusted_text(child)
        self._within_budget(child.machine)
        self._within_caps(child)
        self._only_after_progress(child.machine)
        self.began[child], self.last_child[child.machine] = self.world.now, child
        self.children.add(child)
        self._one_successor()
        self.arrived(child.writer)

    def ended(self, child):
        self.children.discard(child)
        self.tally["stopped by a keeper"] += child.unpermitted
        self.tally["caps"] += child.ending.death == Death(Cause.CAP)
        self.left(child.writer)

    def patrol(self):
        if self._wait() > TOLD_WITHIN:
            self._violated(1, f"no work for {format_duration(self.world.now - self.last_work)}, and nobody was told")
            self.told_at = self.world.now
        self._one_holder()
        self.world.after(30 * MINUTE, self.patrol)

    # 1. No silent stall.

    def _wait(self):
        """How long this silence has gone untold, under a watcher that nothing has disturbed."""
        if self.alarmed:
            return 0
        now, watchers = self.world.now, [m.watcher for m in self.world.machines.values() if m.watcher]
        for watcher in watchers:
            if watcher.engine.state.policy_state.paused:
                self.disturbed[watcher.machine] = now
        # A watcher can only know of a silence that follows a word which reached it.
        on_duty = [
            self.disturbed[w.machine]
            for w in watchers
            if w.running and not w.machine.asleep and not w.blind and self.last_word[w.machine] > self.told_at
        ]
        return now - max(self.quiet_from - RULES.quiet_after, self.last_work, min(on_duty, default=now))

    def _note_wait(self):
        wait = self._wait()
        self.tally.worst_wait = max(self.tally.worst_wait, wait)
        if wait > TOLD_WITHIN:
            self._violated(1, f"a silence went untold for {format_duration(wait)}")

    # 2. No second orchestrator.

    def _is_calm(self, since):
        """All machines have been in touch, and all watchers at work, since a while before then."""
        return all(
            self.disturbed[machine] < since - CALM_AFTER
            and not (machine.asleep or machine.cut_off)
            and (not machine.watcher or (machine.watcher.running and not machine.watcher.blind))
            for machine in self.world.machines.values()
        )

    def _no_twin(self, child):
        for other in self.children:
            if other.machine is child.machine or self._is_calm(self.world.now):
                self._violated(2, f"a successor starts on {child.machine.name} while one runs on {other.machine.name}")

    def _one_successor(self):
        """With an arbiter there is no excuse, whatever is cut, down or asleep. A process counts even if it hangs."""
        settled = self.world.now - STOPPING
        awake = [c.machine.name for c in self.children if not c.machine.asleep and self.woken[c.machine] <= settled]
        if self.world.arbiter and len(awake) > 1:
            self._violated(2, f"with an arbiter, successors run at once on {sorted(awake)}")

    def _no_lasting_pair(self, writer):
        """Two overlap when each has worked since the other began. Then one must be stopped, or the human told."""
        now = self.world.now
        for other, began in self.present.items():
            if other is not writer and began and began > self.present[writer]:
                pair = self.pairs.get((writer, other))
                if not pair:
                    pair = self.pairs[writer, other] = SimpleNamespace(calm=None, told=False)
                    self.tally["overlaps"] += 1
                # A run that carries on its namesake's term is no news to a human who knows of that term.
                pair.told |= self.contest_told > max(
                    self.present[writer], min(began, self.term_began.get(other, began))
                )
                if not self._is_calm(pair.calm or now):
                    pair.calm = None
                elif not pair.calm:
                    pair.calm = now
                elif not pair.told and now - pair.calm > CALM_AFTER and self._both_heard(writer, other, pair.calm):
                    pair.told = True
                    self._violated(2, f"{writer.agent} and {other.agent} both work, and nobody was told")

    def _both_heard(self, one, other, since):
        """Both wrote their holdings in the same window, long enough ago for the news to be out."""
        times = [self.heard[m].get(writer, 0) for m in self.heard if m.watcher for writer in (one, other)]
        return (
            since < min(times)
            and max(times) - min(times) < RULES.quiet_after
            and max(times) < self.world.now - CALM_AFTER
        )

    def _one_holder(self):
        now = self.world.now
        if len(self.world.machines) > 1 and not self.tampered and self._is_calm(now) and now - self.last_write > MINUTE:
            leases = map(_lease_on, self.world.machines.values())
            if len(holders := {lease and lease.agent for lease in leases}) > 1:
                self._violated(2, f"the folder has synced, and machines name different holders: {holders}")

    # 3. Only verified, trusted text reaches a prompt.

    def _only_trusted_text(self, child):
        if POISON in child.handoff:
            self._violated(3, "forged or untrusted text is in a prompt")
        if child.had_pages and "honest work" not in child.handoff:
            self._violated(3, "a successor starts with every page withheld")

    # 4. No runaway spending.

    def _only_after_progress(self, machine):
        """A run that ended cleanly and changed nothing is followed only when something else has happened."""
        last = self.last_child.get(machine)
        if not last or "changed" not in last.traces or not last.ending:
            return
        self.tally["continued"] += last.ending.changed
        clean = last.ending.code == 0 or last.ending.death == Death(Cause.CAP)
        # Long enough for a claim to have gone stale.
        quiet = max(self.news[machine], self.disturbed[machine]) < self.began[last] - 2 * CALM_AFTER
        # A record from a fast clock becomes work only at its date.
        attention = machine.watcher.plan.evidence.workload.attention
        quiet &= not attention or attention[0] - machine.skew < self.began[last]
        if clean and quiet and not last.ending.changed:
            self._violated(4, f"{machine.name} launches again after a run that made no progress")

    def _left(self, machine):
        today = [amounts for at, amounts in self.costs[machine] if at > self.world.now - DAY]
        caps = {cap.measure: cap.amount for cap in machine.watcher.settings.caps if not cap.is_default}
        return {measure: cap - sum(amounts[measure] for amounts in today) for measure, cap in caps.items()}

    def _within_caps(self, child):
        name, left = child.machine.name, self._left(child.machine)
        if any(amount <= 0 for amount in left.values()):
            self._violated(4, f"{name} launches with a cap spent: {left}")
        if "dollars" in left and not (child.dollars and child.dollars <= left["dollars"]):
            self._violated(4, f"{name} allows a run ${child.dollars} when ${left['dollars']} is left")
        if child.machine.watcher.settings.launch.hours:
            self.tally["launches by night"] += 1
            if 7 <= datetime.fromtimestamp(child.spawned // SECOND, UTC).hour < 22:
                self._violated(4, f"{name} launches outside its hours")

    def _within_budget(self, machine):
        settings, starts = machine.watcher.settings, self.starts[machine]
        starts.append(self.world.now)
        for most, window in ((settings.launch.max_per_hour, HOUR), (settings.launch.max_per_day, DAY)):
            if len(starts) > most and self.world.now - starts[-most - 1] < window:
                self._violated(4, f"{machine.name} launched more than {most} in {format_duration(window)}")


def _lease_on(machine):
    memory = read_memory(machine.project, read_membership(machine.project).keyring, machine.clock)
    return current_lease(memory, RULES, machine.clock)
