"""What `watcher.db` holds must load whatever the code's fields and sentences become."""

import json
import sqlite3
from contextlib import closing
from dataclasses import fields, is_dataclass

import pytest

from marvin_watch.alerts.outbox import Contents, Item
from marvin_watch.alerts.wording import Notification
from marvin_watch.base.death import Cause
from marvin_watch.policy.budget import Bill, Budget, Rest
from marvin_watch.policy.evidence import Pause
from marvin_watch.policy.state import Alert, Audience, FailedRun, Incident, Kind, PolicyState, Priority, Run, Stop
from marvin_watch.policy.verdict import State
from marvin_watch.project.settings import Settings
from marvin_watch.state import database
from marvin_watch.state.budget_store import BudgetStore
from marvin_watch.state.database import KEYS, OUTBOX, POLICY_STATE
from marvin_watch.state.saved_state import SavedState

# As 0.1.0 spells them, with no value at its default. Never edit these two; a new key gets a text of its own.
STORED_LEDGER = """{"state": "gone", "holder": "alpha", "since": 1, "settled_at": 2, "pause": {"set_at": 3, "until": 4},
"paused": true, "unsighted": 5, "alone": true, "doubted": 6, "incidents": {"gone": {"key": "k", "opened": 7,
"reminders": 8, "escalated": true, "recovered": 9, "relapses": 10, "raised": 11, "episode": "e",
"tried_after_ack": true}}, "told": ["t"], "recent": {"gone": [12]}, "problems": {"p": 13}, "waiting": [[14, {"kind":
"all-clear", "key": "k", "at": 15, "headline": "h", "reason": "r", "next_step": "n", "audience": "both",
"also": ["a"]}]], "launches": [16, 17], "wanted": ["w", 18], "run": {"successor": "s", "agent": "a", "intended": 19,
"id": "i", "token": "t", "term": "m", "start_at": 20, "spawned": 21, "confirmed": true, "stopping": "it fell silent",
"last_note": "l"}, "last_run": ["m", 22], "rests": {"s": {"until": 23, "cause": "auth", "strikes": 24}},
"limits": {"v": 25}, "failures": [{"successor": "s", "why": "w", "needs_mending": true, "excused": true}],
"rival_since": 26}"""
STORED_OUTBOX = """{"items": [{"letter": {"kind": "gone", "key": "k", "at": 1, "title": "t", "body": "b",
"audience": "escalation"}, "sent_to": ["s"]}], "delivered": ["d"]}"""
IN_THE_BUDGET = ("launches", "rests", "limits")
# The further keys of 0.2.0 that the budget takes over.
STORED_BUDGET = """{"vendors": {"s": "v, model m"}, "spent": {"w": {"until": 27, "cause": "usage-limit", "strikes": 0,
"since": 28}}, "reserved": {"x": {"until": 29, "cause": "usage-limit", "strikes": 0, "since": 30}}, "bills": {"i":
{"at": 31, "dollars": 1.5, "tokens": 32, "assumed": {"dollars": 2.5}}, "old": {"at": 33, "dollars": null, "tokens": 34,
"assumed": {}}}}"""

LOADED_LEDGER = PolicyState(
    state=State.GONE,
    holder="alpha",
    since=1,
    settled_at=2,
    pause=Pause(set_at=3, until=4),
    paused=True,
    unsighted=5,
    alone=True,
    doubted=6,
    incidents={"gone": Incident("k", 7, 8, True, 9, 10, 11, "e", True)},
    told=("t",),
    recent={"gone": (12,)},
    problems={"p": 13},
    waiting=((14, Alert(Kind.ALL_CLEAR, "k", 15, "h", "r", "n", Audience.BOTH, ("a",))),),
    wanted=("w", 18),
    run=Run("s", "a", 19, "i", "t", "m", 20, 21, True, Stop.SILENT, "l"),
    last_run=("m", 22),
    failures=(FailedRun("s", "w", needs_mending=True, excused=True),),
    rival_since=26,
)
LOADED_OUTBOX = Contents((Item(Notification("gone", "k", 1, "t", "b", Audience.ESCALATION), ("s",)),), ("d",))


def includes(written, stored):
    if isinstance(stored, dict):
        return all(key in written and includes(written[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(written) == len(stored) and all(map(includes, written, stored))
    return written == stored


@pytest.mark.parametrize(
    ("form", "stored", "loaded"),
    [(POLICY_STATE, STORED_LEDGER, LOADED_LEDGER), (OUTBOX, STORED_OUTBOX, LOADED_OUTBOX)],
    ids=["ledger", "outbox"],
)
def test_every_released_key_is_read_and_written(form, stored, loaded):
    assert form.validate_json(stored) == loaded
    kept = {key: value for key, value in json.loads(stored).items() if key not in IN_THE_BUDGET}
    assert includes(json.loads(form.dump_json(loaded, by_alias=True)), kept)


def test_a_state_that_is_read_late_keeps_the_alerts_and_incidents_of_both_times(site):
    home = site.project.home
    database.save(home.database, database.Saved(0, LOADED_LEDGER, LOADED_OUTBOX), [])
    whole = home.database.read_bytes()
    home.database.write_bytes(b"damaged")
    state = SavedState(home, [], BudgetStore(home, Settings()), 40)
    state.policy_state = PolicyState(incidents={"blind": Incident("b", 41)}, told=("b",))
    state.outbox.contents = Contents((new := Item(Notification("blind", "b", 41, "t", "b")),))
    state.save(42)
    assert state.fault and home.database.read_bytes() == b"damaged"

    home.database.write_bytes(whole)
    state.save(43)
    _, saved, outbox = database.load(home.database)
    assert (state.fault, saved.run, saved.told) == (None, LOADED_LEDGER.run, ("t", "b"))
    assert set(saved.incidents) == {"gone", "blind"}
    assert outbox.items == (*LOADED_OUTBOX.items, new)


@pytest.mark.parametrize("read_late", [False, True])
def test_the_budget_takes_over_all_that_the_releases_kept_of_it(site, read_late):
    home = site.project.home
    database.save(home.database, database.Saved(0, PolicyState(), Contents()), [])
    with closing(sqlite3.connect(home.database)) as connection, connection:
        ledger = json.loads(STORED_LEDGER) | json.loads(STORED_BUDGET)
        connection.execute("UPDATE state SET ledger = ?", (json.dumps(ledger),))
    stored = home.database.read_bytes()
    if read_late:
        home.database.write_bytes(b"damaged")
    budgets = BudgetStore(home, Settings())
    here = budgets.place
    whole = Budget(
        (
            Bill(here, "16", launched=16),
            Bill(here, "i", launched=17, at=31, dollars=1.5, tokens=32, assumed={"dollars": 2.5}),
            Bill(here, "old", at=33, tokens=34),
        ),
        (
            Rest(23, Cause.AUTH, account="v, model m", successor="s", place=here, strikes=24),
            Rest(25, Cause.USAGE_LIMIT, account="v"),
            Rest(27, Cause.USAGE_LIMIT, 28, "w"),
            Rest(29, Cause.USAGE_LIMIT, 30, "x", for_human=True),
        ),
        (here.project,),
    )
    assert budgets.read() == (Budget() if read_late else whole)

    state = SavedState(home, [], budgets, 40)
    home.database.write_bytes(stored)
    state.save(40, always=True)
    assert "launches" not in database.stored_policy_state(home.database)
    assert BudgetStore(home, Settings()).read() == whole


def test_every_stored_field_has_its_key_listed():
    stored = {*POLICY_STATE.json_schema()["$defs"], *OUTBOX.json_schema()["$defs"], "PolicyState", "Contents"}
    assert stored - {each.__name__ for each in (*KEYS, Audience, Cause, Kind, Priority, State, Stop)} == set()
    for each, keys in KEYS.items():
        assert is_dataclass(each)
        assert len(fields(each)) == len(keys.split()), f"list the new field of {each.__name__} in state/database.py"


@pytest.mark.parametrize(
    ("enum", "values"),
    [
        (
            Stop,
            "someone else holds Marvin,the launch was called off,the old holder will not stop,it released Marvin,"
            "it wrote no brief or beat in time,it fell silent",
        ),
        (Cause, "usage-limit,throttled,context,auth,crashed,launch-failed"),
        (State, "vacant,starting,alive,late,gone,idle,released,contested,blind"),
        (Audience, "usual,escalation,both"),
        (
            Kind,
            "gone,blind,reminder,escalation,all-clear,idle,released,vacant,stale,contested,exhausted,launch-failed,"
            "stopped,untrusted,tampered,fault,test",
        ),
    ],
)
def test_every_released_value_is_still_known(enum, values):
    assert set(values.split(",")) <= set(enum)
