"""The quick way out never changes a decision."""

import json
import os
import random
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from uuid import UUID

import pytest

from marvin_watch.agents.dialect import read_payload
from marvin_watch.arbiter.permit import Permit
from marvin_watch.base.errors import Refused
from marvin_watch.base.times import HOUR, MINUTE, SECOND
from marvin_watch.hooks import issuing, respond
from marvin_watch.hooks.fast import has_pass
from marvin_watch.memory import messages
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.project.trust import read_membership
from marvin_watch.system import native
from marvin_watch.system.files import is_locked, locked
from tests.hooks.sessions import HOOK, Session, context, refusal
from tests.hooks.test_running_low import row
from tests.support.clocked import Clocked
from tests.support.repository import Repository

ORDINARY = [
    ("Bash", {"command": "pytest -q"}),
    ("Bash", {"command": "rm -r build"}),
    ("Read", {"file_path": "a.py"}),
    *((tool, {"file_path": "a.py"}) for tool in ("Edit", "apply_patch", "write_file", "edit")),
    ("mcp__ferry__order", {}),
]
SPECIAL = [
    ("Bash", {"command": "ferry order 'Do it'"}),
    ("Bash", {"command": "marvin-watch beat"}),
    *((tool, {"todos": [{"content": "Test"}]}) for tool in ("TodoWrite", "update_plan", "write_todos")),
    *((tool, {"questions": []}) for tool in ("AskUserQuestion", "request_user_input", "ask_user")),
    ("TaskCreate", {"subject": "Test"}),
]


class Agent(Session):
    """With no process of its own."""

    def __init__(self, site, cli, number, env=None):
        self.site, self.cli, self.id, self.env = site, cli, str(UUID(int=number)), env or {}

    def payload(self, name, **fields):
        if self.cli == "opencode" or name == "PermissionRequest":
            name = "Notification" if self.cli == "gemini" else name
            own = {"session_id": self.id, "cwd": str(self.site.root), "notification_type": "ToolPermission"}
            return json.dumps({"hook_event_name": name} | own | fields)
        return super().payload(name, **fields)


class Night:
    """On a supplied clock, each call goes to the full hook, even if it has a pass. Then the hook must do nothing."""

    def __init__(self, folder, monkeypatch, cli, seed=0):
        self.site, self.cli, self.chance = Clocked(folder / "project"), cli, random.Random(seed)
        self.monkeypatch, self.stepped, self.variables, self.agents = monkeypatch, 0, {}, 0
        self.flag = cli if seed % 2 or cli == "opencode" else None  # 0.1.0 installed none.
        monkeypatch.chdir(self.site.root)
        monkeypatch.setattr(time, "time_ns", lambda: self.site.now)
        monkeypatch.setattr(time, "monotonic_ns", lambda: self.site.now - self.stepped)
        monkeypatch.setattr("os.fsync", lambda _: None)
        self.worker, self.holder = self.start(), self.start()
        self.site.brief("alpha", objective="Ship it")
        self.bind()
        self.replaced = self.holder

    def start(self, env=None):
        self.agents += 1
        return Agent(self.site, self.cli, self.agents, env)

    def files(self):
        paths = (f"{folder}/{name}" for folder, _, names in os.walk(self.site.home) for name in names)
        return {path: os.lstat(path).st_ctime_ns for path in paths}

    def hook(self, agent, name, **fields):
        """Whether the call had a pass."""
        content = agent.payload(name, **fields).encode()
        with self.monkeypatch.context() as patch:
            for variable in (self.variables | agent.env).items():
                patch.setenv(*variable)
            passed, payload = has_pass(content, self.flag), read_payload(content, self.flag)
            before = passed and self.files()
            self.answer = payload and respond.respond(payload)
            if passed:
                assert (self.answer, self.files()) == (None, before), content
            elif payload:
                issuing.issue_pass(payload, content, self.flag)
        return passed

    def call(self, agent, tool=ORDINARY[0], **fields):
        fields |= {"tool_name": tool[0], "tool_input": tool[1], "tool_use_id": str(self.chance.random())}
        fields |= {"timestamp": str(self.site.now)} if self.cli == "gemini" else {}
        before = self.hook(agent, "PreToolUse", **fields)
        self.site.now += self.chance.randrange(SECOND // 2)
        return before, self.hook(agent, "PostToolUse", tool_response={"task": {"id": "1", "subject": "Test"}}, **fields)

    def bind(self):
        self.call(self.holder, ("Bash", {"command": "marvin-watch take --force"}))

    # What can happen between two calls.

    def brief(self):
        with suppress(Refused):
            self.site.brief("alpha", self.holder.env.get("MARVIN_WATCH_TERM"), next=str(self.site.now))

    def takeover(self):
        self.site.take("bravo", force=True)

    def release(self):
        with suppress(Refused):
            self.site.release("alpha", self.holder.env.get("MARVIN_WATCH_TERM"))

    def new_holder(self):
        self.replaced, self.holder = self.holder, self.start()
        self.site.take("alpha", force=True)
        self.bind()

    def successor(self):
        token = f"{self.site.now:x}"
        self.site.take("bravo", force=True)
        self.site.release("bravo")
        with self.site.writer("alpha", token) as writer:
            writer.take_for_run(10 * MINUTE)
        self.replaced = self.holder
        self.holder = self.start({"MARVIN_WATCH_TERM": token, "MARVIN_WATCH_SUPERVISED": "1"})
        if self.chance.random() < 0.7:
            self.brief()

    def tell(self):
        project = self.site.project
        messages.say(project, "alpha", read_membership(project).keyring, "Leave the schema", self.site.tick())

    def config_edit(self):
        self.site.configure(watch={"quiet_after": self.chance.choice(["4m", "10m", "2h"])})

    def override(self):
        self.variables = {"MARVIN_WATCH_WATCH__QUIET_AFTER": self.chance.choice(["3m", "6m"])}

    def damage(self):
        for file in sorted(self.site.project.home.passes.glob("*")):
            file.write_bytes(file.read_bytes().replace(b'": [', self.chance.choice([b'": [9', b"\0"]), 2))

    def deletion(self):
        home = Home(self.site.home)
        self.chance.choice([home.activity, home.roster / "alpha.json"]).unlink(missing_ok=True)

    def pause(self):
        self.site.now += self.chance.choice([20 * SECOND, 50 * SECOND, 59 * SECOND, 16 * MINUTE, 5 * HOUR])

    def clock_jump(self):
        step = self.chance.choice([-3 * SECOND, -SECOND, 40 * SECOND, HOUR])
        self.site.now, self.stepped = self.site.now + step, self.stepped + step

    def filling(self):
        with self.holder.transcript.open("a") as transcript:
            percents = self.chance.choices([10, 80, 90, 95], k=2)
            print(json.dumps(row(self.cli, *percents, resets_in=self.chance.choice([-1e9, 1e9]))), file=transcript)

    def prompt(self):
        self.hook(self.holder, "PermissionRequest", tool_name="Bash", tool_input=ORDINARY[0][1])

    def turn(self):
        self.hook(self.holder, "Stop")
        self.hook(self.holder, "UserPromptSubmit")


HAPPENINGS = """
    brief takeover release new_holder successor tell config_edit override damage deletion pause pause clock_jump
    filling filling filling prompt turn
"""


@pytest.mark.parametrize(("seed", "cli"), list(enumerate(["claude", "codex", "gemini", "opencode"])))
def test_a_call_with_a_pass_is_one_for_which_the_full_hook_does_nothing(cli, seed, tmp_path, monkeypatch):
    night, passed, made = Night(tmp_path, monkeypatch, cli, seed), Counter(), Counter()
    chance = night.chance
    for happening in chance.sample(HAPPENINGS.split(), len(HAPPENINGS.split())):
        getattr(night, happening)()
        callers = {
            "holder": (night.holder, {}),
            "subagent": (night.holder, {"agent_id": "a1"}),
            "worker": (night.worker, {}),
        }
        for agent, fields in chance.sample([*callers.values()], 3):  # They come with the passes from before.
            night.call(agent, chance.choice(ORDINARY), **fields)
        night.call(night.replaced, chance.choice(ORDINARY))
        night.call(night.holder)  # It closes the prompt, if one is open.
        night.call(chance.choice([night.holder, night.replaced]), chance.choice(SPECIAL))
        for role, (agent, fields) in callers.items():
            passed[role] += sum(night.call(agent, chance.choice(ORDINARY), **fields))
            made[role] += 2
        if happening in ("takeover", "release"):
            night.new_holder()
            night.call(night.holder)
    assert all(passed[role] > made[role] * 0.6 for role in made), (passed, made)


@pytest.fixture
def night(tmp_path, monkeypatch):
    return Night(tmp_path, monkeypatch, "claude")


@pytest.mark.parametrize("launched", [False, True])
def test_steady_work_takes_the_full_hook_about_twice_a_minute(night, launched):
    if launched:
        night.successor()
        night.brief()
    began, exits = night.site.now, []
    while night.site.now < began + 3 * MINUTE:
        night.site.now += 2 * SECOND
        exits += night.call(night.holder)
    assert 3 <= exits.count(False) <= 8 < len(exits) / 10


def test_a_run_that_only_listens_has_a_pass_until_it_is_told_something(tmp_path, monkeypatch):
    night = Night(tmp_path, monkeypatch, "opencode")
    night.successor()
    for _ in range(2):
        night.hook(night.holder, "Listen")
        assert night.hook(night.holder, "Listen")
        night.tell()
        assert not night.hook(night.holder, "Listen") and "Leave the schema" in context(night.answer)


def test_a_second_message_ends_a_pass_though_only_its_folders_date_shows_it(night):
    for _ in range(2):
        night.call(night.holder)
        assert night.call(night.holder) == (True, True)
        night.tell()
        night.call(night.holder)
        assert "Leave the schema" in context(night.answer)


def test_a_replaced_session_gets_no_pass_on_the_strength_of_a_harmless_call(night):
    night.takeover()
    for _ in range(2):
        night.call(night.holder)
    assert not night.hook(night.holder, "PreToolUse", tool_name="mcp__ferry__order", tool_input={})
    assert refusal(night.answer)


def test_a_pass_ends_with_the_arbiters_permit(night, monkeypatch):
    monkeypatch.setattr(native, "elapsed", lambda: night.site.now)
    night.successor()
    night.brief()
    night.call(night.holder)
    ends, token = night.site.now + 10 * SECOND, night.holder.env["MARVIN_WATCH_TERM"]
    home.save(night.site.project.home.arbiter, {"permit": Permit(night.site.lease.term, token, 0, ends, ends)})
    assert night.call(night.holder) == (False, True)
    night.site.now = ends - SECOND
    assert night.call(night.holder) == (True, True)
    night.site.now = ends
    assert not night.hook(night.holder, "PreToolUse", tool_input={}) and refusal(night.answer)


def test_a_worker_in_a_worktree_elsewhere_finds_its_pass(night, tmp_path, monkeypatch):
    (repository := Repository(night.site.root)).commit("Begin")
    repository.git("worktree", "add", str(tmp_path / "tree"))
    monkeypatch.chdir(tmp_path / "tree")
    assert night.call(night.worker, cwd=str(tmp_path / "tree")) == (False, True)


@pytest.mark.parametrize("ask", [Path.exists, Path.is_dir, lambda path: [*path.parent.glob("*")]])
def test_an_input_that_the_hook_gains_is_stamped_unasked(night, tmp_path, monkeypatch, ask):
    (new := tmp_path / "new" / "input").parent.mkdir()
    monkeypatch.setattr(respond, "own_token", lambda: ask(new) and None)
    assert night.call(night.worker) == (False, True)
    new.mkdir()
    assert not night.call(night.worker)[0]


def test_no_pass_is_given_on_the_state_of_a_lock(night, tmp_path, monkeypatch):
    with locked(tmp_path / "lock"):
        monkeypatch.setattr(respond, "own_token", lambda: is_locked(tmp_path / "lock") and None)
        assert night.call(night.worker) == (False, False)


def test_the_passes_of_past_sessions_do_not_pile_up(night):
    night.call(night.worker)
    for number in range(300):
        (night.site.project.home.passes / str(number)).touch()
    assert night.call(night.start()) == (False, True)
    assert len(list(night.site.project.home.passes.glob("*"))) <= 200


@pytest.mark.parametrize("news", ["takeover", "tell"])
def test_the_real_command_leaves_early_and_the_next_call_still_gets_the_news(site, holder, news):
    site.configure(watch={"quiet_after": "30h"})
    site.add_agent("bravo")
    agent = holder()

    def imports():
        command = HOOK.replace(" -m", " -X importtime -m")
        code, output, errors = agent.shell(command, agent.payload("PostToolUse", tool_input={"command": "ls"}))
        assert (code, output) == (0, "")
        return {line.rpartition("|")[2].strip() for line in errors.splitlines()}

    quick = next(modules for _ in range(4) if "marvin_watch.cli.program" not in (modules := imports()))
    assert not quick & {"typing", "pathlib", "tomllib", "nacl", "marvin_watch.agents"}
    if news == "tell":
        site.run("tell", "Leave the schema alone")
        assert "Leave the schema alone" in context(agent.after("ls"))
    else:
        site.run("take", "--force", "--agent", "bravo")
        assert "bravo" in refusal(agent.before("ls"))
