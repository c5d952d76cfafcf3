"""Under `run`, an agent with no hooks that stays on the screen after an error."""

import sys

import pytest

from marvin_watch.base.death import Cause
from tests.hooks.sessions import lease
from tests.support.site import PATIENCE, wait_for
from tests.support.terminal import running

GEMINI = """\
#!{python}
import json, pathlib, sys, time
session = sys.argv[1].removeprefix("--session-id=")
chats = pathlib.Path.home() / ".gemini/tmp/shop/chats"
chats.mkdir(parents=True)
rows = [dict(sessionId=session), dict(id="1", type="user", content="Go"), dict(id="2", type="error", content={error!r})]
(chats / f"session-1-{{session[:8]}}.jsonl").write_text("".join(json.dumps(row) + "\\n" for row in rows))
while not pathlib.Path("quit").exists():
    time.sleep(0.05)
"""


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("You have exhausted your capacity on this model. Your quota will reset after 14400s.", Cause.USAGE_LIMIT),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", Cause.CONTEXT),
    ],
)
def test_an_error_that_will_last_is_a_death_at_once(site, tmp_path, error, cause):
    program = tmp_path / "gemini"
    program.write_text(GEMINI.format(python=sys.executable, error=f"[API Error: {error}]"))
    program.chmod(0o755)
    with running(site, "run", "--", program) as screen:
        try:
            wait_for((site.channel / "marvin/holding.alpha.json").exists)
            death = wait_for(lambda: lease(site).death)
            assert (death.cause, death.vendor, screen.process.poll()) == (cause, "gemini", None)
        finally:
            (site.root / "quit").touch()
        assert screen.process.wait(PATIENCE) == 0
    assert lease(site).death == death
