"""Servers that are busy, slow, choosy or private. Hosted services are in tests/real, which has no way out."""

import subprocess
import time

import pytest

from marvin_watch.alerts.ping import ping
from tests.support.servers import Service
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago

FORBIDDEN = 403, {"code": 40301, "http": 403, "error": "forbidden"}  # As ntfy words it.


def test_after_too_many_requests_the_last_word_is_the_true_one(site, phone, watch):
    phone.status = 429
    died_long_ago(site)
    site.configure(watch=AT_ONCE, alerts={"urls": [phone.url]})
    watcher = watch(site)
    watcher.wait("undelivered")
    site.run("beat")
    watcher.wait("alert", kind="all-clear")
    watcher.wait("undelivered", times=4)  # Past the tries after which a letter's own fault would let others by.
    site.run("release", "--note", "crashed")
    watcher.wait("alert", times=2, kind="gone")
    phone.status = 200
    watcher.wait("sent", times=2, kind="gone")
    wait_for(lambda: not site.json("status")["undelivered_alerts"])
    assert [alert["title"] for alert in phone.alerts] == ["shop: alpha is gone"] * 2
    assert {event["kind"] for event in watcher.events("undelivered")} == {"gone"}


def test_a_server_that_is_slower_than_apprise_expects_gets_one_copy(site):
    copies = []

    def slowly(path, alert):
        copies.append(alert)
        time.sleep(4.5)
        return 200, {}

    with Service(slowly) as server:
        site.configure(alerts={"urls": [f"json://{server.address}"]})
        assert "delivered" in site.run("test-alert").stdout
    assert len(copies) == 1


def test_a_server_that_takes_alerts_and_never_answers_holds_nothing_up_and_is_not_pestered(site, phone, watch):
    phone.answering.clear()
    died_long_ago(site)
    site.configure(watch=AT_ONCE, alerts={"urls": [f"{phone.url}?rto=0.2"]})
    watcher = watch(site)
    assert "did not answer in time" in watcher.wait("undelivered")["text"]
    site.run("beat")
    watcher.wait("undelivered", kind="all-clear")
    assert phone.requests <= 3  # The new alert brought the first one more try.


def test_a_refused_topic_brings_the_other_no_copies_and_holds_nothing_up(site, watch):
    taken, refused = [], {"locked"}

    def ntfy(path, push):
        if push["topic"] in refused:
            return FORBIDDEN
        taken.append((push["topic"], push["title"].split(",")[0]))
        return 200, {}

    with Service(ntfy) as server:
        died_long_ago(site)
        site.configure(watch=AT_ONCE, alerts={"urls": [f"ntfy://{server.address}/open/locked?mode=private"]})
        first = watch(site)
        assert "only some of its targets have it: the server answered 403" in first.wait("undelivered", times=2)["text"]
        first.stop()
        second = watch(site)
        site.run("beat")
        second.wait("undelivered", kind="all-clear")
        refused.clear()
        second.wait("sent", kind="all-clear")
    assert taken == [("open", "shop: alpha is gone"), ("open", "shop: all clear"), ("locked", "shop: all clear")]


def test_a_refusal_is_named_even_where_the_url_calls_it_optional(site):
    with Service(lambda *_: FORBIDDEN) as server:
        site.configure(alerts={"urls": [f"ntfy://{server.address}/locked?mode=private&optional=yes"]})
        assert "FAILED, the server answered 403; check the login" in site.run("test-alert", code=1).stdout


@pytest.fixture
def certificate(tmp_path):
    file = tmp_path / "own.pem"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*words.split(), *names, "-keyout", file, "-out", file], check=True, capture_output=True)
    return file


def test_a_private_authority_is_named_as_the_cause_and_can_be_trusted(site, certificate, monkeypatch):
    with Service(lambda *_: (200, b"OK"), certificate) as server:
        site.configure(alerts={"urls": [f"jsons://{server.address}"]})
        assert "certificate is not trusted" in site.run("test-alert", code=1).stdout
        assert "delivered" in site.run("test-alert", SSL_CERT_FILE=str(certificate)).stdout
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert "certificate is not trusted" in ping(f"https://{server.address}")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert ping(f"https://{server.address}") is None


@pytest.mark.parametrize(("body", "words"), [(b"OK (not found)", "no such check"), (b"OK (rate limited)", "too many")])
def test_a_ping_that_was_not_counted_is_a_failure(site, watch, body, words):
    with Service(lambda *_: (200, body)) as server:
        site.configure(watch=AT_ONCE, alerts={"ping_url": f"http://{server.address}/check", "ping_every": 1})
        assert words in watch(site).wait("warning")["text"]
