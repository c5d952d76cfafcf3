"""The calls of `marvin-watch` and `ferry` in a shell command. A name that is only mentioned is no call."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from marvin_watch.channel.records.marvin import SECTIONS
from marvin_watch.hooks.passes import PROGRAMS

_LONGEST_COMMAND = 200_000
_SEPARATORS = ";&|()`\n"
_HEREDOC = r"(?ms)(?<!<)<<-?[ \t]*\\?(['\"]?)(\w+)\1([^\n]*\n).*?(?:^\t*\2\r?$|\Z)"
_PROGRAMS = {"marvin-watch": "marvin-watch", "marvin_watch": "marvin-watch", "ferry": "ferry"}
_SHELLS = {"sh", "bash", "dash", "zsh"}
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}
_WRAPPERS = {"env", "exec", "command", "time", "timeout", "nice", "nohup", "sudo", "xargs", "uv", "uvx", "pipx"}
_WITH_A_FOLDER = ("-C", "--workspace")
_READING = {"", "help", "list", "log", "resume", "show", "status", "tasks"}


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
        path = self.path if self.program == "marvin-watch" else self.path[1:] if self.path[:1] == ("marvin",) else ()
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


def simple_commands(command: str, *, redirections: bool = False) -> Iterator[list[str]]:
    """With `redirections`, a sign such as > is a word of its own, unless it was quoted."""
    import shlex  # Most tool calls never come this far.

    command = command[:_LONGEST_COMMAND]
    if redirections:
        command = re.sub(r"""(?<!\S)(['"])[<>&|]+\1|\\[<>]""", "_", command)
    if "<<" in command:
        command = re.sub(_HEREDOC, r"\3", command)
    command = re.sub(r"(?m)^[ \t]*#[^\n\"]*$", "", command)  # A comment may hold an apostrophe.
    lexer = shlex.shlex(command.replace("\\\n", ""), posix=True, punctuation_chars=_SEPARATORS + "<>" * redirections)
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
