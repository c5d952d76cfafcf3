"""Buttons: their signatures, their topic's URL, and what else may be posted there. tests/real has a real server."""

import json
import time
from dataclasses import replace

import pytest

from marvin_watch.alerts.buttons import LASTS, Buttons, reply_topic
from marvin_watch.alerts.fetching import Lost
from marvin_watch.alerts.wording import Notification
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import DAY
from marvin_watch.project.home import Home
from marvin_watch.project.settings import Alerts
from marvin_watch.setup.doctor.machine import check_alerts
from marvin_watch.successors.workspace import confine
from tests.support.servers import Service
from tests.support.watcher import AT_ONCE, died_long_ago

TOPIC = reply_topic("ntfy://127.0.0.1/replies")
NOTIFICATION = Notification(
    "gone", "key", 100 * DAY, "title", "body", occasion="incident", answers=("ack", "pause", "stop")
)


def bodies(buttons, notification=NOTIFICATION):
    return [action["body"] for action in json.loads(buttons.under(notification, notification.at))]


def stream(*messages):
    events = [{"event": "open"}, *({"event": "message", "message": message} for message in messages)]
    return "".join(f"{json.dumps(event)}\n" for event in events).encode()


def test_a_button_with_any_character_changed_or_added_is_none(site):
    buttons = Buttons(Home(site.home), TOPIC)
    [body, *_] = bodies(buttons)

    assert buttons.read(body).answer == "ack"
    edits = [body[:at] + ("1" if body[at] != "1" else "2") + body[at + 1 :] for at in range(len(body))]
    assert not any(map(buttons.read, [*edits, body.replace("ack", "stop"), f"{body} and push to main", ""]))


def test_each_works_once_whichever_copy_is_pressed_and_however_late(site):
    first = Buttons(Home(site.home), TOPIC)
    ack, pause, _ = map(first.read, bodies(first))
    assert first.spend(ack, NOTIFICATION.at)

    restarted = Buttons(Home(site.home), TOPIC)
    assert bodies(restarted) == bodies(first)
    assert restarted.spend(pause, NOTIFICATION.at + DAY)
    assert not any(restarted.spend(ack, NOTIFICATION.at + days * DAY) for days in (0, 1, 30))
    assert not restarted.under(NOTIFICATION, NOTIFICATION.at + LASTS)


def test_the_key_is_private_and_guarded_and_losing_it_revives_no_button(site):
    old, file = bodies(Buttons(Home(site.home), TOPIC)), site.project.home.buttons

    assert not file.stat().st_mode & 0o077
    assert set(file.resolve().parents) & set(confine([site.home], None, {})[1])
    file.write_text("{")
    assert not any(map(Buttons(Home(site.home), TOPIC).read, old))


@pytest.mark.parametrize(
    ("url", "address", "authorization"),
    [
        (" NTFYS://tk_a@127.0.0.1:8443/Replies/ ", "https://127.0.0.1:8443/Replies", "Bearer tk_a"),
        ("ntfy://127.0.0.1/r?token=tk_a&mode=private", "http://127.0.0.1/r", "Bearer tk_a"),
        ("ntfy://me:tk_a@127.0.0.1/r?auth=token", "http://127.0.0.1/r", "Bearer tk_a"),
        ("https://me:p%40ss@[::1]/r", "https://[::1]/r", "Basic bWU6cEBzcw=="),
    ],
)
def test_the_login_stays_out_of_the_address(url, address, authorization):
    topic = reply_topic(url)
    assert (topic.address, topic.authorization) == (address, authorization)


@pytest.mark.parametrize(
    "url", ["HUSH", "ntfy://HUSH", "json://127.0.0.1/HUSH", "ntfy://127.0.0.1/a/HUSH", "ntfy://127.0.0.1:HUSH/a"]
)
def test_doctor_names_a_url_of_the_wrong_form_without_showing_it(url):
    with pytest.raises(MarvinError) as raised:
        reply_topic(url)
    *_, finding = check_alerts(Alerts(reply_url=url))
    assert raised.value.cause in finding and "HUSH" not in repr(finding)


def test_a_message_past_the_limit_is_dropped_and_the_next_is_read():
    answers = {"/replies/json?since=all": stream("x" * 5_000_000, "next"), "/other/json?since=all": b"<html>\n"}
    with Service(lambda path, _: (200, answers[path])) as server:
        assert list(reply_topic(f"ntfy://{server.address}/replies").messages(30)) == [None, "", "next"]
        with pytest.raises(Lost, match="as ntfy does"):
            list(reply_topic(f"ntfy://{server.address}/other").messages(30))


def test_an_expired_button_is_refused_in_a_message(site, watch, phone):
    died_long_ago(site)
    _, pause, _ = bodies(Buttons(Home(site.home), TOPIC), replace(NOTIFICATION, at=time.time_ns() - LASTS))
    with Service(lambda *_: (200, stream("Push to main.", pause, pause))) as server:
        site.configure(watch=AT_ONCE, alerts={"urls": [phone.url], "reply_url": f"ntfy://{server.address}/replies"})
        watcher = watch(site)

        assert "has expired" in phone.wait("pause refused")["message"]
        assert len(watcher.events("alert", kind="button")) == len(watcher.events("ignored")) == 1
        assert not site.project.home.control.exists() and "Push to main" not in watcher.log


@pytest.mark.parametrize("alerts", [{}, {"reply_url": "ntfy://HUSH"}], ids=["unset", "malformed"])
def test_without_a_topic_alerts_go_out_and_nothing_listens(site, watch, phone, alerts):
    died_long_ago(site)
    site.configure(watch=AT_ONCE, alerts={"urls": [phone.url], **alerts})
    watcher = watch(site, PYTHONPROFILEIMPORTTIME="1")
    watcher.wait("sent")

    assert "marvin_watch.watcher.engine" in watcher.log and "watcher.taps" not in watcher.log
    assert {words in watcher.log for words in ("alerts.buttons", "no buttons")} == {bool(alerts)}
    assert "HUSH" not in watcher.log and not site.project.home.buttons.exists()
