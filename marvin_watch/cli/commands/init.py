import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from marvin_watch import agents
from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.base.text import plain
from marvin_watch.cli import options
from marvin_watch.cli.output import warn
from marvin_watch.init.ntfy import Topic
from marvin_watch.init.plan import Plan, UserPlan, doubt_about, hooked_clis, root_for
from marvin_watch.init.wishes import Wishes, installed_clis, own_test_command
from marvin_watch.project.home import user_config_file
from marvin_watch.project.locate import Project, open_project, user_project
from marvin_watch.project.presence import is_wanted
from marvin_watch.project.settings import load_settings
from marvin_watch.project.setup import foundation_of
from marvin_watch.project.trust import read_membership
from marvin_watch.successors.command import unfindable
from marvin_watch.system.files import real_path


def arguments(parser: ArgumentParser) -> None:
    parser.description = (
        f"{parser.description}\n\nOn a terminal it asks what the flags do not say, and shows what it will change."
        "\nWith no terminal it does only what the flags say."
    )
    add, clis = parser.add_argument, ", ".join(agents.BUILT_IN)
    add("--user", action="store_true", help="set the defaults for all your projects, whose `init` then asks nothing")
    add("--notify", metavar="URL", action="append", default=[], help="send alerts to this Apprise URL; repeatable")
    add(
        "--successor",
        metavar="NAME",
        action="append",
        default=[],
        help=f"start this agent when yours dies: {clis}; repeatable",
    )
    add(
        "--access",
        metavar="LEVEL",
        type=str.lower,
        choices=[level.value for level in Access],
        help="what those successors, or else all, may do: orchestrate (read and give orders; "
        "the default if no question is asked), work (also edit, test and commit) or full",
    )
    add("--pass-env", metavar="NAME", action="append", default=[], help="let them use the API key in this variable")
    meaning = "the command that must pass before work counts as finished; '' proposes none"
    add("--check", metavar="COMMAND", type=options.checked(lambda text: tuple(shlex.split(text))), help=meaning)
    add("--hooks", action="store_true", help="add our hooks to your own settings of each agent CLI")
    add("--watch", action="store_true", help="let `run` and the hooks start the watcher whenever it is missing")
    add("--service", action="store_true", help="install the watcher as a service, and start it")
    add("--yes", "-y", action="store_true", help="ask nothing, and do only what the flags say")
    options.add_agent(parser)
    add("--channel", metavar="DIR", help="keep the memory in this folder, which other machines share")


def run(args: Namespace) -> int:
    wishes = Wishes(
        args.notify, args.successor, args.access, args.pass_env, args.hooks, args.service, args.check, args.watch
    ).checked()
    on_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if args.user:
        if args.agent or args.channel:
            raise UsageError("--agent and --channel are for one project. Give them to `init` there.")
        return _for_the_user(wishes, asks=on_terminal and not args.yes, tries=on_terminal)
    root, channel = root_for(args.folder), real_path(args.channel) if args.channel else None
    if doubt := doubt_about(root):
        warn(doubt)
    if on_terminal and not args.yes and not _is_answered(root, args.agent, channel):
        return _guided(root, args.agent, channel, wishes)
    project = _carry_out(Plan(root, args.agent, channel, wishes))
    code = _try_out(project, alert=bool(wishes.notify) or args.yes) if on_terminal else 0
    _say_what_is_next(project, tried=on_terminal)
    return code


def _is_answered(root: Path, agent: str | None, channel: Path | None) -> bool:
    """By `init --user`. A config that came with a clone is still shown before it counts."""
    return user_config_file().exists() and not foundation_of(root, agent, channel).finds_a_config


def _for_the_user(wishes: Wishes, *, asks: bool, tries: bool) -> int:
    from marvin_watch.cli.commands import test_alert
    from marvin_watch.cli.interview import heading, interview

    plan, topic, alert = UserPlan(wishes if not asks else wishes._replace(access=None, pass_env=())), None, tries
    if asks:
        with _until_confirmed():
            settings = plan.settings()
            wishes, topic = interview(None, settings, wishes)
            plan = UserPlan(wishes)
            alert = _confirm_changes(list(plan.changes()), alert=bool(wishes.notify or settings.alerts.urls))
        print()
    for step in plan.carry_out():
        print(plain(step), flush=True)
    settings, delivered = plan.settings(), True
    if (_has_subscribed(topic) if topic else alert) and settings.alerts.urls:
        heading("Test alert")
        delivered = test_alert.send_test(user_project(), settings)
    print("\nNext, in each repository:\n  marvin-watch init")
    return 0 if delivered else 1


def _guided(root: Path, agent: str | None, channel: Path | None, wishes: Wishes) -> int:
    from marvin_watch.cli.interview import interview

    with _until_confirmed():
        project = foundation_of(root, agent, channel).project
        settings = load_settings(project.home)
        Plan(root, agent, channel, Wishes(wishes.notify, wishes.successors))  # Names a bad flag before the questions.
        wishes, topic = interview(project, settings, wishes)
        plan = Plan(root, agent, channel, wishes)
        alert = _confirm_changes(list(plan.changes()), alert=bool(wishes.notify or settings.alerts.urls))
    print()
    project = _carry_out(plan)
    code = _try_out(project, alert=_has_subscribed(topic) if topic else alert)
    _say_what_is_next(project, tried=True)
    return code


@contextmanager
def _until_confirmed() -> Iterator[None]:
    try:
        yield
    except EOFError:
        print()
        raise MarvinError("The input ended, and nothing was changed.", "With --yes it asks nothing.") from None
    except KeyboardInterrupt:
        print("\nNothing was changed.")
        raise


def _confirm_changes(changes: list[str], *, alert: bool) -> bool:
    """Raises if the answer is no. Returns whether to send a test alert."""
    from marvin_watch.cli.interview import confirm, heading, say

    if not changes:
        heading("Nothing needs to change.")
        return alert and confirm("Send a test alert?", False)
    heading("What will change")
    for change in [*changes, "Send a test alert"] if alert else changes:
        say(f"{change}.", "  - ")
    if not confirm("Go ahead?"):
        raise MarvinError("Nothing was changed.")
    return alert


def _has_subscribed(topic: Topic) -> bool:
    from marvin_watch.cli.interview import confirm, show_topic

    show_topic(topic)
    try:
        return confirm("Once you have subscribed: send the test alert?", True)
    except (EOFError, KeyboardInterrupt):
        print("\nThe set-up is complete. `marvin-watch test-alert` sends the test.")
        return False


def _carry_out(plan: Plan) -> Project:
    project, done = plan.carry_out()
    for step in done:
        print(plain(step), flush=True)
    for step in plan.install_service():
        print(plain(step), flush=True)
    if plan.wishes.hooks and not hooked_clis(plan.wishes.successors):
        print("No agent CLI is on the PATH, so no hooks were added. Install one, and run this again.")
    if plan.wishes.successors:
        for name in unfindable(project, load_settings(project.home)):
            print(f"The program of the successor {name} is not on the PATH. Install it, or it cannot take over.")
    print(f"{project.name} is set up in {project.root}, for {project.agent}.")
    if (usual := open_project(project.root).agent) != project.agent:
        print(f"Commands sign as {usual} unless you pass --agent {project.agent} or set `agent` in the config.")
    if others := sorted(read_membership(project).keyring.trusted - {project.agent}):
        print(f"Also trusted: {', '.join(others)}. `marvin-watch trust` shows their fingerprints.")
    return project


def _try_out(project: Project, *, alert: bool) -> int:
    from marvin_watch.cli.commands import doctor, test_alert
    from marvin_watch.cli.interview import heading

    settings, delivered = load_settings(project.home), True
    if alert and settings.alerts.urls:
        heading("Test alert")
        delivered = test_alert.send_test(project, settings)
    heading("marvin-watch doctor")
    return doctor.run(Namespace(folder=str(project.root), json=False, rehearse=False)) or int(not delivered)


def _say_what_is_next(project: Project, *, tried: bool) -> None:
    from marvin_watch.doctor.access import check_someone_can_edit
    from marvin_watch.doctor.config import usable_settings

    settings, cli = usable_settings(project.home)[0], (installed_clis() or agents.built_in())[0]
    check = () if settings.check.command else own_test_command(project.root)
    run = "run" if is_wanted(project.home) else "run --watch"
    possible = [
        (not settings.alerts.urls, "init --notify URL", "get alerts"),
        (not settings.successor, f"init --successor {cli.name} --access work", "let a successor carry on"),
        (any(check_someone_can_edit(project, settings)), "init --access work", "let the successors edit and commit"),
        (bool(check), f"init --check {shlex.quote(shlex.join(check))}", "count work as finished only if that passes"),
        (bool(settings.alerts.urls) and not tried, "test-alert", "see that alerts reach you"),
        (not tried, "doctor", "check the set-up"),
        (bool(settings.successor), "doctor --rehearse", "try each successor, which spends a little"),
        (True, f"{run} -- {' '.join([cli.name, *cli.run_flags()])}", "start your agent, watched"),
    ]
    steps = {command: why for applies, command, why in possible if applies}
    print("\nNext:")
    for command, why in steps.items():
        print(f"  marvin-watch {command:<{max(map(len, steps))}}  # {why}")
