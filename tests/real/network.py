"""Hosts in network namespaces of the test's own, joined by veth pairs that can be cut. None has a way out."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import count

import psutil
import pytest

from tests.real.daemons import Daemon
from tests.support.site import wait_for

WIRES = ("folder", "arbiter", "phone")
_TOOLS = {"PATH": f"{os.defpath}:/usr/sbin:/sbin"}
# Whoever is not root becomes it in a user namespace, which all hosts of one network share.
_AS_ROOT, _JOIN = ([], []) if os.geteuid() == 0 else (["--map-root-user"], ["--user", "--preserve-credentials"])
_LISTEN = """
import socket, sys
server = socket.create_server((sys.argv[1], 0))
socket.send_fds(socket.socket(fileno=0), [b"."], [server.fileno()])
"""


class Host:
    def __init__(self, network, unshare, number):
        self._network, self._number = network, number
        # It lasts as long as its input, so that even a test that is killed leaves no namespace.
        self._anchor = network.enter_context(
            subprocess.Popen(
                [*unshare, "--net", "sh", "-c", "ip link set lo up && echo up && exec cat"],
                env=_TOOLS,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        if not self._anchor.stdout.readline():
            raise OSError("unshare, or ip, failed")
        self.pid = self._anchor.pid
        self.inside = ["nsenter", f"--target={self.pid}", *_JOIN, "--net"]
        network.callback(self.kill)

    def address(self, wire):
        return f"10.{WIRES.index(wire)}.0.{self._number}"

    def ip(self, *commands):
        done = subprocess.run(
            [*self.inside, "ip", "-batch", "-"], input="\n".join(commands), env=_TOOLS, capture_output=True, text=True
        )
        if done.returncode:
            raise OSError(done.stderr)

    def cut(self, *wires):
        """At the far end, as when a switch fails."""
        self._network.hub.ip(*(f"link set {wire}{self._number} down" for wire in wires))

    def mend(self, *wires):
        self._network.hub.ip(*(f"link set {wire}{self._number} up" for wire in wires))

    def start(self, command, folder, env, log):
        daemon = Daemon([*self.inside, *command], folder, env, log)
        self._network.callback(daemon.kill)
        return daemon

    def listen(self, wire):
        """A socket on this host, for a server that runs in the test itself."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            subprocess.run([*self.inside, sys.executable, "-c", _LISTEN, self.address(wire)], stdin=theirs, check=True)
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])

    def wait_until_listening(self, port, log):
        def listens():
            with open(f"/proc/{self.pid}/net/tcp") as sockets:
                return any(f":{port:04X} 00000000:0000 0A" in line for line in sockets)

        wait_for(listens, lambda: f"port {port}:\n{log.read_text()}")

    def freeze(self):
        """Every process at once, as far as any of them can tell."""
        frozen = set()
        while awake := self._processes() - frozen:
            self._signal(awake, signal.SIGSTOP)
            frozen |= awake

    def thaw(self):
        self._signal(self._processes(), signal.SIGCONT)

    def kill(self):
        self.freeze()
        self._signal(self._processes(), signal.SIGKILL)

    def _processes(self):
        """Only what the test started can be in its namespace."""
        found, ours = set(), os.readlink(f"/proc/{self.pid}/ns/net")
        assert ours != os.readlink("/proc/self/ns/net")
        for pid in psutil.pids():
            with suppress(OSError):
                if pid != self.pid and os.readlink(f"/proc/{pid}/ns/net") == ours:
                    found.add(pid)
        return found

    def _signal(self, pids, number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)


class Network(ExitStack):
    """A bridge for each of WIRES, in a namespace of their own."""

    def __init__(self):
        super().__init__()
        self._numbers = count(1)
        try:
            self.hub = Host(self, ["unshare", *_AS_ROOT], next(self._numbers))
            for wire in WIRES:
                self.hub.ip(f"link add name {wire} up type bridge", f"addr add {self.hub.address(wire)}/24 dev {wire}")
            self.hub.ip("link add name trial type veth")
        except OSError as error:
            self.close()
            pytest.skip(f"This machine cannot make network namespaces with bridges and veth pairs: {error}")

    def host(self, *wires):
        host = Host(self, [*self.hub.inside, "unshare"], number := next(self._numbers))
        for wire in wires:
            self.hub.ip(f"link add name {wire}{number} master {wire} up type veth peer name {wire} netns {host.pid}")
            host.ip(f"addr add {host.address(wire)}/24 dev {wire}", f"link set {wire} up")
        return host
