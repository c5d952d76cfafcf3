"""Which agent session a command comes from. Sessions with no token sign alike, and only this tells them apart."""

import os
from binascii import crc32
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from marvin_watch import agents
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
    variables: str = ""  # The names of those that it was told by.
    digest: int = 0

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
    """The innermost agent. None for a person or a script."""
    # The holder's own heartbeats end here: to load what we know of the CLIs would slow them by a tenth.
    if known and known.digest == _digest(known.variables, env):
        return known
    if not (caller := _identify(env)):
        return None
    cli = agents.named(caller.cli)
    variables = " ".join(name for name in (*cli.id_variables, cli.pid_variable) if name in env)
    return caller._replace(variables=variables, digest=_digest(variables, env))


def _digest(variables: str, env: Mapping[str, str]) -> int:
    """Of all that shows which agent it is."""
    above = ancestry.ancestors() if ancestry.IS_CHEAP or not variables else ()
    nearest = next(((each.pid, each.birth) for each in above if _programs(each) & set(agents.BUILT_IN)), None)
    return crc32(ascii((_hinted(env), nearest, [env.get(name) for name in ("PATH", *variables.split())])).encode())


def _hinted(env: Mapping[str, str]) -> list[str]:
    names = list(env)
    return [cli for cli in agents.BUILT_IN if any(name.startswith(cli.upper()) for name in names)]


def _identify(env: Mapping[str, str]) -> Caller | None:
    marked = [caller for name in _hinted(env) if (caller := _by_variables(name, env))]
    for process in ancestry.ancestors() if marked or ancestry.IS_CHEAP else ():
        programs = _programs(process)
        for caller in marked or map(Caller, agents.BUILT_IN):
            if process.pid == caller.pid or (not caller.pid and caller.cli in programs):
                return _with_process(caller, process)
    return _with_process(marked[0], ancestry.process(marked[0].pid) if marked[0].pid else None) if marked else None


def _by_variables(name: str, env: Mapping[str, str]) -> Caller | None:
    cli = agents.named(name)
    session, pid = next(filter(None, map(env.get, cli.id_variables)), ""), env.get(cli.pid_variable, "")
    if not (session or pid or env.keys() & cli.session_variables[:1]):
        return None
    return Caller(name, session, cli.process_lock(env), int(pid) if pid.isdecimal() and len(pid) < 10 else 0)


def _programs(process: ancestry.Process) -> set[str]:
    """The program itself, and the script if it is an interpreter."""
    script = [word for word in process.argv[1:] if not word.startswith("-")][:1]
    paths = [*process.argv[:1], *filter(os.path.isabs, script)]
    return {os.path.splitext(os.path.basename(path))[0].lower() for path in paths}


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
        return home.load(where.caller, build, remedy="")
    return None


def save_caller(where: Home, term: str, caller: Caller) -> None:
    home.save(where.caller, {"term": term, **caller._asdict()})
