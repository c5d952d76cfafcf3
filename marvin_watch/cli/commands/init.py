import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from marvin_watch import agents
from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import plain
from marvin_watch.cli import options
from marvin_watch.cli.output import warn
from marvin_watch.init.plan import Plan, doubt_about, hooked_clis, root_for
from marvin_watch.init.wishes import Wishes, installed_clis
from marvin_watch.project.locate import Project, open_project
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
    add("--hooks", action="store_true", help="add our hooks to the agent CLIs, and our lines to their instructions")
    add("--service", action="store_true", help="install the watcher as a service, and start it")
    add("--yes", "-y", action="store_true", help="ask nothing, and do only what the flags say")
    options.add_agent(parser)
    add("--channel", metavar="DIR", help="keep the memory in this folder, which other machines share")


def run(args: Namespace) -> int:
    root, channel = root_for(args.folder), real_path(args.channel) if args.channel else None
    wishes = Wishes(
        args.notify, args.successor, args.access, args.pass_env, args.hooks, args.service, args.check
    ).checked()
    if doubt := doubt_about(root):
        warn(doubt)
    on_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if on_terminal and not args.yes:
        return _guided(root, args.agent, channel, wishes)
    project = _carry_out(Plan(root, args.agent, channel, wishes))
    code = _try_out(project, alert=True) if on_terminal else 0
    _say_what_is_next(project, tried=on_terminal)
    return code


def _guided(root: Path, agent: str | None, channel: Path | None, wishes: Wishes) -> int:
    from marvin_watch.cli.interview import confirm, heading, interview, say, show_topic

    try:
        project = foundation_of(root, agent, channel).project
        settings = load_settings(project.home)
        Plan(root, agent, channel, Wishes(wishes.notify, wishes.successors))  # Names a bad flag before the questions.
        wishes, topic = interview(project, settings, wishes)
        plan, alert = Plan(root, agent, channel, wishes), bool(wishes.notify or settings.alerts.urls)
        if changes := list(plan.changes()):
            heading("What will change")
            for change in changes + ["Send a test alert"] * alert:
                say(f"{change}.", "  - ")
            if not confirm("Go ahead?"):
                raise MarvinError("Nothing was changed.")
        else:
            heading("Nothing needs to change.")
            alert = alert and confirm("Send a test alert?", False)
    except EOFError:
        print()
        raise MarvinError("The input ended, and nothing was changed.", "With --yes it asks nothing.") from None
    except KeyboardInterrupt:
        print("\nNothing was changed.")
        raise
    print()
    project = _carry_out(plan)
    if topic:
        show_topic(topic)
        try:
            alert = confirm("Once you have subscribed: send the test alert?", True)
        except (EOFError, KeyboardInterrupt):
            print("\nThe set-up is complete. `marvin-watch test-alert` sends the test.")
            return 0
    code = _try_out(project, alert=alert)
    _say_what_is_next(project, tried=True)
    return code


def _carry_out(plan: Plan) -> Project:
    project, done = plan.carry_out()
    for step in done:
        print(plain(step), flush=True)
    for step in plan.install_service():
        print(plain(step), flush=True)
    if plan.wishes.hooks and not hooked_clis(plan.wishes.successors):
        print("No agent CLI is on the PATH, so no hooks were added. `marvin-watch hooks install CLI` adds them.")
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
    steps = {
        "init --notify URL": "get alerts" * (not settings.alerts.urls),
        f"init --successor {cli.name} --access work": "let a successor carry on" * (not settings.successor),
        "init --access work": "let the successors edit and commit" * any(check_someone_can_edit(project, settings)),
        "test-alert": "see that alerts reach you" * bool(settings.alerts.urls and not tried),
        "doctor": "check the set-up" * (not tried),
        "doctor --rehearse": "try each successor, which spends a little" * bool(settings.successor),
        f"run --watch -- {' '.join([cli.name, *cli.run_flags()])}": "start your agent, watched",
    }
    print("\nNext:")
    width = max(len(command) for command, why in steps.items() if why)
    for command, why in steps.items():
        if why:
            print(f"  marvin-watch {command:<{width}}  # {why}")
