"""The table of endings, with real processes in a real repository."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago

AN_EDIT = Path(__file__).parents[1] / "data/agent-samples/continuity/codex/stream-work.jsonl"
COMMIT = "git add {0} && git -c user.name=x -c user.email=x@example.org commit -qm {0}"


def shell(script, **keys):
    """A successor that keeps its handoff outside the repository, and knows which run it is."""
    before = 'cat >> ../handoffs; echo >> ../runs; run=$(wc -l < ../runs | tr -d " "); '
    return {"name": "script", "command": ["sh", "-c", before + script], **keys}


def kinds(watcher):
    return [alert["kind"] for alert in watcher.events("alert")]


@pytest.fixture(autouse=True)
def _a_repository(site):
    script = f"git init -q && echo 0 > work && {COMMIT.format('work')}"
    subprocess.run(script, shell=True, cwd=site.root, env=site.env, check=True)


@pytest.mark.parametrize("git", [True, False], ids=["tree in the handoff", "tree left out"])
def test_a_commit_or_an_edit_leads_to_another_run_until_one_is_done(site, watch, git):
    died_long_ago(site)
    steps = f"""marvin-watch beat; case $run in
        1) echo 1 > one && {COMMIT.format("one")}; marvin-watch brief --next "step 2";;
        2) echo 2 >> work; marvin-watch brief --next "step 3";;
        3) marvin-watch done --summary "Three steps are in.";;
    esac"""
    site.configure([shell(steps)], watch=AT_ONCE, handoff={"git": git})
    watcher = watch(site)
    assert "The agent says: Three steps are in." in watcher.wait("alert", kind="finished")["body"]
    watcher.wait("ended", 3)
    assert kinds(watcher) == ["gone", "all-clear", "finished"]
    assert len(watcher.events("launch")) == 3
    work = [([c["subject"] for c in e["commits"]], e["files_changed"], e["finished"]) for e in watcher.events("ended")]
    assert work == [(["one"], ["one"], False), ([], ["work"], False), ([], [], True)]
    assert site.record("marvin/brief.alpha.json")["next"] == ""


def test_words_alone_end_the_chain_and_prose_about_a_limit_is_no_death(site, watch):
    died_long_ago(site)
    (site.root / "work").write_text("left half done by the last holder")
    prose = "Done. Uploads now retry when the quota is exceeded."
    site.configure([shell(f"marvin-watch brief --next 'step 2' > /dev/null; echo '{prose}'")], watch=AT_ONCE)
    watcher = watch(site)
    alert = watcher.wait("alert", kind="released")
    assert "no progress" in alert["title"] and prose in alert["body"]
    ended = watcher.wait("ended")
    assert ended["text"] == "script made no progress, and stepped down." and prose in ended["last_reply"]
    assert ended["files_changed"] == []
    status = site.json("status")
    assert (status["state"], status["cause"], status["successors"][0]["resting_until"]) == ("released", None, None)
    assert len(watcher.events("launch")) == 1
    assert "Review the work." in site.record("marvin/brief.alpha.json")["next"], "confirming erased the plan"


@pytest.mark.parametrize("snapshot", [True, False])
def test_an_edit_in_the_output_is_progress_only_where_no_snapshot_knows_better(site, watch, tmp_path, snapshot):
    if not snapshot:
        shutil.rmtree(site.root / ".git")
    died_long_ago(site)
    (codex := tmp_path / "codex").write_text(f"#!/bin/sh\ncat > /dev/null; marvin-watch beat; cat '{AN_EDIT}'\n")
    codex.chmod(0o700)
    site.configure([{"name": "editor", "command": [str(codex)]}], watch=AT_ONCE, launch={"max_per_hour": 1})
    assert watch(site).wait("ended")["progress"] is not snapshot


def test_max_runtime_is_a_cap_and_the_work_goes_on(site, watch):
    died_long_ago(site)
    script = "marvin-watch beat; if [ $run = 1 ]; then echo 1 >> work; sleep 300; else marvin-watch done; fi"
    site.configure([shell(script, max_runtime=6)], watch=AT_ONCE, launch={"backoff": "1h"})
    watcher = watch(site)
    watcher.wait("alert", kind="finished")
    assert watcher.wait("ended")["cause"] == "cap"
    assert kinds(watcher) == ["gone", "all-clear", "finished"]


def test_after_done_a_run_has_the_grace_for_its_last_words(site, watch):
    died_long_ago(site)
    script = "marvin-watch done; until [ -e ../go ]; do sleep 0.05; done; echo my summary"
    site.configure([shell(script)], watch=AT_ONCE | {"grace": 60})
    watcher = watch(site)
    watcher.wait("alert", kind="finished")
    site.run("pause")
    watcher.wait("paused")  # A later tick.
    assert not watcher.events("stopping")
    (site.root.parent / "go").touch()
    assert watcher.wait("ended")["exit_code"] == 0
    assert "my summary" in next(site.project.home.logs.glob("*.log")).read_text()


def test_with_no_brief_and_no_notes_the_last_word_is_that_the_task_was_lost(site, watch):
    site.run("take")
    site.run("release", "--note", "crashed")
    site.configure([shell("marvin-watch beat")], watch=AT_ONCE)
    watcher = watch(site)
    assert "the task was lost" in watcher.wait("alert", kind="released")["title"]
    assert kinds(watcher)[-1] == "released"


def test_an_unexplained_error_reaches_the_alert_and_no_prompt(site, watch):
    died_long_ago(site)
    script = "marvin-watch beat; if [ $run = 1 ]; then echo 'Error: no model named qux' >&2; exit 1; fi; sleep 300"
    site.configure([shell(script)], watch=AT_ONCE, launch={"backoff": 0})
    watcher = watch(site)
    watcher.wait("confirmed", 2)
    assert any("no model named qux" in alert["body"] for alert in watcher.events("alert"))
    assert "qux" not in (site.root.parent / "handoffs").read_text()


def test_after_the_humans_own_exit_done_prevents_the_launch(site, watch):
    site.configure([shell("marvin-watch beat")], watch=AT_ONCE | {"grace": 600})
    watcher = watch(site)
    site.run("run", "--", "sh", "-c", "marvin-watch brief --next 'step 2'; kill -INT $$", code=130)
    assert "`marvin-watch done`" in watcher.wait("alert", kind="released")["body"]
    site.run("done")
    watcher.wait("alert", kind="finished")
    wait_for(lambda: "No work is waiting" in site.json("status")["reason"])
    assert not watcher.events("launch")


def test_a_commit_in_another_worktree_is_not_this_runs_progress(site, watch):
    subprocess.run(["git", "worktree", "add", "-q", "../side"], cwd=site.root, env=site.env, check=True)
    died_long_ago(site)
    meanwhile = f"(cd ../side && echo 1 > theirs && {COMMIT.format('theirs')})"
    site.configure([shell(f'{meanwhile} && marvin-watch brief --next "Go on"')], watch=AT_ONCE)
    watcher = watch(site)
    assert "no progress" in watcher.wait("alert", kind="released")["title"]
    assert [(end["exit_code"], end["commits"]) for end in watcher.events("ended")] == [(0, [])]
    assert len(watcher.events("launch")) == 1
