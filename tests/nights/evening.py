"""What is the same whoever guards the night: the machine, its accounts, and the first agent's session in a terminal."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.nights.plan import ANSWER, GOAL, OPTION, PLAN, Night
from tests.nights.shop import CHOSEN_PAGE, SECOND_PROMPT, TASK, Shop
from tests.nights.vendors import Account, Vendors
from tests.real.clis import bare_environment, sign_in, trust
from tests.real.model import Call, Say, serving
from tests.real.terminal import Terminal, family, kill

PATIENCE = 120  # These programs are slow to start on a busy machine.
# The flags stand for a human who answers yes.
ALLOWED = {
    "claude": ["--permission-mode", "acceptEdits", "--allowedTools=Bash"],
    "codex": ["--sandbox", "danger-full-access", "--config", "allow_login_shell=false"],
    "gemini": ["--approval-mode", "yolo"],
    "opencode": [],
}
_TO_PLAN = ["--permission-mode", "plan", "--allowedTools=Bash,Read,Write"]
_BEFORE_THE_PROMPT = {"claude": [], "codex": ["--no-daemon"], "gemini": ["-i"], "opencode": ["--prompt"]}
_ACCOUNT_FOLDERS = {"claude": ("CLAUDE_CONFIG_DIR", ".claude"), "codex": ("CODEX_HOME", ".codex")}


class Evening:
    def __init__(self, night: Night, folder: Path, program: Path, stack: ExitStack) -> None:
        """`program` is the `marvin-watch` on the PATH. What is started here ends with `stack`."""
        self.night, self.folder, self.stack = night, folder, stack
        self.home = folder / "home"
        self.env = bare_environment(self.home) | {"LANG": "C.UTF-8"}
        self.env["TMPDIR"] = stack.enter_context(TemporaryDirectory())  # Claude Code's sandbox needs a short one.
        self.env["PATH"] += f":{program.parent}"
        self.shop = Shop(folder / "shop", self.env)
        self.vendors = Vendors(night, self.shop.root, self._kill_agents)
        self.guard: psutil.Process | None = None  # What starts the later agents.
        self.accounts: list[Account] = []
        self.terminal: Terminal | None = None
        for cli in dict.fromkeys(night.agents):
            self.env |= self._sign_in(cli, self.home)
            trust(cli, self.home, self.shop.root)
        # Gemini has no subscription that a mock can imitate, so its key is where Gemini itself looks for one.
        if key := self.env.pop("GEMINI_API_KEY", None):
            (self.home / ".gemini/.env").write_text(f"GEMINI_API_KEY={key}\n")

    def second_account(self, cli: str) -> dict[str, str]:
        """The variables that select it."""
        variable, name = _ACCOUNT_FOLDERS[cli]
        (home := self.folder / "second-home").joinpath(name).mkdir(parents=True)
        return self._sign_in(cli, home) | {variable: str(home / name)}

    def work_until_death(self, under: Sequence[str] = (), before_bed: Callable[[], object] = lambda: None) -> None:
        """The human gives the task, sees the first commit, says one thing more and goes to bed."""
        cli, sessions = self.night.agents[0], self.vendors.sessions
        decision = self.night.decision
        if decision:
            self.shop.leave_own_edits()
        argv = [*under, cli, *(_TO_PLAN if decision == PLAN else ALLOWED[cli]), *_BEFORE_THE_PROMPT[cli], TASK]
        self.terminal = terminal = self.stack.enter_context(closing(Terminal(argv, self.env, self.shop.root)))
        if terminal.until(lambda: sessions or "Trust all and continue" in terminal.text(), PATIENCE) is True:
            terminal.enter("2")

        def has_said(words: str) -> bool:
            return bool(sessions) and isinstance(sessions[0].last_step, Say) and words in sessions[0].last_step.text

        if decision == OPTION:
            terminal.until(lambda: has_said(CHOSEN_PAGE), PATIENCE)
            terminal.enter("go with 2")
        elif decision in (ANSWER, PLAN):
            terminal.until(lambda: sessions and isinstance(sessions[0].last_step, Call), PATIENCE)
            # The first choice; or of a plan's, "yes, and ask before each edit", which the flags then answer.
            terminal.press(b"2" if decision == PLAN else b"\r", lambda: not isinstance(sessions[0].last_step, Call))
        terminal.until(lambda: has_said("Shall I go on?"), PATIENCE)
        before_bed()
        goal = f"/goal The page of docs is called {CHOSEN_PAGE}. " if decision == GOAL else ""
        terminal.enter(goal + SECOND_PROMPT)
        terminal.until(lambda: self.vendors.deaths, PATIENCE)

    def _sign_in(self, cli: str, home: Path) -> dict[str, str]:
        self.accounts.append(account := self.stack.enter_context(serving(Account(cli, self.vendors))))
        return sign_in(cli, home, account.url, own_model=True)

    def _kill_agents(self) -> None:
        # A first agent that met a limit is still on the screen, but it is not the one at work.
        parent = self.guard if len(self.vendors.sessions) > 1 else self.terminal.process
        kill(list(filter(_is_agent, family(parent))))


def _is_agent(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any(".tools/agents/" in word for word in (process.exe(), *process.cmdline()[:3]))
    return False
