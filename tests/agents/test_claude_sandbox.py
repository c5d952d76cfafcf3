import sys

import pytest

from marvin_watch.agents.claude_sandbox import obstacle


@pytest.mark.skipif(sys.platform != "linux", reason="Only there does it use sockets.")
def test_a_temporary_folder_too_long_for_its_sockets_is_an_obstacle():
    assert "TMPDIR" in obstacle({"PATH": "", "TMPDIR": "/" + "é" * 37})
    assert "TMPDIR" not in obstacle({"PATH": "", "TMPDIR": "/" + "x" * 73})
