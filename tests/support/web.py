"""A real `web` process, and made-up nights in a project's history for it to show."""

import http.client
import os
import re
import subprocess
import time
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

from marvin_watch import Marvin
from marvin_watch.alerts.outbox import Contents
from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.ferryman.timestamps import render
from marvin_watch.policy.state import PolicyState
from marvin_watch.snapshots.store import Store
from marvin_watch.state import database
from marvin_watch.successors.run_folder import Launched, RunFolder
from marvin_watch.successors.work import take_first_snapshot, tree_work
from tests.support import warm
from tests.support.site import MARVIN_WATCH

_EVENING = """git init -q -b main; mkdir shop tests docs; cat > shop/views.py <<END
from shop.orders import orders_of


def order_list(request):
    orders = orders_of(request.customer)
    return render("orders.html", orders=orders)
END
git add shop; git commit -qm First"""
_CSV = """cat > shop/export.py <<END
import csv


def as_csv(orders, file):
    writer = csv.DictWriter(file, ["number", "placed", "address", "total"], quoting=csv.QUOTE_MINIMAL)
    writer.writeheader()
    writer.writerows(order.as_row() for order in orders)
END
seq -f 'check_export(%g)' 40 > tests/test_export.py; git add shop tests; git commit -qm CSV"""
_JSON = """cat >> shop/export.py <<END


def as_json(orders, file):
    json.dump([order.as_row() for order in orders], file)
END
cat > shop/views.py <<END
from shop.export import as_csv, as_json
from shop.orders import orders_of


def order_list(request):
    orders = orders_of(request.customer)
    return render("orders.html", orders=orders, formats={"csv": as_csv, "json": as_json})
END
echo 'Orders export as CSV or JSON.' > docs/export.md; git add shop docs; git commit -qm JSON"""


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Web:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().strip()
        match = re.fullmatch(r"(http://127\.0\.0\.1:(\d+))/\?token=(\S+)", self.address)
        assert match, self.address + process.stdout.read()
        self.origin, self.port, self.token = match[1], int(match[2]), match[3]

    def ask(self, path, form=None, **headers):
        """With the bearer token unless `Authorization=None`. A form, or bytes, makes it a POST."""
        usual = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/x-www-form-urlencoded"}
        sent = {name.replace("_", "-"): value for name, value in (usual | headers).items() if value is not None}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            body = urlencode(form) if isinstance(form, dict) else form
            connection.request("GET" if form is None else "POST", path, body, sent)
            answer = connection.getresponse()
            return Answer(answer.status, answer.headers, answer.read().decode())


@contextmanager
def serving(site, *words, program=MARVIN_WATCH):
    command = [*program, "web", "--port", "0", *map(str, words)]
    process = warm.start(command, site.root, site.env)
    with process.stdout:
        try:
            yield Web(process)
        finally:
            process.terminate()
        output = process.stdout.read()
    process.wait()
    assert "Traceback" not in output, output


def sh(site, script):
    who = {f"GIT_{role}_{key}": "tester" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    done = subprocess.run(["sh", "-ec", script], cwd=site.root, env=site.env | who, capture_output=True)
    assert not done.returncode, done.stderr
    return os.fsdecode(done.stdout)


def log_of(site, run, content, cli=""):
    folder = RunFolder(site.project.home, run)
    for place in (folder.path, folder.log.parent):
        place.mkdir(parents=True, exist_ok=True)
    folder.record_launch(Launched(cli))
    folder.log.write_text(content)
    return folder


class Past:
    """Events as the watcher writes them. Each call moves on by its minutes."""

    def __init__(self, site, minutes_ago):
        self._site, self._events, self._now = site, [], time.time_ns() - int(minutes_ago * MINUTE)
        self.runs = []

    def state(self, state, minutes=0, cause=None, who=None):
        self._log("state", state=state, holder=self._site.agent, who=who, reason="", cause=cause, last_heard=None)
        self._now += int(minutes * MINUTE)

    def run(self, successor, minutes, subjects=(), cause=None, script=None, **fields):
        """A `script` is really run, between two snapshots."""
        started, run = self._now, f"{self._now}-{successor}"
        self.runs.append(run)
        if script:
            fields = self._between_snapshots(run, script) | fields
        self.state("starting")
        self._log("launch", successor=successor, run=run)
        self._now += 9 * SECOND
        self._log("confirmed", successor=successor)
        self.state("alive", minutes - 0.15)
        step = (self._now - started) // (len(subjects) + 1)
        commits = [
            {
                "id": f"{(started // SECOND + n) * 2654435761 % 16**7:07x}",
                "subject": subject,
                "at": render(started + n * step),
            }
            for n, subject in enumerate(subjects, 1)
        ]
        work = {"commits": commits, "commit_count": len(commits), "file_count": len(fields.get("files_changed", ()))}
        self._log(
            "ended",
            successor=successor,
            run=run,
            started=render(started),
            cause=cause,
            **({"masked": True} | work | fields),
        )

    def save(self, **policy_state):
        saved = database.Saved(self._now, PolicyState(**policy_state), Contents())
        database.save(self._site.project.home.database, saved, self._events)

    def _between_snapshots(self, run, script):
        project = self._site.project
        snapshots = Store(project.home.snapshots, project.root)
        take_first_snapshot(project, snapshots, project.root)
        snapshots.begin(run, self.runs[0])
        sh(self._site, script)
        work = tree_work(snapshots, run, ended=True)
        return {name: work[name] for name in ("files_changed", "warnings")}

    def _log(self, event, text="", **fields):
        entry = {"at": render(self._now), "project": self._site.root.name, "event": event, "text": text, **fields}
        self._events.append((self._now, entry))


def a_night(
    site, last_reply="CSV and JSON export are both in, and all 214 tests pass. I left the billing tables alone."
):
    sh(site, _EVENING)
    past = Past(site, minutes_ago=600)
    past.state("alive", 130, who=f"Claude Code on {site.agent}")
    past.state("gone", 0.01, "usage-limit")
    first = ("Write the CSV exporter", "Stream large orders", "Quote commas in addresses", "Test empty orders")
    past.run(
        "codex",
        165,
        first,
        "usage-limit",
        text="codex: it hit its usage limit.",
        script=_CSV,
        last_reply="CSV is done. Starting on JSON.",
        tokens=1_840_000,
    )
    past.state("gone", 48, "usage-limit")
    past.run(
        "claude",
        200,
        ("Add JSON export", "Add the download button", "Document both formats"),
        script=_JSON,
        denied=["Bash git push origin main"],
        last_reply=last_reply,
        finished=True,
        progress=True,
        dollars=4.52,
        tokens=2_310_000,
    )
    past.state("released")
    site.run("brief", "--objective", "Let customers export their orders as CSV or JSON")
    site.run("done", "--summary", "Orders export as CSV and JSON, with tests and docs. Nothing is pushed.")
    term = Marvin.open(site.root)._look().evidence.situation.holder.lease.term
    past.save(last_run=(term, 0), last_successor="claude")
    return past
