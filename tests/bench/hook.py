"""What the agent waits for before and after each tool call."""

import json
import sys
from statistics import mean, median

from marvin_watch.base.times import MINUTE
from marvin_watch.memory.writer import writing
from tests.bench.latency import PROGRAM, at_work
from tests.bench.rig import seconds
from tests.hooks.sessions import Session, context
from tests.support.site import Site

_ROUNDS = 101
_BARE = [sys.executable, "-c", "pass"]


def hook(rig):
    site = rig.site(100, "hook")
    site.configure(watch={"quiet_after": "30m"})
    holder, worker = Session(site, "claude", {}), Session(site, "claude", {})
    rig.processes.callback(holder.kill)
    rig.processes.callback(worker.kill)
    at_work(holder)
    site.run("tell", "Leave the schema alone.")
    assert "Leave the schema alone." in context(holder.after("ls"))
    callers = {"the holder": (holder, {}), "a worker": (worker, {}), "a subagent": (holder, {"agent_id": "a1"})}
    _compare(rig, site, callers)

    site.run("release")
    with writing(site.project, site.agent, "3f9a") as writer:
        writer.take_for_run(10 * MINUTE)
    variables = {"MARVIN_WATCH_TERM": "3f9a", "MARVIN_WATCH_SUPERVISED": "1"}
    rig.processes.callback((successor := Session(site, "claude", variables)).kill)
    at_work(successor, "marvin-watch beat")
    _compare(rig, site, {"a successor": (successor, {})}, **variables)


def outside(rig):
    """With hooks in the user's own settings, every session on the machine calls us."""
    rig.site(0, "elsewhere")  # So that there is an index of projects to look in.
    site = Site(rig.folder / "src/other/app", init=False)
    site.env["HOME"] = str(rig.folder)
    rig.processes.callback((session := Session(site, "claude", {})).kill)
    payload = session.payload("PostToolUse", tool_response={"stdout": "1 passed\n" * 400}).encode()
    command = [PROGRAM, "hook", "--cli", "claude", "--from", "user"]
    rounds = [(seconds(site, _BARE), seconds(site, command, payload)) for _ in range(_ROUNDS)]
    bare, ours = (median(times) * 1000 for times in zip(*rounds, strict=True))
    rig.report("hook outside any project", ours, "ms", times=1.6, baseline=("python -c pass", bare))


def _compare(rig, site, callers, **variables):
    command, calls = [PROGRAM, "hook", "--cli", "claude"], {"bare": (_BARE, b"")}
    for name, (session, fields) in callers.items():
        call = fields | {"tool_input": {"command": "pytest -q"}}
        result = {"tool_response": {"stdout": "1 passed\n" * 400}}
        calls[f"before a tool call of {name}"] = command, session.payload("PreToolUse", **call).encode()
        calls[f"after a tool call of {name}"] = command, session.payload("PostToolUse", **call, **result).encode()
    asked = json.loads(next(reversed(calls.values()))[1])

    def one_round():
        return {name: seconds(site, *call, **variables) * 1000 for name, call in calls.items()}

    rounds = [one_round() for _ in range(_ROUNDS)]
    bare = "python -c pass", median(one.pop("bare") for one in rounds)
    for name in rounds[0]:
        rig.report(f"hook {name}", median(one[name] for one in rounds), "ms", times=2, baseline=bare)
    every = mean(took for one in rounds for took in one.values())
    rig.report("  the mean of them all, with those that had no pass", every, "ms", baseline=bare)
    strange = (json.dumps(asked | {"new": number}).encode() for number in range(11))
    missed = median(seconds(site, command, payload, **variables) * 1000 for payload in strange)
    rig.report("  the last of them with no pass", missed, "ms", baseline=bare)
