"""The real engine on a supplied clock, where a timeline has no words for what is done to the files."""

import json
import os
import shutil

import pytest

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.errors import Refused
from marvin_watch.base.times import DAY, HOUR, parse_duration
from marvin_watch.memory.ending import died
from tests.simulation.watcher import PHONE, Watcher
from tests.simulation.witness import Witness
from tests.simulation.world import World
from tests.simulation.writers import Cli, Ferry
from tests.support import ferry


@pytest.fixture
def home():
    """A machine whose watcher has settled."""
    with World(Witness()) as world:
        world.add_machines(["home", "desk"])
        home = world.machines["home"]
        home.configure([{"command": ["agent"]}], alerts={"urls": [PHONE]}, watch={"poll_every": "1d"})
        Watcher(home).start()
        wait(home, "5m")
        yield home


@pytest.fixture
def alpha(home):
    """The holder. The watcher has seen its brief."""
    alpha = Cli(home, "alpha")
    alpha.brief(constraints="Spend little.\nNever deploy.", in_flight="t-1", next="Go on.")
    wait(home, "1s")
    return alpha


def wait(machine, duration):
    machine.world.run_until(machine.world.now + parse_duration(duration))


def look(machine, then_wait="5m"):
    """For a change that was made behind the world's back."""
    machine.poke()
    wait(machine, then_wait)


def states(machine):
    return [event["state"] for event in machine.watcher.events("state")[1:]]


def alert(machine, kind):
    (event,) = machine.watcher.events("alert", kind=kind)
    return event["body"]


def test_it_looks_at_the_disk_again_before_it_calls_a_death(home, alpha):
    wait(home, "25m")
    with home.acting():
        ferry.Ferry(home.project.channel, "alpha", home.world.seed_of("alpha")).order("t-1")
        home.written.clear()  # Its file event is lost.
    wait(home, "10m")
    assert states(home) == ["alive", "late", "alive"]


def test_vanished_records_blind_it_and_nothing_is_launched(home, alpha):
    shutil.rmtree(home.project.channel / "marvin")
    look(home, "1h")
    assert "vanished" in alert(home, "blind")
    assert not home.watcher.events("launch")


def test_a_file_that_is_absent_for_a_moment_is_no_news(home, alpha):
    for name in ("holding.alpha.json", "brief.alpha.json"):
        file = home.project.channel / "marvin" / name
        away = file.rename(home.world.folder / name)
        look(home, "1s")
        away.rename(file)
        look(home)
    assert (states(home), home.watcher.events("alert")) == (["alive"], [])


def move_a_line(page):
    record = json.loads(page.read_bytes())
    page.write_text(json.dumps(record | {"constraints": "Spend little.", "in_flight": "Never deploy.\nt-1"}))


@pytest.mark.parametrize(
    "spoil",
    [
        move_a_line,
        lambda page: page.unlink(),
        lambda page: page.write_text(page.read_text().replace("Never", "Always")),
        lambda page: (page.unlink(), os.mkfifo(page)),
    ],
    ids=["moved line", "deleted", "tampered", "fifo"],
)
def test_a_spoiled_page_alerts_and_the_successor_gets_the_last_good_one(home, alpha, spoil):
    spoil(home.project.channel / "marvin/brief.alpha.json")
    look(home)
    assert "brief.alpha.json" in alert(home, "tampered")
    alpha.release(died(Death(Cause.CRASHED)))
    wait(home, "1m")
    assert "> Spend little.\n> Never deploy.\n" in home.watcher.keepers.latest.handoff


def test_a_swapped_key_alerts_and_does_not_take_the_lease(home, alpha):
    home.world.seed_of("bravo")
    with home.acting():
        ferry.Ferry(home.project.channel, "bravo").brief(objective="Mine now")
    wait(home, "5m")
    assert any("agents/bravo.json" in each["body"] for each in home.watcher.events("alert", kind="tampered"))
    assert home.watcher.plan.evidence.situation.holder.lease.agent == "alpha"


@pytest.mark.parametrize("skew", [-HOUR, DAY])
def test_a_skewed_holder_is_timed_by_arrival_across_a_restart(home, skew):
    desk = home.world.machines["desk"]
    desk.step_clock(skew)
    Ferry(desk, "alpha").brief(next="Go on.")
    wait(home, "10m")
    home.watcher.stop(sign_off=True)
    with pytest.raises(Refused):
        Cli(home, "bravo").take()
    home.watcher.start()
    wait(home, "19m")
    assert "gone" not in states(home)
    wait(home, "2m")
    assert "gone" in states(home)


def test_an_old_record_put_back_over_and_over_keeps_nobody_alive(home, alpha):
    old = home.files["holding", "alpha"].record
    alpha.beat()
    for record in [home.files["holding", "alpha"].record, old] * 8:
        home.plant(("holding", "alpha"), record)
        wait(home, "2m")
    assert "gone" in states(home)
