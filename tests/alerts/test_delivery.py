"""Alerts from a real watcher to real servers on loopback."""

import asyncio
import email
import email.policy
import signal
import socket
import threading

import pytest
from aiosmtpd.smtp import SMTP

from tests.support.disk import contents
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, successor


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    # Not aiosmtpd's Controller, which has to be told a port that another test may take first.
    box, loop = Mailbox(), asyncio.new_event_loop()
    listening = loop.create_server(lambda: SMTP(box, hostname="localhost", loop=loop), "127.0.0.1", 0)
    server = loop.run_until_complete(listening)
    serving = threading.Thread(target=loop.run_forever, daemon=True)
    serving.start()
    box.url = f"mailto://127.0.0.1:{server.sockets[0].getsockname()[1]}?from=watch@example.org&to=me@example.org"
    yield box
    loop.call_soon_threadsafe(loop.stop)
    serving.join()
    server.close()
    for session in asyncio.all_tasks(loop):
        session.cancel()
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()


@pytest.fixture
def closed_port():
    """Bound, so that no other test's server gets it."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


def test_mail_arrives_and_a_briefs_html_stays_text(site, mailbox, watch):
    site.run("brief", "--objective", '<a href="x">Ship</a> **it** \x1b[2J größe')
    site.run("release", "--note", "crashed")
    site.configure(watch=AT_ONCE, alerts={"urls": [mailbox.url, mailbox.url + "&format=html"]})
    watch(site)
    wait_for(lambda: len(mailbox) == 2)
    plain, rich = sorted(mailbox, key=lambda mail: mail.is_multipart())
    assert plain["Subject"] == "shop: alpha is gone"
    html = rich.get_body(("html",)).get_content()
    assert "&lt;a" in html
    assert "<a " not in html
    assert plain.get_content_type() == "text/plain"
    text = plain.get_content()
    assert "**it**" in text
    assert "größe" in text
    assert "\x1b" not in text


def test_test_alert_reports_each_destination_and_no_secret(site, mailbox, receivers, closed_port):
    good, refusing = receivers(), receivers()
    refusing.status = 500
    closed = f"json://127.0.0.1:{closed_port}/{good.SECRET}"
    site.configure(
        alerts={"urls": [good.url, refusing.url, closed, f"nonsense://{good.SECRET}"], "escalate_urls": [mailbox.url]}
    )
    done = site.run("test-alert", code=1)
    assert sorted(done.stdout.splitlines()[1:]) == [
        "escalate_urls #1 (mailto): delivered",
        "urls #1 (json): delivered",
        "urls #2 (json): FAILED, the server answered 500",
        "urls #3 (json): FAILED, could not connect to the server",
        "urls #4 (nonsense): FAILED, Apprise does not accept this URL; check its scheme and parts",
    ]
    assert good.SECRET not in done.stderr
    assert (len(good.alerts), len(mailbox)) == (1, 1)


def test_test_alert_with_no_urls_names_the_config(site):
    assert "config.toml" in site.run("test-alert", code=1).stderr


def test_a_destination_that_hangs_or_is_down_delays_nothing_and_is_served_in_order_later(site, receivers, watch):
    hung, down, good = receivers(), receivers(), receivers()
    hung.answering.clear()
    down.status = 503
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE, alerts={"urls": [hung.url + "?rto=300", down.url, good.url]})
    first = watch(site)
    first.wait("sent", kind="all-clear")
    wait_for(lambda: hung.requests, "the delivery that hangs")
    assert not hung.alerts
    first.wait("undelivered", destination="urls #2 (json)")
    assert first.stop() == 0

    hung.answering.set()
    down.status = 200
    second = watch(site)
    for receiver in (hung, down, good):
        receiver.wait("all clear")
        assert [alert["type"] for alert in receiver.alerts] == ["failure", "success"]
    saved = b"".join(content for file, content in contents(site.home).items() if file.suffix != ".toml")
    assert good.SECRET not in first.log + second.log + saved.decode(errors="replace")


def test_a_failed_delivery_is_tried_again(site, phone, watch):
    phone.status = 503
    died_long_ago(site)
    site.configure(watch=AT_ONCE, alerts={"urls": [phone.url]})
    watch(site).wait("undelivered")
    phone.status = 200
    phone.wait("is gone")


def test_a_corrected_url_gets_what_the_wrong_one_missed(site, phone, watch):
    died_long_ago(site)
    site.configure(watch=AT_ONCE, alerts={"urls": ["jsno://127.0.0.1"]})
    watcher = watch(site)
    assert "does not accept" in watcher.wait("warning")["text"]
    site.configure(watch=AT_ONCE, alerts={"urls": [phone.url]})
    watcher.process.send_signal(signal.SIGHUP)
    phone.wait("is gone")


def test_reminders_and_escalation_until_ack_then_the_all_clear_for_everyone(site, receivers, watch):
    first, second = receivers(), receivers()
    died_long_ago(site)
    alerts = {"urls": [first.url], "escalate_urls": [second.url], "escalate_after": 1, "remind_every": 2}
    site.configure(watch=AT_ONCE, alerts=alerts)
    watcher = watch(site)
    second.wait("no agent is at work")
    first.wait("no agent is at work")
    assert not second.titled("is gone")
    assert "Acknowledged" in site.run("ack").stdout
    site.run("pause")
    watcher.wait("paused")
    reminders = len(watcher.events("alert", kind="reminder"))
    site.run("pause", "--for", "3s")
    watcher.wait("unpaused")
    site.run("beat")
    for receiver in (first, second):
        receiver.wait("all clear")
    assert len(watcher.events("alert", kind="reminder")) == reminders
    assert "No alert is waiting" in site.run("ack").stdout


def test_a_pause_holds_back_the_alert_and_the_launch(site, watch):
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE)
    site.run("pause")
    watcher = watch(site)
    assert watcher.states() == ["gone"]
    assert site.json("status")["paused"]
    assert not watcher.events("alert") + watcher.events("launch")
    site.run("unpause")
    watcher.wait("alert", kind="gone")
    watcher.wait("confirmed")


def test_the_ping_stops_while_the_watcher_cannot_see(site, phone, watch, tmp_path):
    site.run("beat")
    site.configure(watch=AT_ONCE, alerts={"ping_url": phone.ping_url, "ping_every": 0.1, "remind_every": 1})
    watcher = watch(site)
    wait_for(lambda: phone.pings > 2)
    site.channel.rename(tmp_path / "away")
    watcher.wait("alert", kind="blind")
    pings = phone.pings
    watcher.wait("alert", times=2, kind="reminder")
    assert phone.pings <= pings + 1  # One may have been on its way.
    (tmp_path / "away").rename(site.channel)
    wait_for(lambda: phone.pings > pings + 1)


def test_a_sender_that_breaks_is_named_by_its_exception_alone(site, phone, tmp_path):
    (tmp_path / "apprise.py").write_text(f"raise LookupError({phone.url!r})")
    site.configure(alerts={"urls": [phone.url]})
    said = site.run("test-alert", code=1, PYTHONPATH=str(tmp_path)).stdout
    assert "the sending process failed (LookupError)" in said and phone.SECRET not in said
