"""Whether each successor could be started, what it may do, and whether the agent CLIs' hooks reach us."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from marvin_watch import agents
from marvin_watch.agents.accounts import endpoints
from marvin_watch.agents.interface import AgentCli, LaunchSpec, format_version
from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.hooks import install
from marvin_watch.memory.task_store import has_fleet
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings, Successor
from marvin_watch.setup.doctor.finding import Finding, fault, fault_from, ok, warning
from marvin_watch.setup.wishes import installed_clis
from marvin_watch.successors import workspace
from marvin_watch.successors.command import RESUME_FILE, Command, cli_of, command_for, find_program
from marvin_watch.successors.repositories import repository_at
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system import native

SIGNING_REMEDY = "Give git a signing key that needs no passphrase, or set commit.gpgsign to false in this repository."
_GIVES_ORDERS = "may read, give orders, and run the agent's `marvin-watch` commands."
_WORKS = "may edit, run commands and commit."
# By level, and whether a sandbox holds it.
_MAY = {
    (Access.ORCHESTRATE, False): f"{_GIVES_ORDERS} Its CLI refuses the rest.",
    (Access.ORCHESTRATE, True): (
        f"{_GIVES_ORDERS} Its sandbox lets any command run, but write only in the shared folder and .marvin-watch."
    ),
    (Access.WORK, True): f"{_WORKS} Its sandbox confines writing, but not reading or the network.",
    (Access.WORK, False): f"{_WORKS} No sandbox confines it: its commands can do all that you can.",
    (Access.FULL, False): "may do anything that you can. Nothing confines it.",
}

_THEN_REINSTALL = "A service keeps the PATH it was installed with: run `marvin-watch service install` again."


# What each successor may do, what holds it to that, and where its requests go.


def check_access(successor: Successor, env: Mapping[str, str]) -> Finding:
    if not successor.preset:
        return ok("may do whatever its own command allows.")
    access = Access(successor.access)
    hold = agents.named(successor.preset).hold(access, env)
    text = f"at `{access}` it {_MAY[access, hold.sandbox]}"
    if access is not Access.FULL:
        text += " It may push." if successor.push else " It may not push."
    if successor.args:
        text += " Its `args` may change that."
    return warning(text, f"To have its CLI's sandbox, mend this: {hold.obstacle}.") if hold.obstacle else ok(text)


def check_work(successor: Successor, command: Command) -> Iterator[Finding]:
    """What would get in the way of a preset that is to edit and commit."""
    access = Access(successor.access)
    if not successor.preset or access is Access.ORCHESTRATE:
        return
    cli = agents.named(successor.preset)
    launch = LaunchSpec(Path(), command.env, command.cwd, (), (), (), access, successor.args)
    repository = repository_at(command.cwd, command.env)
    if why := workspace.signing_fault(repository, command.env):
        yield warning(f"cannot commit: commit.gpgsign is on, and signing fails unattended ({why}).", SIGNING_REMEDY)
    elif key := next((key for key in workspace.key_files(repository, command.env) if cli.hides(launch, key)), None):
        text = f"cannot commit in a sandbox: commit.gpgsign is on, and your settings for {cli.title} hide {key}."
        yield warning(text, "Let it read that file, or set commit.gpgsign to false in this repository.")
    if access is Access.WORK:
        for name, remedy in cli.closed_servers(launch).items():
            text = f"is refused the tools of your MCP server {one_line(name)}, unless they need no approval."
            yield warning(text, one_line(remedy, 300))


def check_someone_can_edit(project: Project, settings: Settings) -> Iterator[Finding]:
    if settings.successor and not any(each.may_edit for each in settings.successor) and not has_fleet(project):
        yield warning(
            "No successor can edit, and there is no fleet to give orders to, so the work would stand.",
            'Run `marvin-watch init --access work`, or add access = "work" to one [[successor]].',
        )


def check_endpoints(successor: Successor, env: Mapping[str, str]) -> Iterator[Finding]:
    """Names variables only: an address may hold a secret."""
    for endpoint in endpoints():
        passed, keys = (_set_in(env, names) for names in (endpoint.addresses, endpoint.credentials))
        here, keys_here = (_set_in(os.environ, names) for names in (endpoint.addresses, endpoint.credentials))
        remedy = f"To use both, add {keys_here} to its `pass_env`."
        if passed and keys:
            yield ok(f"gets {passed} together with {keys}.")
        elif passed and keys_here:
            yield warning(f"gets {passed} from its `env` without {keys_here}, so a login may be sent there.", remedy)
        elif passed:
            yield ok(f"gets {passed} with no key. If it uses that address, it sends its own login there.")
        elif here:
            yield warning(f"gets neither {here} nor {keys_here}, and so uses its own login and vendor.", remedy)


def _set_in(env: Mapping[str, str], names: tuple[str, ...]) -> str:
    return " and ".join(name for name in names if env.get(name))


# Whether each successor could be started, and whether the agent CLIs' hooks reach us.


def check_successors(project: Project, settings: Settings) -> Iterator[Finding]:
    launch = settings.launch
    if not settings.successor:
        remedy = f"To have one launched, add [[successor]] with a command or a preset: {', '.join(agents.BUILT_IN)}."
        yield warning("No successor is set up, so a death is only reported.", remedy)
    elif not (launch.on and launch.has_budget):
        remedy = "Give `on` a state, and raise each max_ key above 0."
        yield warning("[launch] allows no launch at all.", remedy)
    yield from check_someone_can_edit(project, settings)
    for successor in settings.successor:
        for finding in _check_successor(project, settings, successor):
            yield finding._replace(text=f"{successor.name}: {finding.text}")


def _check_successor(project: Project, settings: Settings, successor: Successor) -> Iterator[Finding]:
    try:
        with TemporaryDirectory() as scratch:  # Presets write their policy files as the command is made.
            run = RunFolder(Home.of_state(Path(scratch)), "doctor")
            command = command_for(project, settings, successor, successor.agent or project.agent, "", run, trial=True)
        access = check_access(successor, command.env)
    except MarvinError as error:
        yield fault_from(error)
        return
    yield from (_judge(command), access, *check_work(successor, command), *check_endpoints(successor, command.env))
    yield from _check_caps(settings, successor)
    if cli := cli_of(successor):
        yield from _check_version(cli, find_program(command))
    if any(re.search(r"(?i)\{resume[\w-]*\}", word) for word in command.argv):
        yield warning("an argument has a placeholder that is not filled in.", f"The only one is {RESUME_FILE}.")
    for number, name in enumerate(successor.pass_env, 1):
        # By its place: people paste the key itself there.
        if name.upper() not in map(str.upper, command.env):
            remedy = "Give it in the successor's `env`; a service does not see your shell's variables."
            yield warning(f"the variable that pass_env #{number} names is not set.", remedy)


def _check_version(cli: AgentCli, program: str | None) -> Iterator[Finding]:
    if not (version := cli.version_at(program)):
        return
    named, oldest = f"{cli.title} {format_version(version)}", format_version(cli.oldest)
    if cli.too_new and version >= cli.too_new:
        remedy = f"Install a version from {oldest} and below {format_version(cli.too_new)}."
        yield fault(f"{named} is newer than marvin-watch can start or follow.", remedy)
    elif version < cli.oldest:
        yield warning(f"{named} is older than {oldest}, the oldest that is known to work.", "Upgrade it.")


def _check_caps(settings: Settings, successor: Successor) -> Iterator[Finding]:
    launch, keys = settings.launch, {cap.measure: cap.key for cap in settings.caps if not cap.is_default}
    keys |= {"allowance": "max_allowance"} if launch.max_allowance else {}
    cli = cli_of(successor)
    for measure, key in keys.items():
        if cli is None or measure not in cli.reports:
            why = f"{cli.title} reports no {measure}" if cli else f"its command is not known to report {measure}"
            instead = "max_tokens_per_day" if cli and "tokens" in cli.reports else "its max_runtime"
            yield warning(f"{why}, so {key} does not limit it.", f"Let {instead} limit it.")
        elif not successor.preset:
            yield warning(f"{key} limits it only if its command prints JSON events.", f'Use preset = "{cli.name}".')


def _judge(command: Command) -> Finding:
    """Names the program only: its arguments may hold a secret."""
    name = command.argv[0]
    if not command.cwd.is_dir():
        return fault(f"its working folder {command.cwd} is missing.", "Make it, or correct `cwd`.")
    file, program = command.file, find_program(command)
    if program is None:
        if file and file.is_file() and native.HAS_FILE_MODES:
            return fault(f"{file} is not executable.", "Make it so with `chmod +x`, or name its interpreter first.")
        if file and file.is_file():
            return fault(f"{file} is not a program or a batch file.", "Name its interpreter first.")
        if re.search(r"[\s=]", name):
            return fault("no such program; its command looks like a shell line.", 'Write a list: ["prog", "--flag"].')
        where = "is missing" if file else "is not on PATH"
        return fault(f"{file or name} {where}.", f"Install it, or give its full path. {_THEN_REINSTALL}")
    if (interpreter := _interpreter(program)) and not native.find_program(interpreter, command.env):
        remedy = f"Install it, or save the script with Unix line ends. {_THEN_REINSTALL}"
        return fault(f"{program} needs {interpreter!r}, which is not found.", remedy)
    try:
        native.to_start(command.argv, command.env, command.cwd)
    except (MarvinError, OSError) as error:
        return fault_from(error)
    return ok(f"would run {program}.")


def _interpreter(program: str) -> str | None:
    """What a script's first line asks for. The agent CLIs from npm ask for `node`."""
    with suppress(OSError), open(program, "rb") as script:
        if found := re.match(
            rb"#![ \t]*(?:\S*/env[ \t]+(?:(?:-\S+|\S+=\S*)[ \t]+)*)?([^ \t\n]+)", script.readline(256)
        ):
            return os.fsdecode(found[1])
    return None


def check_hooks(root: Path) -> Iterator[Finding]:
    files = {cli: file for cli in install.CLIS if (file := install.installed(cli, root))}
    for cli, file in files.items():
        program = (install.installed_command(file) or [""])[0]
        user = "" if file == install.project_file(cli, root) else " --user"
        remedy = f"marvin-watch hooks install {cli}{user}"
        if off := install.switched_off_in(cli, root, os.environ):
            yield fault(f"{cli}: {install.off_words(cli, off)}", "Take that key out, and start it afresh.")
        elif not native.find_program(program, os.environ):
            yield fault(f"{cli}: {file} runs {program}, which is not found.", remedy)
        elif missing := install.missing_events(cli, file):
            lost = "so a wait for you, or other news of the session, may pass for silence"
            yield warning(f"{cli}: the hooks in {file} lack {', '.join(missing)}, {lost}.", remedy)
        else:
            yield ok(f"{cli}: installed in {file}.")
    if not files:
        yield warning(
            "No agent CLI has our hooks, so an agent's death is noticed only after a long silence.",
            f"marvin-watch hooks install {'|'.join(install.CLIS)}, or start it with `marvin-watch run`.",
        )
    for each in installed_clis():
        unwatched, run = "so it is not watched if you start it the usual way", f"`marvin-watch run -- {each.name}`"
        if not each.hooks:
            yield warning(f"{each.name}: it takes no hooks, {unwatched}.", f"As your own agent, start it with {run}.")
        elif files and each.name not in files:
            remedy = f"marvin-watch hooks install {each.name} --user, or start it with {run}."
            yield warning(f"{each.name}: it lacks our hooks, {unwatched}.", remedy)
