"""Which agent session a command comes from. Sessions with no token sign alike, and only this tells them apart."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from marvin_watch import agents
from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.errors import MarvinError
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.system import ancestry
from marvin_watch.system.files import is_locked


class Caller(NamedTuple):
    """What cannot be told is empty."""

    cli: str
    session: str = ""
    lock: str = ""  # A file that its process alone keeps locked. It can be seen from inside a sandbox.
    pid: int = 0
    birth: float = 0.0
    space: str = ""  # Where the birth was read.

    def keeps_out(self, newcomer: "Caller | None") -> bool:
        return newcomer is not None and not self._is_same(newcomer) and self._may_live()

    def _is_same(self, other: "Caller") -> bool:
        """By the process where both show it: /clear begins a new session in the old one."""
        marks = zip((self.lock, self.pid, self.session), (other.lock, other.pid, other.session), strict=True)
        return self.cli == other.cli and next((mine == theirs for mine, theirs in marks if mine and theirs), True)

    def _may_live(self) -> bool:
        if self.lock:
            with suppress(OSError):
                return is_locked(Path(self.lock))
        if self.birth and self.space == ancestry.process_space():
            found = ancestry.process(self.pid)
            return found is not None and found.birth == self.birth
        return True

    def __str__(self) -> str:
        return agents.named(self.cli).title + (f", process {self.pid}" if self.pid else "")


def own_caller(known: Caller | None, env: Mapping[str, str] = os.environ) -> Caller | None:
    """The innermost agent. None for a person or a script. If its variables show the `known` one, that is enough."""
    hinted = (agents.named(name) for name in agents.BUILT_IN if any(key.startswith(name.upper()) for key in env))
    marked = {cli.name: caller for cli in hinted if (caller := _by_variables(cli, env))}
    if known and (known.pid or known.lock) and list(marked.values()) == [known._replace(birth=0.0, space="")]:
        return known
    for process in ancestry.ancestors() if marked or ancestry.IS_CHEAP else ():
        for name in marked or agents.BUILT_IN:
            caller = marked.get(name, Caller(name))
            if _is_its_process(process, caller):
                return _with_process(caller, process)
    caller = next(iter(marked.values()), None)
    return caller and _with_process(caller, ancestry.process(caller.pid) if caller.pid else None)


def _by_variables(cli: AgentCli, env: Mapping[str, str]) -> Caller | None:
    session = next(filter(None, map(env.get, cli.id_variables)), "")
    pid = env.get(cli.pid_variable, "")
    if not (session or pid or (cli.session_variables and cli.session_variables[0] in env)):
        return None
    return Caller(cli.name, session, cli.process_lock(env), int(pid) if pid.isdecimal() and len(pid) < 10 else 0)


def _is_its_process(process: ancestry.Process, caller: Caller) -> bool:
    if caller.pid:
        return process.pid == caller.pid
    # The program itself, or the script that an interpreter was given.
    scripts = [word for word in process.argv[1:] if not word.startswith("-")][:1]
    words = [*process.argv[:1], *filter(os.path.isabs, scripts)]
    return any(caller.cli in word.lower() and PureWindowsPath(word).stem.lower() == caller.cli for word in words)


def _with_process(caller: Caller, process: ancestry.Process | None) -> Caller:
    hooks = agents.named(caller.cli).hooks
    if process is None or (hooks and hooks.is_server(process.argv)):  # A server's sessions are not one agent's.
        return caller
    return caller._replace(pid=process.pid, birth=process.birth, space=ancestry.process_space())


def load_caller(where: Home, term: str) -> Caller | None:
    """The agent that has been writing in this term."""

    def build(document: dict[str, Any]) -> Caller | None:
        caller = Caller(*(type(empty)(document[key]) for key, empty in Caller("")._asdict().items()))
        return caller if document["term"] == term and caller.cli in agents.BUILT_IN else None

    with suppress(MarvinError):  # The next write mends it.
        return home.load(_file(where), build, remedy="")
    return None


def save_caller(where: Home, term: str, caller: Caller) -> None:
    home.save(_file(where), {"term": term, **caller._asdict()})


def _file(where: Home) -> Path:
    return where.folder / "caller.json"  # Not with the term: release 0.1.0 reads no other field there.
