"""The project's folder, or the one that the watcher was started in, is taken away under it."""

import shutil
import signal

from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, successor

NOT_WORKING = "shop: the watcher is not working"


def at_rest(site, watch):
    """A watcher that has nothing more to write for now."""
    site.run("beat")
    watcher = watch(site)
    for file in (site.project.home.arrivals, site.project.home.last_good / "holding.alpha.json"):
        wait_for(file.exists)
    return watcher


def test_alerts_and_launches_outlast_the_folder_it_was_started_in(site, watch, phone, tmp_path):
    site.configure([successor("works")], watch=AT_ONCE, alerts={"urls": [phone.url]})
    site.run("brief", "--next", "Go on.")
    elsewhere, later = Site(tmp_path / "elsewhere", init=False), Site(tmp_path / "later", init=False)
    watcher = watch(elsewhere, "../shop", "../later")
    elsewhere.root.rmdir()

    site.run("release", "--note", "crashed")
    phone.wait("is gone")
    watcher.wait("confirmed")
    Site(later.root)
    watcher.process.send_signal(signal.SIGHUP)
    watcher.wait("ready", project="later")
    (site.root / "exit-with").write_text("0")
    watcher.wait("ended")


def test_a_moved_project_is_reported_and_left_to_a_new_watcher(site, watch, phone, tmp_path):
    site.configure(watch=AT_ONCE | {"quiet_after": 30}, alerts={"urls": [phone.url]})
    old = at_rest(site, watch)
    moved = Site(site.root.rename(tmp_path / "moved"), init=False)
    assert "was moved, deleted or replaced" in phone.wait("not working")["message"]
    assert not moved.json("status")["watcher_running"]

    moved.configure(watch=AT_ONCE)
    new = watch(moved)
    assert moved.json("status")["watcher_pid"] == new.process.pid
    shutil.rmtree(site.root, ignore_errors=True)  # In case the move met a tick half way.
    assert old.stop() == 0
    assert not site.root.exists()


def test_a_project_that_is_put_back_is_watched_again(site, watch, tmp_path):
    site.configure([successor("works")], watch=AT_ONCE | {"quiet_after": 30})
    watcher = at_rest(site, watch)
    site.root.rename(tmp_path / "away")
    watcher.wait("alert", title=NOT_WORKING)
    shutil.rmtree(site.root, ignore_errors=True)
    (tmp_path / "away").rename(site.root)
    watcher.wait("alert", title="shop: all clear, the watcher works again")
    assert f"(process {watcher.process.pid})" in site.run("watch", code=1).stderr
    site.run("release", "--note", "crashed")
    watcher.wait("confirmed")


def test_two_watchers_never_share_a_project_whose_lock_was_deleted(site, watch):
    site.configure([successor("works")], watch=AT_ONCE | {"quiet_after": 30})
    old = at_rest(site, watch)
    site.project.home.watcher_lock.unlink()
    assert "already running" in site.run("watch", code=1).stderr
    old.process.send_signal(signal.SIGSTOP)
    for lock in (site.project.home.watcher_lock, site.project.home.state_lock):
        lock.unlink(missing_ok=True)
    new = watch(site)
    old.process.send_signal(signal.SIGCONT)
    old.wait("alert", title=NOT_WORKING)
    site.run("release", "--note", "crashed")
    new.wait("confirmed")
    assert not {"gone", "starting"} & set(old.states())


def test_a_successors_end_is_recorded_in_the_folder_that_was_moved(site, watch, tmp_path):
    site.configure([successor("works", cwd=str(tmp_path))], watch=AT_ONCE)
    died_long_ago(site)
    first = watch(site)
    first.wait("confirmed")
    first.stop()
    moved = Site(site.root.rename(tmp_path / "moved"), init=False)
    moved.configure(watch=AT_ONCE)
    (tmp_path / "exit-with").write_text("7")
    assert watch(moved).wait("ended")["exit_code"] == 7
    assert not site.root.exists()
