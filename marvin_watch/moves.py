"""Where the modules and names of earlier releases are now. Loaded only when an import fails.

A module that is still there, but has lost a name, ends with `_keep_old_names(globals())`.
"""

import warnings
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

from marvin_watch import _keep_old_names

_PACKAGE = "marvin_watch."

# "module" or "module:name", then and now. A name that is not listed follows its module.
MOVES = {
    "alerts.wording:Letter": "alerts.wording:Notification",
    "alerts.wording:letter_for": "alerts.wording:notification_for",
    "base.times:moment": "base.times:format_time",
    "base.times:span": "base.times:format_duration",
    "channel.records.fleet:Member": "channel.records.member:Member",
    "channel.tasks:Standing": "channel.tasks:TaskPhase",
    "cli.main:build_parser": "cli.program:build_parser",
    "cli.views.timeline": "state.history",
    "endings": "agents.errors",
    "endings.diagnosis": "agents.errors.diagnosis",
    "endings.failure": "agents.errors.cli_error",
    "endings.failure:Failure": "agents.errors.cli_error:CliError",
    "endings.records": "agents.records",
    "endings.reset_time": "agents.errors.reset_time",
    "endings.transcript": "agents.errors.transcript",
    "endings.wording": "agents.errors.wording",
    "hooks.payloads:MAX_PAYLOAD_BYTES": "hooks.passes:MAX_PAYLOAD_BYTES",
    "hooks.payloads:Moment": "agents.dialect:HookEvent",
    "hooks.runs": "hooks.sessions",
    "hooks.runs:Run": "hooks.sessions:Session",
    "hooks.runs:load_runs": "hooks.sessions:load_sessions",
    "hooks.scene": "hooks.decision",
    "hooks.scene:Scene": "hooks.decision:HookInput",
    "hooks.tenure": "hooks.lease_view",
    "hooks.tenure:Tenure": "hooks.lease_view:LeaseView",
    "hooks.tenure:read_tenure": "hooks.lease_view:read_lease_view",
    "memory.death": "base.death",
    "memory.resume": "handoff",
    "memory.resume.budget": "handoff.budget",
    "memory.resume.data": "handoff.data",
    "memory.resume.markdown": "handoff.markdown",
    "policy.allowance": "policy.budget",
    "policy.ledger": "policy.state",
    "policy.ledger:Ledger": "policy.state:PolicyState",
    "policy.turns": "policy.peers",
    "successors.presets": "successors.command",
    "successors.presets:PRESETS": "agents:BUILT_IN",
    "successors.presets:vendor_of": "agents:vendor_of",
    "watcher.controls": "state.controls",
    "watcher.lock": "state.lock",
    "watcher.records": "state.records",
    "watcher.report": "state.status",
    "watcher.store": "state.store",
    "watcher.store:Happening": "state.store:HistoryEvent",
}


def moved_name(module: str, name: str) -> object:
    old = module.removeprefix(_PACKAGE)
    place = MOVES.get(f"{old}:{name}") or (old in MOVES and f"{MOVES[old]}:{name}")
    if not place:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    new_module, _, new_name = place.partition(":")
    found = getattr(import_module(_PACKAGE + new_module), new_name)
    warnings.warn(f"{module}.{name} is now {_PACKAGE}{new_module}.{new_name}", DeprecationWarning, stacklevel=3)
    return found


def moved_module(name: str) -> ModuleSpec | None:
    return ModuleSpec(name, _Forwarding(), is_package=True) if name.removeprefix(_PACKAGE) in MOVES else None


class _Forwarding(Loader):
    def exec_module(self, module: ModuleType) -> None:
        _keep_old_names(vars(module))
