from pathlib import Path

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.setup.doctor.sharing import is_ignored
from tests.support.stignore import IGNORING, KEY, SHARING, lay_out


@pytest.mark.parametrize("patterns", IGNORING + SHARING)
def test_patterns_are_read_as_syncthing_reads_them(tmp_path, patterns):
    lay_out(tmp_path, patterns)
    assert is_ignored(Path(KEY), tmp_path) == (patterns in IGNORING)


@pytest.mark.parametrize("patterns", ["keys\n#include missing", "#include .stignore", "[keys", "[z-a]"])
def test_a_list_that_cannot_be_used_is_named(tmp_path, patterns):
    lay_out(tmp_path, patterns)
    with pytest.raises(MarvinError, match="stignore cannot be used"):
        is_ignored(Path(KEY), tmp_path)
