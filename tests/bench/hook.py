"""What the agent waits for before and after each tool call."""

import json
import sys
from statistics import mean, median

from marvin_watch.base.times import MINUTE
from marvin_watch.memory.writer import writing
from tests.bench.latency import PROGRAM, at_work
from tests.bench.rig import seconds
from tests.hooks.sessions import Session, context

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
