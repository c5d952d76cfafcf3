"""`make bench`: every speed and memory target, as ratios measured in one run. Linux only.

python -m tests.bench [PART...]
"""

import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.bench import arbiter, handoff, hook, latency, morning, size, snapshot
from tests.bench.rig import Rig

PARTS = {
    "commands": latency.commands,
    "hook": hook.hook,
    "outside": hook.outside,
    "handover": latency.handover,
    "arbiter": arbiter.arbiter,
    "idle": size.idle,
    "memory": size.memory,
    "worktrees": size.worktrees,
    "scale": size.scale,
    "growth": size.growth,
    "handoff": handoff.handoff,
    "snapshot": snapshot.snapshot,
    "morning": morning.morning,
}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"No such part: {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
print(
    f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
)
with tempfile.TemporaryDirectory(prefix="marvin-watch-bench-") as folder:
    rig = Rig(Path(folder))
    for part in sys.argv[1:] or PARTS:
        with rig.processes:
            PARTS[part](rig)
sys.exit(f"Missed: {'; '.join(rig.missed)}" if rig.missed else 0)
