"""The questions of `init`, for what neither its flags nor the config say. Nothing here changes a file."""

import shutil
import textwrap
from collections.abc import Callable
from typing import TypeVar

from marvin_watch import agents
from marvin_watch.agents.endpoints import keys_in_shell
from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.access import Access
from marvin_watch.base.text import plain
from marvin_watch.cli.views.screen import Cell, print_line
from marvin_watch.doctor.access import has_fleet
from marvin_watch.init.config_edit import MAY
from marvin_watch.init.ntfy import PUBLIC_SERVER, Topic, new_topic
from marvin_watch.init.plan import fault_in, hooks_to_install
from marvin_watch.init.wishes import Wishes, installed_clis, is_signed_in, own_test_command
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings
from marvin_watch.state.lock import is_watched

T = TypeVar("T")

_WHAT_NTFY_LEARNS = (
    "ntfy is a free phone app that needs no account. Its server would see your IP address and each alert: the names "
    "of this project and this machine, the objective, the agent's questions, the commands that it asks to run, and "
    "parts of its replies and errors. Anyone who learns the topic's name can read them too."
)


def interview(project: Project | None, settings: Settings, wishes: Wishes) -> tuple[Wishes, Topic | None]:
    """The wishes made whole, and the topic if one was made. With no project, they are for all of the user's."""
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
    if not wishes.hooks and hooks_to_install(wishes.successors):
        heading("Hooks")
        say(
            "Hooks let marvin-watch follow an agent however you start it. They go into your own settings of each CLI, "
            "and do nothing outside the projects that you have set up."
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
