"""Alerts as real ntfy and a real mail server take them."""

import time
from urllib.request import Request, urlopen

import anyio
import pytest

from marvin_watch.alerts import courier
from marvin_watch.alerts.outbox import Destination
from marvin_watch.alerts.wording import compose
from marvin_watch.base.times import DAY
from marvin_watch.policy.state import Alert, Audience
from tests.real.daemons import ask, serve
from tests.support.servers import free_port
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago

MARKUP = '<b>bold</b> <img src="x.png"> <a href="y">link</a> &amp; **stars** [text](z) `code` # heading'
SCRIPTS = {
    "ascii": "Ship the importer ",
    "escaped": '"\\<&>',
    "cjk": "発注書を確認する",
    "emoji": "🚢📦👩‍💻",
    "right-to-left": "שלח את היבואן أرسل المستورد ",
}


class Ntfy:
    """It keeps attachments, as the public service does: there, a long message silently becomes a file."""

    def __init__(self, home, config=""):
        self.port = free_port()
        self.url = f"ntfy://127.0.0.1:{self.port}/fleet"
        home.mkdir()
        (home / "server.yml").write_text(config)
        flags = ["--config=server.yml", f"--listen-http=127.0.0.1:{self.port}", "--attachment-cache-dir=files"]
        self.daemon = serve(
            "ntfy", "serve", *flags, f"--base-url=http://127.0.0.1:{self.port}", home=home, port=self.port
        )

    def messages(self):
        return ask(self.port, "/fleet/json?poll=1")


class Mailpit:
    def __init__(self, home):
        self.port, smtp = free_port(), free_port()
        self.url = f"mailto://127.0.0.1:{smtp}?from=watcher@example.org&to=human@example.org"
        flags = ["--disable-version-check", "--smtp-disable-rdns", "--database=mail.db"]
        flags += [f"--listen=127.0.0.1:{self.port}", f"--smtp=127.0.0.1:{smtp}"]
        self.daemon = serve("mailpit", *flags, home=home, port=self.port)

    def messages(self):
        [box] = ask(self.port, "/api/v1/messages")
        return [ask(self.port, f"/api/v1/message/{each['ID']}")[0] for each in reversed(box["messages"])]


@pytest.fixture
def ntfy(tmp_path):
    server = Ntfy(tmp_path / "ntfy")
    yield server
    server.daemon.kill()


@pytest.fixture
def mailpit(tmp_path):
    server = Mailpit(tmp_path / "mailpit")
    yield server
    server.daemon.kill()


def alert_about(sections, site, watch, *servers):
    """What a real watcher says of a holder that wrote this and fell silent, once every server has it."""
    site.configure(watch=AT_ONCE | {"quiet_after": 1}, alerts={"urls": [server.url for server in servers]})
    site.run("brief", "--next", "Carry on", *sections)
    watcher = watch(site)
    for kind in ("gone", "question"):
        watcher.wait("sent", times=len(servers), kind=kind)
    return watcher.wait("alert", kind="gone")


def about_the_death(server):
    """The brief's question has an alert of its own."""
    return [each for each in server.messages() if "waiting for you" not in each.get("title", each.get("Subject"))]


def without_delay(body):
    """On a busy machine an alert may be late, and then it says so first."""
    lines = body.strip().splitlines()
    return "\n".join(lines[lines[0].startswith("Delayed by") :])


def test_a_watchers_alert_arrives_by_push_and_mail_and_markup_stays_text(site, watch, ntfy, mailpit):
    alert = alert_about(["--objective", MARKUP, "--waiting-on-human", "A key for the café"], site, watch, ntfy, mailpit)

    assert f"Objective: {MARKUP}\nWaiting on you: A key for the café" in alert["body"]
    [push], [mail] = about_the_death(ntfy), wait_for(lambda: about_the_death(mailpit), "the mail")
    assert (push["title"], without_delay(push["message"])) == ("shop: alpha is gone", alert["body"])
    assert "content_type" not in push  # With "text/markdown" here, the apps would render it.
    assert mail["Subject"] == "shop: alpha is gone"
    assert without_delay(mail["Text"]) == alert["body"]
    assert not any(tag in mail["HTML"] for tag in ("<b>", "<img", "<a ", "<strong>", "<code>"))


def test_test_alert_reaches_both_and_names_the_one_that_is_down(site, ntfy, mailpit):
    site.configure(alerts={"urls": [ntfy.url], "escalate_urls": [mailpit.url]})

    report = site.run("test-alert").stdout

    assert sorted(report.splitlines()[1:]) == ["escalate_urls #1 (mailto): delivered", "urls #1 (ntfy): delivered"]
    assert [push["title"] for push in ntfy.messages()] == ["shop: test alert"]
    assert [mail["Subject"] for mail in wait_for(mailpit.messages, "the mail")] == ["shop: test alert"]

    mailpit.daemon.kill()
    report = site.run("test-alert", code=1).stdout

    assert "(mailto): FAILED" in report and "(ntfy): delivered" in report


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_largest_alert_arrives_as_a_message(script, site, watch, ntfy, mailpit):
    text = SCRIPTS[script] * 1000
    alert = alert_about(["--objective", text, "--waiting-on-human", text], site, watch, ntfy, mailpit)
    # No watcher fills every part at once, so this one is made by hand, and is late as well.
    largest = compose(Alert("gone", "key", time.time_ns() - 6 * DAY, text, text, text), text, text, text)
    assert anyio.run(courier.send, Destination(ntfy.url, "ntfy", Audience.USUAL), largest) is None

    pushes = about_the_death(ntfy)
    assert [without_delay(push["message"]) for push in pushes] == [alert["body"], largest.body]
    assert pushes[1]["title"] == largest.title
    assert pushes[1]["message"].startswith("Delayed by")
    assert not any("attachment" in push for push in pushes)
    assert alert["body"].count(SCRIPTS[script]) > 10 and "What happens next" in alert["body"]
    assert without_delay(wait_for(lambda: about_the_death(mailpit), "the mail")[0]["Text"]) == alert["body"]


def test_a_topic_that_is_closed_to_us_is_named_and_brings_the_open_one_no_copies(site, watch, tmp_path):
    ntfy = Ntfy(tmp_path / "ntfy", 'auth-file: users.db\nauth-default-access: deny-all\nauth-access: ["*:fleet:rw"]')
    try:
        died_long_ago(site)
        site.configure(watch=AT_ONCE, alerts={"urls": [f"{ntfy.url}/closed"]})
        assert "the server answered 403" in watch(site).wait("undelivered", times=3)["text"]
        assert [push["title"] for push in ntfy.messages()] == ["shop: alpha is gone"]
    finally:
        ntfy.daemon.kill()


def test_this_ntfy_does_turn_a_longer_message_into_an_attachment(ntfy):
    urlopen(Request(f"http://127.0.0.1:{ntfy.port}/fleet", data=b"x" * 4200), timeout=30).close()

    assert "attachment" in ntfy.messages()[0]
