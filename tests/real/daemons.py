"""Starting and ending the real servers, and asking them over HTTP."""

import json
import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

from tests.support.site import environment, wait_for

PROGRAMS = Path(__file__).parents[2] / ".tools/servers/bin"


class Daemon:
    """A process group of its own, with its output in a log."""

    def __init__(self, command, cwd, env, log):
        self.log = log
        with open(log, "ab") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def kill(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def serve(program, *words, home, port):
    """Returns once it listens on `port`."""
    home.mkdir(parents=True, exist_ok=True)
    daemon = Daemon([PROGRAMS / program, *words], home, environment(home), home / f"{program}.log")
    try:
        wait_for(lambda: _listens(port), lambda: f"{program} to listen:\n{daemon.log.read_text()}")
    except BaseException:
        daemon.kill()
        raise
    return daemon


def ask(port, path, method="GET", headers=()):
    """The answer's JSON documents, one a line or one in all."""
    with urlopen(Request(f"http://127.0.0.1:{port}{path}", method=method, headers=dict(headers)), timeout=30) as answer:
        text = answer.read().decode()
        lines = text.split("\n") if "ndjson" in answer.headers.get_content_type() else [text]
    return [json.loads(line) for line in lines if line]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
