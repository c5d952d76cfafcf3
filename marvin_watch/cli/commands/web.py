"""`web`, whose libraries no other command needs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path

from marvin_watch.base.errors import UsageError
from marvin_watch.cli import options
from marvin_watch.web.gate import Gate, host_name, token_in

PORT = 4242


def web_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="*", help="the projects to show (default: this one)")
    options.add_all(parser)
    parser.add_argument(
        "--port",
        metavar="N",
        type=options.checked(_port),
        default=PORT,
        help="the port (default %(default)s); 0 takes a free one",
    )
    parser.add_argument(
        "--allow-host",
        metavar="NAME",
        type=options.checked(host_name),
        action="append",
        default=[],
        help="also answer to this host name, of a proxy or a tunnel; may be repeated",
    )
    parser.add_argument(
        "--token-file", metavar="FILE", type=Path, help="keep the token here, so that the address lasts"
    )


def run_web(args: Namespace) -> None:
    """The page suits a phone as well as a desktop. It listens on this machine only,
    and prints its address with a secret token, which you need to open it.
    """
    from marvin_watch.web import app, projects  # Shell completion loads every command.

    if args.folders and args.folder:
        raise UsageError("Name the projects in one way: as DIR..., or with -C.")
    shown: Mapping[str, projects.Project]
    if args.all:
        shown = projects.Everything(options.all_folders(args))
    else:
        shown = projects.open_all(args.folders or [args.folder])
    token = token_in(args.token_file)
    listener = app.listen(args.port)
    port = listener.getsockname()[1]
    print(f"http://{app.ADDRESS}:{port}/?token={token}")
    for name in args.allow_host:
        print(f"https://{name}/?token={token}")
    print("Whoever has the token can steer your agents. Ctrl-C ends the page, and nothing else.", flush=True)
    app.serve(app.application(shown, Gate(token, port, args.allow_host)), listener)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ValueError("a port is a number from 0 to 65535")
    return int(text)
