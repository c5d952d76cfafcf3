import pytest

from tests.support.clocked import Clocked


@pytest.fixture
def shop(tmp_path):
    return Clocked(tmp_path / "shop")
