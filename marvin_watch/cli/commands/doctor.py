from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import print_json, scan_progress
from marvin_watch.cli.views.findings import show_findings
from marvin_watch.doctor.examination import examine
from marvin_watch.doctor.finding import Level


def arguments(parser: ArgumentParser) -> None:
    parser.description = f"{parser.description}\nSends and launches nothing. Exits 1 on a fault, and 0 on warnings."
    options.add_json(parser)


def run(args: Namespace) -> int:
    with scan_progress() as progress:
        findings = examine(args.folder, progress)
    healthy = all(finding.level is not Level.FAULT for _, finding in findings)
    if args.json:
        print_json({"ok": healthy, "findings": [{"check": check, **finding._asdict()} for check, finding in findings]})
    else:
        show_findings(findings)
    return 0 if healthy else 1
