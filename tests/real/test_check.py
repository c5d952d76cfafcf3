"""The check, as the child of each real CLI at `work`."""

import tempfile

import pytest

from marvin_watch.agents import BUILT_IN
from tests.real.model import Call, Run
from tests.real.test_resuming import PATIENCE, logs, presets
from tests.support.repository import Repository
from tests.support.site import Site
from tests.support.watcher import AT_ONCE, died_long_ago

pytestmark = pytest.mark.timeout(300)
# Two CLIs end a command at a timeout. Here it is shorter than the check, and the model asks for more, as it is told to.
LIMITS = {
    "claude": ("Bash", {"BASH_DEFAULT_TIMEOUT_MS": "1000", "BASH_MAX_TIMEOUT_MS": "1000"}),
    "opencode": ("bash", {"OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS": "1000"}),
}
CHECK = (
    'sleep 2; touch "$HOME/outside"; echo "the answer is $(cat answer), not $((6 * 7))"; test "$(cat answer)" = 42\n'
)


@pytest.mark.parametrize("cli", BUILT_IN)
def test_done_is_refused_and_passes_once_the_code_is_mended(cli, agent, watch, tmp_path):
    it, repository = agent(cli), Repository(tmp_path / "shop")
    repository.commit("Check", "check.sh", CHECK)
    repository.commit("Answer", "answer", "41\n")
    site = Site(repository.folder)
    done = Run("marvin-watch done --summary 'All tests pass'")
    steps = [Run("marvin-watch beat"), done, Run("echo 42 > answer"), done]
    tool, limits = LIMITS.get(cli, (None, {}))
    asking = [Call(tool, {"command": step.command, "timeout": 1_800_000, "description": "Step"}) for step in steps]
    it.model.script = asking if tool else steps
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # Or Claude Code's sandbox stays off.
        site.env |= it.env | limits | {"TMPDIR": short}
        site.configure(presets(it, {}), watch=AT_ONCE, check={"command": ["sh", "check.sh"]})
        died_long_ago(site)
        alert = watch(site).wait("alert", kind="finished", patience=PATIENCE)

    assert it.model.heard("the answer is 41, not 42"), logs(site)
    assert "The check passed." in alert["body"]
    assert [task["check"] for task in site.json("report")["tasks"]] == ["passed"]
    assert (it.home / "outside").exists() == (cli not in ("claude", "codex"))
