"""Real rounds: the watcher is killed up to three times in one takeover, at seeded steps and moments.

Before or after each kill, the config may be edited, a process frozen or the tree cleaned.
ROUNDS says how many rounds, and SEED the seed of the first.
"""

import os
import random
import subprocess
from contextlib import suppress

import pytest

from tests.support.crash import MISHAPS, Mishaps, restart_and_check, set_scene
from tests.support.rigged import STEPS
from tests.support.site import wait_for
from tests.support.watcher import RIGGED

SEED, ROUNDS = int(os.environ.get("SEED", "0")), int(os.environ.get("ROUNDS", "200"))


@pytest.mark.parametrize("seed", range(SEED, SEED + ROUNDS))
def test_kill_and_restart(site, phone, watch, seed):
    chance = random.Random(seed)
    set_scene(site, phone)
    with Mishaps(site) as mishaps:

        def perhaps_a_mishap():
            if chance.random() < 0.5:
                print(name := chance.choice(MISHAPS))
                getattr(mishaps, name)()

        kills = chance.randint(1, 3)
        for _ in range(kills):
            step = chance.choice(list(STEPS))
            times = chance.randint(1, 8 if step in ("save", "verdict") else 2)
            print(point := f"{step}:{chance.choice(['before', 'after'])}:{times}")
            watcher = watch(site, ready=False, KILL_AT=point, program=RIGGED)
            wait_for(lambda watcher=watcher: watcher.lines or watcher.process.poll())
            perhaps_a_mishap()
            # If the step does not come first, the kill lands wherever the watcher happens to be.
            with suppress(subprocess.TimeoutExpired):
                watcher.process.wait(chance.uniform(0, 1.5))
            watcher.kill()
            perhaps_a_mishap()
        restart_and_check(site, phone, watch, kills)
