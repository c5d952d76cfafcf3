"""The Windows side of `posix.py`."""

import sys

assert sys.platform == "win32"

import errno
import msvcrt
import os
import re
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from marvin_watch.base.errors import MarvinError

T = TypeVar("T")

_NEW_PROCESS_GROUP, _NO_WINDOW = 0x200, 0x8000000
_ENDED_BY_CTRL_C = 0xC000013A
_PROGRAMS, _BATCH_FILES = (".com", ".exe"), (".bat", ".cmd")
_LONGEST_COMMAND, _LONGEST_PATH = 32_766, 2**15

CAREFUL_READ = os.O_RDONLY | os.O_BINARY
DETACHED: dict[str, Any] = {"creationflags": _NEW_PROCESS_GROUP | _NO_WINDOW}
RELOAD_SIGNAL: int | None = None
HANG_UP: int | None = None
HAS_FILE_MODES = False


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    try:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    except PermissionError:
        return False
    return True


def when_free(use_file: Callable[[], T], seconds: float) -> T:
    """A file cannot be replaced or deleted while any process reads it, nor opened while it is being replaced."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            return use_file()
        except PermissionError as error:
            if time.monotonic() >= give_up:
                why = "another program has it open, or access is denied"
                raise PermissionError(errno.EACCES, why, error.filename2 or error.filename) from None
        time.sleep(0.005)


def give_to_folders_owner(new: int | Path, folder: Path) -> None:
    """A new file inherits its folder's access list."""


def home_of_folders_owner(folder: Path) -> Path | None:
    """An elevated process has its user's own home."""
    return None


def birth_of_folder(folder: Path) -> int:
    """NTFS gives a later folder another file id, so there is no need."""
    return 0


def is_being_written(file: Path) -> bool:
    return False


def sync_folder(folder: Path) -> None:
    """Windows cannot open a folder to sync it; NTFS journals the rename."""


def landed_at(status: os.stat_result) -> int:
    return status.st_ctime_ns


def elapsed() -> int:
    return time.monotonic_ns()


def variable_name(written: str) -> str:
    return written.upper()


def find_program(name: str, env: Mapping[str, str], cwd: Path = Path()) -> str | None:
    """Not by `shutil.which`, which looks first in the current folder, where an agent may have put anything."""
    on_path = (folder.strip('"') for folder in env.get("PATH", "").split(os.pathsep) if folder)
    endings = ("",) if name.lower().endswith(_PROGRAMS + _BATCH_FILES) else _PROGRAMS + _BATCH_FILES
    files = (cwd / folder / (name + end) for folder in ([""] if os.path.dirname(name) else on_path) for end in endings)
    return next(map(os.path.abspath, filter(os.path.isfile, files)), None)


def to_start(argv: Sequence[str], env: Mapping[str, str], cwd: Path | None = None) -> dict[str, Any]:
    """Windows itself would look only for an .exe, and on our PATH in place of the one in `env`."""
    import subprocess

    if not (program := find_program(argv[0], env, cwd or Path())):
        raise FileNotFoundError(errno.ENOENT, "no such program", argv[0])
    if program.lower().endswith(_BATCH_FILES):
        return _to_start_batch(Path(program), argv[1:], env, cwd)
    if len(line := subprocess.list2cmdline([program, *argv[1:]])) > _LONGEST_COMMAND:
        cause = f"The command for {argv[0]} is longer than the {_LONGEST_COMMAND:,} characters that Windows allows."
        raise MarvinError(cause, "Give the text in a file.")
    return {"args": line, "env": env, "cwd": cwd}


def _to_start_batch(file: Path, args: Sequence[str], env: Mapping[str, str], cwd: Path | None) -> dict[str, Any]:
    from marvin_watch.system import batch

    text = file.read_text(encoding="utf-8", errors="replace")
    if shim := batch.npm_shim(file, text):
        if not (name := shim.interpreter):
            return to_start([*shim.words, *args], env, cwd)
        if not (program := find_program(str(file.with_name(f"{name}.exe")), env) or find_program(name, env)):
            raise MarvinError(f"{file} needs {name}, which is not found.", "Install it, and put it on the PATH.")
        return to_start([program, *shim.words, *args], env, cwd)
    words = batch.only_command(file, text)
    if words and (find_program(words[0], env, cwd or Path()) or "").lower().endswith(_PROGRAMS):
        return to_start([*words, *args], env, cwd)
    cmd = os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    return {"args": f'"{cmd}" {batch.cmd_arguments(file, text, args)}', "env": env, "cwd": cwd}


def exit_code(returned: int) -> int:
    """Python reads a status as unsigned, but can exit only with a signed one."""
    return 128 + signal.SIGINT if returned == _ENDED_BY_CTRL_C else (returned + 2**31) % 2**32 - 2**31


def shell_word(program: str) -> str:
    """cmd, PowerShell and Git Bash share no way to quote a program, so we try to need none: by a short name."""
    import ctypes

    path, short = Path(program), ctypes.create_unicode_buffer(_LONGEST_PATH)
    ctypes.windll.kernel32.GetShortPathNameW(str(path.parent), short, len(short))
    spellings = (each.as_posix() for each in (path, Path(short.value or path.parent, path.name)))
    return next((each for each in spellings if re.fullmatch(r"[\w/:.~+-]+", each)), f'"{path.as_posix()}"')


def in_group(pid: int, leader: int) -> bool:
    """Windows cannot list a group; its members are found as descendants and by their environment."""
    return pid == leader


def in_our_group(pid: int) -> bool:
    """Windows cannot tell."""
    return False


def adopt_orphans() -> None:
    """An orphan keeps the id of its dead parent, and is found only by its environment."""


def reap_orphans_until(child: int) -> None:
    """Windows has no zombies. But it holds Ctrl-C back during a wait, and `run` must know when that came."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(child)
        while psutil.wait_procs([process], timeout=0.2)[1]:
            pass


def signals_to_pass_on() -> tuple[int, ...]:
    return signal.SIGINT, signal.SIGBREAK


def came_from_keyboard(number: int) -> bool:
    """The console sends both of its signals to every process on it."""
    return True


def notify_service_manager(message: str) -> None:
    """The task scheduler takes no reports."""


def host_name() -> str:
    return os.environ.get("COMPUTERNAME", "windows")


def boot_id() -> str:
    """None is needed: the host's name changes only with a restart."""
    return ""
