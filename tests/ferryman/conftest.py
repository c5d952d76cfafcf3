import pytest

from marvin_watch.ferryman.fleet import Fleet
from marvin_watch.ferryman.roster import read_roster
from marvin_watch.ferryman.signatures import Keyring
from tests.support.clocked import START
from tests.support.ferry import Ferry


class Crew:
    """A channel with four members, of whom mallory is not trusted."""

    def __init__(self, channel):
        self.channel = channel
        channel.mkdir(parents=True)
        self.boss, self.bridge, self.worker, self.mallory = (
            Ferry(channel, name) for name in ("boss", "bridge", "worker", "mallory")
        )
        keys = {name: member.public_key for name, member in read_roster(channel / "agents")[0].items()}
        self.keyring = Keyring(keys, frozenset(keys) - {"mallory"})

    def swept(self, now=START):
        fleet = Fleet(self.channel, "demo")
        fleet.sweep(self.keyring, now)
        return fleet

    def task(self, name, now=START):
        return dict(self.swept(now).of("tasks"))[name]

    def state(self, name, now=START):
        return self.task(name, now).standing.state(now)

    def problems(self):
        return "\n".join(map(str, self.swept().problems()))


@pytest.fixture
def crew(tmp_path):
    """In Ferryman's layout 2, whose hand-in folder lies beside the channel."""
    return Crew(tmp_path / "projects" / "demo" / "comms")
