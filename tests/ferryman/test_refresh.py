"""Looking at changed files alone must come to what a look at everything does."""

import os
import random

import pytest

from marvin_watch.ferryman import fleet as fleet_module
from marvin_watch.ferryman.fleet import Fleet
from marvin_watch.ferryman.fleet_records import Answer, Interrupt, Master, Message, Question, Release
from tests.support.clocked import START
from tests.support.disk import remove


def write_something(crew, dice, at):
    task, name = f"t-{dice.randrange(3)}", f"n{dice.randrange(2)}"
    who = dice.choice([crew.boss, crew.worker, crew.worker, crew.mallory])
    return dice.choice(
        [
            lambda: crew.boss.order(task, at=at, requires_review=dice.random() < 0.7),
            lambda: who.claim(task, at=at),
            lambda: who.result(task, at=at),
            lambda: who.review(task, dice.random() < 0.5, at=at),
            lambda: who.write(Release(task, "worker", who.name, "", at)),
            lambda: who.write(Interrupt(task, dice.choice(["kill", "steer"]), "", who.name, at)),
            lambda: who.write(Message("v1", name, "demo", who.name, "boss", at, at, "", {"text": "Hi"}, False, name)),
            lambda: who.write(Question(name, "demo", "open", "Why?", (), None, who.name, at)),
            lambda: who.write(Answer(name, "demo", "Because", who.name, at)),
            lambda: who.write(Master("demo", who.name, "demo", at)),
        ]
    )()


def change_something(crew, dice, at, outside):
    """Returns what puts the folders right again."""
    file, roll = write_something(crew, dice, at), dice.random()
    victim = dice.choice([path for path in sorted(crew.channel.parent.rglob("*")) if "agents" not in path.parts][1:])
    if roll < 0.15:
        target = crew.channel.parent / "handins" / dice.choice(["worker", "boss"]) / file.relative_to(crew.channel)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    elif roll < 0.25:
        file.write_text("{")
    elif roll < 0.35:
        remove(victim)
    elif roll < 0.5:
        victim.symlink_to(victim.rename(outside / str(at)))
        return victim.unlink
    return lambda: None


def stamps(root):
    """Files alone: the event for a new folder may be lost or late."""
    paths = [os.path.join(parent, name) for parent, folders, files in os.walk(root) for name in folders + files]
    return {path: os.path.isfile(path) and (os.lstat(path).st_ino, os.lstat(path).st_ctime_ns) for path in paths}


def view(fleet):
    summaries = {key: entry.summary for key, entry in fleet.entries.items()}
    return summaries, fleet.workload(), fleet.open_questions(), fleet.problems()


@pytest.mark.parametrize("seed", range(6))
def test_refresh_agrees_with_a_fresh_sweep_after_any_changes(crew, tmp_path, seed, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    dice, now, root = random.Random(seed), START + 1000, crew.channel.parent
    fleet, before, refreshed = crew.swept(now), stamps(root), 0
    for step in range(100):
        undo = change_something(crew, dice, START + step, tmp_path)
        after = stamps(root)
        changed = {path for path, _ in before.items() ^ after.items()} | {p for p in after if os.path.islink(p)}
        if fleet.refresh(changed, crew.keyring, now) is None:
            fleet.sweep(crew.keyring, now)
        else:
            refreshed += 1
        assert view(fleet) == view(crew.swept(now)), step
        before = after | {path: "link" for path in after if os.path.islink(path)}
        undo()
    assert refreshed > 30


@pytest.mark.parametrize("place", ["comms/questions/q.json", "handins/worker/tasks/t-1/claim.worker.json", "comms"])
def test_a_file_in_a_folder_that_was_never_listed_calls_for_a_sweep(crew, place):
    assert crew.swept().refresh({str(crew.channel.parent / place)}, crew.keyring, START) is None


def test_other_keys_call_for_a_sweep(crew):
    assert crew.swept().refresh(set(), crew.keyring._replace(trusted=frozenset()), START) is None


def test_only_what_changed_is_read_again(crew, monkeypatch):
    monkeypatch.setattr(fleet_module, "_TOO_YOUNG_TO_STAMP", -1)
    for number in range(5):
        crew.boss.order(f"t-{number}", at=START)
    fleet = crew.swept()
    crew.worker.claim("t-3", at=START)
    assert (list(fleet.sweep(crew.keyring, START)), fleet.rereads) == (["tasks/t-3"], 6)


def test_a_sweep_that_fails_half_way_loses_no_news(crew):
    for number in range(300):
        (crew.channel / f"tasks/t-{number}").mkdir(parents=True)
        (crew.channel / f"tasks/t-{number}/order.json").touch()

    def fail(done, total):
        if done:
            raise OSError("The disk went away")

    fleet = Fleet(crew.channel, "demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fleet_module, "_TOO_YOUNG_TO_STAMP", -1)
        with pytest.raises(OSError):
            fleet.sweep(crew.keyring, START, fail)
        assert fleet.refresh(set(), crew.keyring, START) is None
        assert len(fleet.sweep(crew.keyring, START)) == 300
