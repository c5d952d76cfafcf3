"""A real keeper holds its run to the arbiter's permit, with no watcher."""

import time

import pytest

from marvin_watch.arbiter.claims import update_known
from marvin_watch.arbiter.permit import Permit
from marvin_watch.base.run_ids import run_id
from marvin_watch.base.times import HOUR
from marvin_watch.policy.state import Run
from marvin_watch.successors.command import Command
from marvin_watch.successors.runs import Runs
from marvin_watch.system import native
from marvin_watch.system.files import make_folder
from tests.support.site import wait_for
from tests.support.watcher import end_runs


def permit(site, token, lasts=HOUR):
    now = native.elapsed()
    update_known(site.project.home, lambda known: known._replace(permit=Permit("term", token, now, now + lasts)))


@pytest.mark.parametrize(("token", "lasts"), [("theirs", HOUR), ("ours", 0)], ids=["another run's", "run out"])
def test_a_run_ends_once_the_permit_is_no_longer_its_own(site, token, lasts, request):
    request.addfinalizer(lambda: end_runs(site))
    now, runs = time.time_ns(), Runs(site.project.home)
    run = Run("sleeper", "alpha", now, run_id(now, "sleeper"), "ours")
    make_folder(runs.folder(run.id).path)
    permit(site, "ours")
    runs.start(
        run, Command(["sh", "-c", "touch began; exec sleep 300"], site.root, site.env), "", None, arbitrated=True
    )
    wait_for((site.root / "began").exists)
    assert not runs.inspect(run, now).unpermitted

    permit(site, token, lasts)

    wait_for(lambda: runs.has_ended(run.id), "the run to end")
    assert runs.inspect(run, now).unpermitted
