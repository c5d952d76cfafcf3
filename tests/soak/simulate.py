"""Runs many seeded stories on every core, prints the figures, and exits 1 if a promise was broken."""

import argparse
import gc
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from marvin_watch.base.times import format_duration
from tests.simulation.referee import TOLD_WITHIN, Tally
from tests.simulation.story import DAYS, tell


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help=f"of the first story; each lasts {DAYS} days")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + max(1, options.days // DAYS))

    began = time.monotonic()
    with ProcessPoolExecutor(initializer=gc.set_threshold, initargs=(50_000,)) as pool:
        tally = sum(pool.map(tell, seeds, chunksize=10), Tally())

    for promise, what in tally.violations[:20]:
        print(f"Promise {promise} broken: {what}")
    figures = {
        "seeds": f"{seeds[0]} to {seeds[-1]}",
        "days": f"{len(seeds) * DAYS:,}",
        **{name: f"{tally[name]:,}" for name in ("deaths", "launches", "alerts", "splits", "restarts", "overlaps")},
        "worst time to alert": f"{format_duration(tally.worst_wait)} (allowed: {format_duration(TOLD_WITHIN)})",
        "violations": len(tally.violations),
        "took": f"{time.monotonic() - began:.0f}s on {os.cpu_count()} cores",
    }
    for name, figure in figures.items():
        print(f"{name:<20} {figure}")
    return bool(tally.violations)


if __name__ == "__main__":
    sys.exit(main())
