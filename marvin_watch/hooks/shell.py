"""Reading an agent's shell command: its calls of `marvin-watch` and `ferry`, and whether it would change a tree.

A name that is only mentioned is no call. This guards against mistakes only: what a program does cannot be read.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from marvin_watch.agents.dialect import Payload
from marvin_watch.base.errors import Refused
from marvin_watch.ferryman.marvin_records import SECTIONS
from marvin_watch.hooks.fast import PROGRAMS

_LONGEST_COMMAND = 200_000
# Our label for exit code 3, and how argparse and the shell mark a call that never ran.
_FAILURE_MARKS = rf"marvin-watch: {Refused.label}|usage: marvin-watch|(?:watch|ferry): .{{0,8}}not found"
_SEPARATORS = ";&|()`\n"
_HEREDOC = r"(?ms)(?<!<)<<-?[ \t]*\\?(['\"]?)(\w+)\1([^\n]*\n).*?(?:^\t*\2\r?$|\Z)"
_PROGRAMS = {"marvin-watch": "marvin-watch", "marvin_watch": "marvin-watch", "ferry": "ferry"}
_SHELLS = {"sh", "bash", "dash", "zsh"}
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}
_WRAPPERS = {"env", "exec", "command", "time", "timeout", "nice", "nohup", "sudo", "xargs", "uv", "uvx", "pipx"}
_WITH_A_FOLDER = ("-C", "--workspace")
_READING = {"", "help", "list", "log", "resume", "show", "status", "tasks"}
_CHANGE_OPERANDS = {"rm", "rmdir", "unlink", "mv", "touch", "mkdir", "tee", "truncate", "shred"}
_CHANGE_LAST = {"cp", "ln", "install", "rsync", "chmod", "chown"}
_GIT = "add|am|apply|checkout|cherry-pick|clean|commit|merge|mv|pull|rebase|reset|restore|revert|rm|switch"
# What changes the folder that it runs in: a pattern for the program and its words.
_CHANGE_HERE = (
    rf"git (?:-\S+ )*(?:{_GIT}|stash(?! list| show))(?: |$)",
    r"(?:apply_)?patch\b|(?:black|isort|rustfmt) |(?:ruff|cargo|go) (?:format|fmt)\b",
    r"(?:npm|pnpm|yarn|cargo|poetry) (?:add|ci|i|install|remove|uninstall|update)(?: |$)",
    r"\S+ (?:.* )?--(?:fix|write)(?: |$)|gofmt .*-w\b|find .* -(?:delete|exec (?:rm|mv|sed -i))\b",
)
_ONLY_LOOKS = {"--check", "--diff", "--dry-run", "--help"}


class Call(NamedTuple):
    program: str
    words: tuple[str, ...]

    @property
    def path(self) -> tuple[str, ...]:
        """Its subcommands and operands up to the first option, such as ("marvin", "take")."""
        path: list[str] = []
        words = iter(self.words)
        for word in words:
            if word in _WITH_A_FOLDER:
                next(words, None)
            elif not word.startswith("-"):
                path.append(word)
            elif path:
                break
        return tuple(path)

    @property
    def verb(self) -> str:
        """What it does to Marvin, through either program."""
        path = self.path
        if self.program == "ferry":
            path = path[1:] if path[:1] == ("marvin",) else ()
        return path[0] if path and not self._asks_for_help else ""

    @property
    def holds(self) -> bool:
        """If it succeeds, its caller holds the lease."""
        flags = (f"--{section.replace('_', '-')}" for section in SECTIONS)
        return self.verb in ("take", "beat") or (self.verb == "brief" and any(map(self._has, flags)))

    @property
    def forces(self) -> bool:
        return self.verb == "take" and self._has("--force")

    @property
    def directs(self) -> bool:
        """It may give the fleet orders. We do not know all of `ferry`'s commands, so we list those that only read."""
        if self.program != "ferry" or self._asks_for_help or self.verb == "take":
            return False
        return self.holds or (self.verb != "brief" and not _READING & set(self.path[:2] or [""]))

    @property
    def agent(self) -> str | None:
        for word, following in pairwise((*self.words, "")):
            if word.partition("=")[0] == "--agent":
                return (word.partition("=")[2] or following).lower()
        return None

    @property
    def _asks_for_help(self) -> bool:
        return self._has("--help") or self._has("-h")

    def _has(self, flag: str) -> bool:
        return any(word.partition("=")[0] == flag for word in self.words)


def calls_in(command: str) -> list[Call]:
    if not any(program in command for program in PROGRAMS):
        return []
    return [call for words in simple_commands(command) for call in _calls(words)]


def is_plain_brief(command: str) -> bool:
    """One `marvin-watch brief` and nothing else, with no word that a shell would expand or run."""
    text = r"""(?:'[^']*'|"[^"$`\\!]*"|\w[\w.,-]*)"""
    flag = "|".join(name.replace("_", "-") for name in SECTIONS)
    return re.fullmatch(rf"marvin-watch brief(?: +--append| +--(?:{flag})(?: +|=){text})+", command.strip()) is not None


def shows_failure(output: str) -> bool:
    """A hook is given a command's output and not its exit code, so a refusal prints a fixed label in its place."""
    return re.search(_FAILURE_MARKS, output) is not None


def simple_commands(command: str, *, redirections: bool = False) -> Iterator[list[str]]:
    """With `redirections`, a sign such as > is a word of its own, unless it was quoted."""
    import shlex  # Most tool calls never come this far.

    command = command[:_LONGEST_COMMAND]
    if redirections:
        command = re.sub(r"""(?<!\S)(['"])[<>&|]+\1|\\[<>]""", "_", command)
    if "<<" in command:
        command = re.sub(_HEREDOC, r"\3", command)
    command = re.sub(r"(?m)^[ \t]*#[^\n\"]*$", "", command)  # A comment may hold an apostrophe.
    signs = f"{_SEPARATORS}<>" if redirections else _SEPARATORS
    lexer = shlex.shlex(command.replace("\\\n", ""), posix=True, punctuation_chars=signs)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    with suppress(ValueError):  # A quote that never closes.
        for token in lexer:
            if token and not token.strip(_SEPARATORS):
                yield words
                words = []
            else:
                words.append(token)
    yield words


def program_in(words: list[str]) -> tuple[str, list[str]]:
    """The name of the program that a simple command runs, past any wrapper, and its arguments."""
    wrapped = False
    for index, word in enumerate(words):
        name = word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")
        if "=" in word.partition("/")[0] or word in _KEYWORDS:
            continue
        if name in _WRAPPERS or name.startswith("python"):
            wrapped = True
        elif not wrapped or not (word.startswith("-") or word[:1].isdigit() or word == "run"):
            return name, words[index + 1 :]
    return "", []


def script_in(name: str, arguments: list[str]) -> str:
    """What `sh -c` is given."""
    given = name in _SHELLS and len(arguments) > 1 and arguments[0].startswith("-") and arguments[0].endswith("c")
    return arguments[1] if given else ""


def _calls(words: list[str]) -> list[Call]:
    name, rest = program_in(words)
    return [Call(_PROGRAMS[name], tuple(rest))] if name in _PROGRAMS else calls_in(script_in(name, rest))


def edits(payload: Payload, folder: str) -> bool:
    """`folder` is anywhere in the tree. A worktree inside it is another tree."""
    from marvin_watch.project.repository import top_of  # Only a replaced session's calls come here.

    here = Path(payload.cwd or ".")
    paths = [here / file for file in payload.files] or _changed_by(payload.command, here)
    tree = top_of(Path(folder).resolve()) or Path(folder).resolve()
    places = (Path(os.path.realpath(path)) for path in paths if "\0" not in str(path))
    return any(place.is_relative_to(tree) and top_of(place) in (tree, None) for place in places)


def _changed_by(command: str, here: Path) -> Iterator[Path]:
    for words in simple_commands(command, redirections=True):
        targets = [word for sign, word in pairwise(words) if re.fullmatch(r"&?>[>|]?", sign)]
        yield from _paths(targets, here)
        name, rest = program_in(_without_redirections(words))
        operands = [word for word in rest if not word.startswith("-")]
        if name in ("cd", "pushd"):
            here = next(_paths(operands or ["~"], here), here)
        elif script := script_in(name, rest):
            yield from _changed_by(script, here)
        elif name in _CHANGE_OPERANDS:
            yield from _paths(operands or ["."], here)
        elif name in _CHANGE_LAST:
            yield from _paths(operands[-1:], here)
        elif name in ("sed", "perl") and any(re.match(r"-[nprE]*i|--in-place", word) for word in rest):
            yield from _paths(operands[1:] or ["."], here)
        elif not _ONLY_LOOKS & set(rest):
            yield from _changed_folder(name, rest, here)


def _changed_folder(name: str, words: list[str], here: Path) -> Iterator[Path]:
    while name == "git" and len(words) > 1 and words[0] in ("-C", "-c"):
        if words[0] == "-C":
            here = next(_paths(words[1:2], here), here)
        words = words[2:]
    line = " ".join([name, *words])[:2_000]
    if name not in ("grep", "rg", "echo", "marvin-watch") and any(re.match(each, line) for each in _CHANGE_HERE):
        yield here


def _without_redirections(words: list[str]) -> list[str]:
    signs = {index for index, word in enumerate(words) if re.fullmatch(r"&?[<>][<>&|]*", word)}
    numbers = {index - 1 for index in signs if words[index - 1] in ("1", "2")}
    return [word for index, word in enumerate(words) if index not in signs | numbers and index - 1 not in signs]


def _paths(words: list[str], here: Path) -> Iterator[Path]:
    """Without those that begin with a variable which we do not have."""
    expanded = (os.path.expandvars(os.path.expanduser(word.replace("$PWD", "."))) for word in words if "\0" not in word)
    return (here / word for word in expanded if not word.startswith("$"))
