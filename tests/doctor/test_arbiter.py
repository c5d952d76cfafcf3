import os
import shutil
import subprocess

import pytest

from tests.support.site import Site, wait_for

GIT = shutil.which("git")


@pytest.fixture
def remote(tmp_path):
    subprocess.run([GIT, "init", "-q", "--bare", tmp_path / "HUSH.git"], check=True)
    return tmp_path / "HUSH.git"


@pytest.fixture
def said(site, doctor):
    """What the check finds, with this git on the PATH."""
    (folder := site.root / "bin").mkdir()

    def examine(git=f'exec {GIT} "$@"'):
        (folder / "git").write_text(f"#!/bin/sh\nPATH={os.defpath}\n{git}\n")
        (folder / "git").chmod(0o700)
        findings = doctor("arbiter", "config")
        assert "HUSH" not in findings
        return findings

    return examine


def test_it_tells_whether_the_other_watcher_uses_this_arbiter(site, remote, said, watch, tmp_path):
    other = Site(tmp_path / "elsewhere/store", "bravo", site.channel)
    site.run("trust", "bravo")
    site.configure(lease={"arbiter": f"git+{remote}"})
    other.configure(lease={"arbiter": f"git+file://{remote}"})
    watcher, record = watch(other), site.channel / "marvin/watch/arbiter.bravo.json"
    before = wait_for(lambda: record.exists() and record.read_text())
    wait_for((site.channel / "marvin/watch/watcher.bravo.json").exists)
    assert "bravo uses another arbiter, or another lease.name" in said()  # Its folder is not called shop.

    other.configure(lease={"arbiter": f"git+file://{remote}", "name": "Shop"})
    wait_for(lambda: record.read_text() != before)
    assert "bravo uses the same arbiter" in (text := said()) and "refuses an outdated one" in text
    assert "HUSH" not in record.read_text() + watcher.log + site.run("status", "--json", code=None).stdout

    site.configure()
    assert "one is in use on bravo" in said()

    site.configure(lease={"arbiter": f"git+{remote}"})
    other.configure()
    wait_for(lambda: not record.exists())
    assert "bravo uses no arbiter" in said()


def test_it_finds_an_arbiter_that_is_missing_or_does_not_compare(site, remote, said):
    site.configure(lease={"arbiter": f"git+{remote}/gone"})
    assert "has no such repository" in said()

    site.configure(lease={"arbiter": f"git+{remote}"})
    forced = 'for word; do shift; set -- "$@" "$(echo "$word" | sed s/^--force-with-lease.*/--force/)"; done'
    assert "took an outdated write" in said(f'{forced}\nexec {GIT} "$@"')

    subprocess.run([GIT, "-C", remote, "config", "receive.denyNonFastForwards", "true"], check=True)
    assert "refuses a forced push" in said()


def test_two_machines_with_no_shared_folder_are_told_so(site, remote, said, watch, tmp_path):
    other = Site(tmp_path / "elsewhere/shop", "bravo")
    for machine in (site, other):
        machine.configure(watch={"settle": 0}, lease={"arbiter": f"git+{remote}"})
    assert "warning: No other machine is on the roster" in said()
    other.run("brief", "--next", "Go on.")
    assert "fault: bravo uses this arbiter, but is not on the roster that alpha sees" in said()
    assert watch(site).wait("alert", kind="arbiter")["summary"] == "the folder is not shared with bravo"
