"""Whether a tool call would change a working tree. It guards against mistakes: what a program does cannot be read."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from marvin_watch.agents.dialect import Payload
from marvin_watch.hooks.calls import program_in, script_in, simple_commands
from marvin_watch.project.repository import top_of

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


def edits(payload: Payload, folder: str) -> bool:
    """`folder` is anywhere in the tree. A worktree inside it is another tree."""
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
        here, words = next(_paths(words[1:2], here), here) if words[0] == "-C" else here, words[2:]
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
