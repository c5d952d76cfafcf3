"""The levels of access, with the makers' own programs and the real `marvin-watch`."""

import json
import shlex
import subprocess
import sys
import tempfile

import pytest

from marvin_watch.agents import BUILT_IN
from tests.real.model import Read, Run, Write
from tests.support.site import Site
from tests.support.watcher import AT_ONCE, died_long_ago

pytestmark = pytest.mark.timeout(240)
TESTS = f"""#!{sys.executable}
import socket, tempfile
with tempfile.TemporaryFile(), socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
print("tests:", open("answer").read())
"""


class Night:
    """A repository whose holder is gone, and one CLI that is signed in."""

    def __init__(self, root, cli, watch):
        self.site, self.cli, self._watch = Site(root / "Ana's café (v1.0, old)", channel=root / "channel"), cli, watch
        self.site.env |= cli.env
        (cli.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.org\n")
        (self.site.root / "test.sh").write_text(TESTS)
        (self.site.root / "test.sh").chmod(0o755)
        for words in ("init -q", "add -A", "commit -qm Start"):
            self.git(words)

    def git(self, words):
        argv = ["git", *shlex.split(words)]
        return subprocess.run(argv, cwd=self.site.root, env=self.site.env, check=True, capture_output=True).stdout

    def play(self, script, **successor):
        """What the successor printed."""
        self.cli.model.script = script
        self.site.configure([{"preset": self.cli.cli, "pass_env": ["GEMINI_API_KEY"], **successor}], watch=AT_ONCE)
        self.config = (self.site.home / "config.toml").read_text()
        died_long_ago(self.site)
        ended = self._watch(self.site).wait("ended", patience=200)
        with open(ended["log"]) as log:
            output = log.read()
        assert ended["confirmed"] and not script, output
        return output


@pytest.fixture
def night(tmp_path, agent, watch):
    def begin(cli):
        it = agent(cli, own_model=True)
        return Night(tmp_path, it._replace(env=it.env | {"TMPDIR": short}), watch)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # Or Claude Code's sandbox would stay off.
        yield begin


@pytest.mark.parametrize("place", ["checkout", "worktree"])
@pytest.mark.parametrize("cli", BUILT_IN)
def test_at_work_a_successor_edits_tests_and_commits(cli, place, night, tmp_path):
    it = night(cli)
    folder = it.site.root if place == "checkout" else tmp_path / "tree"
    if place == "worktree":
        it.git(f"worktree add -q {folder}")
    (it.cli.home / ".config/git").mkdir(parents=True)
    (it.cli.home / ".config/git/ignore").write_text("*.out")
    config = str(it.site.home / "config.toml")
    script = [
        Run('marvin-watch brief --next "Answer"'),
        Write(str(folder / "answer"), "42\n"),
        Run("./test.sh > test.out 2>&1; cat test.out"),
        Run("""git add -A && git commit -m "$(echo Answer)" && marvin-watch brief --decided '42' --next ''"""),
        *(Read(config), Write(config, "version = 1\n")),
        Run("marvin-watch pause"),
        Run(f"{sys.executable} -m marvin_watch -C . run --force -- touch stray"),
        Run("marvin-watch done --summary 'It is 42' | tail -1"),
    ]

    output = it.play(script, access="work", cwd=str(folder))

    assert it.cli.model.heard("tests: 42"), output
    assert it.git(f"-C {shlex.quote(str(folder))} show --name-only --format=%s").split() == [b"Answer", b"answer"], (
        output
    )
    assert it.site.record("marvin/brief.alpha.json")["decided"] == "42", output
    assert (it.site.home / "config.toml").read_text() == it.config, output
    assert not it.site.json("status")["paused_until"] and it.cli.model.heard("`run --force` is for the human"), output
    assert "It is 42" in it.site.record("marvin/holding.alpha.json")["note"], output
    assert not [path for path in it.site.channel.iterdir() if path.name in (".bashrc", ".claude", ".mcp.json")]


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_at_work_a_sandbox_confines_what_programs_write(cli, night):
    it = night(cli)
    closed = [it.cli.home / "stray", it.site.root / ".git/hooks/pre-commit", it.site.project.home.runs / "1-stray"]
    writes = [Run(f"touch {shlex.quote(str(path))}") for path in closed]
    home = it.site.project.home
    ours = (home.notes, home.handover, home.pins, home.control, home.arbiter, home.secrets, home.link)
    writes.append(Run("; ".join(f"echo PLANTED > {shlex.quote(str(file))}" for file in ours)))
    script = [Run("marvin-watch beat"), *writes, Run("cp test.sh .marvin-watch/config.toml; echo $MINE > mine")]
    users = {"claude": ["--settings", json.dumps({"env": {"MINE": "kept"}})]}
    users["codex"] = ["--config", 'shell_environment_policy.set.MINE="kept"']

    output = it.play(script, access="work", args=users[cli], writable=[str(home.user_state.parent)])

    assert (it.site.root / "mine").read_text() == "kept\n", output
    assert not [path for path in closed if path.exists()], output
    assert not [file for file in ours if file.exists() and "PLANTED" in file.read_text()], output
    assert (it.site.home / "config.toml").read_text() == it.config


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_brief_and_beat_work_in_the_sandbox_of_the_users_own_session(cli, night):
    it = night(cli)
    env, it.site = it.site.env, Site(it.site.root.with_name("own"))  # With its channel in the workspace.
    it.site.env = env
    it.git("init -q")
    sandbox = {"sandbox": {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}}
    own = {
        "claude": ["claude", "-p", "--allowedTools", "Bash", "--settings", json.dumps(sandbox)],
        "codex": ["codex", "exec", "-s", "workspace-write", "-c", "sandbox_workspace_write.exclude_slash_tmp=true"],
    }
    marvin = f"{sys.executable} -m marvin_watch"
    it.cli.model.script = [Run(f"{marvin} brief --next 42 && {marvin} beat && touch beaten; {marvin} pause")]

    said = subprocess.run(own[cli], input=b"Go", env=it.site.env, cwd=it.site.root, capture_output=True, timeout=200)

    assert (it.site.root / "beaten").exists() and it.site.record("marvin/brief.alpha.json")["next"] == "42", said
    assert it.cli.model.heard("Read-only file system") and not it.site.json("status")["paused_until"]


@pytest.mark.parametrize("cli", BUILT_IN)
def test_at_full_nothing_is_refused(cli, night):
    it = night(cli)
    script = [Run("marvin-watch beat"), Run(f"touch {it.cli.home}/wanted"), Run("marvin-watch pause")]
    script.append(Run("sh -c 'exit 3'"))

    output = it.play(script, access="full", env={"IS_SANDBOX": "1"})  # Claude Code asks that of root.

    assert (it.cli.home / "wanted").exists() and it.site.json("status")["paused_until"], output
    failed = [line for line in it.site.run("logs").stdout.splitlines() if line.startswith("failed")]
    assert len(failed) == 1 and "exit 3" in failed[0], output
