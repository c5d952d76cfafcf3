"""Three watchers on three folders that real Syncthing keeps alike."""

import pytest

from tests.real.fleet import OBJECTIVE, SYNC_DELAY, WORKS, Fleet, crash, seconds
from tests.support.ferry import Ferry
from tests.support.site import PATIENCE, wait_for
from tests.support.watcher import repeating, successor

pytestmark = pytest.mark.timeout(240)
TO_THE_LOG = {"urls": []}


@pytest.fixture
def linked(tmp_path, watch, phone):
    with Fleet(tmp_path, watch, phone) as fleet:
        fleet.connect()
        yield fleet
        print(fleet.story())


@pytest.fixture
def fleet(linked):
    """Whatever the scenario, it must leave no conflict copy and sync no temporary file."""
    yield linked
    for machine in linked.machines:
        assert "marvin/watch/watcher.bravo.json" in machine.syncthing.names_ever_synced()
        assert not machine.syncthing.litter()


def test_one_death_gives_one_successor_one_alert_and_one_all_clear(fleet):
    fleet.join()
    holder = fleet.hold(fleet.alpha)
    fleet.watch(bravo=[WORKS], charlie=[WORKS])
    fleet.agree(fleet.alpha)

    fleet.alpha.run("brief", "--decided", "Dates are UTC, decided at the last moment")
    holder.kill()

    fleet.dealt_with("all-clear")
    fleet.agree(fleet.bravo)
    assert fleet.started_on() == ["bravo"]
    [handoff] = fleet.bravo.handoffs()
    assert OBJECTIVE in handoff and "Dates are UTC, decided at the last moment" in handoff
    assert fleet.titles() == ["alpha is gone", "all clear, bravo is at work"]


def test_the_holders_whole_side_goes_away_and_comes_back(fleet):
    alpha, bravo, charlie = fleet.machines
    fleet.join()
    holder = fleet.hold(alpha)
    fleet.watch(alpha=[WORKS], bravo=[WORKS], charlie=[WORKS])
    fleet.agree(alpha)

    for part in (holder, alpha.watcher, alpha.syncthing):
        part.kill()

    fleet.dealt_with("all-clear", among=[bravo, charlie])
    assert fleet.started_on() == ["bravo"]
    assert fleet.titles() == ["alpha is gone", "all clear, bravo is at work"]

    alpha.run("brief", "--decided", "Written before the folder caught up")
    fleet.start_watcher(alpha)
    alpha.syncthing.start()
    alpha.watcher.wait("state", holder="bravo")

    refusal = alpha.run("brief", "--next", "Carry on as before", code=3).stderr
    assert "bravo is in charge" in refusal and "Stop issuing orders" in refusal
    assert "alpha" in fleet.phone.wait("two agents")["message"]
    fleet.agree(bravo)
    assert fleet.started_on() == ["bravo"]
    assert not bravo.watcher.events("ended")


def test_the_old_holder_returns_as_plain_ferry_and_the_successor_yields(fleet):
    alpha, bravo, _ = fleet.machines
    fleet.join()
    ferry = Ferry.of(alpha)
    ferry.brief(objective=OBJECTIVE, next="Carry on")
    fleet.watch(bravo=[WORKS], charlie=[WORKS])
    fleet.dealt_with("all-clear")

    with repeating(ferry.brief, every=1):
        fleet.phone.wait("successor works was stopped")
        fleet.agree(alpha)
        fleet.dealt_with("contested")

    assert "the agent that it replaced is still at work" in bravo.watcher.wait("ended")["text"]
    assert len(fleet.phone.titled("two agents")) == 1
    assert fleet.started_on() == ["bravo"]


def test_a_standby_that_is_cut_off_alerts_and_does_not_launch(fleet):
    alpha, _, charlie = fleet.machines
    fleet.join()
    holder = fleet.hold(alpha)
    fleet.watch(alpha=[WORKS], bravo=[WORKS], charlie=[WORKS])
    fleet.agree(alpha)

    charlie.syncthing.cut_off()

    assert "charlie hears no other watcher (alpha, bravo)" in fleet.phone.wait("alpha is gone")["message"]
    charlie.syncthing.reconnect()
    fleet.phone.wait("all clear")
    fleet.agree(alpha)
    assert fleet.titles() == ["alpha is gone", "all clear, alpha is at work"]
    assert fleet.started_on() == []
    assert not (charlie.channel / "marvin/holding.charlie.json").exists()
    assert holder.process.poll() is None


def test_with_when_alone_a_split_leaves_two_orchestrators_until_it_heals(fleet):
    alpha, bravo, charlie = fleet.machines
    fleet.join()
    holder = fleet.hold(alpha)
    fleet.watch(launch={"when_alone": True}, bravo=[WORKS], charlie=[WORKS])
    fleet.agree(alpha)

    charlie.syncthing.cut_off()

    fleet.agree(charlie, among=[charlie])
    fleet.agree(alpha, among=[alpha, bravo])
    assert holder.process.poll() is None

    charlie.syncthing.reconnect()

    holder.process.wait(PATIENCE)
    assert "charlie is in charge" in alpha.told() and "Stop issuing orders" in alpha.told()
    assert [machine.json("status")["holder"] for machine in fleet.machines] == ["charlie"] * 3
    fleet.agree(charlie)
    fleet.dealt_with("contested")
    [alert] = fleet.phone.titled("two agents")
    assert "alpha was replaced by charlie" in alert["message"]
    assert fleet.started_on() == ["charlie"]
    assert not charlie.watcher.events("ended")


def test_the_next_in_turn_acts_when_the_first_has_no_successor_left(fleet):
    alpha, bravo, charlie = fleet.machines
    fleet.join()
    holder = fleet.hold(charlie, under_run=True)
    fleet.watch(alpha=[successor("limit")], bravo=[WORKS], charlie=[WORKS])
    fleet.agree(charlie)

    crash(holder)

    fleet.dealt_with("all-clear")
    fleet.agree(bravo)
    assert alpha.watcher.wait("ended")["cause"] == "usage-limit"
    assert fleet.started_on() == ["bravo"]
    assert OBJECTIVE in bravo.handoffs()[0]
    assert fleet.titles() == ["charlie is gone", "no successor can be launched", "all clear, bravo is at work"]


def test_pause_reaches_the_others_from_a_trusted_name_only(fleet):
    alpha, bravo, charlie = fleet.machines
    fleet.join(trusted=["bravo"])
    holder = fleet.hold(alpha, under_run=True)
    fleet.watch(alerts=TO_THE_LOG, alpha=[WORKS])

    fleet.steer(charlie, "pause")
    assert [bool(machine.watcher.events("paused")) for machine in fleet.machines] == [False, False, True]

    fleet.steer(bravo, "pause")
    assert all(machine.watcher.events("paused") for machine in fleet.machines)
    crash(holder)
    fleet.agree(alpha, "gone")

    fleet.steer(charlie, "unpause")
    assert [bool(machine.watcher.events("unpaused")) for machine in fleet.machines] == [False, False, True]
    assert not alpha.watcher.events("alert") and not bravo.watcher.events("alert")
    assert not alpha.watcher.events("state", state="starting")

    alpha.run("trust", "charlie")
    alpha.watcher.wait("unpaused")
    alpha.watcher.wait("confirmed")


def test_ack_reaches_the_others_from_a_trusted_name_only(fleet):
    alpha, bravo, charlie = fleet.machines
    fleet.join(trusted=["bravo"])
    holder = fleet.hold(alpha, under_run=True)
    fleet.watch(alerts=TO_THE_LOG | {"remind_every": 1})
    crash(holder)
    charlie.watcher.wait("alert", kind="gone")

    def reminders():
        return len(alpha.watcher.events("alert", kind="reminder"))

    untrusted_ack = fleet.steer(charlie, "ack")
    alpha.watcher.wait("alert", times=reminders() + 2, kind="reminder")

    assert fleet.steer(bravo, "ack")["acked"] == untrusted_ack["acked"]
    before = reminders()
    # Syncthing takes a file away before it puts the new one there. Make that moment last.
    (bravo.channel / "marvin/watch/control.bravo.json").unlink()
    wait_for(lambda: not (alpha.channel / "marvin/watch/control.bravo.json").exists(), "the record to go")
    alpha.let_watch_for(3)
    assert reminders() == before


def test_status_lists_the_watchers_and_when_each_was_heard(fleet):
    alpha, bravo, charlie = fleet.machines
    fleet.join(trusted=["bravo"])
    fleet.watch(alerts=TO_THE_LOG)

    wait_for(lambda: alpha.watchers() == {"alpha": "this machine", "bravo": "heard", "charlie": "heard"}, "all three")
    bravo.watcher.stop()
    charlie.watcher.kill()
    last_beacon = charlie.record("marvin/watch/watcher.charlie.json")["at"]
    alpha.let_watch_for(2 * SYNC_DELAY + 2)

    rows = alpha.json("status")["watchers"]
    assert [(row["name"], row["state"], row["trusted"]) for row in rows] == [
        ("alpha", "this machine", True),
        ("bravo", "signed off", True),
        ("charlie", "silent", False),
    ]
    assert seconds(rows[2]["heard"]) == pytest.approx(seconds(last_beacon), abs=SYNC_DELAY)


def test_the_check_for_litter_finds_a_conflict_copy_and_a_temporary_file(linked):
    alpha, bravo, _ = linked.machines
    bravo.syncthing.cut_off()
    for machine in (alpha, bravo):
        (machine.channel / "shared.json").write_text(machine.agent)
    (alpha.channel / "draft.tmp").touch()
    (alpha.channel / ".syncthing.unfinished.sync-conflict-20260301-080000-ABCDEFG.json.tmp").touch()
    bravo.syncthing.reconnect()

    def litter():
        return {name.partition("-conflict-")[0] for name in alpha.syncthing.litter()}

    wait_for(lambda: litter() == {"draft.tmp", "shared.sync"}, litter)
