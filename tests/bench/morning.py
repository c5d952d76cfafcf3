"""What a year of history costs the report and the web page."""

import time
from statistics import median

from marvin_watch.state import database
from tests.bench.latency import PROGRAM
from tests.bench.rig import seconds
from tests.support.web import Past, serving, sh

_ROUNDS, _EVENTS_OF_A_RUN, _YEAR = 5, 6, 364 * 24 * 60
_EVENING = (
    "git init -q; mkdir shop; for n in $(seq 50); do seq -f '    total += price(order, %g)' 50 > shop/$n.py; done"
)
_NIGHT = "sed -i 's/price(order/price_with_tax(order, customer.country/' shop/*.py; git commit -qam Tax"


def morning(rig):
    """As many events as the store keeps, spread over a year. The last run changed 5,000 lines in 50 files."""
    site, runs = rig.site(100, "morning"), database.EVENTS_KEPT // _EVENTS_OF_A_RUN
    past, files = Past(site, _YEAR), [f"shop/export/part_{number}.py" for number in range(8)]
    sh(site, f"{_EVENING}; git add shop; git commit -qm First")
    for number in range(runs):
        work = {"files_changed": files, "last_reply": "The next column is in. " * 20, "denied": [], "dollars": 1.5}
        work["script"] = _NIGHT if number == runs - 1 else None
        past.run(("codex", "claude")[number % 2], _YEAR / runs - 5, ["Add a column"] * 3, "usage-limit", **work)
        past.state("gone", 5, "usage-limit")
    past.save()
    assert len(site.json("report", "--since", "365d")["runs"]) == runs
    for words in ("report", "report --since 365d", "report --since 365d --json"):
        took = median(seconds(site, [PROGRAM, *words.split()]) for _ in range(_ROUNDS))
        rig.report(f"{words}, {runs:,} runs", took, "s", at_most=1)
    firsts = []
    for _ in range(_ROUNDS):  # A server keeps the diff of runs that have ended, so each round has a new one.
        with serving(site) as web:
            firsts.append(_fetch(web, f"/p/{site.root.name}/diff"))
    rig.report("GET /p/NAME/diff, 5,000 lines, a server's first answer", median(firsts), "s", at_most=1)
    with serving(site) as web:
        assert "+2,500" in web.ask("/").text
        for path in ("/", "/?since=1y", "/metrics"):
            rig.report(f"GET {path}, {runs:,} runs", median(_fetch(web, path) for _ in range(_ROUNDS)), "s", at_most=1)


def _fetch(web, path):
    began = time.perf_counter()
    assert web.ask(path).status == 200
    return time.perf_counter() - began
