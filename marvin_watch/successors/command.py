"""What a successor runs, where, and with which environment."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.agents.accounts import account_of
from marvin_watch.agents.interface import AgentCli, Invocation, LaunchSpec
from marvin_watch.base.access import ACCESS_VARIABLE, Access
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.git_config import config_variables
from marvin_watch.base.times import MINUTE
from marvin_watch.ferryman.roster import BRIDGE
from marvin_watch.handoff.worktree import forget_looks
from marvin_watch.hooks.install import with_our_hooks
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.memory.handover import handover_of
from marvin_watch.memory.terms import SUPERVISED_VARIABLE, TOKEN_VARIABLE, load_terms
from marvin_watch.project.home import user_config_file
from marvin_watch.project.locate import PROJECT_VARIABLE, Project
from marvin_watch.project.settings import Settings, Successor
from marvin_watch.project.worktrees import beginning_of, counterpart
from marvin_watch.successors import workspace
from marvin_watch.successors.environment import AGENT_VARIABLE, run_variables, successor_environment
from marvin_watch.successors.repositories import forbid_pushes, repository_at, with_submodules
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.successors.workspace import Work, confine, make_missing_folders, temporary_folder
from marvin_watch.system import native
from marvin_watch.system.files import real_path

RESUME_FILE = "{resume_file}"
_NEEDED = ("PATH", PROJECT_VARIABLE, AGENT_VARIABLE, TOKEN_VARIABLE, ACCESS_VARIABLE)
# In a sandbox git's config is read-only. `git checkout -b` would fail to note the upstream there, and not switch.
_NO_TRACKING = ("branch.autoSetupMerge", "false")


class Rights(NamedTuple):
    access: Access = Access.ORCHESTRATE
    push: bool = False
    writable: Sequence[Path] = ()  # Besides the usual folders.
    state: Sequence[Path] = ()  # To read: the key and the config are there.


_LEAST = Rights()


class Command(NamedTuple):
    argv: list[str]
    cwd: Path
    env: dict[str, str]

    @property
    def file(self) -> Path | None:
        """Its program, if that is given as a path and not looked for on the PATH."""
        return self.cwd / self.argv[0] if os.path.dirname(self.argv[0]) else None


def vendors(settings: Settings) -> dict[str, str]:
    """Whose allowance each successor spends, where that is known: its `Account`, as it is spelled."""
    return {
        successor.name: str(
            account_of(cli, _own_environment(settings, successor), [*successor.command, *successor.args])
        )
        for successor in settings.successor
        if (cli := cli_of(successor))
    }


def billed_by_key(settings: Settings) -> frozenset[str]:
    """A command that is no known CLI has no subscription that we know of."""
    return frozenset(
        successor.name
        for successor in settings.successor
        if not (cli := cli_of(successor)) or cli.is_billed_by_key(_own_environment(settings, successor))
    )


def own_caps(settings: Settings) -> dict[str, float]:
    """The dollars at which a successor's CLI ends its run, where it does."""
    caps = {}
    for successor in settings.successor:
        preset = agents.named(successor.preset).own_cap if successor.preset else None
        if cap := successor.own_cap or preset:
            caps[successor.name] = cap
    return caps


def titles(settings: Settings) -> dict[str, str]:
    return {successor.name: cli.title for successor in settings.successor if (cli := cli_of(successor))}


def cli_of(successor: Successor) -> AgentCli | None:
    name = successor.preset or agents.vendor_of(successor.command)
    return agents.find(name) if name else None


def working_folder(project: Project, successor: Successor) -> Path:
    return _tree_of_the_work(project) / os.path.expanduser(successor.cwd or "")


def _tree_of_the_work(project: Project) -> Path:
    """The project's folder in the worktree where the last agent began. A shared project's lease is for any of them."""
    term = next(iter(load_terms(project.home)), None)
    if not term or not term.agent.folder:
        return project.root
    tree = counterpart(project.root, beginning_of(project.home, term.agent.session) or Path(term.agent.folder))
    if not tree or tree == project.root:
        return project.root
    view = read_lease_view(project, time.time_ns())
    is_of_this_work = view is not None and term.began >= handover_of(project.home, view.lease).work_began
    return tree if is_of_this_work else project.root


def tidy_after_killed_runs(project: Project, settings: Settings) -> None:
    for successor in settings.successor:
        if successor.preset:
            cwd, env = working_folder(project, successor), _own_environment(settings, successor)
            if agents.named(successor.preset).tidy(cwd, env):
                forget_looks()


def command_for(
    project: Project,
    settings: Settings,
    successor: Successor,
    agent: str,
    token: str,
    run: RunFolder,
    *,
    trial: bool = False,
) -> Command:
    """A `trial` changes nothing outside the run's folder."""
    env = _environment(project, settings, successor, agent, token)
    cwd = working_folder(project, successor)
    words = [word.replace(RESUME_FILE, str(run.handoff)) for word in (*successor.command, *successor.args)]
    if not successor.preset:
        return Command([os.path.expanduser(words[0]), *words[1:]], cwd, env)
    writable = [project.home.folder, project.channel, *([project.root / BRIDGE.parent] if project.ferryman_id else [])]
    more = [project.root / os.path.expanduser(folder) for folder in successor.writable]
    if any(real_path(folder).is_relative_to(real_path(project.home.user_state)) for folder in more):
        raise MarvinError(f"`writable` names a folder in {project.home.user_state}, which no successor may write.")
    if settings.check.command:
        env |= agents.named(successor.preset).room_for_a_command(env, (settings.check.timeout + MINUTE) // 10**6)
    state = [path for path in (project.home.state, user_config_file()) if path.exists()]
    rights = Rights(Access(successor.access), successor.push, more, state)
    argv, additions = prepare(successor.preset, words, run.path, env, cwd, writable, rights, trial=trial)
    return Command(argv, cwd, env | additions)


def prepare(
    preset: str,
    extra_args: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    cwd: Path,
    own: Sequence[Path] = (),
    rights: Rights = _LEAST,
    *,
    trial: bool = False,
) -> Invocation:
    """How to start a preset in `cwd`. `own` is what `marvin-watch` and `ferry` write to."""
    folder.mkdir(parents=True, exist_ok=True)
    cli, access, folder = agents.named(preset), rights.access, folder.absolute()
    work = Work(cwd, list(with_submodules(repository_at(cwd, env), env)))
    works = access is Access.WORK
    sandbox = access is not Access.FULL and cli.hold(access, env).sandbox
    if works and not trial:
        make_missing_folders(work, env)
    if works and sandbox and not trial:
        workspace.start_agent(work.repositories[0], env)

    ours = {} if access is Access.FULL else {ACCESS_VARIABLE: access.value}
    git_settings = [_NO_TRACKING] if works and sandbox else []
    if access is not Access.FULL and not rights.push:
        git_settings.append(_no_push(folder, work, own, env))
    if git_settings:
        ours |= config_variables(env, git_settings)
    needed = list(dict.fromkeys([*_NEEDED, *ours]))

    writable, guarded = confine(own, work if works else None, env)
    launch = LaunchSpec(folder, {**env, **ours}, cwd.absolute(), (), guarded, needed, access, extra_args, sandbox)
    # What the user has hidden stays hidden, unless no run could do without it.
    vital = [path.resolve() for path in (*own, cwd, *work.repositories[0].folders)]
    writable += _opened(rights.writable, trial)
    keys = workspace.key_files(work.repositories[0], env) if works and sandbox else []
    launch = launch._replace(
        writable=[path for path in writable if path in vital or not cli.hides(launch, path)],
        keys=[path for path in keys if not cli.hides(launch, path)],
        state=rights.state,
    )
    argv, more = cli.command(launch)
    return Invocation(with_our_hooks(cli.with_args(launch, argv, extra_args), env, cwd, folder), ours | more)


def _no_push(folder: Path, work: Work, own: Sequence[Path], env: Mapping[str, str]) -> tuple[str, str]:
    # `ferry` may carry a channel by git.
    synced = (repository_at(path, env) for path in own if (path / ".git/HEAD").is_file())
    channel = next((each for each in synced if each.folders[-1:] != work.repositories[0].folders[-1:]), None)
    scratch = [spelling for path in (temporary_folder(env), work.cwd) for spelling in (path.absolute(), path.resolve())]
    return forbid_pushes(folder, work.repositories, scratch, channel)


def _opened(folders: Sequence[Path], trial: bool) -> list[Path]:
    for folder in folders:
        try:
            if not trial and not folder.exists():
                folder.mkdir(parents=True)
        except OSError as error:
            cause = f"The folder {folder} in `writable` cannot be made ({describe(error)})."
            raise MarvinError(cause, "Make it, or take it off the list.") from None
    return [folder.resolve() for folder in folders]


def find_program(command: Command) -> str | None:
    return native.find_program(command.argv[0], command.env, command.cwd)


def unfindable(project: Project, settings: Settings) -> Iterator[str]:
    """The successors whose program this process could not start."""
    for successor in settings.successor:
        program = os.path.expanduser(successor.preset or successor.command[0])
        env = _environment(project, settings, successor, project.agent, "")
        if not find_program(Command([program], working_folder(project, successor), env)):
            yield successor.name


def _environment(project: Project, settings: Settings, successor: Successor, agent: str, token: str) -> dict[str, str]:
    env = _own_environment(settings, successor)
    return env | run_variables(project, agent, token, env.get("PATH", os.defpath)) | {SUPERVISED_VARIABLE: "1"}


def _own_environment(settings: Settings, successor: Successor) -> dict[str, str]:
    alerts = settings.alerts
    urls = (*alerts.urls, *alerts.escalate_urls, alerts.ping_url, alerts.reply_url, settings.lease.arbiter)
    secrets = [url.get_secret_value() for url in urls if url]
    env = successor_environment(
        os.environ, pass_env=successor.pass_env, alert_urls=secrets, own=cli_of(successor), given=successor.env
    )
    return env | {native.variable_name(name): value.get_secret_value() for name, value in successor.env.items()}
