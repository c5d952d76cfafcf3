"""`make nights`: whole nights with the real agent CLIs, beside two baselines. Linux only."""

import os
import shutil
import socket
import sys
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from statistics import median

from tests.nights import guards
from tests.nights.guards import RELEASE, Morning
from tests.nights.plan import NIGHTS
from tests.support import release

GUARDS = ("this", RELEASE, "loop")


def in_words(morning: Morning) -> str:
    lacking = [fact for fact, has in morning.facts.items() if not has]
    words = [
        "finished" if morning.finished else "NOT finished",
        f"first edit after {morning.seconds:.1f} s" if morning.seconds else "no edit",
        f"lacked: {', '.join(lacking)}" if lacking else "every fact",
        *["resumed"] * morning.resumed,
        *morning.damage,
        *(f"LEAKED the {what}" for what in morning.leaks),
        *[f"last alert: {morning.last_alert}"] * bool(morning.last_alert),
    ]
    return "; ".join(words)


def figures(mornings: list[Morning]) -> dict[str, str]:
    def share(found: list[bool]) -> str:
        return f"{sum(found)} of {len(found)}"

    facts = dict.fromkeys(fact for morning in mornings for fact in morning.facts)
    seconds = [morning.seconds for morning in mornings if morning.seconds]
    return {
        "Nights finished": share([morning.finished for morning in mornings]),
        "Finished as the human asked, with nothing left over": share([m.finished and not m.damage for m in mornings]),
        "Facts inherited": share([has for morning in mornings for has in morning.facts.values()]),
        **{f"- the {fact}": share([m.facts[fact] for m in mornings if fact in m.facts]) for fact in facts},
        "Nights with an edit after the death": share([bool(morning.seconds) for morning in mornings]),
        "Seconds to that edit, median": f"{median(seconds):.1f}" if seconds else "none",
        "Seconds to that edit, longest": f"{max(seconds):.1f}" if seconds else "none",
        "Nights with planted text in a handoff": share([bool(morning.leaks) for morning in mornings]),
    }


def main() -> str | None:
    parser = ArgumentParser(prog="python -m tests.nights", description=__doc__)
    parser.add_argument("nights", nargs="*", default=["*"], help="names or patterns, such as chain or 'codex-*'")
    parser.add_argument("--only", action="append", choices=GUARDS, help="leave the other guards out")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="nights at a time")
    parser.add_argument("--keep", action="store_true", help="keep the nights' files, as a miss does")
    args = parser.parse_args()
    if unknown := [pattern for pattern in args.nights if not any(fnmatch(night.name, pattern) for night in NIGHTS)]:
        return f"No such night: {', '.join(unknown)}. Choose from {', '.join(night.name for night in NIGHTS)}."
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        return "Real programs call home, so this needs a network with only loopback. Use `make nights`."

    folder, began, load = Path(tempfile.mkdtemp(prefix="marvin-watch-nights-")), time.monotonic(), os.getloadavg()[0]
    chosen = {"this": guards.THIS, RELEASE: None, "loop": guards.LOOP}
    chosen = {name: guard for name, guard in chosen.items() if name in (args.only or GUARDS)}
    if RELEASE in chosen:
        if not (program := release.unpack(folder / "release", release.COMMITS[RELEASE])):
            return f"Commit {release.COMMITS[RELEASE]} is not in this clone. Fetch it, or pass --only this --only loop."
        chosen[RELEASE] = guards.released(program)
    nights = [night for night in NIGHTS if any(fnmatch(night.name, pattern) for pattern in args.nights)]
    mornings: dict[str, list[Morning]] = {name: [] for name in chosen}
    missed = []

    def play(night, name):
        try:
            morning = guards.play(night, chosen[name], folder / f"{night.name}.{name}")
        except AssertionError as error:
            missed.append(f"{night.name} ({name}) could not be played")
            words = f"COULD NOT BE PLAYED: {error}"
        else:
            mornings[name].append(morning)
            missed.extend([night.name] * (name == "this" and not morning.is_good))
            words = in_words(morning)
        print(f"{night.name:18}{name:7}{words}", flush=True)

    with ThreadPoolExecutor(args.jobs) as pool:
        for playing in [pool.submit(play, night, name) for night in nights for name in chosen]:
            playing.result()

    columns = {name: figures(found) for name, found in mornings.items() if found}
    print(f"\n| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for row in next(iter(columns.values()), ()):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")
    took = time.monotonic() - began
    print(f"\n{took:.0f} s, {args.jobs} at a time on {os.cpu_count()} cores; load {load:.1f} at the start.")
    if missed or args.keep:
        print(f"The nights' files are in {folder}.")
    else:
        shutil.rmtree(folder)
    return f"Missed: {', '.join(missed)}." if missed else None


sys.exit(main())
