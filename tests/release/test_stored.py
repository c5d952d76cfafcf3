"""A project that release 0.1.0 left in mid-incident opens whole. `incident.py` tells its story."""

import json
import shlex
import subprocess
import sys
import time

import pytest

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import HOUR, SECOND
from marvin_watch.hooks.lease_view import load_activity
from marvin_watch.memory.terms import load_local_term, load_terms
from marvin_watch.project.in_force import config_in_force
from marvin_watch.project.trust import read_membership
from marvin_watch.state import controls, database, records
from marvin_watch.state.budget_store import BudgetStore
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.successors.runs import Runs
from tests.endings.samples import sample
from tests.support.release import stored_project
from tests.support.watcher import RIGGED, launches

SAVED_AT = 1798273382205340215
FIRST_TERM, LAST_TERM = "laptop@2026-12-26T08:22:51.878592600Z", "laptop@2026-12-26T08:22:52.668967177Z"
INCIDENT = f"gone:{FIRST_TERM}:1798271572138441722"
LAUNCHES = (1798273372270572337, 1798273372473644612, 1798273372696867578)
RUNS = ["1798273372230424831-spent", "1798273372437015727-broken", "1798273372658107926-mute"]
TOKEN = "8203a80c0d5f047d085a63ce"
PAUSED_AT = 1798273382104222127


@pytest.fixture
def shop(tmp_path):
    return stored_project(tmp_path / "shop")


def clock(site, since_saved):
    """The variables under which `RIGGED` runs this long after the power was cut."""
    file = site.root.parent / "clock"
    file.write_text(str((SAVED_AT + since_saved - time.time_ns()) // SECOND))
    return {"CLOCK_FILE": str(file)}


def fields(thing, names):
    return tuple(getattr(thing, name) for name in names.split())


def test_the_database(shop):
    at, policy_state, outbox = database.load(shop.project.home.database)
    assert at == SAVED_AT
    assert launches(shop) == LAUNCHES
    rests = BudgetStore(shop.project.home, config_in_force(shop.root)[1]).read().rests
    assert fields(policy_state, "state holder since paused") == ("starting", "laptop", LAUNCHES[2], True)
    assert fields(policy_state.pause, "set_at until") == (PAUSED_AT, PAUSED_AT + HOUR)
    assert {rest.successor: fields(rest, "until cause strikes") for rest in rests if rest.successor} == {
        "spent": (1798284352396825608, "usage-limit", 1),
        "broken": (1798274572645331701, "launch-failed", 1),
    }
    assert [rest.until for rest in rests if not rest.successor] == [1798280752 * SECOND]
    assert [failure.successor for failure in policy_state.failures] == ["spent", "broken"]
    assert policy_state.failures[1].why == "it never took over (launch-failed). It exited with code 7 (it ran for 0.2s)"

    run = policy_state.run
    assert fields(run, "successor agent id token term") == ("mute", "laptop", RUNS[2], TOKEN, LAST_TERM)
    assert fields(run, "intended start_at spawned") == (1798273372658107926, LAUNCHES[2], LAUNCHES[2])
    assert (run.confirmed, run.stopping.name, run.last_note) == (False, "UNCONFIRMED", None)
    assert policy_state.last_run == (LAST_TERM, LAUNCHES[2])

    silence = "laptop@2026-12-26T08:22:52.449209788Z:1798271572653960221"
    assert policy_state.wanted == (silence, 1798273372658107926)
    assert list(policy_state.incidents) == ["gone"]
    opened = 1798273372230424831
    assert fields(policy_state.incidents["gone"], "key opened raised tried_after_ack") == (
        INCIDENT,
        opened,
        opened,
        True,
    )
    assert (policy_state.told, policy_state.recent) == ((INCIDENT,), {"gone": (opened,)})

    (item,) = outbox.items
    assert fields(item.notification, "kind key at title") == ("gone", INCIDENT, opened, "shop: laptop is gone")
    assert item.notification.body.endswith("Objective: Ship the export\nWhat happens next: Launching spent.")
    assert (item.sent_to, outbox.delivered) == ((), ())


def test_saving_the_database_again_loses_nothing(shop):
    file = shop.project.home.database
    saved, history = database.load(file), database.history(file)
    database.save(file, saved, [])
    assert (database.load(file), database.history(file)) == (saved, history)
    assert len(history) == 17


def test_the_run_folders(shop):
    home = shop.project.home
    assert Runs(home).names() == RUNS
    spent, broken, mute = (RunFolder(home, run) for run in RUNS)
    assert fields(spent.exit(), "code error overran") == (1, None, False)
    assert fields(broken.exit(), "code error overran") == (7, None, False)
    assert (mute.exit(), mute.started.exists(), mute.stop.exists()) == (None, True, True)
    assert mute.log.read_text() == "thinking\n"
    assert "Never touch the public CSV header" in mute.handoff.read_text()


def test_the_hooks_state_and_the_term(shop):
    home = shop.project.home
    (term,) = load_terms(home)
    assert fields(term, "id signer hooked") == (FIRST_TERM, "laptop", True)
    assert (term.agent.cli, term.agent.session, term.agent.process.pid) == ("claude", "session-1", 10567)
    assert term.agent.transcript == "/srv/home/.claude/projects/-srv-shop/session.jsonl"
    assert term.ending.death == Death(Cause.USAGE_LIMIT, 1798280572 * SECOND, "claude")
    assert fields(load_activity(home), "live_until briefed work") == (1798275172023512702, 1798273371878592600, 1)
    assert fields(load_local_term(home), "term began_from token confirmed") == (LAST_TERM, "laptop", TOKEN, False)


def test_the_pins_and_the_shared_records(shop):
    membership = read_membership(shop.project)
    assert {name: (pin.key[:8], pin.trusted) for name, pin in membership.pins.items()} == {
        "laptop": ("2eb5f617", True),
        "server": ("868051a5", True),
        "guest": ("eb569e11", False),
    }
    beacons = records.read_all(records.Beacon, shop.project, membership.keyring)
    assert {name: fields(beacon, "every_ns incidents launched") for name, (beacon, _) in beacons.items()} == {
        "laptop": (180 * SECOND, (f"{INCIDENT}#0",), LAST_TERM),
        "server": (180 * SECOND, (), ""),
    }
    ((control, _),) = records.read_all(records.Control, shop.project, membership.keyring).values()
    assert fields(control, "pause_order pause_for_ns acked") == (PAUSED_AT, HOUR, (f"{INCIDENT}#0",))
    pause, acked = controls.in_force(shop.project, keyring=None)  # This machine's own copy.
    assert (pause.set_at, pause.until, acked) == (PAUSED_AT, PAUSED_AT + HOUR, {f"{INCIDENT}#0"})


def test_status_and_history(shop):
    def ask(*words):
        env = shop.env | clock(shop, 60 * SECOND)
        return json.loads(
            subprocess.run([*RIGGED, *words, "--json"], cwd=shop.root, env=env, stdout=subprocess.PIPE).stdout
        )

    status = ask("status")
    assert (status["holder"], status["undelivered_alerts"], status["problems"]) == ("laptop", 1, [])
    assert status["paused_until"] == "2026-12-26T09:23:02.104222127Z"
    assert {successor["name"]: successor["resting_until"] for successor in status["successors"]} == {
        "claude": "2026-12-26T10:25:52Z",
        "spent": "2026-12-26T11:25:52.396825608Z",
        "broken": "2026-12-26T08:42:52.645331701Z",
        "mute": None,
    }
    assert [death["cause"] for death in ask("history")["deaths"]] == ["usage-limit"]
    (page,) = ask("list")["pages"]
    assert (page["signature"], page["decided"], page["next"]) == ("valid", "Stream the rows", "Review t-05")


def test_a_watcher_ends_the_run_sends_the_alert_and_keeps_to_the_budget(shop, watch, phone):
    config = shop.home / "config.toml"
    text = config.read_text().replace("json://127.0.0.1:8099/phone", phone.url)
    config.write_text(text.replace("[launch]", "[launch]\nwhen_alone = true"))
    watcher = watch(shop, program=RIGGED, **clock(shop, 4 * HOUR))  # The pause and every rest are over.
    assert "it did not confirm in time" in watcher.wait("ended", successor="mute")["text"]
    assert "Launching spent." in phone.wait("laptop is gone")["message"]
    assert "budget" in watcher.wait("alert", kind="exhausted")["body"]
    watcher.stop()
    assert watcher.events("launch") == []
    assert launches(shop) == LAUNCHES


@pytest.mark.parametrize("file", [".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json"])
def test_installed_hooks_still_run_and_are_known_as_ours(shop, file):
    cli, settings = file[1:].partition("/")[0], shop.root / file
    (command,) = {
        hook["command"] for (group,) in json.loads(settings.read_text())["hooks"].values() for hook in group["hooks"]
    }
    program, *words = shlex.split(command)
    assert program == "/srv/venv/bin/marvin-watch"
    (shop.project.channel / "tasks/t-1").mkdir(parents=True)  # With a fleet, the hook has something to say.
    payload = json.loads(sample(f"{cli}/hook-SessionStart.json")) | {"cwd": str(shop.root)}
    env = shop.env | clock(shop, 4 * HOUR)
    answer = subprocess.run(
        [*RIGGED, *words], cwd=shop.root, env=env, input=json.dumps(payload).encode(), stdout=subprocess.PIPE
    )
    assert "marvin-watch take" in json.loads(answer.stdout)["hookSpecificOutput"]["additionalContext"]

    shop.run("hooks", "install", cli)
    assert program not in settings.read_text()


def test_the_installed_unit_still_starts_a_watcher(shop):
    (line,) = (line for line in (shop.root / "marvin-watch.service").read_text().splitlines() if "ExecStart" in line)
    _, *words, folder = shlex.split(line)
    assert folder == "/srv/shop"
    command = [sys.executable, *words, shop.root, "--dry-run", "--json"]
    with subprocess.Popen(command, env=shop.env, stdout=subprocess.PIPE) as watcher:
        first = json.loads(watcher.stdout.readline())
        watcher.terminate()
    assert first["event"] == "ready"
