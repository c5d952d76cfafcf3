"""One holder in every split: real Syncthing, a git server or three etcd members, and links that are really cut.

Each scenario meets one store, or both where they differ. With EVERY_STORE=1 all meet both.
"""

import os
import shlex
import shutil
import subprocess

import pytest

from marvin_watch.project.trust import pin_new_names, trust
from tests.hooks.sessions import Session, refusal
from tests.real.arbiters import KINDS
from tests.real.fleet import OBJECTIVE, SYNC_DELAY, WATCH, crash, seconds
from tests.real.network import WIRES, Network
from tests.real.split import Split, term_number
from tests.support.repository import Repository
from tests.support.site import MARVIN_WATCH, Site, wait_for
from tests.support.watcher import repeating

pytestmark = pytest.mark.timeout(400)
# A machine that heard nothing would have launched: after a permit of 15 s, 8 s for its successor to end, and a reading.
PAST_ANY_TAKEOVER = 26


def against(*kinds):
    return pytest.mark.parametrize("kind", KINDS if os.environ.get("EVERY_STORE") else kinds)


@pytest.fixture
def network(watch):
    """It ends all that runs on it before `watch` looks for what is left."""
    with Network() as network:
        yield network


@pytest.fixture
def arbiter(kind, network, tmp_path):
    return KINDS[kind](network, tmp_path / kind)


@pytest.fixture
def split(tmp_path, watch, network, arbiter):
    with Split(tmp_path, watch, network, arbiter) as split:
        yield split
        print(split.story(), split.turns(), split.titles(), sep="\n")
    assert arbiter.address.partition("//")[2][:8] not in split.story() + str(split.phone.alerts)


@against("etcd")
def test_when_the_holders_machine_is_lost_the_other_takes_over(split):
    split.set_up(bravo=True)
    split.start_holder()

    split.alpha.host.cut(*WIRES)
    split.alpha.host.kill()

    split.bravo.watcher.wait("confirmed")
    assert split.let_work() == ["holder on alpha", "successor on bravo"]
    assert term_number(split.bravo) > 1
    split.phone.wait("alpha is gone")


@against("git")
def test_when_only_the_folder_is_cut_the_human_is_told_and_nothing_is_launched(split):
    split.set_up(bravo=True)
    split.start_holder()

    split.alpha.host.cut("folder")

    wait_for(lambda: any("not syncing" in alert["message"] for alert in split.phone.alerts), "word of the folder")
    split.bravo.let_watch_for(5)
    assert split.let_work() == ["holder on alpha"]
    assert not split.refusals(split.alpha) and term_number(split.bravo) == 1


@against("etcd")
def test_a_successor_that_is_cut_off_from_everything_has_stopped_before_the_next_starts(split):
    split.set_up(alpha=True, bravo=True)
    split.start_successor()

    split.alpha.host.cut(*WIRES)

    split.bravo.watcher.wait("confirmed")
    assert split.let_work() == ["successor on alpha", "successor on bravo"]
    split.alpha.watcher.wait("ended")
    split.alpha.host.mend("arbiter", "phone")
    wait_for(lambda: term_number(split.alpha) == term_number(split.bravo), "alpha to learn of bravo's term")
    assert split.let_work() == ["successor on alpha", "successor on bravo"]


@against("git")
def test_a_holder_that_sleeps_is_replaced_and_wakes_is_refused_at_its_first_word(split):
    alpha, bravo = split.machines
    split.set_up(bravo=True)
    split.start_watchers()
    session, program = Session(alpha, "claude", {}), shlex.join(alpha.program)
    split.callback(session.kill)
    session.after("marvin-watch take", alpha.run("take").stdout, through=f"{program} hook")
    with repeating(lambda: alpha.run("brief", "--objective", OBJECTIVE, "--next", "Go on"), every=1):
        wait_for((bravo.channel / "marvin/brief.alpha.json").exists)
        split.agree(alpha)

    def order():
        return refusal(session.before("ferry order worker 'Add a column'", through=f"{program} hook"))

    assert not order()
    alpha.host.freeze()
    alpha.host.cut(*WIRES)
    bravo.watcher.wait("confirmed")

    # Its watcher and its folder are slower to wake. Each call finds the files as the sleep left them.
    home = alpha.project.home
    inboxes = (home.inbox, home.project_inbox, home.term_inbox)
    asleep = {file: file.read_bytes() for inbox in inboxes for file in inbox.glob("*.json")}
    first_words = (order, lambda: alpha.run("beat", code=3), lambda: alpha.run("brief", "--next", "More", code=3))
    alpha.host.mend("arbiter")
    for first_word in first_words:
        for file, content in asleep.items():
            file.write_bytes(content)
        assert first_word()
    assert not (alpha.channel / "marvin/holding.bravo.json").exists()

    alpha.host.mend("phone")
    alpha.host.thaw()
    alpha.let_watch_for(2)
    assert order() and term_number(alpha) > 1
    assert split.let_work() == ["successor on bravo"]


@against("git", "etcd")
def test_without_the_arbiter_the_folder_keeps_the_holder_at_work(split, arbiter):
    split.set_up(alpha=True, bravo=True)
    split.start_successor()

    arbiter.fail()

    split.bravo.let_watch_for(PAST_ANY_TAKEOVER)
    split.dealt_with("arbiter")
    assert split.let_work() == ["successor on alpha"] and not split.refusals(split.alpha)
    # One alert. Without the arbiter, nothing can stop a second that is raised before word of the first has synced.
    raised = [[seconds(each["at"]) for each in m.watcher.events("alert", kind="arbiter")] for m in split.machines]
    first, *crossed = sorted(raised[0] + raised[1])
    assert max(map(len, raised)) == 1 and all(at < first + SYNC_DELAY for at in crossed)

    arbiter.recover()
    split.phone.wait("the arbiter answers again")
    assert split.let_work() == ["successor on alpha"] and not split.refusals(split.alpha)


@against("git", "etcd")
def test_of_twenty_racers_for_one_term_one_wins(network, arbiter, tmp_path):
    """They know each other's keys, and then each has a folder that does not sync."""
    host, roster = network.host("arbiter"), tmp_path / "roster"
    racers = [Site(tmp_path / f"racer-{number}/shop", f"racer-{number}", roster) for number in range(20)]
    for racer in racers:
        pin_new_names(project := racer.project)
        for other in racers:
            trust(project, other.agent)
        racer.channel = shutil.copytree(roster, racer.root.with_name("Sync"))
        racer.configure(lease={"arbiter": arbiter.address})

    # Each has loaded its code, and waits for the gun.
    ready = "import sys, marvin_watch.cli.program, marvin_watch.arbiter.{0}; print(flush=True); input(); "
    script = ready.format(arbiter.address[:4].strip("+")) + "sys.exit(marvin_watch.cli.main.main(['take']))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    command = [*host.inside, MARVIN_WATCH[0], "-c", f"import marvin_watch.cli.main; {script}"]
    takes = [network.enter_context(subprocess.Popen(command, cwd=each.root, env=each.env, **pipes)) for each in racers]
    for take in takes:
        take.stdout.readline()
    for take in takes:
        print(file=take.stdin, flush=True)

    said = [take.communicate()[0] for take in takes]
    assert sorted(take.returncode for take in takes) == [0] + [3] * 19, said
    assert sum(len(list(racer.channel.glob("marvin/holding.*"))) for racer in racers) == 1


@pytest.mark.parametrize("kind", ["git"])
@pytest.mark.parametrize("mishap", ["times out", "is killed"])
def test_a_watcher_that_never_hears_that_its_swap_landed_launches_once(split, arbiter, mishap):
    split.set_up(bravo=True)
    holder = split.start_holder()
    landed = arbiter.hold_back_an_answer(to='"number": 2,')

    crash(holder)
    wait_for(landed.exists, "bravo's swap")
    if mishap == "is killed":
        split.bravo.watcher.kill()
        assert split.turns() == ["holder on alpha"]
        split.start_watcher(split.bravo)

    split.bravo.watcher.wait("confirmed")
    assert split.let_work() == ["holder on alpha", "successor on bravo"]
    split.agree(split.bravo)


@pytest.mark.parametrize(
    ("kind", "mishap"),
    [("git", "empty"), ("etcd", "restore"), *[("git", "restore"), ("etcd", "empty")] * ("EVERY_STORE" in os.environ)],
)
def test_an_arbiter_that_forgets_gives_an_alert_and_no_twin(split, arbiter, mishap):
    """With the folder cut, so that the arbiter's memory was all that held bravo back."""
    split.set_up(alpha=True, bravo=True)
    split.start_successor(after_first_term=arbiter.back_up)
    split.alpha.host.cut("folder")
    split.agree(split.alpha, "gone", among=[split.bravo])

    getattr(arbiter, mishap)()

    split.phone.wait("the arbiter was emptied")
    split.bravo.let_watch_for(PAST_ANY_TAKEOVER)
    # A slow restore can outlast the permit. Then the successor is rightly stopped, and one other follows it.
    assert len(split.let_work()) == 1 + len(split.alpha.watcher.events("ended"))


SUCCESSOR = """cat > ~/handoff; { git log -1 --format=%s; git status --short --branch; cat app.py; } > ~/draft
mv ~/draft ~/seen; marvin-watch done"""
HOLDER = 'while :; do marvin-watch brief --objective "Ship the importer" --next "Finish app.py"; sleep 2; done'


@against("etcd")
def test_an_unpushed_commit_and_a_half_written_file_reach_the_standbys_successor(split, tmp_path):
    alpha, bravo = split.alpha, split.bravo
    origin = Repository(tmp_path / "origin")
    origin.commit("Begin")
    for machine in split.machines:
        origin.git("clone", "-q", ".", str(machine.root))
    split.set_up()
    tables = {"watch": WATCH, "lease": {"arbiter": split.arbiter.address}, "handoff": {"share": True}}
    alpha.configure(**tables)
    bravo.configure([{"command": ["sh", "-c", SUCCESSOR]}], **tables)
    split.start_watchers()
    alpha.host.start(["sh", "-c", HOLDER], alpha.root, alpha.env, tmp_path / "holder.log")
    split.agree(alpha)

    tree = Repository(alpha.root)
    tree.git("switch", "-q", "-c", "importer")
    tree.commit("Add the parser", "parser.py")
    tree.write(".env", "PASSWORD=hunter2")
    tree.write("app.py", "def half(")
    record = bravo.channel / "marvin/watch/work.alpha.json"
    wait_for(lambda: record.exists() and '\\"changes\\": 1' in record.read_text(), "the half-done edit to be sent")
    wait_for(lambda: all(bravo.has(alpha, file.relative_to(alpha.channel)) for file in alpha.channel.rglob("*.bundle")))
    alpha.host.cut(*WIRES)  # The whole machine is lost, so nothing is sent at the term's end.
    alpha.host.kill()

    bravo.watcher.wait("launch", patience=120)
    wait_for((seen := bravo.root.parent / "seen").exists)
    assert seen.read_text() == "Add the parser\n## importer\n M app.py\ndef half("
    assert not (bravo.root.with_name("shop-from-alpha") / ".env").exists()
    assert 'a new worktree on the branch "importer"' in (bravo.root.parent / "handoff").read_text()
