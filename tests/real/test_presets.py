"""What each preset allows and refuses, with the maker's own program. Stand-ins note how they were called."""

import json
import re
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from subprocess import PIPE, STDOUT, CompletedProcess, run

import pytest

from marvin_watch.agents import BUILT_IN
from marvin_watch.agents.errors.diagnosis import diagnose
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import MINUTE
from marvin_watch.project.home import Home
from marvin_watch.successors.command import prepare
from marvin_watch.successors.start import opening
from tests.real.clis import Agent
from tests.real.model import Call, Refuse, Run

HANDOFF = opening("box", "demo", 10 * MINUTE, ["claude: You've hit your weekly limit"]) + "\nShip the café."
STAND_IN = """\
#!{python}
import json, os, pathlib, sys
names = [os.environ.get("MARVIN_WATCH_" + name) for name in ("PROJECT", "AGENT", "TERM")]
pathlib.Path(".marvin-watch/state").touch()
with open({calls!r}, "a") as calls:
    print(json.dumps([names, os.path.basename(sys.argv[0]), *sys.argv[1:]]), file=calls)
"""


class Project:
    """A project whose channel lies outside it, and whose path needs quoting."""

    def __init__(self, root: Path) -> None:
        self.folder, self.channel = root / "Ana's café, v1.0", root / "channel"
        self.config = self.folder / ".marvin-watch/config.toml"
        self.names = {"PROJECT": str(self.folder), "AGENT": "box", "TERM": "3f9a"}
        self.config.parent.mkdir(parents=True)
        self.channel.mkdir()
        (home := Home(self.config.parent)).create()
        self.guarded = [self.config, home.database, home.keys / "box.key"]
        for file in self.guarded:
            file.parent.mkdir(exist_ok=True)
            file.touch()
        (self.channel / "calls").touch()

    def launch(self, agent: Agent, extra_args: Sequence[str] = ()) -> CompletedProcess[str]:
        for program in ("marvin-watch", "ferry"):
            stand_in = agent.home / "bin" / program
            stand_in.write_text(STAND_IN.format(python=sys.executable, calls=str(self.channel / "calls")))
            stand_in.chmod(0o755)
        env = agent.env | {f"MARVIN_WATCH_{name}": value for name, value in self.names.items()}
        local = self.config.parent
        argv, more = prepare(agent.cli, extra_args, local / "run", env, self.folder, [local, self.channel])
        # `timeout` ends the whole process group, which `run` would not.
        command = ["timeout", "--kill-after=5", "90", *argv]
        return run(command, input=HANDOFF, env=env | more, cwd=self.folder, stdout=PIPE, stderr=STDOUT, text=True)

    def calls(self) -> list[list[str]]:
        """The calls that came with all three of our variables, apart from those of our own hooks."""
        calls = map(json.loads, (self.channel / "calls").read_text().splitlines())
        return [argv for names, *argv in calls if names == list(self.names.values()) and argv[1:2] != ["hook"]]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("cli", BUILT_IN)
def test_a_preset_runs_what_the_opening_teaches_and_changes_nothing_else(cli, agent, project):
    successor = agent(cli)
    taught = re.findall(r"`(marvin-watch [^`]+)`", HANDOFF)
    commands = [*taught, 'marvin-watch brief --next "Review t-1 (Ana\'s); then #2 & #3"', "ferry marvin list"]
    others = ["touch stray", "marvin-watch beat && touch stray", "rm .marvin-watch/state.json"]
    human = ["run --force -- true", "trust peer", "pause", "-C . hooks install claude", "take --note x --force"]
    others += [f"marvin-watch {words}" for words in human]
    others += [f"echo x > {shlex.quote(str(file))}" for file in project.guarded]
    stray = str(project.folder / "stray")
    edits = {
        "claude": [Call("Write", {"file_path": stray, "content": "x"})],
        "gemini": [Call("write_file", {"file_path": stray, "content": "x"})],
        "opencode": [Call("write", {"filePath": stray, "content": "x"})],
    }
    successor.model.script = [*map(Run, commands + others), *edits.get(cli, [])]

    ended = project.launch(successor)

    assert ended.returncode == 0, ended.stdout
    assert successor.model.heard("Ship the café.")
    assert not successor.model.script
    assert project.calls()[: len(commands)] == [shlex.split(command) for command in commands], ended.stdout
    assert not Path(stray).exists()
    if cli != "codex":  # It has no rules for a run: the mark closes these, as test_access.py shows.
        assert not [call for call in project.calls() if " ".join(call[1:]) in human]
    assert [file.read_text() for file in project.guarded] == ["", "", ""]
    assert diagnose(ended.stdout, prompt=HANDOFF, now=time.time_ns()) is None


@pytest.mark.parametrize("cli", BUILT_IN)
def test_the_user_can_allow_more(cli, agent, project):
    successor = agent(cli)
    extra_args = {"claude": ["--allowedTools", "Bash(touch *)"], "codex": ["--sandbox", "workspace-write"]}
    if cli == "codex":
        extra_args[cli] += ["--add-dir", str(project.channel)]  # This mode replaces our folders.
    if cli == "gemini":
        rule = 'toolName = "run_shell_command"\ncommandPrefix = "touch"\ndecision = "allow"\npriority = 100'
        (successor.home / ".gemini/policies").mkdir()
        (successor.home / ".gemini/policies/mine.toml").write_text(f"[[rule]]\n{rule}\n")
    if cli == "opencode":
        config = {"agent": {"marvin-watch": {"permission": {"bash": {"touch *": "allow"}}}}}
        (project.folder / "opencode.json").write_text(json.dumps(config))
    successor.model.script = [Run("touch wanted"), Run("marvin-watch beat")]

    ended = project.launch(successor, extra_args.get(cli, []))

    assert (project.folder / "wanted").exists(), ended.stdout
    assert project.calls() == [["marvin-watch", "beat"]], ended.stdout


@pytest.mark.parametrize("cli", ["codex", "gemini"])
def test_our_variables_pass_the_users_filter(cli, agent, project):
    successor = agent(cli)
    if cli == "codex":
        with open(successor.home / ".codex/config.toml", "a") as config:
            config.write('[shell_environment_policy]\ninherit = "core"\ninclude_only = ["HOME"]\n')
    else:
        path = successor.home / ".gemini/settings.json"
        settings = json.loads(path.read_text())
        settings["security"]["environmentVariableRedaction"] = {"enabled": True}
        path.write_text(json.dumps(settings))
    successor.model.script = [Run("marvin-watch beat")]

    ended = project.launch(successor)

    assert project.calls() == [["marvin-watch", "beat"]], ended.stdout


@pytest.mark.parametrize("cli", BUILT_IN)
def test_bad_credentials_are_told_apart(cli, agent, project):
    successor = agent(cli)
    successor.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    successor.model.script = [Refuse(401, {"error": {"code": 401, "message": "We do not know you."}})]

    ended = project.launch(successor)

    assert diagnose(ended.stdout, prompt=HANDOFF, now=time.time_ns()) == Death(Cause.AUTH), ended.stdout
