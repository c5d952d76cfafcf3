"""The questions of `init`, for what neither its flags nor the config say. Nothing here changes a file."""

import shutil
import textwrap
from collections.abc import Callable
from typing import TypeVar

from marvin_watch import agents
from marvin_watch.agents.endpoints import keys_in_shell
from marvin_watch.base.access import Access
from marvin_watch.base.text import plain
from marvin_watch.cli.views.screen import Cell, print_line
from marvin_watch.doctor.access import has_fleet
from marvin_watch.init.config_edit import MAY
from marvin_watch.init.ntfy import PUBLIC_SERVER, Topic, new_topic
from marvin_watch.init.plan import fault_in, hooked_clis, lacks_hooks
from marvin_watch.init.wishes import Wishes, installed_clis, own_test_command
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings
from marvin_watch.state.lock import is_watched

T = TypeVar("T")

_WHAT_NTFY_LEARNS = (
    "ntfy is a free phone app that needs no account. Its server would see your IP address and each alert: the names "
    "of this project and this machine, the objective, the agent's questions, the commands that it asks to run, and "
    "parts of its replies and errors. Anyone who learns the topic's name can read them too."
)


def interview(project: Project, settings: Settings, wishes: Wishes) -> tuple[Wishes, Topic | None]:
    """The wishes made whole, and the topic if one was made."""
    found, topic = installed_clis(), None
    say(f"Setting up {project.root}. Nothing changes until you have seen the list and said yes.")
    titles = ", ".join(cli.title for cli in found)
    say(f"Found on the PATH: {titles}." if found else f"None of {', '.join(agents.BUILT_IN)} is on the PATH.")
    if not wishes.notify and not settings.alerts.urls:
        url, topic = _alerts()
        wishes = wishes._replace(notify=(url,) if url else ())
    if not wishes.successors and not settings.successor and found:
        wishes = wishes._replace(successors=_successors([cli.name for cli in found]))
    known = {name for each in settings.successor for name in (each.name, each.preset)}
    if new := [name for name in wishes.successors if name not in known]:  # The others' rights change only by a flag.
        access = wishes.access or _access(project)
        answers = {name: Wishes(access=access, pass_env=wishes.pass_env or _keys(name)) for name in new}
        wishes = wishes._replace(answers=answers)
    if wishes.check is None and not settings.check.command:  # It is proposed in the list of changes.
        wishes = wishes._replace(check=own_test_command(project.root))
    if not wishes.hooks and lacks_hooks(hooked_clis(wishes.successors), project.root):
        heading("Hooks")
        say(
            "Hooks let marvin-watch follow an agent however you start it, and a few lines in its instructions ask it "
            "to keep notes for a successor. Both go into files in this folder."
        )
        wishes = wishes._replace(hooks=confirm("Add the hooks and the lines?", True))
    if not wishes.service and not is_watched(project.home):
        heading("The watcher")
        say("`marvin-watch run --watch` starts the watcher when you need it. A service also starts it after a reboot.")
        wishes = wishes._replace(service=confirm("Install it as a service?", False))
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


def _successors(found: list[str]) -> tuple[str, ...]:
    def read(answer: str) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(answer.lower().replace(",", " ").split()))
        if names in (("none",), ("no",), ("n",)):
            return ()
        if names in (("yes",), ("y",)):
            return tuple(found)
        if not names or not all(map(agents.find, names)):
            raise ValueError(f"Type one or more of {', '.join(found)}, or none")
        return names

    heading("Successors")
    say(
        "A successor is an agent that marvin-watch starts, with nobody watching, when yours dies or hits a limit. "
        "It spends your allowance or your money. They are tried in order, so a second CLI carries on at a limit."
    )
    return ask("Which may be started? Give their names, or none.", " ".join(found), read)


def _access(project: Project) -> str:
    def read(answer: str) -> str:
        if answer.lower() not in list(Access):
            raise ValueError(f"Type one of {', '.join(Access)}")
        return answer.lower()

    for level, may in MAY.items():
        print(f"  {level:<11}  {may}")
    say("At `work` its commands can do all that you can, unless its CLI has a sandbox. `doctor` says which have one.")
    return ask("What may a successor do?", (Access.ORCHESTRATE if has_fleet(project) else Access.WORK).value, read)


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
