"""An alert's buttons, pressed as the app would, on a real ntfy server with the access list of docs/alerts.md."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from tests.real.daemons import ask, serve
from tests.support.servers import free_port
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, is_running, starts, successor

HASH = "$2a$10$FVYgyFpw/TjI8euvEP9FOOgvC56zn339WB6Y6/kwvwb4z5pKJJuhC"  # Of "secret".
TOKEN = "tk_watcherwatcherwatcherwatcher1"
MY_TOKEN = "tk_phonephonephonephonephone1234"  # A password would be hashed anew at every poll.
CONFIG = f"""
cache-file: cache.db
auth-file: users.db
auth-default-access: deny-all
auth-users: ["watcher:{HASH}:user", "me:{HASH}:user"]
auth-tokens: ["watcher:{TOKEN}", "me:{MY_TOKEN}"]
auth-access: ["watcher:fleet:write-only", "me:fleet:read-only", "watcher:replies:read-only", "*:replies:write-only"]
"""
ME = {"Authorization": f"Bearer {MY_TOKEN}"}


class Ntfy:
    def __init__(self, home):
        self.home, self.port = home, free_port()
        self.address = f"127.0.0.1:{self.port}"
        home.mkdir()
        (home / "server.yml").write_text(CONFIG)
        self.start()

    def start(self):
        flags = ["--config=server.yml", f"--listen-http={self.address}", "--visitor-request-limit-burst=100000"]
        self.daemon = serve("ntfy", "serve", *flags, home=self.home, port=self.port)

    def alerts(self):
        return ask(self.port, "/fleet/json?poll=1", headers=ME)

    def wait(self, title):
        def titled():
            return [alert for alert in self.alerts() if alert["title"].startswith(f"shop: {title}")]

        return wait_for(titled, lambda: f"{title!r} in {self.alerts()}")[0]

    def post(self, text):
        urlopen(Request(f"http://{self.address}/replies", data=text.encode()), timeout=30).close()

    def settings(self, **more):
        urls = {"urls": [f"ntfy://{TOKEN}@{self.address}/fleet"], "reply_url": f"ntfy://{TOKEN}@{self.address}/replies"}
        return urls | more


class Relay(socketserver.ThreadingTCPServer):
    """A link to the server. `hang` leaves the connections that there are open, and carries nothing more on them."""

    daemon_threads = True

    def __init__(self, port):
        self.era = 0
        relay = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                era = relay.era
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                    ends = {self.request: server, server: self.request}
                    while data := (ready := select.select(ends, [], [])[0][0]).recv(65536):
                        if era == relay.era:
                            ends[ready].sendall(data)

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def hang(self):
        self.era += 1


@pytest.fixture
def ntfy(tmp_path):
    server = Ntfy(tmp_path / "ntfy")
    yield server
    server.daemon.kill()


def button(alert, label):
    return next(action for action in alert["actions"] if action["label"] == label)


def press(alert, label):
    action = button(alert, label)
    request = Request(action["url"], action["body"].encode(), action.get("headers", {}), method=action["method"])
    urlopen(request, timeout=30).close()


def answers(watcher):
    return [event["summary"] for event in watcher.events("alert", kind="button")]


def test_stop_ends_the_successor_once_and_a_replayed_cache_does_nothing(site, watch, ntfy):
    died_long_ago(site)
    alerts = ntfy.settings(web_url="http://127.0.0.1:9/night?project=shop")
    site.configure([successor("works")], watch=AT_ONCE, alerts=alerts)
    watcher = watch(site, COPY=alerts["reply_url"])
    gone, _ = ntfy.wait("alpha is gone"), ntfy.wait("all clear")

    assert (gone["priority"], gone["click"]) == (2, alerts["web_url"])
    assert [action["label"] for action in gone["actions"]] == ["Ack", "Pause", "Stop"]
    for topic in ("fleet", "replies"):
        with pytest.raises(HTTPError, match="403"):
            ask(ntfy.port, f"/{topic}/json?poll=1")

    ntfy.post(button(gone, "Ack")["body"].replace("ack", "pause"))
    ntfy.post("x" * 4000)
    press(gone, "Ack")
    assert "whose trouble is over" in ntfy.wait("ack refused")["message"]
    assert not site.json("status")["paused"]

    press(gone, "Stop")
    assert "Ended stand-in." in ntfy.wait("stopped")["message"]
    [run] = starts(site)
    assert not is_running(run["pid"]) and site.json("status")["paused"]
    assert answers(watcher) == ["ack refused", "stopped"]

    watcher.kill()
    site.configure(watch=AT_ONCE, alerts=alerts)
    site.run("unpause")
    press(gone, "Stop")
    again = watch(site)
    press(gone, "Pause")  # It comes last, so its answer shows that all before it have been read.
    ntfy.wait("pause refused")
    assert answers(again) == ["pause refused"] and not site.json("status")["paused"]

    assert TOKEN not in f"{ntfy.alerts()}"
    saved = site.project.home.database.read_bytes().decode("latin-1")
    assert not any(secret in f"{watcher.log}{again.log}{run}{saved}" for secret in (TOKEN, "/replies"))


def test_no_tap_is_lost_to_a_hung_connection_or_a_server_that_was_down(site, watch, ntfy):
    died_long_ago(site)
    with Relay(ntfy.port) as relay:
        reply_url = f"http://watcher:secret@127.0.0.1:{relay.server_address[1]}/replies"
        site.configure(watch=AT_ONCE | {"quiet_after": 10}, alerts=ntfy.settings(reply_url=reply_url))
        watcher = watch(site)
        gone = ntfy.wait("alpha is gone")
        assert gone["priority"] == 5
        watcher.wait("listening")

        relay.hang()
        press(gone, "Ack")
        ntfy.wait("acknowledged")
        assert site.record("marvin/watch/control.alpha.json")["acked"]

        watcher.wait("sent", kind="button")
        ntfy.daemon.kill()
        wait_for(lambda: "reply_url: could not connect" in watcher.log, lambda: watcher.log)
        ntfy.start()
        press(gone, "Pause")
        ntfy.wait("paused")
        assert site.json("status")["paused"]
        assert answers(watcher) == ["acknowledged", "paused"]
        relay.shutdown()


def test_a_login_that_may_not_read_is_named_and_a_mended_one_gets_the_tap(site, watch, ntfy):
    died_long_ago(site)
    site.configure(watch=AT_ONCE, alerts=ntfy.settings(reply_url=f"ntfy://me:secret@{ntfy.address}/replies"))
    watcher = watch(site)
    press(ntfy.wait("alpha is gone"), "Ack")
    wait_for(lambda: "reply_url: the server answered 403" in watcher.log, lambda: watcher.log)

    site.configure(watch=AT_ONCE, alerts=ntfy.settings())

    ntfy.wait("acknowledged")
