"""Session notes and the working tree, from real hooks to a real watcher's successors."""

import json
import time

from marvin_watch.memory.tasks import TaskState, Turn
from marvin_watch.state.observer import Observer
from marvin_watch.successors.workspace import confine
from tests.handoff.test_notes import row
from tests.hooks.sessions import context
from tests.support.repository import Repository
from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE, starts, successor

TASK, RULE, KEY = "Port the exporter.", "Never touch the public CSV header.", "sk-ant-api03-" + "a" * 30


def at_work(session, task=TASK):
    """As it happens with hooks: the human speaks first, and only then does the agent take the lease."""
    agent = session()
    agent.transcript.write_text(row("user", task))
    agent.run("marvin-watch take")
    return agent


def test_the_fourth_successor_knows_what_the_human_told_the_first(site, session, watch):
    repo = Repository(site.root)
    agent = at_work(session)
    agent.hook("UserPromptSubmit", prompt=f"{RULE} The key is {KEY}")
    agent.after("cat secrets", "TOOL OUTPUT")
    agent.hook("UserPromptSubmit", prompt="A SUBAGENT", agent_id="a1")
    session().hook("UserPromptSubmit", prompt="ANOTHER SESSION")
    repo.commit("Add the reader")
    repo.write("writer.py", "FILE CONTENTS\n")
    agent.kill()

    reply = json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": "Half way."}})
    script = f"marvin-watch beat; echo '{reply}'; exit 1"
    dying = [{"name": f"dies-{number}", "command": ["sh", "-c", script]} for number in range(3)]
    site.configure([*dying, successor("hangs")], watch=AT_ONCE | {"quiet_after": 5})
    watch(site)
    text = wait_for(lambda: starts(site))[0]["handoff"]
    assert f"## Objective, from the human's first prompt\n\n> {TASK}\n" in text and f"> {RULE} The key" in text
    for fact in ("> Half way.", '"Add the reader"', '"writer.py" (untracked, +1 -0)', "before you stopped (crashed)"):
        assert fact in text
    kept = text + site.project.home.notes.read_text()
    assert [word for word in (KEY, "TOOL OUTPUT", "SUBAGENT", "ANOTHER SESSION", "FILE CONTENTS") if word in kept] == []
    assert text.count("# You are the successor") == 1 and not list(site.channel.glob("marvin/watch/handoff.*"))

    # A sandbox guards a folder for good, but a file only if it is there and until the watcher replaces it.
    guarded = confine([site.home], None, {})[1]
    for file in (site.project.home.notes, site.project.home.handover):
        assert file.exists() and set(file.resolve().parents) & set(guarded)


def test_resume_and_the_hooks_handoff_have_them_unless_the_config_says_no(site, session):
    Repository(site.root).write("half.py", "x\n")
    agent = at_work(session)
    agent.hook("Stop", last_assistant_message="Next, the writer.")
    for text in (site.run("resume").stdout, context(agent.hook("SessionStart", source="compact"))):
        assert TASK in text and "Next, the writer." in text and "half.py" in text
    data = site.json("resume")
    assert (data["session"]["first_prompt"]["text"], data["git"]["changes"][0]["path"]) == (TASK, "half.py")

    site.configure(handoff={"session": False, "git": False})
    data = site.json("resume")
    assert (data["session"], data["git"]) == (None, None)
    agent.hook("UserPromptSubmit", prompt=RULE)
    assert not any(words in site.project.home.notes.read_text() for words in (TASK, RULE))


def test_the_tree_is_that_of_the_worktree_in_which_the_holder_works(site, session, tmp_path):
    repo = Repository(site.root)
    repo.commit("First")
    repo.git("worktree", "add", "-q", str(tmp_path / "beside"))
    (tmp_path / "beside/half.py").write_text("x\n")
    at_work(session).hook("Stop", cwd=str(tmp_path / "beside"))
    tree = site.json("resume")["git"]
    assert (tree["branch"], [change["path"] for change in tree["changes"]]) == ("beside", ["half.py"])


def test_the_humans_words_outlast_all_but_constraints_and_never_fill_the_handoff(site, session):
    agent = at_work(session)
    site.run("brief", "--constraints", "No new tables.", "--next", "Review.", "--decided", "why\n" * 9000)
    agent.hook("UserPromptSubmit", prompt=RULE)
    text = site.run("resume", "--max-chars", 500).stdout
    assert TASK in text and RULE in text and "No new tables." in text and "Review." not in text
    with open(agent.transcript, "a") as transcript:
        transcript.writelines(row("user", f"Remark {number}. {'And so on. ' * 90}") for number in range(99))
    text = site.run("resume").stdout
    assert len(text) <= 24_000 and all(words in text for words in (TASK, "Remark 98.", "Review.", "> why"))


def test_after_a_release_a_new_session_sets_the_objective(site, session):
    first = at_work(session)
    first.run("marvin-watch release")
    first.hook("Stop")
    with open(first.transcript, "a") as transcript:
        transcript.write(row("user", "NO LONGER THE HOLDER"))
    at_work(session, "Fix the login.")
    notes = site.json("resume")["session"]
    assert (notes["first_prompt"]["text"], [each["text"] for each in notes["prompts"]]) == ("Fix the login.", [])


def test_a_task_that_is_done_is_no_objective_for_the_next(site, session):
    agent = at_work(session)
    site.run("done")
    assert site.json("resume")["session"] is None
    with open(agent.transcript, "a") as transcript:
        transcript.write(row("user", "Now fix the login."))
    agent.run("marvin-watch take")
    text = site.run("resume").stdout
    assert "first prompt\n\n> Now fix the login." in text and TASK not in text


def test_a_session_that_falls_silent_in_a_turn_owes_its_task(site, session):
    def owes():
        now = time.time_ns()
        observer = Observer(site.project, now)
        observer.sweep(now)
        task = observer.evidence(now).tasks.current
        return task.text, task.state, task.turn

    agent = at_work(session)
    assert owes() == (TASK, TaskState.OPEN, Turn.WORKING)
    agent.hook("Stop")
    assert owes() == (TASK, TaskState.FINISHED, Turn.ENDED)


def test_shared_notes_reach_another_machine_only_if_verified_and_trusted(site, session, tmp_path):
    Repository(site.root).commit("Before")
    other = Site(tmp_path / "desk", "bravo", site.channel)
    site.agent = "newcomer"
    site.add_agent(site.agent)
    site.configure(handoff={"share": True})
    agent = at_work(session)
    (site.root / "half.py").write_text("x\n")
    agent.hook("UserPromptSubmit", prompt=RULE)
    assert TASK not in other.run("resume").stdout
    other.run("trust", "newcomer")
    text = other.run("resume").stdout
    assert TASK in text and RULE in text and "## Working tree on newcomer" in text and "half.py" in text

    file = site.channel / "marvin/watch/handoff.newcomer.json"
    file.write_text(file.read_text().replace("Never", "Always"))
    assert "touch the public" not in other.run("resume").stdout
    site.configure()
    agent.hook("Stop")
    assert not file.exists()
