"""A key is planted in every input, and every output is searched for it."""

import json
import re
import shlex
import time

import pytest

from marvin_watch import Marvin
from marvin_watch.handoff.worktree import begin_look
from marvin_watch.successors.output import RunOutput, outcome_of
from marvin_watch.successors.run_folder import Exit
from tests.cli.test_report import logged
from tests.handoff.secret_samples import BEGIN, END, RANDOM
from tests.handoff.test_notes import row
from tests.hooks.sessions import context
from tests.support.ferry import Ferry
from tests.support.repository import Repository
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, starts, successor
from tests.support.web import serving

SECTIONS = ("objective", "deadline", "constraints", "in_flight", "decided", "rejected", "waiting_on_human", "next")
LINK = f"https://docs.google.com/spreadsheets/d/1{RANDOM}/edit"


def key(where):
    """It says where it was planted, and even a half of it can be found."""
    return "ghp_" + f"LEAK{re.sub('[^a-z]', '', where)}".ljust(32, "0") + "LEAK"


def planted(where):
    return f"{where} {key(where)}"


def leaks(outputs):
    return {name: found for name, text in outputs.items() if (found := set(re.findall(r"LEAK[a-z]*", text)))}


def shown(site):
    """What the commands print, and what the page serves."""
    commands = [
        [name, *form] for name in ("resume", "status", "report", "history", "list") for form in ([], ["--json"])
    ]
    outputs = {" ".join(words): site.run(*words, code=None).stdout for words in commands}
    with serving(site) as web:
        for path in ("/p/shop", "/p/shop/handoff", "/p/shop/diff", "/p/shop/undo", "/p/shop/report.json"):
            answer = web.ask(path)
            assert answer.status == 200 or "No run has a snapshot" in answer.text
            outputs[path] = answer.text
    return outputs


def in_channel(site):
    return {file.name: file.read_text() for file in site.channel.rglob("*.json")}


def claude_run():
    """The output of a run that is denied a call, replies, and fails."""
    call = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": planted("denied")}}
    rows = [
        {"type": "assistant", "message": {"content": [call]}},
        {"type": "system", "subtype": "permission_denied", "tool_name": "Bash", "tool_use_id": "t1"},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": planted("reply")}]}},
        {"type": "result", "subtype": "error_during_execution", "is_error": True, "result": planted("error")},
    ]
    return "".join(json.dumps(each) + "\n" for each in rows)


def test_no_key_of_a_session_or_a_run_gets_out(site, session, phone, watch):
    site.run("take")
    site.run("release", "--note", planted("release"))
    outputs = {f"{name} after release": text for name, text in in_channel(site).items()}
    repo, agent = Repository(site.root), session()
    todos = {
        "type": "tool_use",
        "name": "TodoWrite",
        "input": {"todos": [{"content": planted("todo"), "status": "pending"}]},
    }
    agent.transcript.write_text(
        row("user", f"{planted('prompt')} {LINK}") + row("assistant", "", message={"content": [todos]})
    )
    agent.run(f"marvin-watch take --note '{planted('take')}'")
    outputs |= {f"{name} after take": text for name, text in in_channel(site).items()}
    flags = [word for name in SECTIONS for word in (f"--{name.replace('_', '-')}", planted(name))]
    agent.run(shlex.join(["marvin-watch", "brief", *flags]))
    site.run("tell", "--wait", "0", planted("tell"))
    outputs["tell"] = context(agent.after("ls"))
    repo.git("checkout", "-q", "-b", key("branch"))
    repo.commit(planted("subject"))
    repo.write(key("file"), "x\n")
    outputs["hook"] = context(agent.hook("SessionStart", source="compact"))
    agent.before(f"mysql -pLEAKmysql; curl -u admin:LEAKcurl {LINK}", hook_event_name="PermissionRequest")

    commit = f"git -c user.name=x -c user.email=x@example.org commit -q --allow-empty -m '{planted('work')}'"
    script = f"cat >/dev/null; marvin-watch beat; {commit}; touch {key('made')}; echo {planted('error')}; exit 1"
    successors = [{"name": "fails", "command": ["sh", "-c", script]}, successor("hangs")]
    site.configure(successors, watch=AT_ONCE, alerts={"urls": [phone.url]}, handoff={"share": True})
    watcher = watch(site)
    asked = "Allow Bash: mysql -p[masked]; curl -u admin:[masked]"
    wait_for(lambda: asked in json.dumps(phone.alerts), lambda: f"the question in {phone.alerts}")
    outputs["status at the prompt"] = site.run("status", "--json", code=None).stdout
    agent.kill()
    outputs["successor"] = wait_for(lambda: starts(site))[0]["handoff"]
    wait_for(lambda: list(site.channel.glob("marvin/watch/handoff.*")), "the shared notes")
    site.run("take", "--force")
    site.run("done", "--summary", planted("summary"))
    wait_for(lambda: "summary [masked]" in json.dumps(phone.alerts), lambda: f"the last alert in {phone.alerts}")

    outputs |= shown(site) | in_channel(site)
    outputs |= {"alerts": json.dumps(phone.alerts), "log": watcher.log, "logs": site.run("logs", "fails").stdout}
    assert leaks(outputs) == {}
    # The inputs did arrive, and lost only their keys.
    for where in (*SECTIONS, "prompt", "todo", "tell", "subject", "work"):
        assert f"{where} [masked]" in outputs["successor"]
    assert LINK in outputs["successor"] and "tell [masked]" in outputs["tell"]
    assert "error [masked]" in outputs["report"] and "work [masked]" in outputs["report"]


def test_no_key_that_another_program_signed_gets_out(site, phone, watch):
    ferry = Ferry.of(site)
    ferry.brief(**{name: planted(name) for name in SECTIONS})
    ferry.take(note="x" * 370 + " " + planted("note"))
    site.configure(watch=AT_ONCE, alerts={"urls": [phone.url]})
    watcher = watch(site)
    assert "objective [masked]" in phone.wait("waiting for you")["message"]
    outputs = shown(site) | {"alerts": json.dumps(phone.alerts), "log": watcher.log}
    assert leaks(outputs) == {}


def test_a_runs_error_reply_and_denied_call_go_on_masked(site):
    folder = logged(site, claude_run().encode(), "claude")
    output = RunOutput(folder)
    output.catch_up()
    ending = outcome_of(folder, Exit(1), output, time.time_ns())
    assert (ending.error, ending.last_reply) == ("error [masked]", "reply [masked]")
    assert ending.denied == ("Bash denied [masked]",)
    assert "LEAK" not in str(Marvin.open(site.root).logs().entries)


@pytest.mark.parametrize(
    "printed", [f"{BEGIN}\n{key('body')[4:]}\nLEAK==\n{END}\n", f"{key('cut')} {'x' * 3980}\n"], ids=["lines", "cut"]
)
def test_no_part_of_a_key_is_left_of_a_runs_plain_output(site, printed):
    output = RunOutput(logged(site, printed.encode()))
    output.catch_up()
    assert "[masked]" in output.last_lines and "LEAK" not in output.last_lines
    assert "LEAK" not in str(Marvin.open(site.root).logs().entries)


def test_a_commits_subject_goes_on_masked(tmp_path):
    Repository(tmp_path / "shop").commit(planted("subject"))
    tree = begin_look(tmp_path / "shop", time.time_ns() - 60 * 10**9)()
    assert [commit.subject for commit in tree.commits] == ["subject [masked]"]
