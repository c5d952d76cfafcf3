import sys

import pytest

from marvin_watch.arbiter.store import ArbiterError, open_store, place_of
from marvin_watch.base.errors import MarvinError
from marvin_watch.project.arbiter_address import parse_address
from marvin_watch.project.config import ArbiterConfig
from marvin_watch.project.home import Home
from marvin_watch.project.settings import load_settings
from marvin_watch.successors.command import command_for
from marvin_watch.successors.run_folder import RunFolder


@pytest.mark.parametrize(
    ("address", "meaning"),
    [
        (" GIT+SSH://git@example.org/Me/leases.git ", ("ssh://git@example.org/Me/leases.git", None)),
        ("git+git@example.org:leases.git", ("git@example.org:leases.git", None)),
        ("git+https://me:p%40ss@example.org/l.git", ("https://example.org/l.git", ("me", "p@ss"))),
        ("Etcd://a, [::1]:99/", ((("a", 2379), ("::1", 99)), False, None, {})),
        ("etcds://me:p:w@a:1?ca=/c%20a", ((("a", 1),), True, ("me", "p:w"), {"ca": "/c a"})),
    ],
)
def test_an_address_is_read(address, meaning):
    assert parse_address(address) == meaning


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("https://s3cret.example.org/l.git", '"git\\+" and a git URL'),
        ("git+s3cret.git", "whole path"),
        ("git+--upload-pack=s3cret:x", "git URL"),
        ("git+https://me:s3cret%0A@example.org/l.git", "control character"),
        ("etcd://s3cret:99999", "host:port"),
        ("etcd://s3cret,", "host:port"),
        ("etcd://s3cret@a", "user:password@"),
        ("etcd://a?ca=/s3cret", "etcds://"),
        ("etcds://a?cert=/s3cret", "go together"),
        ("etcds://a?s3cret=/x", "ca=, cert= and key="),
        ("", "must be"),
    ],
)
def test_a_bad_address_is_explained_and_not_quoted(site, address, words):
    site.configure(lease={"arbiter": address})
    with pytest.raises(MarvinError, match=f"lease.arbiter: .*{words}.* See line 4") as error:
        load_settings(Home(site.home))
    assert "s3cret" not in str(error.value)


def test_a_misspelt_key_does_not_pass_for_no_arbiter(site):
    site.configure(lease={"arbitor": "etcd://a"})
    assert "Did you mean `arbiter`" in site.run("beat").stderr


def test_the_address_reaches_neither_a_successor_nor_a_repr(site, monkeypatch):
    site.configure([{"command": ["true"]}])
    for name in ("MARVIN_WATCH_LEASE__ARBITER", "COPIED_FROM"):
        monkeypatch.setenv(name, "etcd://me:s3cret@a")
    project, settings = site.project, load_settings(Home(site.home))
    assert project.arbiter == ("etcd://me:s3cret@a", "shop")
    command = command_for(project, settings, settings.successor[0], "alpha", "token", RunFolder(project.home, "run"))
    assert "s3cret" not in repr((project, settings, command))


def test_names_that_differ_only_in_case_are_one_lease():
    assert place_of("Café ..lock") == place_of("CAFÉ ..LOCK") == "marvin-watch/caf%c3%a9%20%2e%2elock"


def test_a_missing_extra_is_named(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "etcd3gw", None)
    monkeypatch.delitem(sys.modules, "marvin_watch.arbiter.etcd", raising=False)
    with pytest.raises(ArbiterError, match=r"marvin-watch\[etcd\]"):
        open_store(ArbiterConfig("etcd://a", "shop"), site.project.home)
