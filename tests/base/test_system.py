"""Systems and callers that are less than ideal, through the real command line."""

import os
import subprocess

import pytest

from tests.support.site import MARVIN_WATCH, Site
from tests.support.watcher import AT_ONCE, died_long_ago, launches, successor

# As flock(2) describes the Linux client.
NFS = """
import errno, fcntl, os
def flock(descriptor, operation, real=fcntl.flock):
    unfit = os.O_RDONLY if operation & fcntl.LOCK_EX else os.O_WRONLY
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == unfit:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    real(descriptor, operation)
fcntl.flock = flock
"""
NO_SERIALIZE = """
import functools, sqlite3
class Connection(sqlite3.Connection):
    serialize = deserialize = property()
sqlite3.connect = functools.partial(sqlite3.connect, factory=Connection)
"""
USER = 4321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def imitate(site, system):
    """Every Python process of the site runs this first."""
    (site.root.parent / "sitecustomize.py").write_text(system)
    site.env["PYTHONPATH"] = str(site.root.parent)


def test_on_nfs_a_watcher_is_seen_and_a_restart_finds_its_successor(site, watch):
    imitate(site, NFS)
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE)
    first = watch(site)
    first.wait("confirmed")
    first.kill()
    second = watch(site)
    assert site.json("status")["successors"][0]["running"]
    assert "A watcher is running" in site.run("doctor").stdout
    assert not second.events("launch") + second.events("warning")


def test_an_sqlite_without_serialize_keeps_the_budget(site, watch):
    imitate(site, NO_SERIALIZE)
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE)
    watch(site).wait("confirmed")
    assert len(launches(site)) == 1


@as_root
def test_what_root_makes_in_a_users_project_is_that_users(tmp_path, watch):
    site = Site(tmp_path / "shop", init=False)
    (state := tmp_path / ".local/state").mkdir(parents=True)
    for folder in (site.root, state):
        os.chown(folder, USER, USER)
    for words in (["init", "--agent", "alpha"], ["pause"], ["unpause"], ["brief", "--next", "Review."]):
        site.run(*words)
    site.run("release", "--note", "crashed")
    made = [*site.root.rglob("*"), *state.rglob("*")]
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in made} == {(USER, USER)}
    site.configure([successor("works")], watch=AT_ONCE)
    watch(site).wait("confirmed")
    assert "belongs to root" not in site.run("doctor").stdout

    os.chown(site.project.home.control, 0, 0)  # As 0.1.0 left it.
    assert "control.json belongs to root" in " ".join(site.run("doctor", code=1).stdout.split())


@as_root
def test_root_gives_away_no_file_that_a_lock_links_to(site, tmp_path):
    (tmp_path / "precious").touch()
    os.chown(site.home, USER, USER)
    (site.home / "write.lock").unlink(missing_ok=True)
    (site.home / "write.lock").symlink_to(tmp_path / "precious")
    site.run("pause")
    assert (tmp_path / "precious").stat().st_uid == 0


def in_shell(site, words, redirections):
    command = ["sh", "-c", f'exec "$@" {redirections}', "sh", *MARVIN_WATCH, *words]
    return subprocess.run(command, cwd=site.root, env=site.env, capture_output=True, text=True)


def test_commands_work_with_its_streams_closed(site, phone):
    site.configure(alerts={"urls": [phone.url]})
    arguments = {"brief": ["--next", "Review."], "completion": ["bash"], "service": ["install", "--print"]}
    arguments |= {"run": ["--force", "--", "sh", "-c", "cat; echo out; echo error >&2"]}
    for name in ("init", "beat", "resume", "status", "pause", "doctor", "test-alert", "hook", *arguments):
        assert in_shell(site, [name, *arguments.get(name, [])], "<&- >&- 2>&-").returncode == 0, name
    assert phone.alerts and site.json("status")["paused"]


def test_an_exit_code_outlives_a_stream_that_cannot_be_written(site):
    assert in_shell(site, ["pause", "--for", "soon"], "2</dev/null").returncode == 2
    site.run("take")
    site.add_agent("beta")
    assert in_shell(site, ["take", "--agent", "beta"], "2</dev/null").returncode == 3
    unwritten = in_shell(site, ["resume"], "1</dev/null")
    assert (unwritten.returncode, len(unwritten.stderr.splitlines())) == (1, 1)
