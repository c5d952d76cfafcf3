import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.real.clis import Agent, bare_environment, sign_in
from tests.real.model import serving


@pytest.fixture(scope="session", autouse=True)
def only_loopback() -> None:
    """Real programs call home. Here they must have nowhere to call."""
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        advice = "Use `make test-real`, or `tests/real/isolated pytest ...`."
        pytest.fail(f"These tests need a network with only loopback, not {others}. {advice}", pytrace=False)


@pytest.fixture
def agent(tmp_path: Path) -> Iterator[Callable[..., Agent]]:
    """`agent("codex")` signs that CLI in to a mock model of its own. A test's agents share one home."""
    home = tmp_path / "home"
    with ExitStack() as servers:

        def signed_in(cli: str, **how: bool) -> Agent:
            model = servers.enter_context(serving())
            return Agent(cli, model, home, bare_environment(home) | sign_in(cli, home, model.url, **how))

        yield signed_in
