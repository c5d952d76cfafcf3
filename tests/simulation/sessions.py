"""The human's own agent in the world: a process that only the world knows, whose hooks are the real ones."""

import json
import os
from unittest.mock import patch

from marvin_watch.agents.dialect import read_payload
from marvin_watch.cli.commands.hook import answer_to
from marvin_watch.ferryman.timestamps import render
from marvin_watch.hooks import respond
from marvin_watch.system.process import ProcessInfo

NO_REAL_PID = 2**23
_ERRORS = {
    "limit": ("rate_limit", "You've hit your 5-hour limit"),
    "context": ("invalid_request", "Prompt is too long"),
    "error": ("server_error", "API Error: 500 Internal server error"),
}


class Session:
    """It speaks as Claude Code does."""

    def __init__(self, machine, entry="cli", **env):
        self.machine, self.world = machine, machine.world
        number = next(self.world.serial)
        self.id, self.mode, self.said = f"session-{number}", "default", {}
        self.env = {"CLAUDE_CODE_ENTRYPOINT": entry, **env}
        self.agent, self.token = machine.name, None  # As the author of records.
        self.transcript = self.world.folder / f"{self.id}.jsonl"
        self.start()

    @property
    def lives(self):
        return self.process.pid in self.world.processes

    def start(self, source="startup"):
        self.process = ProcessInfo(NO_REAL_PID + next(self.world.serial), 0, 1.0, "claude", ["claude"])
        self.world.processes[self.process.pid] = self.process
        self.hook("SessionStart", source=source)

    def prompt(self, text):
        self.hook("UserPromptSubmit", prompt=text)

    def call(self, command="make"):
        self.hook("PreToolUse", tool_name="Bash", tool_input={"command": command}, tool_use_id="call")

    def returns(self, command="make"):
        self.hook("PostToolUse", tool_name="Bash", tool_input={"command": command}, tool_use_id="call")

    def list_todos(self, *statuses):
        todos = [{"content": f"Step {number}", "status": status} for number, status in enumerate(statuses)]
        self.hook("PostToolUse", tool_name="TodoWrite", tool_input={"todos": todos})

    def answer(self, text, **fields):
        self.hook("Stop", last_assistant_message=text, **fields)

    def meet(self, what):
        code, message = _ERRORS[what]
        self.hook("StopFailure", error=code, last_assistant_message=message)

    def interrupt(self):
        """No hook fires."""
        row = {"type": "user", "message": {"content": "[Request interrupted by user]"}}
        self.transcript.write_text(json.dumps(row | {"timestamp": render(self.machine.clock)}) + "\n")
        os.utime(self.transcript, ns=(self.machine.clock,) * 2)
        self.machine.poke()

    def end(self, reason):
        self.hook("SessionEnd", reason=reason)
        self.kill()

    def kill(self):
        del self.world.processes[self.process.pid]
        self.machine.poke()

    def hook(self, name, **fields):
        project = self.machine.project
        record = {"session_id": self.id, "cwd": str(project.root), "transcript_path": str(self.transcript)}
        content = json.dumps(record | {"hook_event_name": name, "permission_mode": self.mode} | fields).encode()
        with (
            patch.dict(os.environ, self.env),
            patch.object(respond, "ancestors", lambda of=None: iter(() if of else [self.process])),
            self.machine.acting(self),
        ):
            self.said = answer_to(read_payload(content, "claude"), content, str(project.root)) or {}
        calls = project.home.calls
        for path in (calls, *calls.glob("*")):
            if path.exists() and abs(path.stat().st_mtime_ns - self.machine.clock) > 10**16:  # By the real clock.
                os.utime(path, ns=(self.machine.clock,) * 2)
        self.machine.poke()
