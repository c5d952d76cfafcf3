"""Two agent sessions in one project, with no `run` and no hooks."""

import json
import os
import subprocess
import sys
from uuid import uuid4

import pytest

from marvin_watch.agents import BUILT_IN
from marvin_watch.system import process
from tests.support.site import wait_for

# What each CLI was seen to give its commands. Codex's are seen from inside its sandbox, which hides its process.
_PROGRAM = """
import fcntl, json, os, subprocess, sys
cli, folder = sys.argv[1:]
if cli == "codex":
    fcntl.flock(lock := open(f"{folder}/.lock", "w"), fcntl.LOCK_EX)
for line in sys.stdin:
    command, session = json.loads(line)
    env = {
        "claude": {"CLAUDECODE": "1", "CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_SESSION_ID": session},
        "codex": {"CODEX_THREAD_ID": session, "CODEX_SESSION_ID": session, "PATH": f"{folder}:{os.environ['PATH']}"},
        "gemini": {"GEMINI_CLI": "1"},
        "opencode": {"OPENCODE": "1", "OPENCODE_PID": str(os.getpid())},
    }[cli]
    done = subprocess.run(command, shell=True, env=os.environ | env, capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stderr]), flush=True)
"""


class Agent:
    def __init__(self, site, cli):
        self.session = str(uuid4())
        folder = site.root.parent / f"codex-arg0{self.session}"
        folder.mkdir()
        program = folder / ("gemini" if cli == "gemini" else "agent")
        program.write_text(_PROGRAM)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([sys.executable, program, cli, folder], cwd=site.root, env=site.env, **pipes)

    def run(self, words, code=0):
        print(json.dumps([f"marvin-watch {words}; exit $?", self.session]), file=self.process.stdin, flush=True)
        got, errors = json.loads(self.process.stdout.readline())
        assert got == code, errors
        return errors

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def agent(site):
    started = []
    yield lambda cli: started.append(Agent(site, cli)) or started[-1]
    for each in started:
        if each.process.returncode is None:
            each.kill()


@pytest.mark.parametrize("cli", BUILT_IN)
def test_the_second_session_is_refused_until_the_first_ones_process_is_dead(agent, cli):
    first, second = agent(cli), agent(cli)
    first.run("take")
    assert "Another session" in second.run("take", code=3)
    first.session = "after /clear"
    first.run("take")
    first.kill()
    second.run("take")
    agent("claude").run("beat", code=3)


def test_the_second_can_change_nothing_but_by_force_and_then_the_first_is_told(site, agent):
    first, second = agent("claude"), agent("gemini")
    first.run("brief --next Mine")
    for words in ("beat", "brief --next Theirs", "release"):
        assert f"Claude Code, process {first.process.pid}" in second.run(words, code=3)
    assert site.record("marvin/brief.alpha.json")["next"] == "Mine"
    second.run("take --force")
    assert "Stop issuing orders" in first.run("beat", code=3)
    second.run("release")
    first.run("take")


def test_a_person_or_a_script_is_never_refused_and_leaves_the_term_to_the_first_agent(site, agent):
    site.run("take")
    site.run("take")
    agent("claude").run("beat")
    site.run("brief", "--append", "--constraints", "Keep the header")
    agent("claude").run("beat", code=3)


def test_a_session_that_shows_only_its_id_holds_for_the_quiet_window(site):
    site.run("take", CODEX_THREAD_ID="one")
    site.run("take", CODEX_THREAD_ID="one")
    site.run("take", CODEX_THREAD_ID="two", code=3)
    site.configure(watch={"quiet_after": 1})
    wait_for(lambda: site.run("take", CODEX_THREAD_ID="two", code=None).returncode == 0)


@pytest.mark.parametrize("damage", ["", '{"version": 1, "term": 3}', "[]"])
def test_a_damaged_record_is_written_anew(site, damage):
    site.run("take", CODEX_THREAD_ID="one")
    (site.home / "caller.json").write_text(damage)
    site.run("beat", CODEX_THREAD_ID="one")
    site.run("beat", CODEX_THREAD_ID="two", code=3)


@pytest.mark.parametrize("env", [{}, {"CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_SESSION_ID": "one"}])
def test_the_holders_heartbeat_loads_nothing_about_any_cli(site, env):
    site.run("take", **env)
    imports = site.run("beat", PYTHONPROFILEIMPORTTIME="1", **env).stderr
    assert "memory.callers" in imports and "marvin_watch.agents." not in imports


def test_psutil_sees_the_same_ancestors_as_proc(monkeypatch):
    def line():
        return [(each.pid, each.parent, each.argv[:1]) for each in process.ancestors()]

    usual = line()
    monkeypatch.setattr(process, "IS_CHEAP", False)
    assert usual[0][0] == os.getppid() and line()[0] == usual[0]


@pytest.mark.parametrize("from_proc", [process.IS_CHEAP, False])
def test_a_noted_process_has_ended_once_it_is_a_zombie_and_only_where_its_id_holds(from_proc, monkeypatch):
    monkeypatch.setattr(process, "IS_CHEAP", from_proc)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        noted = process.ref_to(child.pid)
        assert noted.is_running() and noted._replace(birth=noted.birth + 1).has_ended()
        child.kill()
        wait_for(noted.has_ended)
        elsewhere = noted._replace(space="another-machine")
        assert not elsewhere.has_ended() and not elsewhere.is_running()
