"""Pick the command, run it, and turn faults into messages and exit codes."""

import io
import os
import sys
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING

from marvin_watch import __version__
from marvin_watch.base.access import ACCESS_VARIABLE, HOLDER_COMMANDS
from marvin_watch.base.errors import MarvinError, as_ours
from marvin_watch.base.text import plain
from marvin_watch.cli import commands

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

_HELP_WIDTH = 79
_USAGE = "marvin-watch [-C DIR] COMMAND ...\n       marvin-watch [COMMAND] --help"
_ABOUT = """\
marvin-watch keeps a coding agent's work going while you are away. When the
agent in charge of a project dies, it alerts you and starts another agent, the
successor, which is told what you said and where the work stands.

To see it work:       marvin-watch demo
To set a project up:  marvin-watch init"""
_EXIT_CODES = "Exit codes: 0 done, 1 error, 2 wrong usage, 3 another agent is in charge."


def run(argv: list[str] | None, payload: bytes | None = None) -> int:
    """`payload` is a hook's, if it has been read already."""
    _open_streams()
    words = sys.argv[1:] if argv is None else argv
    name = command_in(words)
    is_hook = name == "hook" or (name is None and "hook" in words)
    try:
        code = _hook(words, payload) if is_hook else _command(name, words)
    finally:
        _flush_or_drop()
    if argv is None and (is_hook or name in ("beat", "brief", "report")):
        os._exit(code)  # Python's own exit takes a twentieth of a heartbeat's time, or of a report's.
    return code


def _command(name: str | None, words: list[str]) -> int:
    try:
        args = build_parser(name).parse_args(words)
    except SystemExit as usage:
        if usage.code and "--check" in words and name == "status":
            return 3  # Nagios would read 2 as a verdict on the project.
        raise
    return _run(args)


def _open_streams() -> None:
    """A closed one becomes the null device. Else the next file that we open would take its number, and its text."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            null = open(os.devnull, mode)  # noqa: SIM115
            os.set_inheritable(null.fileno(), True)
            setattr(sys, name, null)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def _hook(words: list[str], payload: bytes | None) -> int:
    """To an agent, exit 2 means "drop the prompt" and any other failure is noise. So nothing gets past here."""
    try:
        match words:
            case ["hook"] | ["hook", "--cli", _]:  # Every tool call waits for this: spare it a parser.
                _run(SimpleNamespace(command="hook", folder=None, cli=words[2] if words[1:] else None, payload=payload))
            case _:
                _run(build_parser("hook").parse_known_args(words)[0])
    except SystemExit:
        pass  # argparse has said why.
    except Exception as error:
        _fail(f"the hook did nothing: {error!r}", 0)
    return 0


def _run(args: "Namespace | SimpleNamespace") -> int:
    try:
        _refuse_a_successor(args)
        code: int = commands.load(args.command).run(args) or 0
        sys.stdout.flush()
    except MarvinError as error:
        return _fail(f"{error.label}{error}", error.exit_code)
    except BrokenPipeError:
        return 0  # The reader has what it wanted.
    except OSError as error:
        return _fail(str(as_ours(error)), 1)
    except KeyboardInterrupt:
        return 130
    return code


def _refuse_a_successor(args: "Namespace | SimpleNamespace") -> None:
    """Below `full`, a command is closed unless it is listed as open."""
    force = " --force" if getattr(args, "force", False) else ""
    if ACCESS_VARIABLE in os.environ and (force or args.command not in (*HOLDER_COMMANDS, "hook")):
        raise MarvinError(
            f"`{args.command}{force}` is for the human, and {ACCESS_VARIABLE} marks this as a successor."
            '\nTo ask for it, run: marvin-watch brief --waiting-on-human "what you need, and why"'
        )


def _flush_or_drop() -> None:
    """Python would try what cannot be written once more as it ends, complain, and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def command_in(words: list[str]) -> str | None:
    while words and words[0].startswith("-C"):
        words = words[2 if words[0] == "-C" else 1 :]
    return words[0] if words and words[0] in commands.COMMANDS else None


def build_parser(
    only: str | None = None, *, whole: bool = False, kind: "type[ArgumentParser] | None" = None
) -> "ArgumentParser":
    """The parser for one command, or the list of all. `whole` imports every command for its arguments."""
    import argparse

    # With a width given, argparse does not import shutil to ask the terminal for one.
    formatter = partial(argparse.RawDescriptionHelpFormatter, width=_HELP_WIDTH)
    parser = (kind or argparse.ArgumentParser)(
        formatter_class=formatter,
        prog="marvin-watch",
        usage=_USAGE,
        description=None if only else _overview(),
        epilog=_EXIT_CODES,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"marvin-watch {__version__}")
    _add_folder(parser, None)
    # argparse cannot group commands, so its own list is hidden. Shell completion offers only what is not.
    choices = parser.add_subparsers(
        prog=parser.prog, dest="command", metavar="COMMAND", required=True, help=None if whole else argparse.SUPPRESS
    )
    for name in [only] if only else commands.COMMANDS:
        summary, example = commands.COMMANDS[name]
        loaded = commands.load(name) if only or whole else None
        body = (loaded and loaded.run.__doc__) or ""
        command = choices.add_parser(
            name,
            help=summary,
            description="\n".join([summary, "", *(line.removeprefix("    ") for line in body.splitlines())]).strip(),
            epilog=f"example:\n  marvin-watch {example}",
            formatter_class=formatter,
            allow_abbrev=False,
        )
        _add_folder(command, argparse.SUPPRESS)
        if loaded:
            loaded.arguments(command)
    return parser


def _overview() -> str:
    lines = [_ABOUT]
    for heading, group in commands.GROUPS.items():
        lines += [f"\n{heading}:", *(f"  {name:<12}{summary}" for name, (summary, _) in group.items())]
    return "\n".join(lines)


def _add_folder(parser: "ArgumentParser", default: str | None) -> None:
    parser.add_argument(
        "-C", dest="folder", metavar="DIR", default=default, help="the project's folder (default: the one you are in)"
    )


def _fail(message: str, code: int) -> int:
    with suppress(OSError):  # The exit code still tells.
        print(f"marvin-watch: {plain(message)}", file=sys.stderr)
    return code
