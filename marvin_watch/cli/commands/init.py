"""`init`: its flags, and its questions for what neither they nor the config say."""

import shlex
import shutil
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from marvin_watch import agents
from marvin_watch.agents.accounts import keys_in_shell
from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.base.text import plain
from marvin_watch.cli import options
from marvin_watch.cli.output import print_steps, warn
from marvin_watch.cli.views.screen import Cell, print_line
from marvin_watch.memory.task_store import has_fleet
from marvin_watch.project.home import user_config_file
from marvin_watch.project.locate import Project, open_project, user_project
from marvin_watch.project.packing import exposures
from marvin_watch.project.presence import is_wanted
from marvin_watch.project.settings import Settings, load_settings
from marvin_watch.project.setup import foundation_of
from marvin_watch.project.trust import read_membership
from marvin_watch.setup.init import (
    Plan,
    UserPlan,
    check_flags,
    doubt_about,
    fault_in,
    hooked_clis,
    hooks_to_install,
    root_for,
    user_settings,
)
from marvin_watch.setup.wishes import (
    MAY,
    PUBLIC_SERVER,
    Topic,
    Wishes,
    installed_clis,
    is_signed_in,
    new_topic,
    own_test_command,
)
from marvin_watch.state.lock import is_watched
from marvin_watch.successors.command import unfindable
from marvin_watch.system.files import real_path

T = TypeVar("T")
AnyPlan = TypeVar("AnyPlan", Plan, UserPlan)
Test = Topic | bool  # Whether to send a test alert, or the new topic that the user first has to subscribe to.

_WHAT_NTFY_LEARNS = (
    "ntfy is a free phone app that needs no account. Its server would see your IP address and each alert: the names "
    "of this project and this machine, the objective, the agent's questions, the commands that it asks to run, and "
    "parts of its replies and errors. Anyone who learns the topic's name can read them too."
)


def init_arguments(parser: ArgumentParser) -> None:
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


def run_init(args: Namespace) -> int:
    wishes = Wishes(
        args.notify, args.successor, args.access, args.pass_env, args.hooks, args.service, args.check, args.watch
    ).checked()
    on_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if args.user:
        if args.agent or args.channel or args.service or args.watch:
            raise UsageError(
                "--agent, --channel, --service and --watch are for one project.", "Give them to `init` there."
            )
        return _for_the_user(wishes, asks=on_terminal and not args.yes, tries=on_terminal)
    root, channel = root_for(args.folder), real_path(args.channel) if args.channel else None
    if doubt := doubt_about(root):
        warn(doubt)
    plan_for, foundation = partial(Plan, root, args.agent, channel), foundation_of(root, args.agent, channel)
    # `init --user` has the answers. A config that came with a clone is still shown before it counts.
    is_answered = user_config_file().exists() and not foundation.finds_a_config
    if on_terminal and not args.yes and not is_answered:
        plan, test = _agree_on(plan_for, foundation.project, load_settings(foundation.project.home), wishes)
    else:
        plan, test = plan_for(wishes), bool(wishes.notify) or args.yes
    _carry_out(plan)
    code = _try_out(plan.project, test) if on_terminal else 0
    _say_what_is_next(plan.project, tried=on_terminal)
    return code


def _for_the_user(wishes: Wishes, *, asks: bool, tries: bool) -> int:
    plan, test = _agree_on(UserPlan, None, user_settings(), wishes) if asks else (UserPlan(wishes), tries)
    print_steps(plan.carry_out())
    _name_the_hookless()
    is_well = _test_alert(user_project(), user_settings(), test)
    print("\nNext, in each repository:\n  marvin-watch init")
    return 0 if is_well else 1


def _agree_on(
    plan_for: Callable[[Wishes], AnyPlan], project: Project | None, settings: Settings, wishes: Wishes
) -> tuple[AnyPlan, Test]:
    """Raises unless the user says yes to the plan."""
    try:
        wishes, topic = interview(project, settings, wishes)
        plan = plan_for(wishes)
        alert = _confirm_changes(list(plan.changes()), alert=bool(wishes.notify or settings.alerts.urls))
    except EOFError:
        print()
        raise MarvinError("The input ended, and nothing was changed.", "With --yes it asks nothing.") from None
    except KeyboardInterrupt:
        print("\nNothing was changed.")
        raise
    print()
    return plan, topic or alert


def _confirm_changes(changes: list[str], *, alert: bool) -> bool:
    """Raises if the answer is no. Returns whether to send a test alert."""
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
    show_topic(topic)
    try:
        return confirm("Once you have subscribed: send the test alert?", True)
    except (EOFError, KeyboardInterrupt):
        print("\nThe set-up is complete. `marvin-watch test-alert` sends the test.")
        return False


def _carry_out(plan: Plan) -> None:
    print_steps(plan.carry_out())
    print_steps(plan.install_service())
    project = plan.project
    if plan.wishes.hooks and not hooked_clis(plan.wishes.successors):
        print("No agent CLI is on the PATH, so no hooks were added. Install one, and run this again.")
    _name_the_hookless()
    if plan.wishes.successors:
        for name in unfindable(project, load_settings(project.home)):
            print(f"The program of the successor {name} is not on the PATH. Install it, or it cannot take over.")
    warn(*(f"{text} {remedy}" for text, remedy in exposures(project.root)))
    print(f"{project.name} is set up in {project.root}, for {project.agent}.")
    if (usual := open_project(project.root).agent) != project.agent:
        print(f"Commands sign as {usual} unless you pass --agent {project.agent} or set `agent` in the config.")
    if others := sorted(read_membership(project).keyring.trusted - {project.agent}):
        print(f"Also trusted: {', '.join(others)}. `marvin-watch trust` shows their fingerprints.")


def _name_the_hookless() -> None:
    for cli in installed_clis():
        if not cli.hooks:
            run = f"marvin-watch run -- {cli.name}"
            print(f"{cli.title} takes no hooks, so it is watched only if you start it with `{run}`.")


def _try_out(project: Project, test: Test) -> int:
    from marvin_watch.cli.commands.setup import run_doctor

    is_well = _test_alert(project, load_settings(project.home), test)
    heading("marvin-watch doctor")
    return run_doctor(Namespace(folder=str(project.root), json=False, rehearse=False)) or int(not is_well)


def _test_alert(project: Project, settings: Settings, test: Test) -> bool:
    """False if one was sent, and failed."""
    from marvin_watch.cli.commands.setup import send_test

    sends = _has_subscribed(test) if isinstance(test, Topic) else test
    if not sends or not settings.alerts.urls:
        return True
    heading("Test alert")
    return send_test(project, settings)


def _say_what_is_next(project: Project, *, tried: bool) -> None:
    from marvin_watch.setup.doctor.agents import check_someone_can_edit
    from marvin_watch.setup.doctor.examination import usable_settings

    settings, cli = usable_settings(project.home)[0], (installed_clis() or agents.built_in())[0]
    check = () if settings.check.command else own_test_command(project.root)
    run_init = "run" if is_wanted(project.home) else "run --watch"
    possible = [
        (not settings.alerts.urls, "init --notify URL", "get alerts"),
        (not settings.successor, f"init --successor {cli.name} --access work", "let a successor carry on"),
        (any(check_someone_can_edit(project, settings)), "init --access work", "let the successors edit and commit"),
        (bool(check), f"init --check {shlex.quote(shlex.join(check))}", "count work as finished only if that passes"),
        (bool(settings.alerts.urls) and not tried, "test-alert", "see that alerts reach you"),
        (not tried, "doctor", "check the set-up"),
        (bool(settings.successor), "doctor --rehearse", "try each successor, which spends a little"),
        (True, f"{run_init} -- {' '.join([cli.name, *cli.run_flags()])}", "start your agent, watched"),
    ]
    steps = {command: why for applies, command, why in possible if applies}
    print("\nNext:")
    for command, why in steps.items():
        print(f"  marvin-watch {command:<{max(map(len, steps))}}  # {why}")


# The questions of `init`, for what neither its flags nor the config say. Nothing here changes a file.


def interview(project: Project | None, settings: Settings, wishes: Wishes) -> tuple[Wishes, Topic | None]:
    """The wishes made whole, and the topic if one was made. With no project, they are for all of the user's."""
    check_flags(wishes, settings)
    found, topic = installed_clis(), None
    subject = project.root if project else "the defaults for all your projects"
    say(f"Setting up {subject}. Nothing changes until you have seen the list and said yes.")
    titles = ", ".join(cli.title for cli in found)
    say(f"Found on the PATH: {titles}." if found else f"None of {', '.join(agents.BUILT_IN)} is on the PATH.")
    if not wishes.notify and not settings.alerts.urls:
        url, topic = _alerts()
        wishes = wishes._replace(notify=(url,) if url else ())
    if not wishes.successors and not settings.successor and found:
        wishes = wishes._replace(successors=_successors(found, is_told=bool(wishes.notify or settings.alerts.urls)))
    known = {name for each in settings.successor for name in (each.name, each.preset)}
    if new := [name for name in wishes.successors if name not in known]:  # The others' rights change only by a flag.
        access = wishes.access or _access(project)
        answers = {name: Wishes(access=access, pass_env=wishes.pass_env or _keys(name)) for name in new}
        wishes = wishes._replace(answers=answers)
    if project and wishes.check is None and not settings.check.command:  # It is proposed in the list of changes.
        wishes = wishes._replace(check=own_test_command(project.root))
    if not wishes.hooks and (hookable := hooks_to_install(wishes.successors)):
        heading("Hooks")
        say(
            f"Hooks let marvin-watch follow {' and '.join(hookable)} when started the usual way. They go into your own "
            "settings of each CLI, and do nothing outside the projects that you have set up."
        )
        wishes = wishes._replace(hooks=confirm("Add the hooks?", True))
    if project and not wishes.service and not is_watched(project.home):
        heading("The watcher")
        say("Your agent's hooks, and `run`, start the watcher when it is missing. A service starts it at each boot.")
        wishes = wishes._replace(service=confirm("Install it as a service?", False), watch=True)
    return wishes, topic


def show_topic(topic: Topic) -> None:
    import segno

    heading("Your phone")
    say("Scan this code, or subscribe to the topic in the ntfy app. Keep it to yourself, like a password.")
    rows = [list(row) for row in segno.make_qr(topic.address).matrix_iter(border=4)]
    for upper, lower in zip(rows[::2], [*rows[1::2], [1] * len(rows)], strict=False):
        # The light modules are drawn, in fixed colours: not every camera reads a code in negative.
        line = "".join("█▀▄ "[2 * top + bottom] for top, bottom in zip(upper, lower, strict=True))
        print_line(Cell(line, "bright_white on black"))
    print(topic.address)


def _alerts() -> tuple[str, Topic | None]:
    heading("Alerts")
    say("marvin-watch tells you when the agent stops, needs you, or has finished.")
    say(_WHAT_NTFY_LEARNS)
    if confirm("Make an ntfy topic with a name that is hard to guess?", False):
        topic = ask("On which ntfy server?", PUBLIC_SERVER, new_topic)
        return topic.url, topic
    say("Any Apprise URL will do, as for mail, Slack, Telegram or a topic of your own: https://appriseit.com")
    return ask("Where should alerts go?", "nowhere", _url), None


def _url(answer: str) -> str:
    if answer.lower() in ("nowhere", "none", "no", "n"):
        return ""
    if why := fault_in(answer):
        raise ValueError(why)
    return answer


def _successors(clis: list[AgentCli], *, is_told: bool) -> tuple[str, ...]:
    found, ready = [cli.name for cli in clis], [cli.name for cli in clis if is_signed_in(cli)]

    def read(answer: str) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(answer.lower().replace(",", " ").split()))
        if names in (("none",), ("no",), ("n",)):
            return ()
        if names in (("yes",), ("y",)):
            return tuple(ready or found)
        if not names or not all(map(agents.find, names)):
            raise ValueError(f"Type one or more of {', '.join(found)}, or none")
        return names

    heading("Successors")
    say(
        "A successor is an agent that marvin-watch starts, with nobody watching, when yours dies or hits a limit. "
        "It spends your allowance or your money. They are tried in order, so a second CLI carries on at a limit."
    )
    if others := [name for name in found if name not in ready]:
        say(f"No login was found for {', '.join(others)}. Name one only if you know that it can work.")
    if not is_told:
        say("Alerts go nowhere, so nobody would hear of a successor or of what it spends.")
    usual = " ".join(ready) if ready and is_told else "none"
    return ask("Which may be started? Give their names, or none.", usual, read)


def _access(project: Project | None) -> str:
    def read(answer: str) -> str:
        if answer.lower() not in list(Access):
            raise ValueError(f"Type one of {', '.join(Access)}")
        return answer.lower()

    for level, may in MAY.items():
        print(f"  {level:<11}  {may}")
    say("At `work` its commands can do all that you can, unless its CLI has a sandbox. `doctor` says which have one.")
    usual = Access.ORCHESTRATE if project and has_fleet(project) else Access.WORK
    return ask("What may a successor do?", usual.value, read)


def _keys(successor: str) -> tuple[str, ...]:
    if names := keys_in_shell(agents.named(successor)):
        say("This shell has an API key, which is billed by use. A successor without it needs its CLI's own login.")
    return tuple(name for name in names if confirm(f"May {successor} use {name}?", False))


def confirm(question: str, usual: bool | None = None) -> bool:
    """With no `usual`, Enter is no answer."""

    def read(answer: str) -> bool:
        if answer.lower() not in ("y", "yes", "n", "no"):
            raise ValueError("Type y or n")
        return answer.lower().startswith("y")

    shown = {True: "Y/n", False: "y/N", None: "y/n"}[usual]
    return ask(question, {True: "y", False: "n", None: ""}[usual], read, shown)


def ask(question: str, usual: str, read: Callable[[str], T], shown: str = "") -> T:
    while True:
        try:
            return read(input(f"{question} [{shown or usual}] ").strip() or usual)
        except UnicodeError:
            say("That was not UTF-8 text.")
        except ValueError as error:
            say(f"{error}.")


def heading(text: str) -> None:
    print()
    print_line(Cell(text, "bold"))


def say(text: str, bullet: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 100) - 1
    lines = textwrap.wrap(plain(text), max(width - len(bullet), 20), break_long_words=False, break_on_hyphens=False)
    print(bullet + f"\n{' ' * len(bullet)}".join(lines))
