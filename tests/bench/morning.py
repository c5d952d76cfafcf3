"""What a year of history costs the report and the web page."""

import time
from statistics import median

from marvin_watch.state import store
from tests.bench.latency import PROGRAM
from tests.bench.rig import seconds
from tests.support.web import Past, serving

_ROUNDS, _EVENTS_OF_A_RUN, _YEAR = 5, 6, 364 * 24 * 60


def morning(rig):
    """As many events as the store keeps, spread over a year."""
    site, runs = rig.site(100, "morning"), store.EVENTS_KEPT // _EVENTS_OF_A_RUN
    past, files = Past(site, _YEAR), [f"shop/export/part_{number}.py" for number in range(8)]
    for number in range(runs):
        work = {"files_changed": files, "last_reply": "The next column is in. " * 20, "denied": [], "dollars": 1.5}
        past.run(("codex", "claude")[number % 2], _YEAR / runs - 5, ["Add a column"] * 3, "usage-limit", **work)
        past.state("gone", 5, "usage-limit")
    past.save()
    assert len(site.json("report", "--since", "365d")["runs"]) == runs
    for words in ("report", "report --since 365d", "report --since 365d --json"):
        took = median(seconds(site, [PROGRAM, *words.split()]) for _ in range(_ROUNDS))
        rig.report(f"{words}, {runs:,} runs", took, "s", at_most=1)
    with serving(site) as web:
        for path in ("/", "/?since=365d", "/metrics"):
            rig.report(f"GET {path}, {runs:,} runs", median(_fetch(web, path) for _ in range(_ROUNDS)), "s", at_most=1)


def _fetch(web, path):
    began = time.perf_counter()
    assert web.ask(path).status == 200
    return time.perf_counter() - began
