"""The git store, against a bare repository. tests/real/test_stores.py has servers, and etcd."""

import subprocess

import pytest

from marvin_watch.arbiter.store import open_store
from marvin_watch.project.config import Arbiter
from marvin_watch.project.home import Home


@pytest.fixture
def remote(tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "leases.git"], check=True)
    return tmp_path / "leases.git"


def test_a_swap_needs_the_version_that_is_there_and_nothing_grows(remote, tmp_path):
    home = Home(tmp_path / "home")
    store = open_store(Arbiter(f"git+{remote}", "My shop.lock"), home, seconds=60)
    assert store.read() is None
    assert store.swap("1" * 40, b"lost") is None
    first = store.swap(None, b"one\n\0\xff")
    assert store.read() == (first, b"one\n\0\xff")
    assert store.swap(None, b"lost") is None
    second = store.swap(first, b"two")
    assert store.swap(first, b"two") is None  # Even with the very content that is there.
    assert store.read() == (second, b"two")
    assert subprocess.check_output(["git", "-C", remote, "rev-list", "--all"], text=True).split() == [second]
    assert not list(home.human.iterdir())
