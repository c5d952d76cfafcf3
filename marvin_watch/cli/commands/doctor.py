import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from marvin_watch.base.errors import MarvinError
from marvin_watch.cli import options
from marvin_watch.cli.output import print_json, scan_progress
from marvin_watch.cli.views.findings import show_findings
from marvin_watch.doctor.examination import examine
from marvin_watch.doctor.finding import Finding, Level
from marvin_watch.project.locate import find_project


def arguments(parser: ArgumentParser) -> None:
    parser.description = (
        f"{parser.description}\nIt exits 1 on a fault, and 0 on warnings. It sends nothing, and starts an agent"
        "\nonly with --rehearse."
    )
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="also start each successor once on a scratch repository, to see that it is signed in and can work; "
        "this spends a little",
    )
    options.add_json(parser)


def run(args: Namespace) -> int:
    rehearsed, more = _rehearse(args) if args.rehearse else ([], {})
    with scan_progress() as progress:
        findings = examine(args.folder, progress) + [("rehearsal", finding) for finding in rehearsed]
    healthy = all(finding.level is not Level.FAULT for _, finding in findings)
    if args.json:
        rows = [{"check": check, **finding._asdict()} for check, finding in findings]
        print_json({"ok": healthy, "findings": rows, **more})
    else:
        show_findings(findings)
    return 0 if healthy else 1


def _rehearse(args: Namespace) -> tuple[list[Finding], dict[str, Any]]:
    """The findings, and what the JSON gains."""
    from marvin_watch.doctor.rehearsal import NOTICE, rehearse

    def say(text: str) -> None:
        print(text, file=sys.stderr if args.json else sys.stdout, flush=True)

    say(NOTICE)
    try:
        results = list(rehearse(find_project(args.folder), begin=lambda name: say(f"Rehearsing {name}...")))
        findings = [each.finding for each in results] or [Finding(Level.SKIPPED, "There is no successor to rehearse.")]
    except MarvinError:
        results, findings = [], [Finding(Level.SKIPPED, "Mend the fault under `config` first.")]
    return findings, {"rehearsals": [each._asdict() for each in results]}
