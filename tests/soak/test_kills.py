"""200 real rounds: the watcher is killed up to three times in one takeover, at seeded steps and moments."""

import random
import subprocess
from contextlib import suppress

import pytest

from tests.support.crash import restart_and_check, set_scene
from tests.support.rigged import STEPS
from tests.support.site import wait_for
from tests.support.watcher import RIGGED


@pytest.mark.parametrize("seed", range(200))
def test_kill_and_restart(site, phone, watch, seed):
    chance = random.Random(seed)
    set_scene(site, phone)
    kills = chance.randint(1, 3)
    for _ in range(kills):
        step = chance.choice(list(STEPS))
        times = chance.randint(1, 8 if step in ("save", "verdict") else 2)
        watcher = watch(
            site, ready=False, program=RIGGED, KILL_AT=f"{step}:{chance.choice(['before', 'after'])}:{times}"
        )
        wait_for(lambda watcher=watcher: watcher.lines or watcher.process.poll())
        # If the step does not come first, the kill lands wherever the watcher happens to be.
        with suppress(subprocess.TimeoutExpired):
            watcher.process.wait(chance.uniform(0, 1.5))
        watcher.kill()
    restart_and_check(site, phone, watch, kills)
