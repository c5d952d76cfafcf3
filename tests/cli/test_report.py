"""`report` and `logs`, of real runs that print what the real CLIs printed."""

import json
import shutil
import subprocess

import pytest

from marvin_watch import Marvin, MarvinError
from marvin_watch.successors import logs
from marvin_watch.successors.run_folder import Launched, RunFolder
from tests.support.repository import Repository
from tests.support.site import DATA, MARVIN_WATCH, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago

SAMPLES = DATA / "agent-samples"
COMMIT = "git add app.py && git -c user.name=x -c user.email=x@example.org commit -qm 'Write the exporter'"


def logged(site, content, cli="", name="1700000000000000000-spare"):
    folder = RunFolder(site.project.home, name)
    folder.path.mkdir(parents=True)
    folder.log.parent.mkdir(exist_ok=True)
    folder.record_launch(Launched(cli))
    folder.log.write_bytes(content)
    return folder


def test_a_night_is_reported_while_it_runs_and_after_its_logs_are_gone(site, watch):
    Repository(site.root).commit("First")
    died_long_ago(site)
    first = f"marvin-watch beat; echo new > app.py; {COMMIT}; echo x > notes; echo 'Usage limit reached.'; exit 1"
    second = """marvin-watch beat >/dev/null; echo Halfway; until [ -e ../go ]; do sleep 0.05; done
        marvin-watch done --summary Shipped >/dev/null; echo 'All in.'"""
    scripts = {"first": first, "second": second}
    tables = [{"name": name, "command": ["sh", "-c", f"cat >/dev/null; {text}"]} for name, text in scripts.items()]
    site.configure(tables, watch=AT_ONCE)
    watcher, marvin = watch(site), Marvin.open(site.root)
    wait_for(lambda: [run.last_reply for run in marvin.report().runs][1:] == ["Halfway"], "the second run")
    live = marvin.report()
    assert (live.outcome, live.finished, live.runs[1].ended) == ("second is at work.", False, None)
    assert [each.log for each in live.status.successors] == [run.log for run in live.runs]
    with subprocess.Popen([*MARVIN_WATCH, "logs", "-f"], cwd=site.root, env=site.env, stdout=subprocess.PIPE) as tail:
        assert b"is at work" in tail.stdout.readline() and b"Halfway" in tail.stdout.readline()
        (site.root.parent / "go").touch()
        assert tail.stdout.read() == b"output  All in.\n"
    watcher.wait("ended", 2)
    wait_for(lambda: marvin.report().runs[1].finished, "the saved end")
    assert "Usage limit" in site.run("logs", "first").stdout
    shutil.rmtree(site.project.home.logs)

    report = site.json("report")
    assert [report[name] for name in ("finished", "summary", "waiting", "dollars")] == [True, "Shipped", None, None]
    died, done = report["runs"]
    assert (died["cause"], died["files_changed"]) == ("usage-limit", ["app.py", "notes"])
    assert [commit["subject"] for commit in died["commits"]] == ["Write the exporter"]
    assert (done["commits"], done["files_changed"], done["last_reply"]) == ([], [], "Halfway\nAll in.")
    text = site.run("report").stdout
    order = ["work is finished", "Shipped", "Nothing waits on you", "cost unknown", "Write the exporter", "All in."]
    assert sorted(order, key=text.index) == order
    assert site.json("report", "--since", "1ms")["runs"] == []


def test_what_waits_on_the_human_comes_before_the_runs(site):
    assert "Nothing has happened yet" in site.run("report").stdout
    site.run("brief", "--waiting-on-human", "CSV or \x1b]0;x\x07JSON?")
    text = site.run("report").stdout
    assert (
        text.index("alpha has a question") < text.index("CSV or") < text.index("No watcher") < text.index("No history")
    )
    assert "\x1b" not in text and text.count("CSV or") == 1


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_real_log_reads_as_replies_and_calls(site, cli):
    logged(site, (SAMPLES / cli / "stdout-success.jsonl").read_bytes(), cli)
    entries = Marvin.open(site.root).logs().entries
    assert entries[-1].kind == "reply" and not any(entry.text.startswith("{") for entry in entries)


def test_denials_pieces_of_a_reply_and_hostile_text(site):
    call = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "deploy --token=hunter2hunter2"}}
    words = {"type": "text", "text": "No luck.\ndenied  nothing\x1b[2J"}
    rows = [
        {"type": "assistant", "message": {"content": [call]}},
        {"type": "system", "subtype": "permission_denied", "tool_name": "Bash", "tool_use_id": "t1"},
        {"type": "assistant", "message": {"content": [words]}},
    ]
    logged(site, "\n".join(map(json.dumps, rows)).encode(), "claude")
    assert site.run("logs").stdout.splitlines()[1:] == [
        "tool    Bash deploy --token=[masked]",
        "denied  Bash deploy --token=[masked]",
        "reply   No luck.",
        "        denied  nothing\ufffd[2J",
    ]
    pieces = [{"type": "message", "role": "assistant", "content": text, "delta": True} for text in ("Al", "l in.")]
    logged(site, "\n".join(map(json.dumps, pieces)).encode(), "gemini", "1700000000000000001-other")
    assert Marvin.open(site.root).logs().entries == (("reply", "All in."),)


def test_a_long_log_is_cut_and_a_wrong_name_refused(site):
    marvin = Marvin.open(site.root)
    assert "No run has a log" in site.run("logs", code=1).stderr
    with open(logged(site, b"the start\n").log, "r+b") as log:
        log.seek(2**36)  # Sparse. To read it whole would take far longer than a test may.
        log.write(b"\n" + b"chatter\n" * 100_000 + b"x" * 100_000 + b"\nthe end")
    entries = marvin.logs("spare").entries
    assert (entries[0].kind, entries[-1].text, len(entries)) == ("cut", "the end", logs.ENTRIES_SHOWN + 1)
    assert len(entries[-2].text) == logs.LONGEST_ENTRY
    with pytest.raises(MarvinError, match=r"The latest are: 17\d+-spare"):
        marvin.logs("../config.toml")
