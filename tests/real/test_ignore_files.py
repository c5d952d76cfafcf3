"""The ignore files that `doctor` is tested with, as Syncthing itself reads them."""

from tests.real.syncthing import Syncthing
from tests.support.site import wait_for
from tests.support.stignore import IGNORING, KEY, SHARING, lay_out


def test_syncthing_shares_the_key_in_just_those_cases(tmp_path):
    syncthing, shared = Syncthing(tmp_path / "home", tmp_path / "shared"), []
    syncthing.share_with([])
    syncthing.start()
    try:
        wait_for(syncthing.is_idle, "the first scan")
        for patterns in IGNORING + SHARING:
            lay_out(syncthing.folder, patterns)
            shared += [patterns] * syncthing.offers(KEY)
    finally:
        syncthing.kill()
    assert shared == SHARING
