"""What an arbiter saves at a takeover by another machine, and what it costs within a term."""

import os
import random
import shutil
import signal
import subprocess
import time
from statistics import median

from tests.bench.latency import PROGRAM, Stamp, at_work
from tests.bench.rig import seconds
from tests.hooks.sessions import Session
from tests.real.arbiters import KINDS
from tests.real.network import Network
from tests.real.split import Split
from tests.support.site import Site, wait_for
from tests.support.watcher import Watcher

ROUNDS, CALLS = 5, 101
# "No slower", with room for the noise between two medians.
_NOISE = 1.05


def arbiter(rig):
    _within_a_term(rig)
    without, _ = _takeover(rig.folder / "takeover", None)
    rig.report("known death to a successor elsewhere, no arbiter", without, "ms")
    for kind, server in KINDS.items():
        rounds = [_takeover(rig.folder / f"takeover-{kind}-{number}", server) for number in range(ROUNDS)]
        rig.report(f"the same with {kind}", median(took for took, _ in rounds), "ms", baseline=("none", without))
        beyond = median(took - folder for took, folder in rounds)
        rig.report("  of that, beyond the folder's own delay", beyond / 1000, "s", at_most=2)


def _takeover(folder, server):
    """From a kill under `run` on bravo to a successor on alpha, which is first in turn; and the folder's part of it."""
    folder.mkdir()
    with (
        Network() as network,
        Split(folder, _watcher, network, server and server(network, folder / "arbiter")) as split,
    ):
        alpha, bravo = split.machines
        split.connect()
        split.join()
        successor, holder = Stamp(alpha.root, "exec sleep 60"), Stamp(bravo.root, "exec sleep 600")
        # But for the wait after a start, the defaults.
        tables = {"watch": {"settle": 0}, "lease": {"arbiter": split.arbiter.address} if server else {}}
        alpha.configure([{"name": "stamp", "command": [str(successor.script)]}], **tables)
        bravo.configure(**tables)
        for machine in split.machines:
            split.start_watcher(machine)
            machine.watcher.wait("state")
        works = f'marvin-watch brief --objective Ship --next "Go on"; exec {holder.script}'
        bravo.host.start([PROGRAM, "run", "--", "sh", "-c", works], bravo.root, bravo.env, folder / "holder.log")
        _, pid = holder.next()
        for machine in split.machines:
            split.synced(machine, f"marvin/watch/watcher.{machine.agent}.json")
        split.synced(bravo, "marvin/brief.bravo.json")
        split.agree(bravo)
        time.sleep(2)

        killed = time.time_ns()
        os.kill(pid, signal.SIGKILL)
        wait_for(successor.file.exists, split.story, patience=200)
        written, arrived = ((each.channel / "marvin/holding.bravo.json").stat().st_ctime_ns for each in (bravo, alpha))
        return (successor.next()[0] - killed) / 1e6, (arrived - written) / 1e6


def _watcher(site, ready, program):
    return Watcher(site, program=program)


def _within_a_term(rig):
    """The term is won, and then the arbiter is removed: a call that asked it would be refused."""
    remote, calls = rig.folder / "leases.git", {}
    subprocess.run(["git", "init", "--quiet", "--bare", remote], check=True)
    for name, lease in (("with", {"arbiter": f"git+{remote}"}), ("without", {})):
        (site := Site(rig.folder / f"term-{name}")).configure(lease=lease)
        rig.processes.callback((session := Session(site, "claude", {})).kill)
        at_work(session)
        tool_call = session.payload("PostToolUse", tool_input={"command": "ls"}, tool_response={"stdout": ""})
        calls["brief", name] = site, [PROGRAM, "brief", "--next", "Go on"]
        calls["beat", name] = site, [PROGRAM, "beat"]
        calls["hook", name] = site, [PROGRAM, "hook", "--cli", "claude"], tool_call.encode()
    shutil.rmtree(remote)
    for command in ("brief", "beat", "hook"):  # One after another, since a write costs the hook its quick way out.
        took = {"with": [], "without": []}
        for name in random.Random(1).sample([*took] * CALLS, 2 * CALLS):  # In strict turns, one side is favoured.
            took[name].append(seconds(*calls[command, name]) * 1000)
        ours, theirs = map(median, took.values())
        rig.report(f"{command} within a term, with an arbiter", ours, "ms", times=_NOISE, baseline=("without", theirs))
