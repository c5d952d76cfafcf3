"""The command line and the sender of alerts, each in a process that is forked from a warm interpreter.

Imports are most of what they cost. All else is as after an exec: an own id, folder, variables, streams, signals and
exit. Keepers and the commands that successors run still start afresh, and so does everything outside pytest.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryFile

import anyio

# Add it to a command's variables where the start itself is the subject, or what a sender inherits from it.
AFRESH = {"PYTHONUTF8": "0"}
_READ_AT_START = ("PYTHON", "LC_", "LD_")
_LANG = "C.UTF-8"
_SENDER = "marvin_watch.alerts.sender"
_LOG_IN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
_servers = {}  # The socket of each warm interpreter.


@contextmanager
def serving():
    with ExitStack() as stack:
        for name in ("commands", "senders") if sys.platform == "linux" else ():
            _servers[name], theirs = socket.socketpair()
            with theirs:
                command = [sys.executable, "-P", __file__, name]
                stack.enter_context(subprocess.Popen(command, stdin=theirs, env={"LANG": _LANG}, cwd=os.sep))
            stack.callback(_servers[name].shutdown, socket.SHUT_WR)
        yield


def may_fork(env):
    """Whether forks are in use, and one would behave as a new interpreter does with these variables."""
    return bool(_servers) and env.get("LANG") == _LANG and not any(name.startswith(_READ_AT_START) for name in env)


def _can_fork(command, env):
    is_python = command[0] == sys.executable and (command[1] == "-m" or command[1].endswith(".py"))
    return is_python and may_fork(env)


class Forked:
    """As much of `subprocess.Popen` as the tests use. `streams` are the files for its input, output and errors."""

    def __init__(self, command, cwd, env, streams, log_in=False):
        self.returncode = None
        self.line, theirs = socket.socketpair()
        with theirs:
            server = _servers["senders" if _SENDER in command else "commands"]
            socket.send_fds(server, [b"."], [each.fileno() for each in (theirs, _servers["senders"], *streams)])
        variables = {name: os.fsdecode(value) for name, value in env.items()}
        request = [list(map(os.fsdecode, command[1:])), str(cwd), variables, log_in]
        self.line.sendall(json.dumps(request).encode() + b"\n")
        self.pid = self._number()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self.line], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired("the command", timeout)
            self.returncode = self._number()
            self.line.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _number(self):
        return int(self.line.recv(12, socket.MSG_WAITALL))


@contextmanager
def _captured(command, cwd, env, stdin):
    """The process, and a function that gives its result once it has ended."""
    with ExitStack() as stack:
        given, *outputs = streams = [stack.enter_context(TemporaryFile("a+b", buffering=0)) for _ in range(3)]
        given.write(stdin)
        given.seek(0)
        process = Forked(command, cwd, env, streams)
        stack.callback(process.kill)

        def result():
            code = process.wait()
            for output in outputs:
                output.seek(0)
            return subprocess.CompletedProcess(command, code, *(output.read() for output in outputs))

        yield process, result


def run(command, cwd, env, stdin):
    """As `subprocess.run` with `capture_output`."""
    if not _can_fork(command, env):
        return subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True)
    with _captured(command, cwd, env, stdin) as (_, result):
        return result()


async def run_sender(command, input, cwd):
    """In place of `anyio.run_process`, which the product has no other use for."""
    assert command == [sys.executable, "-P", "-m", _SENDER]
    with _captured([sys.executable, "-m", _SENDER], cwd, os.environ, input) as (process, result):
        await anyio.wait_readable(process.line)
        done = result()
    done.check_returncode()
    return done


def start(command, cwd, env, output=None, log_in=False):
    """Its output and errors go to the descriptor `output`, or are the text in its `stdout`.

    It has no input, unless it is to `log_in` on `output`, which then becomes its controlling terminal.
    """
    ours, theirs = os.pipe() if output is None else (None, os.dup(output))
    with open(os.devnull) as nothing, open(theirs, "w") as written:
        given = written if log_in else nothing
        if _can_fork(command, env):
            process = Forked(command, cwd, env, [given, written, written], log_in)
        else:
            command = [sys.executable, "-S", "-c", _LOG_IN, *command] if log_in else command
            process = subprocess.Popen(command, cwd=cwd, env=env, stdin=given, stdout=written, stderr=written)
    if output is None:
        process.stdout = open(ours, encoding="utf-8", errors="replace")  # noqa: SIM115
    return process


# The rest runs in the warm interpreters.


def _load_commands():
    import marvin_watch

    for module in pkgutil.walk_packages(marvin_watch.__path__, "marvin_watch."):
        if not module.name.endswith(("__main__", "windows", "sender")):
            with suppress(Exception):  # The command that needs it will say what is wrong.
                importlib.import_module(module.name)
    importlib.import_module("anyio._backends._asyncio")
    anyio.run_process = run_sender


def _load_apprise():
    import apprise

    apprise.Apprise().add("json://127.0.0.1")  # The first URL loads the services.


def _serve():
    """Returns only in a fork, with its request and its streams."""
    requests, lines = socket.socket(fileno=os.dup(0)), {}

    def report_ends(*_):
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with suppress(OSError), lines.pop(ended[0]) as line:
                    line.sendall(b"%12d" % os.waitstatus_to_exitcode(ended[1]))

    # A signal that came just before a blocking call would wait with it, so it goes through a socket too.
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if signals in select.select([requests, signals], [], [])[0]:
            signals.recv(4096)
            report_ends()
            continue
        _, descriptors, _, _ = socket.recv_fds(requests, 1, 5)
        if not descriptors:
            os._exit(0)
        line, streams = socket.socket(fileno=descriptors[0]), descriptors[1:]
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            with line.makefile() as reader:
                request = reader.readline()
            for each in (requests, signals, wakeup, line, *lines.values()):
                each.close()
            return json.loads(request), streams
        lines[pid] = line
        with suppress(OSError):  # Whoever asked may have been killed.
            line.sendall(b"%12d" % pid)
        for stream in streams:
            os.close(stream)


def _become(request, streams):
    words, cwd, env, log_in = request
    senders, *streams = streams
    _servers["senders"] = socket.socket(fileno=senders)
    _servers["senders"].set_inheritable(False)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if log_in:
        os.login_tty(0)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        mode, buffering = (("r", -1), ("w", -1), ("w", 1))[number]
        stream = open(number, mode, buffering, errors="surrogateescape", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")


def _run_and_exit(request, streams):
    """It waits for its threads as Python does, but does not take its modules apart: that costs more than the work."""
    code = 1

    @atexit.register
    def leave():
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(code)

    try:
        _become(request, streams)
        code = 0
    except SystemExit as end:
        code = end.code or 0


if __name__ == "__main__":
    select.select([0], [], [])  # Nothing is loaded until it is needed.
    with socket.socket(fileno=os.dup(0)) as first:
        if not first.recv(1, socket.MSG_PEEK):
            sys.exit()
    {"commands": _load_commands, "senders": _load_apprise}[sys.argv[1]]()
    gc.freeze()
    _run_and_exit(*_serve())
