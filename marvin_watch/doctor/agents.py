"""Whether each successor could be started, and whether the agent CLIs' hooks reach us."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from marvin_watch import agents
from marvin_watch.agents.interface import AgentCli, format_version
from marvin_watch.base.errors import MarvinError
from marvin_watch.doctor.access import check_access, check_endpoints, check_someone_can_edit, check_work
from marvin_watch.doctor.finding import Finding, fault, fault_from, ok, warning
from marvin_watch.hooks import install
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings, Successor
from marvin_watch.successors.command import RESUME_FILE, Command, cli_of, command_for, find_program
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system import native

_THEN_REINSTALL = "A service keeps the PATH it was installed with: run `marvin-watch service install` again."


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
