"""Which agent a command comes from, if any. Sessions with no token sign alike, and only this tells them apart."""

import os
from binascii import crc32
from collections.abc import Mapping
from typing import Any, NamedTuple

from marvin_watch import agents
from marvin_watch.base.access import ACCESS_VARIABLE
from marvin_watch.base.shapes import rebuilt
from marvin_watch.memory.terms import SUPERVISED_VARIABLE, TOKEN_VARIABLE, Agent
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.system.process import IS_CHEAP, ProcessInfo, ProcessRef, ancestors, look_up

_OURS = ("marvin-watch", "marvin_watch")
_START_AGENTS = ("run", "take-back")


class Caller(NamedTuple):
    """An agent, with a quick way to know it again."""

    agent: Agent
    variables: str = ""  # The names of those that it was told by.
    digest: int = 0

    def keeps_out(self, newcomer: "Caller | None") -> bool:
        if newcomer is None or _is_same(self.agent, newcomer.agent):
            return False
        return not self.agent.process.has_ended()

    def __str__(self) -> str:
        title, pid = agents.named(self.agent.cli).title, self.agent.process.pid
        return f"{title}, process {pid}" if pid else title


def _is_same(one: Agent, other: Agent) -> bool:
    """By the process where both show it: /clear begins a new session in the old one."""
    if one.cli != other.cli:
        return False
    if one.process.lock and other.process.lock:
        return one.process.lock == other.process.lock
    if one.process.pid and other.process.pid:
        return one.process.pid == other.process.pid
    return one.session == other.session or not (one.session and other.session)


def own_caller(known: Caller | None, env: Mapping[str, str] = os.environ) -> Caller | None:
    """The innermost agent. None for a person or a script."""
    # The holder's own heartbeats end here: to load what we know of the CLIs would slow them by a tenth.
    if known and known.digest == _digest(known.variables, env):
        return known
    if not (agent := _identify(env)):
        return None
    cli = agents.named(agent.cli)
    variables = " ".join(name for name in (*cli.id_variables, cli.pid_variable) if name in env)
    return Caller(agent, variables, _digest(variables, env))


def _digest(variables: str, env: Mapping[str, str]) -> int:
    """Of all that shows which agent it is."""
    above = ancestors() if IS_CHEAP or not variables else ()
    nearest = next(((each.pid, each.birth) for each in above if _programs(each) & set(agents.BUILT_IN)), None)
    return crc32(ascii((_hinted(env), nearest, [env.get(name) for name in ("PATH", *variables.split())])).encode())


def _hinted(env: Mapping[str, str]) -> list[str]:
    names = list(env)
    return [cli for cli in agents.BUILT_IN if any(name.startswith(cli.upper()) for name in names)]


def _identify(env: Mapping[str, str]) -> Agent | None:
    marked = [agent for name in _hinted(env) if (agent := _by_variables(name, env))]
    if marked or IS_CHEAP:
        for process in ancestors():
            programs = _programs(process)
            for agent in marked or map(Agent, agents.BUILT_IN):
                if process.pid == agent.process.pid or (not agent.process.pid and agent.cli in programs):
                    return _with_process(agent, process)
    if not marked:
        return None
    pid = marked[0].process.pid
    return _with_process(marked[0], look_up(pid) if pid else None)


def _by_variables(name: str, env: Mapping[str, str]) -> Agent | None:
    cli = agents.named(name)
    session = next(filter(None, map(env.get, cli.id_variables)), "")
    given_pid = env.get(cli.pid_variable, "")
    if not (session or given_pid or env.keys() & cli.session_variables[:1]):
        return None
    pid = int(given_pid) if given_pid.isdecimal() and len(given_pid) < 10 else 0
    return Agent(name, session, process=ProcessRef(pid, lock=cli.process_lock(env)))


def _programs(process: ProcessInfo) -> set[str]:
    """The program itself, and the script if it is an interpreter."""
    script = [word for word in process.argv[1:] if not word.startswith("-")][:1]
    paths = [*process.argv[:1], *filter(os.path.isabs, script)]
    return {os.path.splitext(os.path.basename(path))[0].lower() for path in paths}


def _with_process(agent: Agent, process: ProcessInfo | None) -> Agent:
    hooks = agents.named(agent.cli).hooks
    if process is None or (hooks and hooks.is_server(process.argv)):  # A server's sessions are not one agent's.
        return agent
    return agent._replace(process=process.ref()._replace(lock=agent.process.lock))


def load_caller(where: Home, term: str) -> Caller | None:
    """The agent that has been writing in this term."""

    def build(document: dict[str, Any]) -> Caller | None:
        agent = rebuilt(Agent, document, process=rebuilt(ProcessRef, document))
        caller = rebuilt(Caller, document, agent=agent)
        return caller if document["term"] == term and agent.cli in agents.BUILT_IN else None

    return home.recall(where.caller, build)


def save_caller(where: Home, term: str, caller: Caller) -> None:
    agent = caller.agent
    who = {"cli": agent.cli, "session": agent.session, **agent.process._asdict()}
    home.save(where.caller, {"term": term, **who, "variables": caller.variables, "digest": caller.digest})


def sign_of_an_agent() -> str | None:
    """Why this process is taken for an agent's. None for a person or their script."""
    if name := next(filter(os.environ.get, (TOKEN_VARIABLE, SUPERVISED_VARIABLE, ACCESS_VARIABLE)), None):
        return f"{name} is set"
    if caller := own_caller(None):
        return f"it runs under {caller}"
    if above := next((each for each in ancestors() if _starts_agents(each.argv)), None):
        return f"it runs under an agent that process {above.pid} started"
    return None


def _starts_agents(argv: list[str]) -> bool:
    """A keeper, `run` or `take-back`. They adopt orphans, so a child that detaches itself stays below them."""
    names = [os.path.basename(word).removesuffix(".exe") for word in argv]
    if "marvin_watch.successors.keeper" in names[:4]:
        return True
    words = next((names[place + 1 :] for place, name in enumerate(names[:4]) if name in _OURS), [])
    while words and words[0].startswith("-C"):
        words = words[2 if words[0] == "-C" else 1 :]
    return bool(words) and words[0] in _START_AGENTS
