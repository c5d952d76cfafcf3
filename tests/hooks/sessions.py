"""An agent CLI's stand-in: a process of its own that calls the real hook with the captured payloads."""

import json
import shlex
import subprocess
import sys
import time
from datetime import UTC, datetime
from uuid import uuid4

from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.memory.terms import load_terms
from tests.endings.samples import sample
from tests.support import forking_shell, warm
from tests.support.site import MARVIN_WATCH

_PROGRAM = """
import json, subprocess, sys
for line in sys.stdin:
    command, text = json.loads(line)
    done = subprocess.run(command, shell=True, input=text, capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""
_FORKING_PROGRAM = f"""
import json, runpy, sys
run = runpy.run_path({forking_shell.__file__!r})["run"]
for line in sys.stdin:
    print(json.dumps(run(*json.loads(line))), flush=True)
"""
_GEMINI_NAMES = {
    "UserPromptSubmit": "BeforeAgent",
    "PreToolUse": "BeforeTool",
    "PostToolUse": "AfterTool",
    "Stop": "AfterAgent",
}
_PREFIXES = {"codex": "rollout-", "gemini": "session-"}
HOOK = shlex.join([*MARVIN_WATCH, "hook"])


class Session:
    def __init__(self, site, cli, env, wrapper=(), flags=()):
        self.site, self.cli, self.id = site, cli, str(uuid4())
        program = _FORKING_PROGRAM if warm.may_fork(site.env | env) else _PROGRAM
        self.process = subprocess.Popen(
            [*wrapper, sys.executable, "-c", program, cli, *flags],
            cwd=site.root,
            env=site.env | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    @property
    def transcript(self):
        return self.site.root.parent / f"{_PREFIXES.get(self.cli, '')}{self.id}.jsonl"

    @property
    def is_bound(self):
        return [term.agent.session for term in load_terms(self.site.project.home) if term.hooked][:1] == [self.id]

    def shell(self, command, text=""):
        print(json.dumps([command, text]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def payload(self, name, **fields):
        name = _GEMINI_NAMES.get(name, name) if self.cli == "gemini" else name
        own = {"session_id": self.id, "cwd": str(self.site.root), "transcript_path": str(self.transcript)}
        return json.dumps(json.loads(sample(f"{self.cli}/hook-{name}.json")) | own | fields)

    def hook(self, name, *, through=HOOK, **fields):
        code, output, errors = self.shell(through, self.payload(name, **fields))
        assert (code, errors) == (0, "")
        return json.loads(output or "{}")

    def after(self, command, output="", name="PostToolUse", **fields):
        shapes = {"claude": {"stdout": output}, "codex": output, "gemini": {"llmContent": f"Output: {output}"}}
        return self.hook(name, tool_input={"command": command}, tool_response=shapes[self.cli], **fields)

    def before(self, command, **fields):
        return self.hook("PreToolUse", tool_input={"command": command}, **fields)

    def run(self, command, **fields):
        """Run the command, and then the after-tool hook."""
        _, output, errors = self.shell(command)
        return self.after(command, output + errors, **fields)

    def hit_limit(self, resets_in=7200, ago=0):
        """Write the limit into the transcript, and return its reset."""
        now = time.time()
        line, resets_at = json.loads(sample(f"{self.cli}/transcript-usage-limit.jsonl")), int(now) + resets_in
        line["timestamp"] = datetime.fromtimestamp(now - ago, UTC).isoformat(timespec="milliseconds")
        if self.cli == "claude":
            line["quotaLimits"]["resetsAt"] = resets_at
        else:
            line["payload"]["error"]["message"] = f"You've hit your usage limit. Try again in {resets_in + ago}s."
        with open(self.transcript, "a") as transcript:
            print(json.dumps(line), file=transcript)
        return resets_at * 10**9

    def kill(self):
        self.process.kill()
        self.process.communicate()


def context(answer):
    return answer.get("hookSpecificOutput", {}).get("additionalContext", "")


def refusal(answer):
    specific = answer.get("hookSpecificOutput", {})
    if specific.get("permissionDecision") == "deny":
        return specific["permissionDecisionReason"]
    return answer["reason"] if answer.get("decision") in ("block", "deny") else ""


def lease(site):
    return read_lease_view(site.project, time.time_ns()).lease
