"""For a stand-in agent's process: it runs our own commands in forks of itself, and so pays for their imports once."""

import os
import re
import shlex
import subprocess
import sys
import traceback
from tempfile import TemporaryFile

_OURS = re.compile(
    rf"(?:marvin-watch|{re.escape(sys.executable)} -m marvin_watch) ((?:hook|brief|beat|take|release)\b[\w .,'\"-]*)"
)


def run(command, text):
    """The exit code, the output and the errors."""
    ours = _OURS.fullmatch(command)
    if not ours:
        done = subprocess.run(command, shell=True, input=text, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr
    import marvin_watch.api
    import marvin_watch.cli.program
    import marvin_watch.hooks.respond  # noqa: F401

    with TemporaryFile("w+") as given, TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        given.write(text)
        given.seek(0)
        child = os.fork()
        if not child:
            _become(shlex.split(ours[1]), given, output, errors)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        errors.seek(0)
        return code, output.read(), errors.read()


def _become(words, *streams):
    from marvin_watch.cli.main import main

    code = 1
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream.fileno(), number)
        sys.stdin, sys.argv = open(0, closefd=False), ["marvin-watch", *words]  # noqa: SIM115
        code = main()
    except SystemExit as usage:
        code = usage.code
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)
