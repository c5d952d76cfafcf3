import pytest

from marvin_watch.base.times import MINUTE
from marvin_watch.policy.decide import is_heard
from marvin_watch.policy.evidence import Peer
from marvin_watch.project.settings import Watch


@pytest.mark.parametrize("quiet_after", ["2m", "5m", "10m", "30m"])
def test_a_watcher_with_a_slow_beacon_is_missed_before_the_quiet_window_ends(quiet_after):
    """Or a standby that is cut off just after it joined would not know it, and would launch."""
    watch, peer = Watch(quiet_after=quiet_after), Peer("alpha", trusted=True, heard=0, every=5 * MINUTE)

    assert is_heard(peer, watch, watch.quiet_after // 3)
    assert not is_heard(peer, watch, watch.quiet_after * 3 // 4)
