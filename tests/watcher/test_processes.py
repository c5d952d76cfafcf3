"""What is ended with a successor and what is not, and processes that are frozen."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil
import pytest

from marvin_watch.project.home import Home
from marvin_watch.successors.keeper_guard import is_keeper
from tests.support import release
from tests.support.freeze import frozen_beat
from tests.support.site import PATIENCE, Site, wait_for
from tests.support.watcher import AT_ONCE, BY_EVENTS_ALONE, RIGGED, died_long_ago, is_running, starts, successor

PTRACE_ATTACH = 16
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")


@pytest.fixture(autouse=True)
def _a_dead_holder(site):
    died_long_ago(site)


@pytest.fixture
def tmux(site):
    """The command line for a server of the test's own. A socket's path has to be short."""
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    with tempfile.TemporaryDirectory() as folder:
        command = [shutil.which("tmux"), "-f", "/dev/null", "-S", f"{folder}/socket"]
        yield " ".join(command)
        subprocess.run([*command, "kill-server"], env=site.env, capture_output=True)


def script(text):
    return {"name": "script", "command": ["sh", "-c", f"marvin-watch beat; {text}"]}


def sleeper(name, program="sleep"):
    return f"sh -c 'echo $$ >{name}; exec {program} 60'"


def pid_of(site, name):
    return int(wait_for(lambda: (site.root / name).exists() and (site.root / name).read_text()))


def keeper_of(site):
    wait_for(lambda: list(Home(site.home).runs.glob("*/process.json")))
    return psutil.Process(starts(site)[0]["pid"]).parent()


@linux_only
def test_a_child_that_leaves_the_session_and_the_environment_ends_with_the_run(site, watch):
    brief_child = "setsid -f sh -c 'echo $$ >brief'"
    site.configure([script(f"{brief_child}; setsid -f env -i {sleeper('child')}; {sleeper('agent')}")], watch=AT_ONCE)
    watcher = watch(site)
    child, brief = pid_of(site, "child"), pid_of(site, "brief")
    wait_for(lambda: not psutil.pid_exists(brief), "an orphan that has ended to leave no zombie")
    psutil.Process(pid_of(site, "agent")).kill()
    assert watcher.wait("ended")["exit_code"] in (137, -9)
    assert not is_running(child)


def test_an_agent_is_stopped_before_its_tools_so_that_it_never_sees_one_fail(site, watch):
    # Each of 30 nested shells would note that the one below it has ended.
    nested = f"if [ $1 = 0 ]; then exec {sleeper('innermost')}; fi; sh nested $(($1 - 1)); echo $1 >>noticed"
    (site.root / "nested").write_text(nested)
    site.configure([script("exec sh nested 30")], watch=AT_ONCE)
    watcher = watch(site)
    innermost = pid_of(site, "innermost")
    site.run("stop")
    watcher.wait("ended")
    assert not is_running(innermost) and not (site.root / "noticed").exists()


@pytest.mark.parametrize("victim", ["agent", "keeper"])
def test_a_multiplexer_and_what_the_config_names_are_spared_with_all_that_runs_in_them(site, watch, tmux, victim):
    (site.root / "My-Server").symlink_to(shutil.which("sleep"))
    steps = [f"{tmux} new -d {sleeper('worker')}", sleeper("server", "./My-Server"), sleeper("other")]
    site.configure(
        [script(f"{' & '.join(steps)} & exec {sleeper('agent')}")], watch=AT_ONCE, launch={"spare": ["my-server"]}
    )
    watcher = watch(site)
    pids = {name: pid_of(site, name) for name in ("worker", "server", "other", "agent")}
    wait_for(lambda: list(Home(site.home).runs.glob("*/process.json")))
    agent = psutil.Process(pids["agent"])
    (agent if victim == "agent" else agent.parent()).kill()
    watcher.wait("ended")
    left = {name for name, pid in pids.items() if is_running(pid)}
    for name in left:
        psutil.Process(pids[name]).kill()
    assert left == {"worker", "server"}


def test_a_watcher_inside_a_multiplexer_still_ends_its_successor(site, tmux):
    site.configure([script(f"{sleeper('child')} & until [ -e go ]; do sleep 0.05; done; exit 7")], watch=AT_ONCE)
    command = [*tmux.split(), "new", "-d", sys.executable, "-m", "marvin_watch", "watch"]
    subprocess.run(command, cwd=site.root, env=site.env, check=True)
    watcher = psutil.Process(wait_for(lambda: site.json("status")["watcher_pid"]))
    try:
        child = pid_of(site, "child")
        (site.root / "go").touch()
        wait_for(lambda: not is_running(child))
    finally:
        watcher.kill()


@pytest.mark.parametrize("shared", [False, True], ids=["own channel", "shared channel"])
def test_the_watcher_of_a_copy_leaves_the_originals_successor_alone(site, watch, tmp_path, shared):
    site.configure([successor("works")], watch=AT_ONCE)
    original = watch(site)
    original.wait("alert", kind="all-clear")
    # The successor may still be writing, and `cp` fails when a temporary file vanishes under it.
    wait_for(lambda: subprocess.run(["cp", "-af", f"{site.root}/.", tmp_path / "copy"]).returncode == 0, "a copy")
    copy = Site(tmp_path / "copy", "bravo", site.channel if shared else None, init=False)
    copy.configure(watch=AT_ONCE)
    assert "is a copy of" in copy.run("watch", code=1).stderr
    copy.run("init", "--agent", "bravo")
    watcher = watch(copy)
    if shared:
        copy.run("pause")
        watcher.wait("paused")
    else:
        copy.run("take", "--force")
        watcher.wait("state", holder="bravo")
    assert is_running(starts(site)[0]["pid"])
    assert site.json("status")["state"] == "alive"


@pytest.mark.parametrize("version", ["today", "0.1.0"])
def test_a_frozen_keeper_holds_up_nothing(site, watch, tmp_path, version):
    successors = [successor("works", "first"), successor("works", "second")]
    site.configure(successors, watch=AT_ONCE)
    if version == "0.1.0":
        program = release.unpack(tmp_path / "release") or pytest.skip("needs the git history")
        site = Site(tmp_path / "older", init=False)
        subprocess.run([program, "init", "--agent", "alpha"], cwd=site.root, env=site.env, check=True)
        site.configure(successors, watch=AT_ONCE)
        older = watch(site, program=[program])
        site.run("brief", "--next", "Go on")
        site.run("release", "--note", "crashed")
        older.wait("confirmed")
        older.stop()
    watcher = watch(site)
    wait_for(lambda: site.json("status")["state"] == "alive")
    keeper_of(site).suspend()
    (site.root / "exit-with").write_text("9")
    assert watcher.wait("ended")["exit_code"] == 9
    watcher.wait("confirmed", successor="second")


def test_a_keeper_that_is_frozen_as_it_starts_is_woken(site, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    watch(site, program=RIGGED, FREEZE="keeper").wait("confirmed")


@linux_only
def test_a_keeper_that_cannot_be_woken_is_ended_with_its_run(site, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    watcher = watch(site)
    watcher.wait("confirmed")
    keeper = keeper_of(site)
    if ctypes.CDLL(None).ptrace(PTRACE_ATTACH, keeper.pid, None, None):  # As a debugger holds it.
        pytest.skip("needs ptrace")
    try:
        site.run("take", "--force")
        watcher.wait("ended")
        assert not is_running(starts(site)[0]["pid"])
    finally:
        keeper.kill()
        os.waitpid(keeper.pid, 0)


def test_a_writer_that_was_frozen_with_the_lock_is_woken_and_the_launch_goes_ahead(site, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    with frozen_beat(site, "--agent", "nobody") as beat:
        watch(site).wait("confirmed")
        assert beat.wait(PATIENCE) == 1


def test_a_process_that_keeps_the_lock_is_named_and_costs_no_launch(site, phone, watch):
    site.configure([successor("works")], watch=AT_ONCE | {"quiet_after": 5}, alerts={"urls": [phone.url]})
    with site.project.home.lock():
        watcher = watch(site)
        assert f"process {psutil.Process().pid} " in phone.wait("is not working")["message"]
    watcher.wait("confirmed")
    assert not watcher.events("ended") and "mount" not in watcher.log


def keepers_of(watcher):
    found = []
    for child in watcher.children():
        with suppress(psutil.NoSuchProcess):  # Others end at any moment, such as an inhibitor that is refused.
            if is_keeper(child):
                found.append(child)
    return found


def test_a_keeper_stands_ready_for_a_launch_that_is_near_and_goes_if_it_is_called_off(site, watch):
    site.configure([successor("works")], watch=AT_ONCE | {"quiet_after": "63m"})  # It died an hour ago.
    watcher = psutil.Process(watch(site, **BY_EVENTS_ALONE).process.pid)
    (keeper,) = wait_for(lambda: keepers_of(watcher))
    site.run("beat")
    wait_for(lambda: not is_running(keeper.pid))
    assert not starts(site)
