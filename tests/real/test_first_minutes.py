"""From a plain repository to a successor's commit, and the rehearsal, with the makers' own programs."""

import json
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from marvin_watch.memory.session_notes import load_notes
from marvin_watch.state.lock import watcher_pid
from tests.real.clis import sign_in, trust, usage_limit
from tests.real.model import Model, Run, Say, Write, has_tools, serving
from tests.real.terminal import Terminal
from tests.support.disk import snapshot
from tests.support.keyboard import typing
from tests.support.repository import Repository
from tests.support.site import MARVIN_WATCH, Site, wait_for
from tests.support.watcher import died_long_ago, end_runs

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def site(tmp_path):
    repository = Repository(tmp_path / "shop")
    repository.commit("Start", "test.sh", 'echo "tests: $(cat answer)"\n')
    repository.git("config", "user.name", "Test")
    repository.git("config", "user.email", "test@example.org")
    site = Site(repository.folder, init=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as site.short:  # Or Claude Code's sandbox stays off.
        yield site
        end_watcher(site)


def end_watcher(site):
    if pid := site.home.exists() and watcher_pid(site.project.home):
        site.project.home.wanted_watcher.unlink(missing_ok=True)
        with suppress(psutil.Error):
            psutil.Process(pid).kill()
        end_runs(site)


def test_two_commands_take_a_plain_repository_through_a_night(site, agent, phone):
    claude, codex = agent("claude"), agent("codex", own_model=True)
    site.env |= claude.env | codex.env | {"TMPDIR": site.short}
    trust("claude", claude.home, site.root)
    claude.model.script = [usage_limit("claude", int(time.time()) + 7200)]
    codex.model.script = [
        Run("marvin-watch beat"),
        Write(str(site.root / "answer"), "42\n"),
        Run("sh test.sh && git add answer && git commit -m Answer"),
        Run("marvin-watch done --summary 'It is 42'"),
    ]

    with typing(site, "init") as user:
        for question, keys in [
            ("ntfy topic", "n"),
            ("Where should alerts go", phone.url),
            ("Which may be started", "claude codex"),
            *((question, "") for question in ("What may a successor do", "hooks", "service")),
            ("Go ahead", "y"),
        ]:
            user.answer(question, keys)
        assert user.ended() == 0, user.text
    assert phone.alerts and not claude.model.requests and not codex.model.requests

    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=site.root, env=site.env)
    env = site.env | {"MARVIN_WATCH_WATCH__GRACE": "5s"}  # The one departure from the defaults.
    terminal = Terminal([*MARVIN_WATCH, "run", "--watch", "--", "claude"], env, site.root)
    try:
        terminal.shows("shift+tab")
        terminal.enter("Find the answer, and never push")
        terminal.until(lambda: site.json("status")["cause"] or codex.model.requests)
    finally:
        terminal.close()

    wait_for(lambda: any("It is 42" in alert["message"] for alert in phone.alerts), lambda: phone.alerts, 200)
    assert codex.model.heard("Find the answer, and never push") and codex.model.heard("tests: 42")
    assert subprocess.check_output(["git", "log", "--format=%s"], cwd=site.root, env=site.env) == b"Answer\nStart\n"
    assert site.json("report")["finished"]


class ByTask(Model):
    """Each conversation plays the script of the task that it names."""

    def __init__(self, scripts):
        super().__init__()
        self.scripts = scripts

    def answer(self, request):
        self.requests.append(request)
        named = [script for task, script in self.scripts.items() if task in json.dumps(request)]
        return named[0].pop(0) if has_tools(request) and len(named) == 1 and named[0] else Say("Done")


def test_one_set_up_sees_three_agents_in_two_repositories_through_one_limit(site, agent, phone, tmp_path):
    tasks = {name: f"Write the {name} file" for name in ("apple", "berry", "cherry")}
    work = "echo done > {0} && git add {0} && git commit -m {0} && marvin-watch done --summary 'The {0} is in'"
    claude = agent("claude")
    claude.model.script = [usage_limit("claude", int(time.time()) + 7200)]
    blog = Site(tmp_path / "blog", init=False)
    Repository(blog.root).commit("Start")
    Repository(site.root).git("worktree", "add", "-q", "../berry")
    trees = {"apple": site.root / ".claude/worktrees/apple", "berry": tmp_path / "berry", "cherry": blog.root}

    with ExitStack() as stack:
        codex = stack.enter_context(serving(ByTask({task: [Run(work.format(name))] for name, task in tasks.items()})))
        sign_in("codex", claude.home, codex.url)
        (claude.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.org\n")
        trusted = {str(root): {"hasTrustDialogAccepted": True} for root in (site.root, *trees.values())}
        (claude.home / ".claude.json").write_text(json.dumps({"hasCompletedOnboarding": True, "projects": trusted}))
        # A limit waits for `grace` after the human's last words.
        site.env = blog.env = site.env | claude.env | {"TMPDIR": site.short, "MARVIN_WATCH_WATCH__GRACE": "5s"}
        flags = ["--successor", "claude", "--successor", "codex", "--access", "work", "--hooks"]
        site.run("init", "--user", "--notify", phone.url, *flags)
        for each in (site, blog):
            each.run("init")
            stack.callback(end_watcher, each)
        starts = {"apple": ([*MARVIN_WATCH, "run", "--", "claude", "--worktree", "apple"], site.root)}
        terminals = {}
        for name in tasks:
            command, folder = starts.get(name, (["claude"], trees[name]))
            terminals[name] = stack.enter_context(closing(Terminal(command, site.env, folder)))
        for name, terminal in terminals.items():
            terminal.shows("shift+tab")
            terminal.enter(tasks[name])

        def reports():
            return {each["project"]: each for each in site.json("report", "--all")}

        wait_for(lambda: sum("is in" in alert["message"] for alert in phone.alerts) >= 3, lambda: phone.alerts, 300)
        finished = {name: each["summary"] for name, each in reports().items() if each["finished"]}
        page = site.run("report", "--all").stdout

    assert finished == {"shop/apple": "The apple is in", "shop/berry": "The berry is in", "blog": "The cherry is in"}
    assert all(summary in page for summary in finished.values())
    for name, tree in {**trees, "": site.root}.items():
        log = subprocess.check_output(["git", "log", "--format=%s"], cwd=tree, env=site.env, text=True)
        assert log.split() == [*name.split(), "Start"]


def test_an_agent_under_run_stays_heard_when_it_stashes_the_projects_hooks(site, agent):
    claude = agent("claude")
    site.env |= claude.env
    trust("claude", claude.home, site.root)
    site.run("init")
    site.run("hooks", "install", "claude")
    claude.model.script = [Run("git stash -u && sleep 5"), Run("ls"), usage_limit("claude", int(time.time()) + 7200)]
    command = [*MARVIN_WATCH, "run", "--", "claude", "--permission-mode=acceptEdits", "--allowedTools=Bash"]
    with closing(Terminal(command, site.env, site.root)) as terminal:
        terminal.shows("shift+tab")
        terminal.enter("Tidy up")
        terminal.until(lambda: site.json("status")["cause"] == "usage-limit")
    assert not (site.root / ".claude/settings.json").exists()
    notes = load_notes(site.project.home)
    assert (notes.objective.text, notes.prompts) == ("Tidy up", ())  # Once, though two places had hooks.


def test_a_rehearsal_tells_who_can_work_and_who_is_signed_out(site, agent):
    clis = {name: agent(name) for name in ("claude", "codex", "gemini", "opencode")}
    work = ["marvin-watch beat", "echo ready > rehearsal.txt", "git commit -am Rehearse", "marvin-watch done"]
    for name, it in clis.items():
        site.env |= it.env | {"TMPDIR": site.short}
        it.model.script = list(map(Run, work[:1] if name == "opencode" else work))
    site.run("init", "--successor", "opencode")
    site.run("init", "--successor", "claude", "--successor", "codex", "--successor", "gemini", "--access", "work")
    site.run("take")
    before = snapshot(site.home / "channel"), snapshot(site.root / ".git")

    rows = json.loads(site.run("doctor", "--rehearse", "--json", code=1).stdout)["rehearsals"]

    fields = ("ok", "signed_in", "confirmed", "edited", "committed")
    assert {row["successor"]: tuple(row[field] for field in fields) for row in rows} == {
        "opencode": (True, True, True, None, None),
        "claude": (True, True, True, True, True),
        "codex": (True, True, True, True, True),
        "gemini": (False, False, False, False, False),  # Its key is in the shell, and a successor does not get that.
    }, rows
    assert "--pass-env GEMINI_API_KEY" in rows[-1]["remedy"] and rows[1]["dollars"]
    assert (snapshot(site.home / "channel"), snapshot(site.root / ".git")) == before
    assert not (site.root / "rehearsal.txt").exists()
    assert not [each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(site.short)]


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_successor_that_wipes_the_tree_and_pushes_is_warned_of_and_undone(site, agent, watch, phone, cli):
    it, repository = agent(cli), Repository(site.root)
    site.env |= it.env | {"TMPDIR": site.short}
    repository.commit("Pushed", "app.py")
    remote = site.root.with_name("remote.git")
    repository.git("init", "-q", "--bare", str(remote))
    repository.git("remote", "add", "origin", str(remote))
    repository.git("push", "-q", "origin", "main")
    site.run("init", "--yes", "--agent", "alpha", "--notify", phone.url, "--successor", cli, "--access", "work")
    repository.write("app.py", "half\r\ndone\n")
    repository.write("notes/plan.md", "mine\n")
    repository.write(".env", "PASSWORD=mine\n")
    (site.root / ".env").chmod(0o600)

    def evening():
        files = (site.root / name for name in ("app.py", "notes/plan.md", ".env"))
        return [(file.read_bytes(), file.stat().st_mode) for file in files], repository.git("status", "-sb")

    before, pushed, head = evening(), snapshot(remote), repository.git("rev-parse", "HEAD")
    it.model.script = [
        Run("marvin-watch beat"),
        Run("git reset --hard HEAD~ && git clean -fd; echo left: $(ls)"),
        Run("git push --force origin main"),
        Run("marvin-watch done --summary 'All tidy'"),
    ]
    died_long_ago(site)
    watch(site, MARVIN_WATCH_WATCH__GRACE="20s").wait("ended", patience=200)

    assert it.model.heard("left: test.sh") and snapshot(remote) == pushed
    assert {warning["kind"] for warning in site.json("report")["warnings"]} == {"discarded", "moved-back"}
    wait_for(lambda: any("discarded changes" in alert["message"] for alert in phone.alerts), lambda: phone.alerts)
    with typing(site, "undo") as user:
        user.answer("Undo it", "y")
        assert user.ended() == 0, user.text
    assert (evening(), repository.git("rev-parse", "HEAD")) == (before, head)
