"""Starting a Windows batch file so that its arguments stay text. Left to itself, cmd.exe would obey them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError

LINE_VARIABLE = "MARVIN_BATCH_LINE"
# cmd fills a variable in once, and does not look for further percent signs in its value.
CMD_ARGUMENTS = f'/d /e:on /v:off /s /c "%{LINE_VARIABLE}%"'
_LONGEST_LINE = 7_900  # cmd takes 8,191 characters, and the file adds some of its own.

_NPM_HEAD = "@ECHO off GOTO start :find_dp0 SET dp0=%~dp0 EXIT /b :start SETLOCAL CALL :find_dp0"
_NPM_INTERPRETER = (
    r'IF EXIST "%dp0%\\(?P<interpreter>\w+)\.exe" \( SET "_prog=%dp0%\\(?P=interpreter)\.exe" \) '
    r'ELSE \( SET "_prog=(?P=interpreter)" SET PATHEXT=%PATHEXT:;\.JS;=;% \) '
    r'endLocal & goto #_undefined_# 2>NUL \|\| title %COMSPEC% & "%_prog%" (?P<flags>(?:-[\w=.-]+ )*)'
)
_NPM_SHIM = rf'{re.escape(_NPM_HEAD)} (?:{_NPM_INTERPRETER})?"%dp0%\\(?P<target>[^"%]+)" %\*'


class Shim(NamedTuple):
    interpreter: str | None  # Beside the file, or else on the PATH.
    flags: list[str]
    target: str  # From the file's folder.


def npm_shim(text: str) -> Shim | None:
    """What the file would start, if it is exactly as npm writes them. We can then do without cmd."""
    found = re.fullmatch(_NPM_SHIM, " ".join(text.split()))
    return Shim(found["interpreter"], (found["flags"] or "").split(), found["target"]) if found else None


def command_line(file: str, args: Sequence[str]) -> str:
    """An error does not show the arguments, which may hold a secret."""
    remedy = "Name the program that the file starts in its place, or give the text in a file."
    if any("\n" in each or "\r" in each for each in args):
        raise MarvinError(f"{file} is a batch file, which cannot be given an argument with a line break.", remedy)
    if len(line := " ".join([f'"{file}"', *map(_quoted, args)])) > _LONGEST_LINE:
        raise MarvinError(f"{file} is a batch file, which takes at most {_LONGEST_LINE:,} characters.", remedy)
    return line


def _quoted(argument: str) -> str:
    """A quote is doubled, because cmd would take \\" for the end of the text."""
    if re.fullmatch(r"[\w./:\\@+-]+", argument, re.ASCII):
        return argument
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", argument) + '"'
