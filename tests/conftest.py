import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.site import Site

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().startswith(("MARVIN_WATCH_", "FERRYMAN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FERRYMAN_STATE_DIR", str(tmp_path / "ferryman-state"))


@pytest.fixture
def site(tmp_path):
    """A project that is set up for the agent alpha."""
    return Site(tmp_path / "shop")
