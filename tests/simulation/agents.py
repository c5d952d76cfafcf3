"""Orchestrators and workers that behave at random."""

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.errors import Refused
from marvin_watch.base.times import HOUR, MINUTE, SECOND
from marvin_watch.base.usage import Spent
from marvin_watch.memory.ending import Ending, How, died
from tests.simulation.world import POISON
from tests.simulation.writers import Cli

_NEED_A_WORD, _LAST_WORDS = {"result", "heartbeat"}, {"review", "interrupt"}


class Orchestrator:
    """Works until its time is up or it is refused. `child` is its process, if a watcher started it."""

    def __init__(self, story, writer, child=None):
        self.story, self.writer, self.child = story, writer, child
        self.machine, self.random, self.referee = writer.machine, story.random, story.referee
        self.ends_at = story.world.now + story.between(MINUTE, self.random.choice((20 * MINUTE, 2 * HOUR, 8 * HOUR)))
        self.machine.after(story.between(SECOND, 3 * MINUTE), self._step, self._brief)

    def _step(self, deed=None):
        if self.child and self.child.ending:
            return
        if not deed and self.story.world.now >= self.ends_at:
            deed = self.random.choice((self._vanish, self._vanish, self._release, self._die, self._finish))
        deeds = (self._brief, self._beat, self._direct, self._be_busy, self._stall)
        try:
            pause = (deed or self.random.choices(deeds, (30, 30, 35, 2, 3))[0])()
        except Refused:
            self.referee.left(self.writer)
            if self.child:
                self.machine.after(MINUTE, self.child.end, 0)
            return
        if pause:
            self.machine.after(pause, self._step)

    def _worked(self, excuse=0):
        self.referee.worked(self.writer)
        return self.story.between(max(excuse // 2, MINUTE), max(excuse, 29 * MINUTE))

    def _brief(self):
        text = POISON if self.writer.agent in self.story.world.untrusted else "honest work"
        sections = self.random.choice((("objective", "next"), ("constraints",), ("decided",)))
        self.writer.brief(**dict.fromkeys(sections, text))
        return self._worked()

    def _beat(self):
        self.writer.beat()
        return self._worked()

    def _be_busy(self):
        length = self.random.randint(1, 3) * HOUR
        self.writer.beat(length)
        return self._worked(length)

    def _stall(self):
        """Silent for too long, and then back as if nothing had happened."""
        return self.story.between(28 * MINUTE, 2 * HOUR)

    def _direct(self):
        tasks = self.machine.tasks
        waiting = [name for name, kinds in tasks.items() if kinds & _NEED_A_WORD and not kinds & _LAST_WORDS]
        for name in waiting:
            self.writer.act("review" if "result" in tasks[name] else "interrupt", name)
        if not waiting:
            self.writer.act("order", name := f"t{next(self.story.world.serial)}")
            self.story.machine().after(self.story.between(MINUTE, 5 * MINUTE), work_on, self.story, name)
        return self._worked()

    def _vanish(self):
        self.referee.left(self.writer)
        if self.child and self.random.random() < 0.7:  # Otherwise it hangs.
            self.child.end(1)

    def _release(self):
        self.referee.left(self.writer, on_purpose=True)
        if self.child and self.random.random() < 0.7:
            self.child.end(0)
        else:
            other = Ending(How.BY_HAND) if isinstance(self.writer, Cli) else "bye"
            self.writer.release(self.random.choice((Ending(), other)))

    def _finish(self):
        if not isinstance(self.writer, Cli):
            return self._release()
        self.writer.finish()
        self.referee.left(self.writer, on_purpose=True)
        if self.child:
            self.machine.after(self.story.between(SECOND, 3 * MINUTE), self.child.end, 0)
        return None

    def _die(self):
        self.referee.left(self.writer)
        if self.child and self.random.random() < 0.7:
            self.child.end(1, some_death(self.story, self.machine))
        elif isinstance(self.writer, Cli):
            self.writer.release(died(some_death(self.story, self.machine)))


class Visitor(Orchestrator):
    """A successor that names a next step, may edit, and soon ends cleanly or at a cap."""

    def _step(self, deed=None):
        super()._step(self._visit if deed else self._leave)

    def _visit(self):
        self.writer.brief(next="honest work")
        self.child.traces["changed"] = self.random.random() < 0.7
        return self._worked() // 10

    def _leave(self):
        self.referee.left(self.writer, on_purpose=True)
        match self.random.randrange(3):
            case 0:
                self.child.end(0)
            case 1:
                self.child.end(1, Death(Cause.CAP))
            case 2:
                self.writer.release()
                self.machine.after(self.story.between(SECOND, 3 * MINUTE), self.child.end, 0)


class Spender:
    """A successor's use of its model. Tokens show as it goes; money, which it keeps to its cap, perhaps never."""

    def __init__(self, story, child):
        self.story, self.child, self.dollars, self.tokens = story, child, 0, 0
        self.cap = None if child.successor == "codex" else min(5, child.dollars or 5)
        self.tells_money = story.spending.random() < 0.5
        child.machine.after(SECOND, self._reply)

    def _reply(self):
        child, random = self.child, self.story.spending
        if child.ending:
            return
        dollars = min(random.randint(1, 8) / 4, self.cap - self.dollars) if self.cap else 0
        tokens = random.randint(1, 200_000)
        self.dollars, self.tokens = self.dollars + dollars, self.tokens + tokens
        self.story.referee.spent(child, dollars=dollars, tokens=tokens)
        told = self.cap and self.tells_money
        unreported = ("dollars",) if self.cap and not told else ()
        spent = Spent(self.dollars if told else None, self.tokens)
        child.report(spent=spent, unreported=unreported, own_cap=self.cap, worked=True)
        if self.dollars == self.cap:
            child.end(1, Death(Cause.CAP))
        else:
            child.machine.after(random.randint(5, 20) * MINUTE, self._reply)


def some_death(story, machine):
    cause = story.random.choice((Cause.USAGE_LIMIT, Cause.USAGE_LIMIT, Cause.CONTEXT, Cause.AUTH, Cause.CRASHED))
    known = cause is Cause.USAGE_LIMIT and story.random.random() < 0.8
    return Death(cause, machine.clock + story.between(MINUTE, 9 * HOUR) if known else None)


def act_out(story, child):
    """A successor works, hangs, fails at once or cannot be started, with the odds of its story."""
    child.traces = {"last_reply": POISON, "denied": (POISON,), "error": POISON}
    match story.random.choices(("work", "hang", "fail", "missing"), story.odds)[0]:
        case "work":
            story.random.choice((Orchestrator, Visitor))(story, child.writer, child)
            if any(not cap.is_default for cap in child.machine.watcher.settings.caps):
                Spender(story, child)
        case "fail":
            death = some_death(story, child.machine) if story.random.random() < 0.5 else None
            child.machine.after(story.between(SECOND, MINUTE), child.end, story.random.choice((0, 1)), death)
        case "missing":
            child.end(None, misconfigured=True)


def work_on(story, task):
    worker = Cli(story.machine(), "worker")
    end = "result" if story.random.random() < 0.85 else "heartbeat"
    if story.random.random() < 0.3 or end == "heartbeat":  # A worker need not claim what was assigned to it.
        worker.machine.after(0, worker.act, "claim", task)
    worker.machine.after(story.between(MINUTE, HOUR), worker.act, end, task)
