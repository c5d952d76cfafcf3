import pytest

from marvin_watch.memory.writer import writing
from tests.hooks.sessions import Session


@pytest.fixture
def session(site):
    """`session("codex", VARIABLE="value")` starts an agent in the project."""
    started = []

    def start(cli="claude", *flags, **env):
        started.append(Session(site, cli, env, flags=flags))
        return started[-1]

    yield start
    for each in started:
        if each.process.returncode is None:
            each.kill()


@pytest.fixture
def holder(session):
    """An agent that has taken the lease by writing a brief."""

    def start(cli="claude", **env):
        agent = session(cli, **env)
        agent.run('marvin-watch brief --objective "Ship the importer"')
        assert agent.is_bound
        return agent

    return start


@pytest.fixture
def launched(site):
    """Take the lease as `run` and the watcher do, and return the command's variables."""

    def take(confirm_within=0, token="3f9a"):
        with writing(site.project, site.agent, token) as writer:
            writer.take_for_run(confirm_within)
        return {"MARVIN_WATCH_TERM": token} | ({"MARVIN_WATCH_SUPERVISED": "1"} if confirm_within else {})

    return take
