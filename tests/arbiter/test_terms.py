"""Terms, with real commands, hooks, watchers and keepers, and a bare repository as the arbiter."""

import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from marvin_watch import Marvin
from marvin_watch.arbiter.claims import Claim, Known, Plea, Promise, after_restart, load_known, pace_of, update_known
from marvin_watch.arbiter.permit import Permit, load_permit
from marvin_watch.arbiter.store import Exchange, open_store
from marvin_watch.base.errors import Refused
from marvin_watch.base.times import DAY, SECOND
from marvin_watch.ferryman import codec
from marvin_watch.project.config import LeaseRules
from marvin_watch.project.trust import read_signer, trust
from marvin_watch.system import native
from marvin_watch.system.files import locked
from tests.hooks.sessions import Session, context, refusal
from tests.support.ferry import Ferry
from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, is_running, starts, successor


@pytest.fixture
def remote(tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "s3cr3t.git"], check=True)
    return tmp_path / "s3cr3t.git"


@pytest.fixture
def machines(tmp_path, remote):
    """Each has a folder of its own, as in a split, unless they are `synced`."""

    def make(*names, synced=False, successors=()):
        for name in names:
            (tmp_path / ("channel" if synced else f"channel-{name}")).mkdir(exist_ok=True)
        sites = [Site(tmp_path / n, n, tmp_path / ("channel" if synced else f"channel-{n}")) for n in names]
        for site in sites:
            site.configure(successors, watch=AT_ONCE, lease={"arbiter": f"git+{remote}", "name": "shop"})
            for other in sites:
                if other.channel != site.channel:
                    shutil.copy(other.channel / f"agents/{other.agent}.json", site.channel / "agents")
                trust(site.project, other.agent)
        return sites

    return make


def lapse(site, within=0):
    """As after a long sleep."""
    until = native.elapsed() + within
    update_known(site.project.home, lambda known: known._replace(permit=known.permit._replace(until=until)))


def cut(remote):
    return remote.rename(remote.with_name("away"))


def test_racers_that_cannot_see_each_other_have_one_winner(machines):
    def takes(site):
        try:
            return bool(Marvin.open(site.root).take())
        except Refused:
            return False

    sites = machines("a", "b", "c", "d")
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(takes, sites)) == [False, False, False, True]
    assert [Marvin.open(site.root).status().term_number for site in sites] == [1] * 4


def test_only_the_start_of_a_term_needs_the_arbiter_and_no_text_goes_there(machines, remote):
    (site,) = machines("a")
    marvin = Marvin.open(site.root)
    marvin.take("PRIVATE note")
    marvin.brief(objective="PRIVATE plan")
    assert b"PRIVATE" not in open_store(site.project.arbiter, site.project.home).read().content
    away = cut(remote)
    imported = site.run("beat", PYTHONPROFILEIMPORTTIME="1").stderr
    assert re.findall(r"marvin_watch\.arbiter\.(\w+)", imported) == ["permit"]
    marvin.release()
    refused = site.run("brief", "--next", "Kept for later.", code=3)
    assert "s3cr3t" not in refused.stdout + refused.stderr
    assert "Kept for later." in next((site.home / "unsaved").iterdir()).read_text()
    away.rename(remote)
    marvin.beat()
    assert site.json("status")["term_number"] == 2


def test_a_holder_that_slept_carries_on_unless_it_was_replaced(machines):
    laptop, server = machines("laptop", "server")
    session = Session(laptop, "claude", {})
    try:
        session.run("marvin-watch brief --objective Ship")
        lapse(laptop)
        assert session.before("ferry order") == {}
        assert load_known(laptop.project.home).claim.order == (1, 2)

        Marvin.open(server.root).take(force=True)
        lapse(laptop)
        assert "replaced" in refusal(session.before("ls"))
        assert refusal(session.before("ferry order"))
    finally:
        session.kill()
    marvin = Marvin.open(laptop.root)
    for write in (marvin.beat, lambda: marvin.brief(next="More"), marvin.take):
        with pytest.raises(Refused):
            write()
    marvin.take(force=True)
    assert marvin.status().term_number == 3
    marvin.beat()


def test_a_hook_that_found_nothing_to_do_does_not_outlast_the_permit(machines, remote):
    (site,) = machines("a")
    session = Session(site, "claude", {})
    try:
        session.run("marvin-watch brief --objective Ship")
        wait_for(lambda: session.before("ls") == {} and list(site.project.home.passes.glob("*")), "a pass")
        cut(remote)
        lapse(site, within=4 * SECOND)
        session.before("ls")
        wait_for(lambda: not load_permit(site.project.home).stands(native.elapsed()))
        assert refusal(session.before("ls"))
    finally:
        session.kill()


@pytest.mark.parametrize("fault", ["untrusted", "altered", "another lease", "newer", "junk"])
def test_only_a_trusted_claim_for_this_lease_counts(machines, tmp_path, fault):
    (site,) = machines("a")
    Marvin.open(site.root).take()
    store, signer = open_store(site.project.arbiter, site.project.home), read_signer(site.project, "a")
    stored = store.read()
    claim = codec.decode(Claim, stored.content)._replace(number=7)
    content = {
        "untrusted": lambda: read_signer(Site(tmp_path / "m", "mallory", site.channel).project, "mallory").sign(claim),
        "altered": lambda: claim,
        "another lease": lambda: signer.sign(claim._replace(name="marvin-watch/other")),
        "newer": lambda: signer.sign(claim._replace(version=2)),
        "junk": lambda: None,
    }[fault]()
    exchange = Exchange(site.project, 60)
    assert exchange.read().claim.number == 1
    store.swap(stored.version, codec.encode(content) if content else b"\xff{")
    assert exchange.read().claim is None


def test_a_known_death_is_followed_on_another_machine_and_the_keeper_needs_no_watcher(machines, watch, remote):
    laptop, server = machines("laptop", "server", synced=True, successors=[successor("works")])
    marvin = Marvin.open(laptop.root)
    marvin.brief(objective="Ship", next="Review")
    watcher = watch(server)
    marvin.release("crashed")
    watcher.wait("confirmed")
    (start,) = starts(server)
    home = server.project.home
    assert wait_for(lambda: load_known(home).claim.term and load_known(home).claim).number == 2

    watcher.kill()
    cut(remote)
    server.run("beat", **{name: value for name, value in start["env"].items() if name.startswith("MARVIN_WATCH")})
    assert is_running(start["pid"])
    lapse(server)
    wait_for(lambda: not is_running(start["pid"]), "the keeper to end its run")
    again = watch(server)
    again.wait("alert", kind="stopped")
    assert len(starts(server)) == 1
    assert "s3cr3t" not in watcher.log + again.log


def test_a_session_that_cannot_take_the_lease_again_still_hears_the_human(machines, remote):
    (site,) = machines("a")
    session = Session(site, "claude", {})
    try:
        session.run("marvin-watch brief --objective Ship")
        session.hook("SessionEnd")
        cut(remote)
        answer = session.hook("UserPromptSubmit")
        assert "arbiter" in context(answer)
        assert not refusal(answer)
        assert refusal(session.before("ferry order"))
        assert session.before("ls") == {}
    finally:
        session.kill()


def test_a_command_that_waits_for_the_arbiter_holds_up_no_tick(machines, watch):
    (site,) = machines("a", successors=[successor("works")])
    home = site.project.home
    died_long_ago(site)
    with home.lock(), locked(home.asking_lock):
        watcher = watch(site)
        wait_for(lambda: load_known(home).claim.number, "the watcher's bid")
        Ferry.of(site).take()
        watcher.wait("state", state="alive")
    assert not watcher.events("alert", kind="fault")
    assert not starts(site)


def test_what_is_known_survives_the_disk_and_damage_makes_a_new_machine(site):
    home, plea = site.project.home, Plea("m", 1, 2, 3)
    known = update_known(home, lambda known: known._replace(plea=plea, promises=(Promise(plea, 4),)))
    assert load_known(home) == known
    home.arbiter.write_text(home.arbiter.read_text().replace('["", "", 0', '["", "", "soon"'))
    assert (load_known(home), load_permit(home)) == (Known(), Permit())
    assert load_permit(home, last_read=Permit("term")).term == "term"
    assert update_known(home, lambda known: known).machine != known.machine


def test_a_permit_does_not_outlive_a_restart_of_the_machine():
    now, permit = time.time_ns(), Permit("term", since=100, until=900)
    permit = permit._replace(ends=now + 400)
    assert permit.ends_as_of("term", 500, now) > now
    assert permit.ends_as_of("term", 50, now) == 0
    assert permit.ends_as_of("term", 500, now + DAY) < now + DAY
    known = after_restart(Known("m", seen=100, permit=permit, learned=100), 50, pace_of(LeaseRules()))
    assert (known.seen, known.permit) == (50, Permit())
