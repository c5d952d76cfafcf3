"""Starting a Windows batch file so that its arguments stay text. Left to itself, cmd.exe would obey them.

Most such files only hand their arguments to a program, and then we start that program ourselves.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError

_LONGEST_LINE = 7_900  # cmd takes 8,191 characters, and the file adds some of its own.

_NPM_HEAD = "@ECHO off GOTO start :find_dp0 SET dp0=%~dp0 EXIT /b :start SETLOCAL CALL :find_dp0"
_NPM_INTERPRETER = (
    r'IF EXIST "%dp0%\\(?P<interpreter>\w+)\.exe" \( SET "_prog=%dp0%\\(?P=interpreter)\.exe" \) '
    r'ELSE \( SET "_prog=(?P=interpreter)" SET PATHEXT=%PATHEXT:;\.JS;=;% \) '
    r'endLocal & goto #_undefined_# 2>NUL \|\| title %COMSPEC% & "%_prog%" (?P<flags>(?:-[\w=.-]+ )*)'
)
_NPM_SHIM = rf'{re.escape(_NPM_HEAD)} (?:{_NPM_INTERPRETER})?"%dp0%\\(?P<target>[^"%]+)" %\*'
_WORD = r'"(?:%~dp0)?[^"%\n]*(?<!\\)"|(?:%~dp0)?[\w./:\\=+-]+'
_ONE_LINE = rf"(?ai)(?:@echo off *\n\s*)?@?((?:(?:{_WORD}) +)+)%\*"


class Shim(NamedTuple):
    interpreter: str | None  # Beside the file, or else on the PATH.
    words: list[str]


def npm_shim(file: Path, text: str) -> Shim | None:
    """What the file would start, if it is exactly as npm writes them."""
    if not (found := re.fullmatch(_NPM_SHIM, " ".join(text.split()))):
        return None
    return Shim(found["interpreter"], [*(found["flags"] or "").split(), str(file.parent / found["target"])])


def only_command(file: Path, text: str) -> list[str]:
    """The words before `%*`, if the file has one plain command and nothing else."""
    found = re.fullmatch(_ONE_LINE, text.strip()) if text.isascii() else None  # Beyond ASCII, cmd has its code page.
    words = re.findall(_WORD, found[1]) if found else []
    return [word.strip('"').replace("%~dp0", f"{file.parent}\\") for word in words]


def cmd_arguments(file: Path, text: str, args: Sequence[str]) -> str:
    """For any other file. An error does not show `args`, which may hold a secret."""
    line = " ".join([f'"{file}"', *map(_quoted, args)])
    # Quotes hide none of these. The last two matter only to a file that reads its line twice.
    unsafe = "\r\n%!^" if re.search(r"(?i)delayedexpansion|\bcall\b", text) else "\r\n%"
    remedy = "Name the program that it starts in its place, or give the text in a file."
    if sign := next((each for each in unsafe if each in line), None):
        what = "a line break" if sign.isspace() else f"the sign {sign}"
        raise MarvinError(f"{file} is a batch file, and cmd would not pass {what} on to it as text.", remedy)
    if len(line) > _LONGEST_LINE:
        raise MarvinError(f"{file} is a batch file, and cmd passes on at most {_LONGEST_LINE:,} characters.", remedy)
    return f'/d /e:on /v:off /s /c "{line}"'


def _quoted(argument: str) -> str:
    """A quote is doubled, because cmd would take \\" for the end of the text."""
    if re.fullmatch(r"[\w./:\\@+-]+", argument, re.ASCII):
        return argument
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", argument) + '"'
