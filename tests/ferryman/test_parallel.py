"""Child processes make a large read quicker, and whatever happens to them it comes to the same."""

import os
import random
import subprocess
import sys

import psutil
import pytest

from marvin_watch.ferryman import entries, parallel
from marvin_watch.ferryman import fleet as fleet_module
from marvin_watch.ferryman.entries import Reader
from marvin_watch.ferryman.fleet import Fleet
from marvin_watch.ferryman.fleet_records import Message
from tests.ferryman.test_refresh import change_something
from tests.support.clocked import START
from tests.support.site import wait_for
from tests.support.watcher import is_running

NOW = START + 30  # Before some of the records, whose dates are then not believed.


@pytest.fixture
def read_here(monkeypatch):
    """Shares even a small read, and lists the keys that this process read itself."""
    keys, read = [], Reader.read_all
    monkeypatch.setattr(Reader, "read_all", lambda self, some, now: keys.extend(some) or read(self, some, now))
    monkeypatch.setattr(parallel, "_cores", lambda: 2)
    monkeypatch.setattr(parallel, "BATCH", 2)
    monkeypatch.setattr(fleet_module, "_WORTH_A_CHILD", 1)
    monkeypatch.setattr(fleet_module, "_TOO_YOUNG_TO_STAMP", -1)
    return keys


@pytest.fixture
def mixed(crew, tmp_path, monkeypatch):
    """Every kind of record, some of them handed in, damaged or linked."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    dice = random.Random(1)
    for step in range(60):
        change_something(crew, dice, START + step, tmp_path)()
    for number in range(10):
        (crew.mallory, crew.boss)[number % 2].order(f"u-{number}", at=START + 5 * number)
    (crew.channel / "tasks/u-3/review.001.json").write_text("{")
    crew.boss.write(Message("v1", "m", "demo", "boss", "worker", START, START, "", {"text": "Hi"}, False, "m"))
    (crew.channel / "tasks/empty").mkdir()
    return crew


def all_of(fleet):
    return list(fleet.entries.items()), fleet.rereads, fleet.workload(), fleet.open_questions(), fleet.problems()


def alone(crew):
    """In one process, and a file at a time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fleet_module, "_WORTH_A_CHILD", 10**9)
        patch.setattr(entries, "_MOST_AHEAD", 0)
        return all_of(crew.swept(NOW))


def readers(parent=None):
    return [child for child in psutil.Process(parent).children() if parallel.__name__ in child.cmdline()]


def fill(channel):
    """More answers than the pipes hold, so that no child can finish unheard."""
    for number in range(1500):
        (folder := channel / f"tasks/{number:0120}").mkdir(parents=True)
        (folder / "order.json").touch()


def test_children_read_just_what_one_process_does(mixed, read_here):
    shared = all_of(mixed.swept(NOW))
    assert not read_here and not readers()
    assert shared == alone(mixed)
    assert {key.partition("/")[0] for key, _ in shared[0]} == {"tasks", "messages", "questions"}


def test_one_core_and_a_read_beside_another_start_no_child(mixed, read_here, monkeypatch):
    monkeypatch.setattr(parallel, "_Child", lambda: pytest.fail("A child was started."))
    with parallel._sharing:
        assert all_of(mixed.swept(NOW)) == alone(mixed)
    monkeypatch.setattr(parallel, "_cores", lambda: 1)
    assert all_of(mixed.swept(NOW)) == alone(mixed)


@pytest.mark.parametrize(
    "fault",
    [(sys, "executable", "/no/such/python"), (parallel, "_CHILD", "no_such_module"), (parallel, "_EDITION", ("9", 9))],
    ids=["no-python", "not-installed", "upgraded"],
)
def test_children_that_cannot_start_are_done_without(mixed, read_here, monkeypatch, fault):
    monkeypatch.setattr(*fault)
    shared = all_of(mixed.swept(NOW))
    assert len(read_here) == len(shared[0]) + 1  # And the empty folder.
    assert shared == alone(mixed)


def test_what_a_killed_child_left_unread_is_read_here(crew, read_here):
    fill(crew.channel)
    fleet = Fleet(crew.channel, "demo")
    fleet.sweep(crew.keyring, NOW, lambda done, total: done == 256 and readers()[0].kill())
    assert 0 < len(read_here) < 750
    assert all_of(fleet) == alone(crew)


def test_a_sweep_that_is_given_up_ends_its_children(crew, read_here):
    fill(crew.channel)
    children = []

    def give_up(done, total):
        if done:
            children.extend(readers())
            raise InterruptedError

    with pytest.raises(InterruptedError):
        Fleet(crew.channel, "demo").sweep(crew.keyring, NOW, give_up)
    assert [child.is_running() for child in children] == [False, False]
    assert not parallel._sharing.locked()


SCRIPT = """
import sys
from marvin_watch import Marvin
from marvin_watch.ferryman import parallel

def answer(child, answer=parallel._Child.answer):
    print("answered" if answer(child) else "failed", flush=True)
    sys.stdin.read()

print("no main guard", file=open("starts", "a"), flush=True)
parallel._cores, parallel._Child.answer = lambda: 2, answer
Marvin.open().status()
"""


def test_a_script_with_no_main_guard_runs_once_and_its_kill_leaves_nobody(site):
    fill(site.channel)
    (site.root / "script.py").write_text(SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "script.py"], cwd=site.root, env=site.env, **pipes) as script:
        assert script.stdout.readline() == b"answered\n"
        children = readers(script.pid)
        script.kill()
    assert len(children) == 2
    wait_for(lambda: not any(is_running(child.pid) for child in children), "the children to end")
    assert (site.root / "starts").read_text() == "no main guard\n"
