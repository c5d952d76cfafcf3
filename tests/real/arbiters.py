"""A git server and an etcd cluster on hosts of their own, and a client of the store that can run on any host."""

import json
import subprocess
import sys

from tests.real.daemons import PROGRAMS
from tests.support.site import environment, wait_for

_CLIENT = """
import json, sys
from pathlib import Path
from marvin_watch.arbiter.store import ArbiterError, open_store
from marvin_watch.project.config import ArbiterConfig
from marvin_watch.project.home import Home

store = open_store(ArbiterConfig(sys.argv[1], "shop"), Home(Path.cwd()), float(sys.argv[2]))
for line in sys.stdin:
    try:
        swap = json.loads(line)
        answer = store.swap(swap[0], swap[1].encode()) if swap else store.read()
        print(json.dumps(answer, default=bytes.decode), flush=True)
    except ArbiterError as error:
        print(json.dumps({"error": str(error)}), flush=True)
"""


class Client:
    """`read` and `swap` of one store that stays open. An error comes back as {"error": its words}."""

    def __init__(self, network, host, address, folder, seconds=20):
        command = [*host.inside, sys.executable, "-c", _CLIENT, address, str(seconds)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = network.enter_context(subprocess.Popen(command, cwd=folder, env=environment(folder), **pipes))

    def send(self, *swap):
        print(json.dumps(swap), file=self._process.stdin, flush=True)

    def answer(self):
        return json.loads(self._process.stdout.readline())

    def swap(self, expected, content):
        self.send(expected, content)
        return self.answer()

    def read(self):
        self.send()
        return self.answer()


class GitServer:
    def __init__(self, network, folder):
        self.host, self._folder, self._repository = network.host("arbiter"), folder, folder / "leases.git"
        self.address = f"git+git://{self.host.address('arbiter')}/leases.git"
        folder.mkdir()
        self.empty()
        words = ["--export-all", "--enable=receive-pack", f"--base-path={folder}", "--listen=0.0.0.0"]
        self.host.start(["git", "daemon", *words], folder, environment(folder), folder / "log")
        self.host.wait_until_listening(9418, folder / "log")

    def fail(self):
        """The slowest way to be down: it takes connections, and says nothing."""
        self.host.freeze()

    def recover(self):
        self.host.thaw()

    def empty(self):
        if self._repository.exists():
            self._repository.rename(self._folder / "lost.git")
        self._git("init", "--quiet", "--bare", self._repository)

    def back_up(self):
        self._git("clone", "--mirror", self._repository, "copy.git")

    def restore(self):
        self._git("-C", self._repository, "fetch", "--force", "../copy.git", "refs/heads/*:refs/heads/*")

    def hold_back_an_answer(self, to="."):
        """The next push whose lease matches `to` lands, and is never answered. Returns a file that says it came."""
        came, hook = self._folder / "came", self._repository / "hooks/post-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(
            f"#!/bin/sh\nread old new branch\ngit show $new:lease.json | grep -q '{to}' || exit 0\n"
            f"[ -e '{came}' ] || {{ touch '{came}'; exec sleep 600; }}\n"
        )
        hook.chmod(0o700)
        return came

    def _git(self, *words):
        subprocess.run(["git", *words], cwd=self._folder, **_quietly(self._folder))


class Etcd:
    def __init__(self, network, folder, size=3, tls_flags=()):
        self.hosts = [network.host("arbiter") for _ in range(size)]
        self._folder, self._flags, self._scheme = folder, tls_flags, "https" if tls_flags else "http"
        self.members = ",".join(f"{host.address('arbiter')}:2379" for host in self.hosts)
        self.address = f"etcd://{self.members}"
        folder.mkdir()
        self._start()

    def fail(self):
        """One member can still be reached, but has no quorum."""
        for host in self.hosts[1:]:
            host.cut("arbiter")

    def recover(self):
        for host in self.hosts:
            host.mend("arbiter")

    def empty(self):
        self.ctl("del", "--prefix", "marvin-watch/")

    def back_up(self):
        self.ctl("snapshot", "save", self._folder / "copy.db")

    def restore(self):
        """As etcd's manual has it: a new cluster from the snapshot, which gives the revisions since then again."""
        copy, self._folder = self._folder / "copy.db", self._folder / "restored"
        self._folder.mkdir()
        for host in self.hosts:
            self.ctl("snapshot", "restore", copy, *self._membership(host))
        for host in self.hosts:
            host.kill()
        self._start()

    def ctl(self, *words, stdin=b""):
        first = self.hosts[0]
        endpoint = [f"--endpoints={self._scheme}://{first.address('arbiter')}:2379", "--command-timeout=30s"]
        subprocess.run([*first.inside, PROGRAMS / "etcdctl", *endpoint, *words], input=stdin, **_quietly(self._folder))

    def _start(self):
        for host in self.hosts:
            clients = f"{self._scheme}://{host.address('arbiter')}:2379"
            words = [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}", "--bcrypt-cost=4"]
            words += [f"--listen-peer-urls={_peer(host)}", "--pre-vote", *self._membership(host), *self._flags]
            host.start([PROGRAMS / "etcd", *words], self._folder, environment(self._folder), self._log(host))
        for log in map(self._log, self.hosts):
            wait_for(lambda log=log: "ready to serve" in log.read_text(), log.read_text)

    def _membership(self, host):
        cluster = ",".join(f"{each.address('arbiter')}={_peer(each)}" for each in self.hosts)
        own = [f"--name={host.address('arbiter')}", f"--data-dir={self._data(host)}"]
        return [*own, f"--initial-advertise-peer-urls={_peer(host)}", f"--initial-cluster={cluster}"]

    def _data(self, host):
        return self._folder / host.address("arbiter")

    def _log(self, host):
        return self._data(host).with_name(f"{host.address('arbiter')}.log")


def _peer(host):
    return f"http://{host.address('arbiter')}:2380"


def _quietly(home):
    return {"env": environment(home), "check": True, "stdout": subprocess.DEVNULL}


KINDS = {"git": GitServer, "etcd": Etcd}
