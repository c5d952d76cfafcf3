"""A CLI that another package adds, through a real entry point."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from marvin_watch.agents.dialect import read_payload
from tests.hooks.sessions import lease
from tests.support.watcher import AT_ONCE, died_long_ago

PAYLOAD = {"session_id": "s1", "transcript_path": "/home/user/.qwen/chats/s1.jsonl", "timestamp": "2026-01-01"}
PROGRAM = """#!/bin/sh
echo "$* $QWEN_SESSION" > called
marvin-watch beat
echo '{"oops": 1}'
exit 1
"""


@pytest.fixture
def package(site, tmp_path):
    folder = tmp_path / "packages"
    shutil.copytree(Path(__file__).with_name("plug_in"), folder)
    (metadata := folder / "qwen_code-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: qwen-code\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[marvin_watch.agents]\nqwen-code = qwen_code:CLI\n")
    (folder / "qwen-code").write_text(PROGRAM)
    (folder / "qwen-code").chmod(0o755)
    site.env |= {"PYTHONPATH": str(folder), "PATH": f"{folder}:{site.env['PATH']}", "QWEN_SESSION": "outer"}
    return folder


def test_it_is_launched_and_its_limit_is_read_and_named(package, site, watch):
    site.configure([{"preset": "Qwen-Code"}], watch=AT_ONCE)
    died_long_ago(site)

    watcher = watch(site)

    assert watcher.wait("ended", successor="qwen-code")["cause"] == "usage-limit"
    watcher.wait("state", state="gone", cause="usage-limit")
    assert lease(site).death.vendor == "qwen-code"
    assert (site.root / "called").read_text().split() == ["--unattended"]


def test_its_hooks_are_installed_and_speak_in_its_name(package, site):
    site.run("hooks", "install", "qwen-code")
    hooks = json.loads((site.root / ".qwen-code/settings.json").read_text())["hooks"]
    took = site.run("take").stdout

    for event in ("PostToolUse", "SessionEnd"):
        call = {"hook_event_name": event, "tool_input": {"command": "marvin-watch take"}, "tool_response": took}
        command, payload = hooks[event][0]["hooks"][0]["command"], json.dumps(PAYLOAD | call)
        subprocess.run(command, shell=True, input=payload, text=True, cwd=site.root, env=site.env, check=True)

    assert lease(site).death.vendor == "qwen-code"


def test_a_broken_package_is_named_and_costs_the_built_in_clis_nothing(package, site):
    (package / "qwen_code.py").write_text("raise RuntimeError('broken')")
    site.configure([{"preset": "claude"}])
    site.run("status")
    site.configure([{"preset": "qwen-code"}])
    assert "adds qwen-code fails to load" in site.run("doctor", code=1).stdout


@pytest.mark.parametrize("event", ["SessionStart", "PreToolUse"])
def test_an_unknown_clis_payload_is_taken_for_no_other_clis(event):
    assert read_payload(json.dumps(PAYLOAD | {"hook_event_name": event}).encode()).vendor == ""
