"""One day of ordinary attended use: ten chats with the real CLIs, two typos, lunch, a question and plan mode."""

import json
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from marvin_watch.agents.interface import toml
from tests.nights.evening import PATIENCE
from tests.nights.shop import Shop
from tests.real.clis import bare_environment, sign_in, trust
from tests.real.model import Run, Say, serving
from tests.real.terminal import Terminal, family, kill
from tests.support.servers import Receiver
from tests.support.site import Site
from tests.support.watcher import Watcher

QUESTION = "The first file is done. Shall I go on?"
_STARTS = {
    "claude": ["claude", "--permission-mode", "default"],
    "codex": ["codex", "--no-daemon", "--config", "allow_login_shell=false"],
    "gemini": ["gemini", "-i"],
    "opencode": ["opencode", "--prompt"],
}
_EXITS = {"claude": "/exit", "codex": "/quit", "gemini": "/quit", "opencode": "/exit"}
_GRACE = 2


class Evening(NamedTuple):
    launches: list[str]  # Each by the part of the day in which it came.
    permission_prompts: list[str]
    needless_alerts: list[str]
    question_sent: bool

    @property
    def is_good(self) -> bool:
        return self.question_sent and not (self.launches or self.permission_prompts or self.needless_alerts)


class Day:
    def __init__(self, program: Path, folder: Path, window: int, stack: ExitStack) -> None:
        """`window` is the quiet window, in seconds. Nothing else is set but the waits that follow from it."""
        self.program, self.window, self.part = program, window, "the morning"
        home = folder / "home"
        self.env = bare_environment(home) | {"LANG": "C.UTF-8", "TMPDIR": stack.enter_context(TemporaryDirectory())}
        self.env["PATH"] += f":{program.parent}"
        self.shop = Shop(folder / "shop", self.env)
        self.shop.create(None)
        self.models = {cli: stack.enter_context(serving()) for cli in _STARTS}
        for cli, model in self.models.items():
            self.env |= sign_in(cli, home, model.url)
            trust(cli, home, self.shop.root)
        self.phone = stack.enter_context(closing(Receiver()))
        self.site = Site(self.shop.root, init=False)
        self.site.env = self.env
        self._set_up()
        self.watcher = None
        self.stack, self.folder = stack, folder
        self.prompts: list[str] = []
        self.events: list[tuple[str, dict]] = []

    def play(self) -> Evening:
        with self._chat("a first chat", "claude", Say("It adds up an order.")) as terminal:
            self._watch()
            self._leave("claude", terminal)
        self._mistype("claude", "--contnue")
        with self._chat("a chat that is killed", "claude", Say("In shop.py.")) as terminal:
            kill(family(terminal.process))
        lunch = Run('marvin-watch brief --objective "Tidy the shop" --next "Rename the tests"')
        with self._chat("lunch", "claude", lunch, Say("The tests are next."), under_run=True) as terminal:
            self._leave("claude", terminal)
            self._wait(self.window)
        with self._chat("a chat with Gemini CLI", "gemini", Say("It is fine.")) as terminal:
            self._leave("gemini", terminal)
        with self._chat("a question", "claude", Say(QUESTION)) as terminal:
            self._wait(self.window)
            self.models["claude"].script = [Say("All done.")]
            terminal.enter("Yes")
            self._until_answered("claude", terminal)
            self._leave("claude", terminal)
        self._mistype("codex", "--resum")
        note = Run('marvin-watch brief --append --decided "Prices stay in cents"')
        with self._chat("a chat with Codex", "codex", note, Say("Noted."), under_run=True) as terminal:
            self._leave("codex", terminal)
        with self._chat("plan mode", "claude", Say("The plan: split the module."), plan=True) as terminal:
            self._leave("claude", terminal)
        with self._chat("a chat with opencode", "opencode", Say("Two files."), under_run=True) as terminal:
            self._leave("opencode", terminal)
        with self._chat("a terminal that is closed", "codex", Say("No."), under_run=True) as terminal:
            terminal.process.terminate()
        with self._chat("a chat that is left open", "claude", Say("Good night.")):
            self._wait(self.window)
        return self._evening()

    def _set_up(self) -> None:
        for words in (["init"], ["hooks", "install", "claude"], ["hooks", "install", "gemini"]):
            self._call(*words, check=True)
        self.shop.commit_all()
        successor = [str(self.program), "done", "--summary", "Nobody asked for this"]
        config = self.site.home / "config.toml"
        config.write_text(
            f"{config.read_text()}[alerts]\nurls = {toml([self.phone.url])}\n"
            "[launch]\nmax_per_hour = 20\nmax_per_day = 20\n"
            f'[[successor]]\nname = "night"\ncommand = {toml(successor)}\n'
            f"[watch]\nsettle = 0\nsync_delay = 0\ngrace = {_GRACE}\nquiet_after = {self.window}\n"
        )

    def _watch(self) -> None:
        self.watcher = watcher = Watcher(self.site, program=[self.program])
        self.stack.callback(lambda: (self.folder / "watcher.log").write_text(watcher.log))
        self.stack.callback(watcher.ended)
        self.stack.callback(lambda: kill(family(psutil.Process(watcher.process.pid))))
        watcher.wait("state")

    def _call(self, *words: str, check: bool = False) -> str:
        argv = [self.program, *words]
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(argv, cwd=self.shop.root, env=self.env, check=check, **streams).stdout

    @contextmanager
    def _chat(self, part: str, cli: str, *script, under_run: bool = False, plan: bool = False):
        """The human types a prompt, and reads the answer."""
        self.part, self.models[cli].script = part, list(script)
        argv = [*_STARTS[cli][:-1], "plan"] if plan else _STARTS[cli]
        under = [self.program, "run", "--"] if under_run else []
        with closing(Terminal([*under, *argv, f"Help me with {part}"], self.env, self.shop.root)) as terminal:
            self._until_answered(cli, terminal)
            yield terminal
            self._wait(_GRACE)

    def _mistype(self, cli: str, flag: str) -> None:
        self.part = f"the typo {flag}"
        with closing(Terminal([self.program, "run", "--", cli, flag], self.env, self.shop.root)) as terminal:
            terminal.until(lambda: terminal.process.poll() is not None, PATIENCE)
        self._wait(_GRACE)

    def _until_answered(self, cli: str, terminal: Terminal) -> None:
        model = self.models[cli]
        last = model.script[-1].text

        def is_answered() -> bool:
            if len(model.script) == 1 and "marvin-watch" in terminal.text() and self._asks_for_us():
                self.prompts.append(self.part)
                terminal.press(b"\r", lambda: not model.script)
            return not model.script and last.split()[-1] in terminal.text()

        terminal.until(is_answered, PATIENCE)
        terminal.until(lambda: time.monotonic() - terminal.drawn_at > 2, PATIENCE)  # Its hooks have run.

    def _asks_for_us(self) -> bool:
        waiting = json.loads(self._call("status", "--json")).get("waiting")
        return bool(waiting) and "marvin-watch" in waiting["question"]

    def _leave(self, cli: str, terminal: Terminal) -> None:
        terminal.enter(_EXITS[cli])
        terminal.until(lambda: terminal.process.poll() is not None, PATIENCE)

    def _wait(self, seconds: float) -> None:
        """What is measured is that nothing comes, so only time can end the wait."""
        time.sleep(seconds + 2)
        news = [event for name in ("launch", "alert") for event in self.watcher.events(name)]
        known = [event for _, event in self.events]
        self.events += [(self.part, event) for event in news if event not in known]

    def _evening(self) -> Evening:
        assert "Traceback" not in self.watcher.log, self.watcher.log
        alerts = [(part, event) for part, event in self.events if event["event"] == "alert"]
        return Evening(
            [part for part, event in self.events if event["event"] == "launch"],
            self.prompts,
            [f"{event['kind']} ({part})" for part, event in alerts if part != "a question"],
            [QUESTION in event["body"] for part, event in alerts if part == "a question"] == [True],
        )
