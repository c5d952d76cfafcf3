"""The two stores against real servers, over links that are cut."""

import subprocess

import pytest

from marvin_watch.project.home import Home
from tests.real.arbiters import KINDS, Client, Etcd, GitServer
from tests.real.network import Network
from tests.support.site import wait_for

pytestmark = pytest.mark.timeout(240)


@pytest.fixture
def network():
    with Network() as network:
        yield network


@pytest.fixture
def laptop(network):
    return network.host("arbiter")


@pytest.fixture
def client(network, laptop, tmp_path):
    return lambda address, **how: Client(network, laptop, address, tmp_path, **how)


def works(store):
    version = store.swap((store.read() or [None])[0], "one")
    return store.read() == [version, "one"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_version_is_never_given_twice_even_after_a_restore(kind, network, client, tmp_path):
    server = KINDS[kind](network, tmp_path / kind)
    store = client(server.address)
    assert store.read() is None
    first = store.swap(None, "one")
    server.back_up()
    second = store.swap(first, "two")
    assert store.swap(first, "two") is None and store.swap(None, "two") is None

    server.restore()
    assert store.read() == [first, "one"]
    third = store.swap(first, "two")
    assert store.swap(second, "from before the restore") is None
    assert store.read() == [third, "two"]

    server.empty()
    assert store.swap(third, "from before it was emptied") is None
    assert store.read() is None


def test_etcd_goes_on_without_any_one_member_and_says_nothing_without_two(network, laptop, client, tmp_path):
    etcd = Etcd(network, tmp_path / "etcd")
    store, hasty = client(etcd.address, seconds=9), client(etcd.address, seconds=2)
    first = wait_for(lambda: store.read() is None) and store.swap(None, "one")

    # The first member takes the swap over the open connection, and its answer is lost.
    etcd.hosts[0].ip(f"route add blackhole {laptop.address('arbiter')}")
    second = store.swap(first, "two")
    assert store.read() == [second, "two"]

    etcd.hosts[0].ip(f"route del blackhole {laptop.address('arbiter')}")
    etcd.fail()
    for answer in (hasty.read(), hasty.swap("stale", "three")):
        assert "no quorum" in answer["error"] and "10.1" not in answer["error"]
    etcd.hosts[2].mend("arbiter")
    wait_for(lambda: store.read() == [second, "two"])


def test_a_push_that_is_never_answered_ends_in_time_and_has_landed(network, client, tmp_path):
    server = GitServer(network, tmp_path / "git")
    came = server.hold_back_an_answer()
    assert "did not answer in time" in client(server.address, seconds=8).swap(None, "one")["error"]
    wait_for(came.exists)
    assert client(server.address).read()[1] == "one"
    assert not list(Home(tmp_path).scratch.iterdir())


def certificate(file, subject, *more):
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    files = ["-keyout", file.with_suffix(".key"), "-out", file]
    subprocess.run([*words.split(), "-subj", subject, *files, *more], check=True, capture_output=True)
    return file, file.with_suffix(".key")


def test_etcd_with_tls_and_a_client_certificate(network, client, tmp_path):
    ca, ca_key = certificate(tmp_path / "ca.pem", "/CN=ca")
    signed = ["-CA", ca, "-CAkey", ca_key, "-addext", "basicConstraints=CA:FALSE"]
    names = ["-addext", "subjectAltName=" + ",".join(f"IP:10.1.0.{number}" for number in range(1, 5))]
    served, served_key = certificate(tmp_path / "server.pem", "/O=etcd", *signed, *names)
    cert, key = certificate(tmp_path / "laptop.pem", "/CN=laptop", *signed)
    other, other_key = certificate(tmp_path / "other.pem", "/CN=other")
    flags = [f"--cert-file={served}", f"--key-file={served_key}", f"--trusted-ca-file={ca}", "--client-cert-auth"]
    address = f"etcds://{Etcd(network, tmp_path / 'etcd', 1, flags).members}"

    assert works(client(f"{address}?ca={ca}&cert={cert}&key={key}"))
    assert "TLS" in client(f"{address}?ca={other}&cert={cert}&key={key}").read()["error"]
    assert "TLS" in client(f"{address}?ca={ca}&cert={cert}.gone&key={key}").read()["error"]
    for wrong in (f"?ca={ca}", f"?ca={ca}&cert={other}&key={other_key}"):
        assert "error" in client(address + wrong).read()


def test_etcd_with_a_password_that_opens_only_our_keys(network, client, tmp_path):
    etcd = Etcd(network, tmp_path / "etcd", 1)
    for words in (
        *("user add root:root", "user grant-role root root", "user add laptop:p@ss/word", "user add guest:guest"),
        *("role add leases", "role grant-permission --prefix leases readwrite marvin-watch/"),
        *("user grant-role laptop leases", "auth enable"),
    ):
        etcd.ctl(*words.split())

    store = client(f"etcd://laptop:p%40ss%2Fword@{etcd.members}")
    assert works(store)
    etcd.ctl("--user=root:root", "user", "passwd", "--interactive=false", "laptop", stdin=b"p@ss/word\n")
    assert works(store)  # That ended its token, as five idle minutes do.
    for login, words in (("", "refuses the login"), ("laptop:no@", "refuses the login"), ("guest:guest@", "Grant")):
        assert words in client(f"etcd://{login}{etcd.members}").read()["error"]
