"""What a long transcript, a large repository and a hung git cost a handoff."""

import json
import subprocess
import sys
import time
from statistics import median

from marvin_watch.memory.session_notes import Notes, Source, save_notes
from tests.bench.latency import PROGRAM
from tests.support.repository import Repository

_ROUNDS = 5
# A child's peak memory starts at its parent's size, so the parent has to be a small process.
_METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def _resume(site, **env):
    """Its seconds and its megabytes."""

    def once():
        metered = [sys.executable, "-S", "-c", _METER, PROGRAM, "resume"]
        return map(float, subprocess.check_output(metered, cwd=site.root, env=site.env | env).split())

    return [median(figures) for figures in zip(*(once() for _ in range(_ROUNDS)), strict=True)]


def _with_transcript(site, megabytes):
    rows = (
        {"type": "user", "message": {"content": "Go on with the exporter."}},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Reading on. " * 20}]}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "content": "x" * 4000}]}, "toolUseResult": {}},
    )
    turn, file = "".join(f"{json.dumps(row)}\n" for row in rows), site.root.parent / "transcript.jsonl"
    with open(file, "w") as transcript:
        transcript.writelines(turn for _ in range(megabytes * 10**6 // len(turn)))
    save_notes(site.project.home, Notes(source=Source(time.time_ns(), "claude", "1", str(file))))
    assert site.json("resume")["session"]["first_prompt"]
    figures = _resume(site)
    file.unlink()
    return figures


def handoff(rig):
    site = rig.site(10, "handoff")
    site.run("take", "--force")
    bare, _ = _resume(site)
    small, large = _with_transcript(site, 5), _with_transcript(site, 500)
    for what, unit, index in (("time", "s", 0), ("memory", "MB", 1)):
        baseline = ("5 MB", small[index])
        rig.report(f"resume with a 500 MB transcript, {what}", large[index], unit, times=1.5, baseline=baseline)

    repo = Repository(site.root)
    repo.commit("First")
    rig.report("added by a small repository", _resume(site)[0] - bare, "s", at_most=0.1)
    for number in range(100_000):
        repo.write(f"{number % 500}/{number}", "x\n")
    rig.report("added by 100,000 untracked files", _resume(site)[0] - bare, "s", at_most=2)
    repo.git("add", ".")
    repo.git("-c", "gc.auto=0", "commit", "-q", "-m", "All")
    rig.report("added by 100,000 tracked files", _resume(site)[0] - bare, "s", at_most=2)
    hung = site.root.parent / "git"
    hung.write_text("#!/bin/sh\nexec sleep 60\n")
    hung.chmod(0o755)
    took, _ = _resume(site, PATH=f"{hung.parent}:{site.env['PATH']}")
    rig.report("added by a git that hangs", took - bare, "s", at_most=2)
