"""The git store, against a bare repository. tests/real/test_stores.py has servers, and etcd."""

import os
import subprocess
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from marvin_watch.arbiter.store import ArbiterError, open_store
from marvin_watch.project.config import ArbiterConfig
from marvin_watch.project.home import Home


@pytest.fixture
def remote(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    git(tmp_path, "init", "-q", "--bare", "leases.git")
    return tmp_path / "leases.git"


@pytest.fixture
def store(remote, tmp_path):
    return lambda url=remote: open_store(ArbiterConfig(f"git+{url}", "shop"), Home(tmp_path / "home"), seconds=60)


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True)


def test_a_swap_needs_the_version_that_is_there_and_nothing_grows(store, remote, tmp_path):
    store = store()
    assert store.read() is None
    assert store.swap("1" * 40, b"lost") is None
    first = store.swap(None, b"one\n\0\xff")
    assert store.read() == (first, b"one\n\0\xff")
    assert store.swap(None, b"lost") is None
    second = store.swap(first, b"two")
    assert store.swap(first, b"two") is None  # Even with the very content that is there.
    assert store.read() == (second, b"two")
    assert git(remote, "rev-list", "--all").split() == [second]
    assert not list(Home(tmp_path / "home").scratch.iterdir())


def test_one_of_the_racers_wins(store):
    first = store().swap(None, b"")

    def race(_):
        with suppress(ArbiterError):  # The winner may still have the branch locked.
            return store().swap(first, b"the same words")

    with ThreadPoolExecutor(8) as racers:
        assert [*filter(None, racers.map(race, range(8)))] == [store().read().version]


def test_the_users_hooks_and_signing_are_left_out(store, tmp_path):
    (hook := tmp_path / "pre-push").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o700)
    (tmp_path / "gitconfig").write_text(f"[core]\nhooksPath={tmp_path}\n[commit]\ngpgSign\n[push]\ngpgSign\n")
    assert store().swap(None, b"one")


def test_what_the_server_refuses_is_an_error_and_not_a_lost_race(store, remote):
    first = store().swap(None, b"one")
    (lock := remote / "refs/heads/marvin-watch/shop.lock").touch()
    with pytest.raises(ArbiterError, match="branch locked"):
        store().swap(first, b"two")
    lock.unlink()
    git(remote, "config", "receive.denyNonFastForwards", "true")
    with pytest.raises(ArbiterError, match="refuses a forced push"):
        store().swap(first, b"two")
    with pytest.raises(ArbiterError, match="no such repository") as error:
        store(remote / "s3cret").read()
    assert "s3cret" not in str(error.value)


@pytest.fixture
def web(remote):
    """git's own HTTP backend behind a password. It notes our children's command lines at each request."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    seen.append(" ".join(child.cmdline()))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers["Authorization"] != f"Basic {b64encode(b'me:s3cret/1').decode()}":
                self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
                return
            path, _, query = self.path.partition("?")
            request = {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query, "REMOTE_USER": "me"}
            request |= {"CONTENT_TYPE": self.headers.get("Content-Type", ""), "GIT_PROJECT_ROOT": str(remote.parent)}
            env = os.environ | request | {"GIT_HTTP_EXPORT_ALL": "1"}
            answer = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}/leases.git", seen
        server.shutdown()


def test_a_password_is_on_no_command_line_and_is_never_asked_for(store, web, tmp_path, monkeypatch):
    place, command_lines = web
    (asker := tmp_path / "ask").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    asker.chmod(0o700)
    monkeypatch.setenv("GIT_ASKPASS", str(asker))
    kept = tmp_path / "credentials"
    (tmp_path / "gitconfig").write_text(f"[core]\naskPass={asker}\n[credential]\nhelper=store --file={kept}\n")

    version = store(f"http://me:s3cret%2F1@{place}").swap(None, b"one")
    assert "remote-http" in str(command_lines) and "s3cret" not in str(command_lines)
    with pytest.raises(ArbiterError, match="refuses this machine's login"):
        store(f"http://{place}").read()
    assert not (tmp_path / "asked").exists() and not kept.exists()

    kept.write_text(f"http://me:s3cret%2F1@{place.partition('/')[0]}\n")
    assert store(f"http://{place}").read() == (version, b"one")
