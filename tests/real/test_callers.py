"""One orchestrator on a machine, with the makers' own programs."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.real.model import Run
from tests.real.test_hooks import ALLOWING, EVERY_CLI, HEADLESS, TAKE, hooked, terminal  # noqa: F401
from tests.support.site import MARVIN_WATCH, PATIENCE, wait_for
from tests.support.watcher import is_running

COMMANDS = {cli: [words[0], *HEADLESS.get(cli, ["--skip-trust"]), *words[1:]] for cli, words in ALLOWING.items()}
COMMANDS["opencode"] = ["opencode", "run"]


def headless(words, it, site):
    process = subprocess.Popen(words, env=it.env, cwd=site.root, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    with process.stdin:
        process.stdin.write(b"Go")
    return process


def test_under_run_codex_does_not_outlive_its_launcher(agent, site):
    it = agent("codex")
    it.model.script = [Run("touch working; sleep 100")]
    run = psutil.Process(headless([*MARVIN_WATCH, "run", "--", *COMMANDS["codex"]], it, site).pid)
    wait_for((site.root / "working").exists)
    (launcher,), family = run.children(), run.children(recursive=True)
    launcher.kill()
    assert run.wait(PATIENCE) == 137
    assert len(family) > 2 and not [each for each in family if is_running(each.pid)]
    assert site.json("status")["cause"] == "crashed"


@pytest.mark.timeout(240)
@pytest.mark.parametrize("cli", COMMANDS)
def test_the_second_is_refused_while_the_first_runs_and_not_after(cli, agent, site):
    def start(name, script):
        it = agent(cli)
        (site.root / f"{name}.sh").write_text(script)
        it.model.script = [Run(f"sh {name}.sh")]
        words = ["timeout", "--kill-after=5", "100", *COMMANDS[cli]]
        return headless(words, it, site)

    take, codes = f"{Path(sys.executable).with_name('marvin-watch')} take; echo $? >>codes", site.root / "codes"
    first = start("first", f"{take}; {take}; until [ -e leave ]; do sleep 0.1; done")
    wait_for(lambda: codes.exists() and len(codes.read_text().split()) == 2)
    start("second", take).wait()
    (site.root / "leave").touch()
    first.wait()
    start("third", take).wait()
    assert codes.read_text().split() == ["0", "0", "3", "0"]


@pytest.mark.parametrize("cli", EVERY_CLI)
def test_the_same_agent_is_let_in_after_clear(cli, hooked, site):  # noqa: F811
    with terminal(hooked(cli), site) as screen:
        screen.turn("Begin now", TAKE, Run("true"))
        screen.enter("/clear")
        screen.turn("Carry on", Run("marvin-watch brief --next Cleared"))
        screen.until(lambda: site.record("marvin/brief.alpha.json")["next"] == "Cleared")
    assert (site.home / "caller.json").exists()


@pytest.mark.parametrize("cli", EVERY_CLI)
def test_under_run_a_terminal_that_is_closed_between_turns_is_a_release(cli, hooked, site):  # noqa: F811
    with terminal(hooked(cli), site, [*MARVIN_WATCH, "run", "--", *ALLOWING[cli]]) as screen:
        screen.turn("Begin now", Run("marvin-watch beat"))
        # A read that waits keeps the terminal open, so a last key has to bring it something.
        with open(os.devnull) as nothing, open(os.dup(screen.keys), "wb", buffering=0) as keys:
            os.dup2(nothing.fileno(), screen.keys)
            keys.write(b"x")
        screen.process.wait(PATIENCE)
    assert site.record("marvin/holding.alpha.json")["note"] == "released: by hand"
