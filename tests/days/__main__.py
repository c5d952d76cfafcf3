"""`make days`: a day of attended use with the real agent CLIs, beside release 0.2.0. Linux only."""

import shutil
import socket
import sys
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.days.day import Day, Evening
from tests.support import release

RELEASE = "0.2.0"


def figures(evening: Evening) -> dict[str, str]:
    def listed(items: list[str]) -> str:
        return f"{len(items)}: {', '.join(items)}" if items else "0"

    return {
        "Launches": listed(evening.launches),
        "Permission prompts of ours": listed(evening.permission_prompts),
        "Alerts for anything but the question": listed(evening.needless_alerts),
        "The question was sent, once": "yes" if evening.question_sent else "no",
    }


def main() -> str | None:
    parser = ArgumentParser(prog="python -m tests.days", description=__doc__)
    parser.add_argument("--only", choices=("this", RELEASE), help="leave the other out")
    parser.add_argument("--window", type=int, default=30, help="the quiet window, in seconds")
    args = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        return "Real programs call home, so this needs a network with only loopback. Use `make days`."

    folder, began = Path(tempfile.mkdtemp(prefix="marvin-watch-days-")), time.monotonic()
    programs = {} if args.only == RELEASE else {"this": Path(sys.executable).with_name("marvin-watch")}
    if args.only != "this":
        programs[RELEASE] = release.unpack(folder / "release", release.COMMITS[RELEASE])
        if not programs[RELEASE]:
            return f"Commit {release.COMMITS[RELEASE]} is not in this clone. Fetch it, or pass --only this."

    def play(name: str) -> Evening:
        with ExitStack() as stack:
            return Day(programs[name], folder / name, args.window, stack).play()

    print(f"The days' files are in {folder}, and stay there after a miss.", flush=True)
    with ThreadPoolExecutor() as pool:
        evenings = dict(zip(programs, pool.map(play, programs), strict=True))
    columns = [figures(evening) for evening in evenings.values()]
    print(f"\n| | {' | '.join(evenings)} |\n|---|{'---|' * len(columns)}")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")
    print(f"\n{time.monotonic() - began:.0f} s, with a quiet window of {args.window} s.")
    if "this" in evenings and not evenings["this"].is_good:
        return "Missed."
    shutil.rmtree(folder)
    return None


sys.exit(main())
