import sys
from pathlib import Path

import pytest

from tests.support.site import Site


@pytest.fixture
def bare(tmp_path):
    """A folder that is not set up. Its PATH has only `claude` and `codex`, which leave a trace if they are run."""
    site, programs = Site(tmp_path / "shop", init=False), tmp_path / "bin"
    programs.mkdir()
    for name in ("claude", "codex"):
        (programs / name).write_text(f"#!/bin/sh\n: > {tmp_path}/was-run\n")
        (programs / name).chmod(0o755)
    site.env["PATH"] = f"{programs}:{Path(sys.executable).parent}"
    yield site
    assert not (tmp_path / "was-run").exists()
