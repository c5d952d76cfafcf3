"""The keys under which `watcher.db` stores each class's fields, in their order. Rename a field, but never a key."""

from dataclasses import fields

from pydantic import ConfigDict, TypeAdapter, with_config

from marvin_watch.alerts.outbox import Contents, Item
from marvin_watch.alerts.wording import Notification
from marvin_watch.policy.evidence import Pause
from marvin_watch.policy.state import Alert, Asked, CleanEnd, FailedRun, Incident, Night, PolicyState, Run

KEYS: dict[type, str] = {
    PolicyState: """state holder since settled_at pause paused unsighted alone doubted incidents told recent problems
        waiting wanted run last_run failures rival_since vendors clean_end
        occasions asked who night hindrance last_successor awake_since had_fault""",
    Pause: "set_at until",
    Incident: "key opened reminders escalated recovered relapses raised episode tried_after_ack",
    Alert: "kind key at headline reason next_step audience also quote priority occasion answers",
    Run: """successor agent intended id token term start_at spawned confirmed stopping last_note excused_call let_go
        night is_deaf""",
    Night: "name term",
    FailedRun: "successor why needs_mending excused error",
    CleanEnd: "term successor progress quote cap is_deaf left_uncommitted",
    Asked: "lines since key told",
    Contents: "items delivered",
    Item: "letter sent_to",
    Notification: "kind key at title body audience priority occasion answers",
}


def _spell(stored: type, keys: str) -> None:
    spelling = {field.name: key for field, key in zip(fields(stored), keys.split(), strict=False)}
    with_config(ConfigDict(alias_generator=lambda name: spelling.get(name, name)))(stored)


for _each in KEYS.items():
    _spell(*_each)
# Dump with `by_alias`.
POLICY_STATE, OUTBOX = TypeAdapter(PolicyState), TypeAdapter(Contents)
