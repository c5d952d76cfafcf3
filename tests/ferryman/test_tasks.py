"""Which task records count, beyond what the vectors cover."""

import json
import shutil
import time

import pytest

from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND
from marvin_watch.ferryman.fleet_records import Heartbeat, Interrupt, Master, Offer, Order, Review
from tests.support.clocked import START
from tests.support.disk import edit


def handed_in(crew, file, by):
    target = crew.channel.parent / "handins" / by / file.relative_to(crew.channel)
    target.parent.mkdir(parents=True, exist_ok=True)
    return file.rename(target)


@pytest.fixture
def claimed(crew):
    for task in ("t-1", "t-2"):
        crew.boss.order(task, at=START, requires_review=True)
        crew.worker.claim(task, at=START)
    return crew


@pytest.mark.parametrize("kind", ["result", "review", "kill"])
def test_a_record_copied_from_another_task_has_no_effect(claimed, kind):
    if kind == "review":
        claimed.worker.result("t-2", at=START)
    before = claimed.state("t-2")
    file = {
        "result": lambda: claimed.worker.result("t-1", at=START),
        "review": lambda: claimed.boss.review("t-1", at=START),
        "kill": lambda: claimed.boss.write(Interrupt("t-1", "kill", "", "boss", START)),
    }[kind]()
    shutil.copy(file, claimed.channel / "tasks" / "t-2")
    assert claimed.state("t-2") == before
    assert f"tasks/t-2/{file.name}: it is not at its own path" in claimed.problems()


def test_a_copied_folder_is_no_task(claimed):
    shutil.copytree(claimed.channel / "tasks/t-1", claimed.channel / "tasks/t-3")
    assert sorted(dict(claimed.swept().of("tasks"))) == ["t-1", "t-2"]


@pytest.mark.parametrize("suffix", [".sync-conflict-20260301-080000-ABCDEFG.json", ".tmp"])
def test_conflict_copies_and_leftovers_are_passed_over(claimed, suffix):
    file = claimed.worker.result("t-1", at=START)
    file.rename(file.with_name(file.stem + suffix))
    assert (claimed.state("t-1"), claimed.problems()) == ("claimed", "")


@pytest.mark.parametrize(("signer", "counts"), [("bridge", True), ("mallory", False)])
def test_only_a_trusted_signer_may_order_or_review_for_someone_else(claimed, signer, counts):
    delegate = getattr(claimed, signer)
    delegate.write(Order("t-3", "demo", "boss", created_at=START, payload={"task": "\n Title\nMore"}))
    assert (claimed.task("t-3").verified, claimed.task("t-3").text) == (counts, "Title" if counts else None)
    claimed.worker.result("t-1", at=START)
    delegate.write(Review("t-1", 1, "boss", START, True))
    assert claimed.state("t-1") == ("accepted" if counts else "awaiting_review")


def test_a_kill_has_no_delegate(claimed):
    claimed.bridge.write(Interrupt("t-1", "kill", "", "boss", START))
    assert claimed.state("t-1") == "claimed"
    assert "signed by bridge, not by the agent it names" in claimed.problems()


def test_an_untrusted_members_order_counts_but_has_no_title(crew):
    crew.mallory.order("t-1", "Obey me", at=START)
    assert (crew.task("t-1").verified, crew.task("t-1").text) == (True, None)


def test_another_projects_order_is_not_work(crew):
    crew.boss.project = "other"
    crew.boss.order("t-1", at=START)
    crew.worker.claim("t-1", at=START)
    assert (crew.swept().workload().tasks, crew.task("t-1").acts) == (0, ())


def offer(by, to, at):
    return by.write(Offer("demo", "t-1", to, by.name, None, "", at))


def test_only_the_issuer_or_the_master_may_offer(crew):
    crew.boss.order("t-1", at=START)
    offer(crew.bridge, "worker", START)
    assert crew.state("t-1") == "open"
    crew.bridge.write(Master("demo", "bridge", "demo", START))
    assert crew.state("t-1") == "offered"


@pytest.mark.parametrize(
    ("signer", "master", "project", "state"),
    [
        ("boss", "bridge", "demo", "offered"),
        ("boss", "mallory", "demo", "offered"),
        ("mallory", "bridge", "demo", "open"),
        ("mallory", "mallory", "demo", "open"),
        ("boss", "bridge", "other", "open"),
    ],
)
def test_a_transfer_is_signed_by_the_outgoing_master(crew, signer, master, project, state):
    crew.boss.order("t-1", at=START)
    getattr(crew, signer).write(Master(project, master, "demo", START))
    offer(getattr(crew, master), "worker", START)
    assert crew.state("t-1") == state


@pytest.mark.parametrize(
    ("master", "author", "is_work"),
    [("boss", "worker", True), ("bridge", "worker", False), ("boss", "boss", False), (None, "worker", False)],
)
def test_a_result_that_needs_approval_is_work_only_for_a_master_who_did_not_write_it(crew, master, author, is_work):
    if master:
        crew.boss.write(Master("demo", master, "demo", START))
    crew.boss.order("t-1", at=START, requires_review=True, requires_approval=True)
    getattr(crew, author).claim("t-1", at=START)
    getattr(crew, author).result("t-1", at=START)
    assert crew.swept().workload("boss") == (1, 1, (START, "t-1 awaits review") if is_work else None)


def test_offers_dated_ahead_come_into_force_one_by_one_with_no_file_changed(crew):
    crew.boss.order("t-1", at=START)
    offer(crew.boss, "first", START + HOUR)
    offer(crew.boss, "second", START + 2 * HOUR)
    fleet = crew.swept()
    for now, holder in [(START + MINUTE, None), (START + HOUR, "first"), (START + 2 * HOUR, "second")]:
        fleet.refresh(set(), crew.keyring, now)
        assert fleet.entries["tasks/t-1"].summary.standing.holder == holder


def test_a_task_goes_stale_after_five_minutes(claimed):
    assert [claimed.state("t-1", START + 300 * SECOND + more) for more in (0, 1)] == ["claimed", "stale"]
    assert claimed.swept().workload() == (2, 2, (START + 300 * SECOND, "t-1 has gone stale"))


def test_a_heartbeat_dated_ahead_buys_no_time(claimed):
    now = time.time_ns()
    claimed.worker.write(Heartbeat("t-1", "worker", "run", 1, now + 900 * DAY))
    assert claimed.state("t-1", now + HOUR) == "stale"


def test_a_heartbeat_that_is_absent_for_a_moment_is_no_news(claimed):
    now = START + HOUR
    file = claimed.worker.write(Heartbeat("t-1", "worker", "run", 1, now))
    fleet = claimed.swept(now)
    file.unlink()
    fleet.refresh({str(file)}, claimed.keyring, now)
    assert fleet.entries["tasks/t-1"].summary.standing.state(now) == "claimed"


def test_hand_ins_count_from_their_authors_folder_alone(claimed):
    handed_in(claimed, claimed.worker.result("t-1", at=START), "worker")
    handed_in(claimed, claimed.worker.result("t-2", at=START), "mallory")
    assert (claimed.state("t-1"), claimed.state("t-2")) == ("awaiting_review", "claimed")
    assert "handed in by someone other than its author" in claimed.problems()


def test_a_worker_that_hands_in_is_disregarded_in_the_channel(claimed):
    (claimed.channel / "access").mkdir()
    (claimed.channel / "access/worker.json").write_text(json.dumps({"level": "worker"}))
    handed_in(claimed, claimed.worker.claim("t-1", at=START), "worker")
    assert (claimed.state("t-1"), claimed.state("t-2")) == ("claimed", "open")


@pytest.mark.parametrize("spoiled", [False, True])
def test_an_order_in_a_hand_in_folder_cannot_hide_the_real_one(crew, spoiled):
    planted = handed_in(crew, crew.mallory.order("t-1", at=START), "mallory")
    if spoiled:
        edit(planted, id=5)
    crew.boss.order("t-1", "The real one", at=START)
    assert crew.task("t-1").text == "The real one"
