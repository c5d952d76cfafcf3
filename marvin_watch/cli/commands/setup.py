"""The commands for setting up, but for `init`."""

import os
import sys
import time
from argparse import Action, ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import shtab

from marvin_watch.alerts import courier
from marvin_watch.alerts.outbox import Destination, destinations
from marvin_watch.alerts.wording import Notification, compose
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.base.text import count
from marvin_watch.cli import options
from marvin_watch.cli.output import print_columns, print_json, print_steps, scan_progress, warn
from marvin_watch.cli.program import build_parser
from marvin_watch.cli.views.screen import Cell, Row, print_line, print_rows
from marvin_watch.hooks import install
from marvin_watch.hooks.gate import PROJECT, USER
from marvin_watch.policy.state import Alert, Kind
from marvin_watch.project.home import HOME, Home
from marvin_watch.project.in_force import config_to_report, other_variables
from marvin_watch.project.locate import PROJECT_VARIABLE, Project, find_main_root, find_project
from marvin_watch.project.presence import is_wanted
from marvin_watch.project.settings import Settings, load_settings
from marvin_watch.project.trust import fingerprint, read_membership, trust
from marvin_watch.setup import installation
from marvin_watch.setup.doctor.examination import examine
from marvin_watch.setup.doctor.finding import Finding, Level
from marvin_watch.setup.service import service_for, service_name
from marvin_watch.setup.service_forms import FORMS, MANAGERS, NATIVE
from marvin_watch.state.lock import is_watched
from marvin_watch.system.files import real_path, remove_file

_LABELS = {
    Level.OK: Cell("ok", "green"),
    Level.SKIPPED: Cell("skipped", "dim"),
    Level.WARNING: Cell("warning", "yellow"),
    Level.FAULT: Cell("FAULT", "bold red"),
}


def _show_findings(findings: Sequence[tuple[str, Finding]]) -> None:
    rows: list[Row] = []
    for check, (level, text, remedy) in findings:
        rows.append((_LABELS[level], Cell(check, "bold"), Cell(text)))
        if remedy:
            rows.append((Cell(""), Cell(""), Cell(f"-> {remedy}", "cyan")))
    print_rows(rows)
    levels = Counter(finding.level for _, finding in findings)
    summary = f"{count(levels[Level.FAULT], 'fault')}, {count(levels[Level.WARNING], 'warning')}."
    print_line()
    print_line(Cell(summary, "bold red" if levels[Level.FAULT] else "bold green"))


def doctor_arguments(parser: ArgumentParser) -> None:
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


def run_doctor(args: Namespace) -> int:
    rehearsed, more = _rehearse(args) if args.rehearse else ([], {})
    with scan_progress() as progress:
        findings = examine(args.folder, progress) + [("rehearsal", finding) for finding in rehearsed]
    healthy = all(finding.level is not Level.FAULT for _, finding in findings)
    if args.json:
        rows = [{"check": check, **finding._asdict()} for check, finding in findings]
        print_json({"ok": healthy, "findings": rows, **more})
    else:
        _show_findings(findings)
    return 0 if healthy else 1


def _rehearse(args: Namespace) -> tuple[list[Finding], dict[str, Any]]:
    """The findings, and what the JSON gains."""
    from marvin_watch.setup.doctor.rehearsal import NOTICE, rehearse

    def say(text: str) -> None:
        print(text, file=sys.stderr if args.json else sys.stdout, flush=True)

    say(NOTICE)
    try:
        results = list(rehearse(find_project(args.folder), begin=lambda name: say(f"Rehearsing {name}...")))
        findings = [each.finding for each in results] or [Finding(Level.SKIPPED, "There is no successor to rehearse.")]
    except MarvinError:
        results, findings = [], [Finding(Level.SKIPPED, "Mend the fault under `config` first.")]
    return findings, {"rehearsals": [each._asdict() for each in results]}


def test_alert_arguments(parser: ArgumentParser) -> None:
    parser.description = f"{parser.description}\n\nIt goes to escalate_urls too, and exits 1 if an address fails."


def run_test_alert(args: Namespace) -> int:
    project, settings, _ = config_to_report(find_project(args.folder))
    unwatched = "No watcher is running, so no real alert is sent from here. Start one: marvin-watch service install"
    if is_wanted(project.home.main):
        unwatched = "No watcher is running yet. One starts with your agent, and sends the real alerts."
    doubts = (project.config_warning, other_variables(project.home) if is_watched(project.home) else unwatched)
    print_steps(filter(None, doubts))
    return 0 if send_test(project, settings) and not project.config_fault else 1


def send_test(project: Project, settings: Settings) -> bool:
    """Whether it reached every destination."""
    if not (targets := destinations(settings.alerts, project.home.apprise)):
        raise MarvinError(
            f"No alert URLs are set in {project.home.config}.\n"
            'Run `marvin-watch init`, or add under [alerts]: urls = ["ntfys://ntfy.example.org/my-topic"]'
        )
    reason = f"This is a test from the watcher {project.agent}. Real alerts will arrive here too."
    notification = compose(Alert(Kind.TEST, "test", time.time_ns(), "test alert", reason), project.name)
    return anyio.run(_send_to_all, targets, notification)


async def _send_to_all(targets: list[Destination], notification: Notification) -> bool:
    failures = []

    async def send(destination: Destination) -> None:
        failures.append(failure := await courier.send(destination, notification))
        print(f"{destination.label}: {f'FAILED, {failure}' if failure else 'delivered'}", flush=True)

    async with anyio.create_task_group() as tasks:
        for destination in targets:
            tasks.start_soon(send, destination)
    return not any(failures)


def service_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["install", "uninstall"], help="add the service, or remove it")
    parser.add_argument("--print", action="store_true", help="show what `install` would write, and change nothing")
    parser.add_argument(
        "--for", dest="form", choices=list(FORMS), type=str.lower, help="with --print: show the file for another system"
    )


def run_service(args: Namespace) -> None:
    """The service is your user's own, for this project, and is run by systemd,
    launchd or Windows' task scheduler, which starts the watcher again if it ends.
    """
    if args.action == "uninstall" and (args.print or args.form):
        raise UsageError("--print and --for go with `service install`. Leave them out to uninstall.")
    if args.form not in (None, NATIVE) and not args.print:
        raise UsageError(f"This system takes the {NATIVE} form. Add --print to see the {args.form} one.")
    if args.action == "install":
        _install_service(args)
    else:
        _uninstall_service(args)


def _install_service(args: Namespace) -> None:
    project = find_project(args.folder)
    settings = load_settings(project.home)  # Now is the time to hear of a bad one.
    service = service_for(project.home.main.root, os.environ)
    text = FORMS[args.form or NATIVE](service)
    warn(*installation.warnings_for(project, settings))
    if args.print:
        print(text, end="")
        return
    installation.want_watcher(project.home.main)
    print_steps(installation.install(MANAGERS[NATIVE](service.name), text))


def _uninstall_service(args: Namespace) -> None:
    # The path is enough, so that the service of a broken or deleted project can go too.
    folder = real_path(args.folder or os.environ.get(PROJECT_VARIABLE) or ".")
    root = (folder.is_dir() and find_main_root(folder)) or folder
    with suppress(MarvinError, OSError):
        remove_file(Home(root / HOME).wanted_watcher)
    print_steps(installation.uninstall(MANAGERS[NATIVE](service_name(root))))


def hooks_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["install", "uninstall"], help="add the hooks, or remove them")
    known = ", ".join(install.CLIS)
    parser.add_argument("cli", metavar="CLI", type=str.lower, help=f"{known}, or one that a package adds")
    parser.add_argument("--user", action="store_true", help="use its settings in your home folder, for every project")
    parser.add_argument("--print", action="store_true", help="show what `install` would add, and change nothing")


def run_hooks(args: Namespace) -> None:
    """A hook is a command that an agent CLI runs at each step of a session.
    With ours in its settings, its work shows that it is alive, your prompts are
    kept for a successor, and its death is known at once.
    """
    if not args.print:
        print(_install_hooks(args) if args.action == "install" else _uninstall_hooks(args))
    elif args.action == "install":
        entries = install.entries(args.cli, USER if args.user else PROJECT)
        print_json({"hooks": {event: [group] for event, group in entries.items()}})
    else:
        raise UsageError("--print goes with `hooks install`. Leave it out to uninstall.")


def _install_hooks(args: Namespace) -> str:
    file = _file(args)
    if install.install(args.cli, file):
        return f"Added the hooks to {file}.\n{install.dialect(args.cli).after_install}"
    return f"The hooks are already in {file}."


def _uninstall_hooks(args: Namespace) -> str:
    file, users = _file(args), install.user_file(args.cli)
    if not install.uninstall(file):
        done = f"No hooks of ours are in {file}."
    elif file.exists():
        done = f"Removed the hooks from {file}."
    else:
        done = f"Removed the hooks from {file}, and that file, which held nothing else."
    return done + (f"\n{users} has them; --user removes those." if install.installed_command(users) else "")


def _file(args: Namespace) -> Path:
    if args.user:
        return install.user_file(args.cli)
    return install.project_file(args.cli, find_project(args.folder).root)


def trust_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", type=options.name, help="trust this name, or its new key")


def run_trust(args: Namespace) -> None:
    """Agents sign what they write. Text from a name that joined after `init` is kept
    out of prompts and alerts until you trust that name here. First compare its
    key's fingerprint with the one that this command shows on its own machine.
    """
    project = find_project(args.folder)
    if args.name:
        with project.home.lock():
            pin = trust(project, args.name)
        print(f"{args.name} is trusted, with the key {fingerprint(pin.key)}.")
        return

    membership = read_membership(project)
    rows, swapped = [("NAME", "FINGERPRINT", "TRUST")], membership.swapped()
    for name in sorted(membership.roster.keys() | membership.pins.keys()):
        if (known := membership.pins.get(name)) is None:
            rows.append((name, "-", "no key"))
            continue
        rows.append((name, fingerprint(known.key), "trusted" if known.trusted else "not trusted: text withheld"))
        if name in swapped:
            rows.append((name, fingerprint(membership.roster[name].public_key or ""), "CHANGED key, not accepted"))
    print_columns(rows)
    if swapped or membership.pins.keys() - membership.keyring.trusted:
        print("\nCompare the fingerprint with the one its own machine shows, then: marvin-watch trust NAME")


def completion_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"], type=str.lower, help="the shell that you use")


def run_completion(args: Namespace) -> None:
    """Save it where your shell looks for such scripts:

    bash  marvin-watch completion bash > ~/.local/share/bash-completion/completions/marvin-watch
    zsh   marvin-watch completion zsh > ~/.zfunc/_marvin-watch   (a folder on your fpath)
    fish  marvin-watch completion fish > ~/.config/fish/completions/marvin-watch.fish
    """
    print(shtab.complete(build_parser(whole=True, kind=_CompletingFolders), args.shell))


class _CompletingFolders(ArgumentParser):
    def add_argument(self, *names: Any, **options: Any) -> Action:
        action = super().add_argument(*names, **options)
        if action.metavar == "DIR":
            vars(action)["complete"] = shtab.DIRECTORY
        return action


def demo_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run_demo(args: Namespace) -> None:
    """The agents are scripts, and all happens in a temporary folder. It takes about
    15 seconds, and needs no account, config or network.
    """
    from marvin_watch.setup.demo import play

    play()
