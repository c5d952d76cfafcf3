"""A project that is driven through marvin-watch.exe, and agent CLIs as they are installed on Windows."""

import json
import shutil
import subprocess
from pathlib import Path, PureWindowsPath

from marvin_watch.project.home import Home
from tests.support.site import DATA, Site, wait_for
from tests.windows.prefix import DRIVE, ENVIRONMENT, VENV, spelled

PYTHON = spelled(VENV / "Scripts/python.exe")
AGENT = Path(__file__).with_name("agent.py")


class WindowsSite(Site):
    program = ("wine", spelled(VENV / "Scripts/marvin-watch.exe"))

    def __init__(self, root):
        super().__init__(root, init=False)
        self.bin = root.parent / "npm folder"
        self.bin.mkdir()
        self.env = ENVIRONMENT | {"WINEPATH": f"{spelled(self.bin)};{spelled(VENV / 'Scripts')}"}
        self.run("init", "--agent", self.agent)

    @property
    def guarded(self):
        """The state folder, which lies on drive C."""
        folder = json.loads(Home(self.home).link.read_text())["folder"]
        return Home.of_state(DRIVE.joinpath(*PureWindowsPath(folder).parts[1:]))

    def configure(self, successors=(), **tables):
        super().configure(successors, **tables)
        config = self.home / "config.toml"
        config.write_text(config.read_text().replace(str(self.channel), f"Z:{self.channel}"))

    def run(self, *words, code=0, stdin=""):
        return self.call(*self.program[1:], *words, code=code, stdin=stdin)

    def call(self, *command, code=0, stdin=""):
        """Any Windows program. Wine passes on the last byte of its exit code."""
        done = subprocess.run(
            ["wine", *command], cwd=self.root, env=self.env, input=stdin, capture_output=True, encoding="utf-8"
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (None, done.returncode), f"exit {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def start(self, *command):
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        return subprocess.Popen(
            ["wine", *command], cwd=self.root, env=self.env, stderr=subprocess.STDOUT, encoding="utf-8", **pipes
        )

    def install_as_npm_does(self):
        """npm's own files for Codex. Its script is our stand-in, and so the `node.exe` that runs it is Python."""
        shutil.copytree(DATA / "npm-shims", self.bin, dirs_exist_ok=True)
        script = self.bin / "node_modules/@openai/codex/bin/codex.js"
        script.parent.mkdir(parents=True)
        shutil.copy(AGENT, script)
        self.install_python_as(self.bin / "node.exe")

    def install_python_as(self, file):
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(VENV / "Scripts/python.exe", file)
        shutil.copy(VENV / "pyvenv.cfg", file.parent)

    def install_batch_file(self, name, first="SET COLOUR=1"):
        """With a command before the agent's, only cmd can run it."""
        shutil.copy(AGENT, self.bin)
        (self.bin / name).write_text(f'@ECHO off\r\n{first}\r\n"{PYTHON}" "%~dp0\\agent.py" %*\r\n')

    def order(self, **what):
        """Has the stand-in agent do one thing. See agent.py."""
        (self.root / "draft").write_text(json.dumps(what))
        (self.root / "draft").rename(order := self.root / "order")
        wait_for(lambda: not order.exists(), f"the agent to take {what}")

    @property
    def release_note(self):
        return self.record(f"marvin/holding.{self.agent}.json")["note"]
