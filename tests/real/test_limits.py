"""The kernel's own limits, each set in a namespace of the watcher's own."""

from tests.support.ferry import Ferry
from tests.support.site import MARVIN_WATCH, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, starts, successor


def after(commands):
    return [
        "unshare",
        "--user",
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        f'{commands}; exec "$@"',
        "-",
        *MARVIN_WATCH,
    ]


def test_with_too_few_inotify_watches_it_says_so_and_still_sees_a_death_and_the_fleet(site, watch):
    lead = Ferry.of(site)
    for number in range(60):
        lead.order(f"t-{number}")
    lead.brief(objective="Ship it")
    lead.release()
    site.configure([successor("works")], watch=AT_ONCE | {"quiet_after": 60})
    watcher = watch(site, program=after("echo 20 > /proc/sys/user/max_inotify_watches"))
    assert "File events are limited" in watcher.wait("warning")["text"]
    lead.claim("t-59")
    watcher.wait("confirmed")
    (site.root / "exit-with").write_text("1")
    watcher.wait("state", state="gone", cause="crashed")


def test_with_no_inotify_at_all_it_still_alerts(site, watch):
    site.run("beat")
    site.configure(watch=AT_ONCE | {"quiet_after": 30})
    watcher = watch(site, program=after("echo 0 > /proc/sys/user/max_inotify_instances"))
    watcher.wait("warning")
    site.run("release", "--note", "crashed")
    watcher.wait("alert", kind="gone")


def test_on_a_full_disk_it_says_so_and_alerts_and_does_not_launch(site, phone, watch, tmp_path):
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE, alerts={"urls": [phone.url]})
    state = site.project.home.state
    fill = (
        f"cp -a {state} {tmp_path}/copy; mount -t tmpfs -o size=256k full {state}; "
        f"cp -a {tmp_path}/copy/. {state}; cat /dev/zero > {state}/filler 2>&- || true"
    )
    watcher = watch(site, program=after(fill))
    assert "disk is full" in phone.wait("cannot keep its state")["message"]
    assert "No successor is launched" in phone.wait("is gone")["message"]
    wait_for(lambda: len(watcher.events("sent")) == 2)
    assert not starts(site)
    assert watcher.states() == ["gone"]
