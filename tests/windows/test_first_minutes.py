"""`init` with flags, and `run --watch`."""

from tests.support.site import PATIENCE, wait_for
from tests.windows.machine import PYTHON

# Wine hands its own standard error to every process, so only a pipe between Windows programs can be read to its end.
RUN = """import subprocess, sys
words = ["marvin-watch", "run", "--watch", "--", sys.executable, "-c", "pass"]
open("said", "wb").write(subprocess.run(words, capture_output=True).stderr)"""


def test_init_then_a_watcher_that_outlives_run_and_stops_as_it_says(site, phone):
    def run():
        with site.start(PYTHON, "-c", RUN) as caller:
            caller.wait(PATIENCE)
        return (site.root / "said").read_text()

    site.install_as_npm_does()
    site.run("init", "--notify", phone.url, "--successor", "codex", "--access", "work", "--hooks")
    assert [path.name for path in site.root.glob("*.md")] == [] and not (site.root / ".codex").exists()

    first, second = run(), run()

    assert "already running" in second and site.json("status")["watcher_running"], first
    assert "codex" in site.guarded.watcher_log.read_text()
    site.run("watch", "--stop")
    wait_for(lambda: not site.json("status")["watcher_running"])
