"""Snapshots under a real watcher, with a shell line as the successor."""

import pytest

from tests.hooks.sessions import Session
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago


@pytest.fixture
def night(tree, watch, phone):
    def start(script, **keys):
        successor = {"name": "night", "command": ["sh", "-c", f"cat >/dev/null; marvin-watch beat; {script}"], **keys}
        tree.site.configure([successor], watch=AT_ONCE, alerts={"urls": [phone.url]})
        died_long_ago(tree.site)
        return watch(tree.site)

    return start


def test_a_night_is_warned_of_and_undone_and_nothing_follows(tree, night):
    tree.sh("echo mine >> a; echo mine > notes")
    evening = tree.state()
    first = "git reset -q --hard; git clean -qfd; echo 1 > one; git add one; git commit -qm One"
    watcher = night(f"if [ -e one ]; then echo 2 > two; else {first}; fi")
    warning = "night discarded changes that were there before it: a, notes."
    assert f"Warnings: {warning}" in watcher.wait("alert", kind="released")["body"]
    report = tree.site.json("report")
    assert [(each["kind"], each["text"]) for each in report["warnings"]] == [("discarded", warning)]
    assert [(run["commit_count"], run["file_count"]) for run in report["runs"]] == [(1, 3), (0, 1), (0, 0)]
    assert warning in tree.site.run("report").stdout
    assert "4 files changed" in tree.site.run("diff", "--stat").stdout

    assert "2 later runs" in tree.site.run("undo", "--yes").stdout
    assert tree.state() == evening
    assert tree.site.json("report")["outcome"] == "You undid the last runs."
    assert "ran undo" in tree.site.json("status")["reason"]
    assert len(watcher.events("launch")) == 3
    said = tree.site.run("report").stdout
    assert "You have undone that run" in said and "takes them back" not in said
    assert "This takes back your undo" in tree.site.run("undo", "--yes").stdout
    assert "takes them back" in tree.site.run("report").stdout


def test_the_outcome_of_finished_work_says_that_there_are_warnings(tree, night):
    tree.sh("echo mine > notes")
    night("rm notes; marvin-watch done").wait("ended")
    said = tree.site.run("report").stdout
    assert said.splitlines()[0].endswith(": The work is finished, with warnings.") and "\n\n\n" not in said


def test_committing_the_tasks_half_done_work_is_no_warning_and_committing_the_humans_is(tree, watch):
    successor = {"name": "night", "command": ["sh", "-c", "cat >/dev/null; git add .; git commit -qm All"]}
    tree.site.configure([successor], watch=AT_ONCE)
    tree.sh("echo mine >> a; echo mine >> b")
    agent = Session(tree.site, "claude", {})
    agent.hook("UserPromptSubmit", prompt="Add an export")
    tree.sh("echo half > export; echo half >> b")
    agent.kill()
    (warning,) = watch(tree.site).wait("ended")["warnings"]
    assert warning["text"] == "committed changes that were there before it: a, b"


def test_tasks_queued_together_are_one_night_and_one_that_is_given_later_begins_another(tree, watch):
    script = "cat >/dev/null; echo x > made$(ls | grep -c made); marvin-watch done"
    tree.site.configure([{"name": "night", "command": ["sh", "-c", script]}], watch=AT_ONCE)
    tree.marvin.queue("First")
    tree.marvin.queue("Second")
    watcher = watch(tree.site)
    watcher.wait("ended", times=2)
    assert "2 files changed" in tree.site.run("diff", "--stat").stdout
    tree.marvin.queue("The next day's")
    watcher.wait("ended", times=3)
    assert tree.marvin.undo().deleted == ("made2",)


def test_the_report_of_a_queue_gives_each_tasks_summary_and_each_runs_task(tree, watch):
    script = 'cat >/dev/null; n=$(ls | grep -c made); echo x > made$n; marvin-watch done --summary "Made $n"'
    tree.site.configure([{"name": "night", "command": ["sh", "-c", script]}], watch=AT_ONCE)
    tree.marvin.queue("First")
    tree.marvin.queue("Second")
    watch(tree.site).wait("ended", times=2)
    said = " ".join(tree.site.run("report").stdout.split())
    assert "First The agent says: Made 0" in said and said.count("Made 1") == 1
    assert said.index("Task 1: First") < said.index("Files made0") < said.index("Task 2: Second")
    assert "no dollars reported" in tree.site.run("status").stdout


def test_the_last_snapshot_needs_no_watcher(tree, night):
    watcher = night("echo theirs > a; until [ -e ../go ]; do sleep 0.05; done")
    wait_for(lambda: tree.sh("cat a") == "theirs\n")
    watcher.kill()
    tree.sh("touch ../go")
    wait_for(lambda: list(tree.site.project.home.runs.glob("*/ended.json")))
    tree.sh("echo mine > b")
    tree.site.run("undo", "--yes")
    assert tree.sh("cat a b").split() == ["one", "mine"]
    assert "ran undo" in tree.site.json("status")["reason"]


def test_without_a_snapshot_uncommitted_work_holds_the_launch_up(tree, night):
    tree.sh("echo mine >> a")
    tree.store.file.mkdir(parents=True)
    watcher = night("git reset -q --hard")
    alert = watcher.wait("alert", kind="gone")
    assert "No successor is launched until your uncommitted work has a snapshot" in alert["body"]
    assert not watcher.events("launch")


def test_without_a_snapshot_a_clean_tree_is_worked_in_and_the_human_told(tree, night):
    tree.store.file.mkdir(parents=True)
    watcher = night("marvin-watch done")
    assert "Launching night. There is no undo" in watcher.wait("alert", kind="gone")["body"]
    assert [each["kind"] for each in watcher.wait("ended")["warnings"]] == ["no-undo"]
