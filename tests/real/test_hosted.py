"""Apprise's plugins for hosted services, pointed at mocks on loopback."""

import stat

from tests.support.servers import Service
from tests.support.watcher import AT_ONCE, died_long_ago

TOKEN = "123456789:dummy-token"


def point(site, code):
    (site.root.parent / "sitecustomize.py").write_text(f"import sys\nif 'sender' in sys.orig_argv[-1]:\n    {code}")
    site.env["PYTHONPATH"] = str(site.root.parent)


def test_telegram_keeps_the_chat_that_the_test_found(site, watch):
    updates, sent = [], []

    def telegram(path, message):
        if path.endswith("getUpdates"):
            return 200, {"ok": True, "result": updates}
        sent.append(message["chat_id"])
        return 200, {"ok": True}

    with Service(telegram) as server:
        point(site, f"import apprise.plugins.telegram as t; t.NotifyTelegram.notify_url = 'http://{server.address}/'")
        site.configure(watch=AT_ONCE, alerts={"urls": [f"tgram://{TOKEN}"]})
        assert "the bot knows no chat" in site.run("test-alert", code=1).stdout
        updates.append({"message": {"from": {"id": 42, "first_name": "Owner"}}})
        site.run("test-alert")
        updates.clear()  # Telegram keeps them for a day.
        died_long_ago(site)
        watch(site).wait("sent", kind="gone")
    assert list(map(int, sent)) == [42, 42]
    storage = site.project.home.apprise
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (storage, *storage.rglob("*")))


def test_opsgenie_is_delivered_to_only_by_a_request(site):
    opened = []

    def opsgenie(path, alert):
        opened.append(alert["message"])
        return 202, {"requestId": "1"}

    with Service(opsgenie) as server:
        point(site, f"import apprise.plugins.opsgenie as o; o.OPSGENIE_API_LOOKUP['us'] = 'http://{server.address}'")
        site.configure(alerts={"urls": ["opsgenie://dummy-key", "opsgenie://other-key?action=close"]})
        lines = site.run("test-alert", code=1).stdout.splitlines()
        assert sorted(line for line in lines if line.startswith("urls")) == [
            "urls #1 (opsgenie): delivered",
            "urls #2 (opsgenie): FAILED, Apprise made no request; check the URL's action",
        ]
    assert opened == ["shop: test alert"]
