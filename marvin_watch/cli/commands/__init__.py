"""The commands. Each has `NAME_arguments(parser)` and `run_NAME(args)` in one of the modules here.

Only the module of the command that is called is imported. The docstring of `run_NAME` is the body of its `--help`, so
it is wrapped for a terminal.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

# By who calls them. Name: what it does, in one line of a terminal, and an example.
GROUPS = {
    "Commands for you": {
        "run": ("Start your agent in this terminal, and put it in charge.", "run --watch -- claude"),
        "status": ("Show whether an agent is at work, and what happens next.", "status --check"),
        "report": ("Show what happened while you were away, and what it cost.", "report --since 12h"),
        "diff": ("Show what successors changed in your files.", "diff --stat"),
        "undo": ("Put your files and branches back as they were before the night.", "undo"),
        "logs": ("Show what a successor said and did.", "logs -f"),
        "history": ("Show a timeline of who worked, who died, and the alerts.", "history --since 12h"),
        "web": ("Serve the report and the controls as a web page.", "web ~/shop ~/blog --port 4242"),
        "tell": ("Send a message to the agent in charge, and its successors.", 'tell "Leave the schema alone"'),
        "queue": ("Add a task for a successor, or list the tasks.", 'queue "Add a CSV export"'),
        "hand-over": ("Give the open or parked task to a successor now.", "hand-over"),
        "take-back": ("End the successor, and continue its session yourself.", "take-back"),
        "stop": ("End the successor, and start no other for a while.", "stop"),
        "pause": ("For a while, start no successor and report no death.", "pause --for 2h"),
        "unpause": ("End a pause now.", "unpause"),
        "ack": ("Say that you have seen an alert, which stops its reminders.", "ack"),
        "wake": ("Stop waiting for a successor's usage limit or failure to pass.", "wake"),
    },
    "Commands for the agent": {
        "brief": (
            "Write down the goal and the plan, for whoever comes next.",
            'brief --append --decided "CSV first" --next "Test the export"',
        ),
        "resume": ("Print the handoff: all that a successor needs to carry on.", "resume --max-chars 8000"),
        "take": ("Become the agent in charge.", 'take --note "starting the day"'),
        "beat": ("Show that you are still alive, with nothing to write down.", "beat --busy-for 2h"),
        "done": ("Say that the work is finished, and step down.", 'done --summary "Shipped"'),
        "release": ("Step down, so that another agent can take over at once.", 'release --note "done for today"'),
        "list": ("List the briefs that agents have written.", "list --channel ~/Sync/shop"),
        "hook": ("Report a step of the session. The agent CLI calls this.", "hook < payload.json"),
    },
    "Commands for setting up": {
        "demo": ("See a stand-in agent die, and a successor finish its work.", "demo"),
        "init": ("Set up alerts and successors here, by a few questions.", "init --successor codex --access work"),
        "doctor": ("Check the set-up, and say how to mend what is wrong.", "doctor --rehearse"),
        "test-alert": ("Send a test alert to every address that alerts go to.", "test-alert"),
        "watch": ("Run the watcher, which sends alerts and starts successors.", "watch ~/shop ~/blog"),
        "service": ("Keep the watcher running as a service, or remove the service.", "service install --print"),
        "hooks": ("Have an agent CLI report to marvin-watch, or undo that.", "hooks install claude"),
        "trust": ("List the known agents and machines, or trust a new one.", "trust desktop"),
        "completion": ("Print a script with which your shell completes these commands.", "completion bash"),
    },
}
COMMANDS = {name: words for group in GROUPS.values() for name, words in group.items()}
_MODULES = {
    "hook": "hook",
    "agent": "brief beat take done release",
    "resume": "resume list",
    "reading": "status report logs history diff",
    "steering": "tell queue hand-over stop take-back undo pause unpause ack wake",
    "run": "run",
    "watch": "watch",
    "web": "web",
    "init": "init",
    "setup": "doctor test-alert service hooks trust completion demo",
}


class Command(NamedTuple):
    arguments: Callable[[Any], None]
    run: Callable[[Any], int | None]


def load(name: str) -> Command:
    home = next(module for module, names in _MODULES.items() if name in names.split())
    module, name = import_module(f"{__name__}.{home}"), name.replace("-", "_")
    return Command(getattr(module, f"{name}_arguments"), getattr(module, f"run_{name}"))
