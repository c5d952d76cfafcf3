"""Priorities and links, as Apprise's plugins take them."""

import time

import anyio
import apprise
import pytest
from apprise.plugins import N_MGR

from marvin_watch.alerts import courier
from marvin_watch.alerts.outbox import destinations
from marvin_watch.alerts.sender import SERVICES, with_extras
from marvin_watch.alerts.wording import compose
from marvin_watch.policy.state import Alert, Kind, Priority
from marvin_watch.project.settings import Alerts
from tests.support.servers import Service

PAGE = "https://127.0.0.1:8443/?project=shop&view=night"


@pytest.mark.parametrize("name", SERVICES)
def test_apprise_has_every_argument_and_value_that_we_pass(name):
    [plugin] = (each for each in N_MGR.plugins() if each.__name__ == f"Notify{name}")
    service, arguments = SERVICES[name], plugin.template_args
    values = arguments[service.argument]["values"]
    known = set(values.values() if isinstance(values, dict) else values)
    if name == "PushSafer":
        known = set(apprise.plugins.pushsafer.PUSHSAFER_PRIORITY_MAP)
    assert {service.urgent, service.quiet} <= known
    assert {service.link, service.buttons} - {""} <= set(arguments)


@pytest.mark.parametrize(
    ("url", "urgent", "normal", "quiet"),
    [
        ("ntfy://127.0.0.1/fleet", "max", "default", "low"),
        ("NTFY://127.0.0.1/fleet?mode=private", "max", "default", "low"),
        ("ntfy://127.0.0.1/fleet?Priority=high", "high", "high", "high"),
        ("pover://user@token", 1, 0, -1),
        ("pover://user@token/?priority=normal", 0, 0, 0),
        ("gotify://127.0.0.1/token", 8, 5, 3),
    ],
)
def test_a_priority_is_passed_on_unless_the_url_has_its_own(url, urgent, normal, quiet):
    taken = [apprise.Apprise.instantiate(with_extras(url, priority)).priority for priority in Priority]  # Not sent.
    assert taken == [urgent, normal, quiet]


def test_the_link_is_passed_as_it_is_written_unless_the_url_has_its_own():
    def loaded(url):
        return apprise.Apprise.instantiate(with_extras(url, link=PAGE))

    assert loaded("ntfy://127.0.0.1/fleet").click == loaded("pover://user@token").supplemental_url == PAGE
    assert loaded("ntfy://127.0.0.1/fleet?click=https://127.0.0.1/own").click == "https://127.0.0.1/own"


def test_gotify_gets_the_priority_and_having_no_links_gets_the_address_as_a_line():
    taken = []
    notification = compose(Alert(Kind.GONE, "key", time.time_ns(), "gone", "Silent.", priority=Priority.URGENT), "shop")
    with Service(lambda _, document: (200, taken.append(document))) as server:
        [gotify] = destinations(Alerts(urls=[f"gotify://{server.address}/token"], web_url=PAGE))
        assert anyio.run(courier.send, gotify, notification) is None
    assert [(each["priority"], each["message"].splitlines()[-2:]) for each in taken] == [(8, ["Silent.", PAGE])]
