"""The service is your user's own, for this project, and is run by systemd,
launchd or Windows' task scheduler, which starts the watcher again if it ends.
"""

import os
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.base.text import plain
from marvin_watch.cli.output import warn
from marvin_watch.project.home import HOME, Home
from marvin_watch.project.locate import PROJECT_VARIABLE, find_main_root, find_project
from marvin_watch.project.settings import load_settings
from marvin_watch.service import installation
from marvin_watch.service.forms import FORMS, MANAGERS, NATIVE
from marvin_watch.service.spec import service_for, service_name
from marvin_watch.system.files import real_path, remove_file


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["install", "uninstall"], help="add the service, or remove it")
    parser.add_argument("--print", action="store_true", help="show what `install` would write, and change nothing")
    parser.add_argument(
        "--for", dest="form", choices=list(FORMS), type=str.lower, help="with --print: show the file for another system"
    )


def run(args: Namespace) -> None:
    if args.action == "uninstall" and (args.print or args.form):
        raise UsageError("--print and --for go with `service install`. Leave them out to uninstall.")
    if args.form not in (None, NATIVE) and not args.print:
        raise UsageError(f"This system takes the {NATIVE} form. Add --print to see the {args.form} one.")
    if args.action == "install":
        _install(args)
    else:
        _uninstall(args)


def _install(args: Namespace) -> None:
    project = find_project(args.folder)
    settings = load_settings(project.home)  # Now is the time to hear of a bad one.
    service = service_for(project.home.main.root, os.environ)
    text = FORMS[args.form or NATIVE](service)
    warn(*installation.warnings_for(project, settings))
    if args.print:
        print(text, end="")
        return
    installation.want_watcher(project.home.main)
    for step in installation.install(MANAGERS[NATIVE](service.name), text):
        print(plain(step), flush=True)


def _uninstall(args: Namespace) -> None:
    # The path is enough, so that the service of a broken or deleted project can go too.
    folder = real_path(args.folder or os.environ.get(PROJECT_VARIABLE) or ".")
    root = (folder.is_dir() and find_main_root(folder)) or folder
    with suppress(MarvinError, OSError):
        remove_file(Home(root / HOME).wanted_watcher)
    for step in installation.uninstall(MANAGERS[NATIVE](service_name(root))):
        print(plain(step), flush=True)
