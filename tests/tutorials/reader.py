"""Someone who follows a tutorial: each of its shell blocks is run as it stands, in the page's order."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from marvin_watch import Marvin
from tests.support.generated import CHECKOUT
from tests.support.repository import Repository
from tests.support.site import PATIENCE, Site, wait_for
from tests.support.watcher import AT_ONCE, end_runs, is_running


class Machine(Site):
    """A home folder with the repository `shop`, and stand-ins for the agent CLIs on its PATH."""

    def __init__(self, home):
        super().__init__(home / "shop", init=False)
        Repository(self.root).commit("Start the shop")
        (home / ".gitconfig").write_text("[user]\nname = test\nemail = test\n")
        (home / "bin").mkdir()
        for name in ("claude", "codex"):
            stand_in = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in.py")), name])
            (home / "bin" / name).write_text(f'#!/bin/sh\nexec {stand_in} "$@"\n')
            (home / "bin" / name).chmod(0o755)
        self.env["PATH"] = f"{home / 'bin'}{os.pathsep}{self.env['PATH']}"
        self.env |= {f"MARVIN_WATCH_WATCH__{key.upper()}": str(seconds) for key, seconds in AT_ONCE.items()}

    def status(self):
        return Marvin.open(self.root).status()

    def wait_until(self, state, holder):
        wait_for(lambda: (now := self.status()).state == state and now.holder == holder, self.status)

    def shut_down(self):
        if self.home.exists() and (pid := self.status().watcher_pid):
            self.project.home.wanted_watcher.unlink(missing_ok=True)
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()
            wait_for(lambda: not is_running(pid))
        end_runs(self)


class Terminal:
    def __init__(self, machine, script, screen):
        self._screen = screen
        with open(screen, "wb") as output:
            self.process = subprocess.Popen(
                ["bash", "-ec", script],
                cwd=machine.root,
                env=machine.env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def text(self):
        return self._screen.read_text(errors="replace")

    def wait(self, words):
        wait_for(lambda: words in self.text, lambda: f"{words!r} in:\n{self.text}")

    def type(self, *lines):
        self.process.stdin.write("".join(f"{line}\n" for line in lines).encode())
        self.process.stdin.flush()

    def leave(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0, self.text
        return self.text


class Reader:
    def __init__(self, page, folder, machines, **addresses):
        """Each of `addresses` replaces the page's example with that scheme."""
        text = (CHECKOUT / "docs" / page).read_text(encoding="utf-8")
        for scheme, address in addresses.items():
            text = re.sub(rf'{scheme}://[^\s"]+', address, text)
        self.blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
        self.prompts = re.search(r"```text\n(.*?)```", text, re.DOTALL)[1].splitlines()
        self._folder, self._machines, self._terminals = folder, machines, []

    def starts(self, command):
        """The next block, which must have this command, in a terminal of its own."""
        (terminal,) = self._open(command)
        return terminal

    def runs(self, command):
        """The same, to its end. Returns what it printed."""
        return "".join(terminal.leave() for terminal in self._open(command))

    def _open(self, command):
        """On the machine that the block's comment names, or else on each in turn."""
        block = self.blocks.pop(0)
        assert f"marvin-watch {command}" in block
        for name in re.findall(r"# On the (\w+)", block) or self._machines:
            self._terminals.append(Terminal(self._machines[name], block, self._folder / f"{len(self._terminals)}.txt"))
            yield self._terminals[-1]

    def close(self):
        for terminal in self._terminals:
            if terminal.process.poll() is None:
                os.killpg(terminal.process.pid, signal.SIGKILL)
            terminal.process.wait()
        for machine in self._machines.values():
            machine.shut_down()
        assert [terminal.text for terminal in self._terminals if "Traceback" in terminal.text] == []
