"""One module a command, each with `arguments(parser)` and `run(args)`. Only the one that is called is imported."""

from importlib import import_module
from types import ModuleType

# Name: what it does, and an example.
COMMANDS = {
    "init": ("Set this project up. Safe to repeat.", "init --agent laptop --channel ~/Sync/my-fleet"),
    "brief": (
        "Update your page of the memory. This is also the heartbeat.",
        'brief --append --decided "CSV first" --next "Review t-05"',
    ),
    "take": ("Take the lease.", 'take --note "starting the day"'),
    "beat": ("A heartbeat with nothing to record.", "beat --busy-for 2h"),
    "release": ("Let go of the lease, so that the next holder need not wait.", 'release --note "done for today"'),
    "done": ("Clear the next step, release, and say that the work is finished.", 'done --summary "Shipped"'),
    "resume": ("Print the handoff.", "resume --max-chars 8000"),
    "list": ("List every page: author, age, objective, signature.", "list --channel ~/Sync/my-fleet"),
    "status": ("Say what state the project is in, why, and when that changes.", "status --check"),
    "watch": ("Watch the holder, alert, and launch successors.", "watch ~/shop ~/blog"),
    "run": ("Take the lease and run an orchestrator in this terminal.", "run -- claude"),
    "hook": ("Answer an agent CLI's hook. Reads its payload, and always exits 0.", "hook < payload.json"),
    "hooks": ("Add our hooks to an agent CLI's settings, or remove them.", "hooks install claude"),
    "tell": ("Give the holder a message, and keep it for later handoffs.", 'tell "Leave the schema alone"'),
    "stop": ("End this project's successor, and pause.", "stop"),
    "take-back": ("End the successor, and open its session in this terminal.", "take-back"),
    "pause": ("No launches and no death alerts for a while.", "pause --for 2h"),
    "unpause": ("End a pause.", "unpause"),
    "wake": ("End a successor's rest, as when its limit was lifted early.", "wake"),
    "ack": ("Stop the reminders for the open incident.", "ack"),
    "trust": ("List names and key fingerprints, or accept a new name or a changed key.", "trust desktop"),
    "report": ("The morning page: the outcome, what waits on you, and each run.", "report --since 12h"),
    "logs": ("Print a run's replies, tool calls and denials.", "logs -f"),
    "web": ("Serve the report, the logs and the controls, for a phone or a desktop.", "web ~/shop ~/blog --port 4242"),
    "history": ("Show who held Marvin, and the deaths, alerts and launches.", "history --since 12h"),
    "doctor": ("Check all that would otherwise fail in the night, and give the remedies.", "doctor"),
    "service": ("Run the watcher as a service of your user, or remove that service.", "service install --print"),
    "completion": ("Print the completion script for a shell.", "completion bash"),
    "test-alert": ("Send a test alert, and report each destination's result.", "test-alert"),
    "demo": ("Watch a scripted orchestrator die and be replaced, in a temporary folder.", "demo"),
}


def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name.replace('-', '_')}")
