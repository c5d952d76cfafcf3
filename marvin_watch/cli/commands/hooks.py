"""A hook is a command that an agent CLI runs at each step of a session.
With ours in its settings, its work shows that it is alive, your prompts are
kept for a successor, and its death is known at once.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from marvin_watch.base.errors import UsageError
from marvin_watch.cli.output import print_json
from marvin_watch.hooks import install
from marvin_watch.hooks.gate import PROJECT, USER
from marvin_watch.project.locate import find_project


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["install", "uninstall"], help="add the hooks, or remove them")
    known = ", ".join(install.CLIS)
    parser.add_argument("cli", metavar="CLI", type=str.lower, help=f"{known}, or one that a package adds")
    parser.add_argument("--user", action="store_true", help="use its settings in your home folder, for every project")
    parser.add_argument("--print", action="store_true", help="show what `install` would add, and change nothing")


def run(args: Namespace) -> None:
    if not args.print:
        print(_install(args) if args.action == "install" else _uninstall(args))
    elif args.action == "install":
        entries = install.entries(args.cli, USER if args.user else PROJECT)
        print_json({"hooks": {event: [group] for event, group in entries.items()}})
    else:
        raise UsageError("--print goes with `hooks install`. Leave it out to uninstall.")


def _install(args: Namespace) -> str:
    file = _file(args)
    if install.install(args.cli, file):
        return f"Added the hooks to {file}.\n{install.dialect(args.cli).after_install}"
    return f"The hooks are already in {file}."


def _uninstall(args: Namespace) -> str:
    file, users = _file(args), install.user_file(args.cli)
    done = f"Removed the hooks from {file}." if install.uninstall(file) else f"No hooks of ours are in {file}."
    return done + (f"\n{users} has them; --user removes those." if install.installed_command(users) else "")


def _file(args: Namespace) -> Path:
    if args.user:
        return install.user_file(args.cli)
    return install.project_file(args.cli, find_project(args.folder).root)
