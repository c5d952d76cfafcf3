"""What each successor may do, what holds it to that, and where its requests go."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from marvin_watch import agents
from marvin_watch.agents.endpoints import endpoints
from marvin_watch.agents.interface import LaunchSpec
from marvin_watch.base.access import Access
from marvin_watch.base.text import one_line
from marvin_watch.doctor.finding import Finding, ok, warning
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings, Successor
from marvin_watch.successors import signing
from marvin_watch.successors.command import Command
from marvin_watch.successors.repositories import repository_at

SIGNING_REMEDY = "Give git a signing key that needs no passphrase, or set commit.gpgsign to false in this repository."
# By level, and whether a sandbox holds it.
_MAY = {
    (
        Access.ORCHESTRATE,
        False,
    ): "may read, give orders, and run the agent's `marvin-watch` commands. Its CLI refuses the rest.",
    (Access.ORCHESTRATE, True): (
        "may read, give orders, and run the agent's `marvin-watch` commands. Its sandbox lets any command run, "
        "but write only in the shared folder and .marvin-watch."
    ),
    (Access.WORK, True): (
        "may edit, run commands and commit. Its sandbox confines writing, but not reading or the network."
    ),
    (
        Access.WORK,
        False,
    ): "may edit, run commands and commit. No sandbox confines it: its commands can do all that you can.",
    (Access.FULL, False): "may do anything that you can. Nothing confines it.",
}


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
    if why := signing.signing_fault(repository, command.env):
        yield warning(f"cannot commit: commit.gpgsign is on, and signing fails unattended ({why}).", SIGNING_REMEDY)
    elif key := next((key for key in signing.key_files(repository, command.env) if cli.hides(launch, key)), None):
        text = f"cannot commit in a sandbox: commit.gpgsign is on, and your settings for {cli.title} hide {key}."
        yield warning(text, "Let it read that file, or set commit.gpgsign to false in this repository.")
    if access is Access.WORK:
        for name, remedy in cli.closed_servers(launch).items():
            text = f"is refused the tools of your MCP server {one_line(name)}, unless they need no approval."
            yield warning(text, one_line(remedy, 300))


def check_someone_can_edit(project: Project, settings: Settings) -> Iterator[Finding]:
    only_orders = all(each.preset and Access(each.access) is Access.ORCHESTRATE for each in settings.successor)
    if settings.successor and only_orders and not has_fleet(project):
        yield warning(
            "No successor can edit, and there is no fleet to give orders to, so the work would stand.",
            'Run `marvin-watch init --access work`, or add access = "work" to one [[successor]].',
        )


def has_fleet(project: Project) -> bool:
    return bool(project.ferryman_id) or any((project.channel / "tasks").glob("*"))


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
