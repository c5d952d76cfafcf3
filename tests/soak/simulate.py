"""Runs many seeded stories on every core, prints the figures, and exits 1 if a promise was broken."""

import argparse
import gc
import math
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from marvin_watch.base.times import format_duration
from tests.simulation.referee import TOLD_WITHIN, Tally
from tests.simulation.story import DAYS, tell

_REPORT_EVERY = 50 * 24  # Hours.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help=f"of the first story; each lasts {DAYS} days times --calm")
    parser.add_argument("--arbiter", action="store_true", help="the machines share one")
    parser.add_argument("--calm", type=float, default=1, help="stories are so many times longer, and no more eventful")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    length = DAYS * options.calm
    seeds = range(options.seed, options.seed + math.ceil(options.days / length))
    story = partial(tell, days=length, arbiter=options.arbiter, calm=options.calm)

    began = time.monotonic()
    with ProcessPoolExecutor(options.jobs, initializer=gc.set_threshold, initargs=(50_000,)) as pool:
        tally = Tally()
        for each in pool.map(story, seeds):
            before, tally = tally, tally + each
            # So that a run that is cut short has told something.
            if each.violations or before["hours"] // _REPORT_EVERY < tally["hours"] // _REPORT_EVERY:
                so_far = f"{tally['hours'] // 24:,} days, {tally['launches']:,} launches"
                print(f"{so_far}, {len(tally.violations)} violations", *each.violations, file=sys.stderr)

    for promise, what in tally.violations[:20]:
        print(f"Promise {promise} broken: {what}")
    counted = ["deaths", "launches", "alerts", "splits", "restarts", "overlaps"]
    counted += ["swaps", "outages", "restores", "forced", "stopped by a keeper"] * options.arbiter
    figures = {
        "seeds": f"{seeds[0]} to {seeds[-1]}",
        "days": f"{tally['hours'] // 24:,}",
        **{name: f"{tally[name]:,}" for name in counted},
        "worst time to alert": f"{format_duration(tally.worst_wait)} (allowed: {format_duration(TOLD_WITHIN)})",
        "violations": len(tally.violations),
        "took": f"{time.monotonic() - began:.0f}s on {options.jobs} cores",
    }
    for name, figure in figures.items():
        print(f"{name:<20} {figure}")
    return bool(tally.violations)


if __name__ == "__main__":
    sys.exit(main())
