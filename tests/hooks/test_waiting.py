"""Prompts on the holder's screen, and the session that was replaced."""

import json
import subprocess
import time

import pytest

from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.hooks.shell import edits
from marvin_watch.memory.terms import Agent, LaunchRecord, StartedBy, Term, note_start
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system.files import locked
from tests.hooks.sessions import context, lease, refusal
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, starts, successor

SECRET = "ghp_" + "a1B2" * 9


def ask(agent, command, **fields):
    return agent.before(command, hook_event_name="PermissionRequest", **fields)


def waiting(site):
    return (site.json("status")["waiting"] or {}).get("question")


def test_a_prompt_keeps_its_holder_alive_until_the_process_dies(holder, site, watch):
    agent = holder()
    agent.run("marvin-watch brief --next Deploy")
    assert ask(agent, f"deploy --with {SECRET}\x1b[2J " + "x " * 5000) == {}
    site.configure([successor("works")], watch=AT_ONCE | {"quiet_after": 1})
    watcher = watch(site)

    assert "Allow Bash: deploy --with [masked]" in watcher.wait("alert", kind="waiting")["body"]
    assert len(waiting(site)) == 500 and "\x1b" not in waiting(site) and "deploy --with" in site.run("status").stdout
    outlasted = time.time_ns() + 2 * 10**9
    wait_for(lambda: lease(site).holding.touched_at > outlasted)
    assert watcher.states() == ["alive"] and "deploy" not in lease(site).holding.note

    agent.kill()
    assert "deploy --with" not in wait_for(lambda: starts(site))[0]["handoff"]
    assert not waiting(site)


def test_only_its_own_call_closes_a_prompt(holder, session, site):
    agent = holder()
    ask(session(), "a stranger's")
    assert not waiting(site)
    ask(agent, "make clean")
    agent.after("ls")
    agent.after("make clean", agent_id="helper")
    assert waiting(site) == "Allow Bash: make clean?"
    agent.after("make clean")
    assert not waiting(site)


def test_doctor_names_the_events_that_older_hooks_lack(site):
    site.run("hooks", "install", "claude")
    file = site.root / ".claude/settings.json"
    assert "lack" not in site.run("doctor").stdout
    settings = json.loads(file.read_text())
    del settings["hooks"]["PermissionRequest"]
    file.write_text(json.dumps(settings))
    assert "lack PermissionRequest" in site.run("doctor").stdout


CHANGING = [
    *("echo x>a", "cat >> a <<EOF\nx\nEOF", "make 2>log", "ls | tee a", "sed -i s/a/b/ a", "rm -rf a", "cp /x a"),
    *("git commit -m x", "git -c a=b stash", "cd sub && git add .", "bash -lc 'touch a'", "python -m black ."),
    *("ruff check --fix", "npm install x", "X=1 timeout 5 mv a /x", "find . -delete", "rm sandboxed/a"),
]
HARMLESS = [
    *("cat a", "ls >/dev/null 2>&1", "make >&2", "grep '>' a", "grep 'a > b' a", "sed -n 1p a", "cp a /x/ 2>/dev/null"),
    *("git log --grep commit", "git diff > /x/diff", "git stash list", "echo rm a", "cd /x && rm a", "rm /x/a 2>&1"),
    *("ruff format --check", "cat <<EOF\nrm a > b\nEOF", "git -C worktree commit", "touch worktree/a", "rm $UNSET/a"),
    "echo 'never closed \0",
]


def test_which_shell_commands_change_the_tree(tmp_path):
    for tree in (tmp_path, tmp_path / "worktree"):
        subprocess.run(["git", "init", "-q", tree], check=True)
    (tmp_path / "sandboxed" / ".git").mkdir(parents=True)  # As a killed sandbox leaves it.
    call = Payload("", HookEvent.BEFORE_TOOL, "", "s", cwd=str(tmp_path))
    assert [each for each in CHANGING + HARMLESS if edits(call._replace(command=each), str(tmp_path))] == CHANGING


@pytest.mark.parametrize(
    ("cli", "tool", "arguments"),
    [("claude", "Edit", {"file_path": "a"}), ("codex", "apply_patch", {"command": "*** Update File: a\n"})],
)
def test_edits_are_refused_only_while_a_successor_that_can_edit_lives(cli, tool, arguments, holder, launched, site):
    old, lock = holder(cli), RunFolder(site.project.home, "1").lock
    lock.parent.mkdir(parents=True)
    site.run("release")
    token = launched(token="new")["MARVIN_WATCH_TERM"]
    successor = Term(lease(site).term, "alpha", 1, Agent(folder=str(site.root), started_by=StartedBy.WATCHER), token)
    old.hook("UserPromptSubmit")

    def refused(**fields):
        return refusal(old.hook("PreToolUse", tool_name=tool, tool_input=arguments, **fields))

    with locked(lock):
        note_start(site.project.home, successor._replace(launch=LaunchRecord("1", "next", 1, edits=False)))
        assert not refused()
        note_start(site.project.home, successor._replace(launch=LaunchRecord("1", "next", 1, edits=True)))
        assert "marvin-watch take-back" in refused() and refused(agent_id="helper")
        assert not refusal(old.before("cat a"))
    assert not refused()


def test_the_old_terminal_is_told_once_what_its_successor_did(holder, site, watch):
    git = "git -c user.name=A -c user.email=a@example.org"
    subprocess.run(f"git init -q && {git} commit -qm First --allow-empty", shell=True, cwd=site.root, check=True)
    old = holder()
    old.run("marvin-watch brief --next Import")
    work = f"echo 1 > new.py; git add new.py; {git} commit -qm 'Add \"it\"'; marvin-watch done; echo LAST WORDS"
    chain = [{"name": "night", "command": ["sh", "-c", f"cat > /dev/null; marvin-watch beat; {work}"]}]
    site.configure(chain, watch=AT_ONCE | {"grace": 20})
    watcher = watch(site)
    watcher.wait("ready")
    site.run("hand-over")
    watcher.wait("ended")

    assert "night" not in context(old.hook("UserPromptSubmit", prompt="<task-notification>done</task-notification>"))
    news = context(old.hook("UserPromptSubmit"))
    for words in ("night finished the work", r'Add \"it\""', '1 changed file: "new.py"'):
        assert words in news
    assert "LAST WORDS" not in news and "night" not in context(old.hook("UserPromptSubmit"))
