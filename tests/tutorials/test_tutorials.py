"""The tutorials' own commands, with stand-in agents, a loopback server for the phone, and no waits for syncing."""

import re
import subprocess
from contextlib import closing

import pytest

from marvin_watch import Marvin
from marvin_watch.arbiter.claims import load_known
from tests.support.ferry import Ferry
from tests.support.site import wait_for
from tests.tutorials.reader import Machine, Reader

pytestmark = pytest.mark.timeout(600)  # Each runs a score of processes in turn, and each wait has its own limit.


def test_one_agent_overnight(tmp_path, phone):
    laptop = Machine(home := tmp_path / "home")
    with closing(Reader("first-night.md", tmp_path, {"laptop": laptop}, ntfys=phone.url)) as reader:
        reader.runs("init")
        assert "signed in, confirmed, edited, committed" in reader.runs("doctor --rehearse")
        phone.wait("test alert")

        claude = reader.starts("run -- claude")
        claude.type(*reader.prompts, "(edits)", "(hits its limit)")
        phone.wait("all clear")
        told = home / "told-to-codex"
        assert [fact for fact in (*reader.prompts, "export.py") if fact not in told.read_text()] == []

        wait_for(lambda: Marvin.open(laptop.root).logs().entries)
        message = re.search(r'tell "(.+)"', reader.blocks[0])[1]
        assert "Carrying on." in reader.runs("logs")
        assert "The export is in." in phone.wait("finished")["message"]
        assert message in told.read_text()

        wait_for(lambda: not laptop.status().successors[0].running)
        morning = reader.runs("report")
        assert "The export is in." in morning
        assert re.search(r"export\.py +\|", morning)  # From `diff --stat`.
        assert morning.count("Export the orders") == 2  # In the report, and in git's log.
        claude.leave()
        assert laptop.status().watcher_running
        assert reader.blocks == []


def attached(home, channel, member):
    """A machine as Ferryman leaves it, with that member's key."""
    machine = Machine(home)
    keys = machine.root / ".ferryman/keys"
    keys.mkdir(parents=True)
    (keys.parent / "bridge.toml").write_text(f'project = "demo"\ncommunications = "{channel}"\n')
    (keys / f"{member.name}.key").touch(0o600)
    (keys / f"{member.name}.key").write_text(bytes(member.signer.key).hex())
    return machine


def test_a_ferryman_fleet_on_two_machines(tmp_path, phone):
    (channel := tmp_path / "channel").mkdir()  # One folder stands for the two that Syncthing keeps alike.
    orchestrator, worker = Ferry(channel, "laptop"), Ferry(channel, "worker")
    laptop, server = (
        attached(tmp_path / "laptop", channel, orchestrator),
        attached(tmp_path / "server", channel, worker),
    )
    subprocess.run(["git", "init", "-q", "--bare", arbiter := tmp_path / "leases.git"], env=laptop.env, check=True)
    machines = {"laptop": laptop, "server": server}
    with closing(Reader("machines.md", tmp_path, machines, ntfys=phone.url, ssh=arbiter.as_uri())) as reader:
        reader.runs("init --agent laptop")
        fingerprint = re.search(r"(?m)^server +(\S+)", reader.runs("init --agent server"))[1]
        assert fingerprint in reader.runs("trust server")
        assert reader.runs("doctor").count("refuses an outdated one") == 2

        reader.starts("watch")
        claude = reader.starts("run --watch")
        claude.type(*reader.prompts, "(briefs)")
        claude.wait("Did: (briefs)")
        wait_for(lambda: len(server.status().watchers) == len(laptop.status().watchers) == 2, server.status)
        assert "alive" in reader.runs("status")

        orchestrator.order("t-01", "Write the CSV writer", requires_review=True)
        worker.claim("t-01")
        worker.result("t-01")
        claude.type("(is killed)")
        phone.wait("all clear")
        laptop.wait_until("alive", "server")
        for handoff in ((tmp_path / "server/told-to-codex").read_text(), reader.runs("resume")):
            assert [fact for fact in ("Ship the export", "t-01", "Write the CSV writer") if fact not in handoff] == []
            assert reader.prompts[0] not in handoff

        reader.runs("stop")
        wait_for(lambda: laptop.status().state == "released", laptop.status)
        wait_for(lambda: not server.status().successors[0].running)
        wait_for(lambda: not load_known(server.project.home).claim.held)
        reader.starts("take-back").wait("Ship the export")
        reader.runs("unpause")
        now = laptop.status()
        assert (now.holder, now.term_number, server.status().paused) == ("laptop", 3, False)
        assert reader.blocks == []
