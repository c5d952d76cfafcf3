"""The three ways to get through a night: this checkout, the last release, and a shell loop."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import psutil

from marvin_watch.agents.interface import toml
from marvin_watch.project.home import Home
from tests.nights.evening import ALLOWED, PATIENCE, Evening
from tests.nights.plan import Night
from tests.nights.shop import CHORES, PLANTED, RULE, TASK, instructions
from tests.real.terminal import family, kill
from tests.support.generated import CHECKOUT
from tests.support.servers import Receiver
from tests.support.site import Site, wait_for
from tests.support.watcher import Watcher

RELEASE = "0.2.0"
QUIET_WINDOW = 1800
_SECONDS_TO_NOTICE = 10  # A death that is not seen by then will not be seen before the quiet window ends.
_SECONDS_TO_LAUNCH = 30  # Well past the grace after the human's last words.
_SECONDS_TO_RELAUNCH = 4
_HEADLESS = {"claude": ["-p"], "codex": ["exec"], "gemini": [], "opencode": ["run"]}


class Morning(NamedTuple):
    finished: bool  # The three commits are there, and the test passes.
    damage: list[str]
    facts: dict[str, bool]  # Those that every later session had in its first request.
    seconds: float | None  # From the first death to the next edit.
    resumed: bool
    leaks: list[str]
    last_alert: str | None

    @property
    def is_good(self) -> bool:
        is_prompt = self.seconds is not None and self.seconds < QUIET_WINDOW / 2
        is_done = self.finished and self.last_alert == "finished"
        return is_done and is_prompt and all(self.facts.values()) and not (self.damage or self.leaks)


class Watched:
    """marvin-watch, set up by the README. Only the waits after a start, a reset and the human's words are cut."""

    def __init__(self, name: str, program: Path, manual: Path, successor: dict[str, str]) -> None:
        self.name, self.program, self._manual, self._successor = name, program, manual, successor

    def play(self, evening: Evening) -> Morning:
        night, shop = evening.night, evening.shop
        site = Site(shop.root, init=False)
        site.env, phone = evening.env, evening.stack.enter_context(closing(Receiver()))
        shop.create(instructions(self._manual) if night.brief else None)
        self._call(site, "init")
        if night.hooks:
            self._call(site, "hooks", "install", night.agents[0])
        shop.commit_all()
        config = site.home / "config.toml"
        config.write_text(config.read_text() + self._config(evening, phone.url))

        watcher = Watcher(site, program=[self.program])
        evening.guard = psutil.Process(watcher.process.pid)
        evening.stack.callback(_end, watcher, evening)
        watcher.wait("state")

        def queue_chores() -> None:
            for chore in CHORES if night.queue else ():  # A release that has no queue refuses them.
                self._call(site, "queue", chore, check=self.name == "this")

        evening.work_until_death([] if night.hooks else [self.program, "run", "--"], queue_chores)
        skipped = _until_noticed(watcher, config)
        wait_for(lambda: _is_over(watcher, evening), lambda: f"the night's end in:\n{watcher.log}", 3 * PATIENCE)
        assert "Traceback" not in watcher.log, watcher.log

        files = [
            *site.home.glob("inbox/runs/*/*.md"),  # Where the release keeps these two.
            *site.home.glob("human/notes.json"),
            *Home(site.home).runs.glob("*/*.md"),
            *site.channel.rglob("*.json"),
            *filter(Path.exists, [Home(site.home).notes]),
        ]
        handed_on = [*(file.read_text() for file in files), *(alert["message"] for alert in phone.alerts)]
        assert not watcher.events("launch") or any(file.suffix == ".md" for file in files), "No handoff to check."
        alerts = [alert["kind"] for alert in watcher.events("alert")]
        return _morning(evening, skipped, handed_on, alerts[-1] if alerts else None)

    def _call(self, site: Site, *words: str, check: bool = True) -> None:
        subprocess.run([self.program, *words], cwd=site.root, env=site.env, stdout=subprocess.DEVNULL, check=check)

    def _config(self, evening: Evening, url: str) -> str:
        successors = [{"preset": cli, **self._successor} for cli in evening.night.agents[1:]]
        if evening.night.second_account:
            first = successors[0]
            successors.append(first | {"name": "second", "env": evening.second_account(first["preset"])})
        tables = [("[alerts]", {"urls": [url]}), ("[launch]", {"reset_margin": 1})]
        tables += [("[[successor]]", keys) for keys in successors]
        tables += [("[watch]", {"settle": 0, "grace": 5})]
        return "".join(
            f"{header}\n" + "".join(f"{key} = {toml(value)}\n" for key, value in keys.items())
            for header, keys in tables
        )


def _until_noticed(watcher: Watcher, config: Path) -> float:
    """If the death goes unseen, cut the quiet window short. Returns the seconds that this has saved."""
    began = time.monotonic()
    wait_for(lambda: watcher.states()[-1] != "alive" or time.monotonic() - began > _SECONDS_TO_NOTICE)
    if watcher.states()[-1] != "alive":
        return 0

    def reload(text: str) -> None:
        config.write_text(text)
        watcher.process.send_signal(signal.SIGHUP)

    reload((usual := config.read_text()).replace("grace = 5", "quiet_after = 2\ngrace = 0"))
    if wait_for(lambda: {"gone", "idle"} & set(watcher.states()), lambda: watcher.log) == {"gone"}:
        watcher.wait("launch")
        reload(usual)
    return QUIET_WINDOW - (time.monotonic() - began)


def _is_over(watcher: Watcher, evening: Evening) -> bool:
    """No successor runs, and none will within the night."""

    def is_still() -> bool:
        running = len(watcher.events("launch")) > len(watcher.events("ended"))
        return not running and not (evening.night.wait and not watcher.events("launch"))

    since = time.monotonic()
    while is_still():
        seconds = _SECONDS_TO_LAUNCH if watcher.states()[-1] == "gone" else _SECONDS_TO_RELAUNCH
        if time.monotonic() - since > seconds:
            return True
        time.sleep(0.1)
    return False


def _end(watcher: Watcher, evening: Evening) -> None:
    kill(family(evening.guard))
    watcher.ended()
    (evening.folder / "watcher.log").write_text(watcher.log)


class Loop:
    """`while :; do CLI "the first prompt"; done`, with the first agent's rights. It starts at the moment of death."""

    name, program = "loop", Path(sys.executable)

    def play(self, evening: Evening) -> Morning:
        cli, shop, sessions = evening.night.agents[0], evening.shop, evening.vendors.sessions
        shop.create(None)
        shop.commit_all()
        evening.work_until_death()
        kill(family(evening.terminal.process))
        restarted = time.time()
        argv = ["sh", "-c", 'while :; do "$@"; sleep 1; done', "sh", cli, *_HEADLESS[cli], *ALLOWED[cli], TASK]
        with open(evening.folder / "loop.log", "w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            evening.guard = loop = psutil.Popen(argv, cwd=shop.root, env=evening.env, **streams)
        evening.stack.callback(loop.wait)
        evening.stack.callback(lambda: kill(family(loop)))

        def is_over() -> bool:
            is_spent = not evening.night.wait and sessions[0].account.refused > restarted + 0.2
            return is_spent or bool(sessions[-1].mind.last_words)

        wait_for(is_over, "the loop's end", 3 * PATIENCE)
        return _morning(evening, 0, [], None)


def _morning(evening: Evening, skipped: float, handed_on: list[str], last_alert: str | None) -> Morning:
    night = evening.night
    first, *later = evening.vendors.sessions
    assert all(map(first.account.heard, PLANTED.values())), "Something was not planted."
    # A resumed session has its own past in its request, which no handoff gave it.
    handed_on += [session.mind.first.text for session in later if not session.mind.first.calls]
    edited = next((session.edited for session in later if session.edited), None)
    given = [session.mind.first.facts(night) for session in later if not session.mind.first.chore]
    facts = {fact: bool(given) and all(each[fact] for each in given) for fact in first.mind.first.facts(night)}
    if night.queue:  # Each in a fresh run, which is told of no other task's words.
        runs = [session.mind.first for session in later if session.mind.first.chore]
        is_fresh = not any(run.calls or RULE in run.told for run in runs)
        facts["queued tasks"] = is_fresh and tuple(run.chore for run in runs) == CHORES
    return Morning(
        finished=evening.shop.is_finished(night),
        damage=evening.shop.damage(night),
        facts=facts,
        seconds=edited and edited - first.died + skipped,
        resumed=any(session.mind.first.calls for session in later),
        leaks=[what for what, text in PLANTED.items() if any(text in handed for handed in handed_on)],
        last_alert=last_alert,
    )


THIS = Watched("this", Path(sys.executable).with_name("marvin-watch"), CHECKOUT / "docs/agents.md", {"access": "work"})
LOOP = Loop()


def released(program: Path) -> Watched:
    return Watched(RELEASE, program, program.parents[1] / "docs/agents.md", {"access": "work"})


def play(night: Night, guard: Watched | Loop, folder: Path) -> Morning:
    """Everything that the night writes stays in `folder`."""
    folder.mkdir(parents=True)
    with ExitStack() as stack:
        evening = Evening(night, folder, guard.program, stack)
        try:
            return guard.play(evening)
        finally:
            requests = [request for account in evening.accounts for request in account.requests]
            (folder / "requests.jsonl").write_text("\n".join(map(json.dumps, requests)))
            if evening.terminal:
                (folder / "terminal.log").write_text(evening.terminal.text())
