"""Locks, programs, process groups, signals and clocks on Linux, macOS and WSL."""

import sys

assert sys.platform != "win32"

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_PR_SET_CHILD_SUBREAPER = 36
_FS_IOC_GETVERSION = 0x80087601

# Do not follow a link, and do not wait for a FIFO's writer.
CAREFUL_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
DETACHED: dict[str, Any] = {"start_new_session": True}
# SIGHUP, by the number that POSIX gives it: `signal` is slow to import, and heartbeats come this way.
RELOAD_SIGNAL: int | None = 1
HANG_UP: int | None = 1
HAS_FILE_MODES = True


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock until the descriptor is closed or the process dies. On NFS only a shared lock needs no right to write."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def when_free(use_file: Callable[[], T], seconds: float) -> T:
    """A file that another process has open can be read, replaced and deleted all the same."""
    return use_file()


def give_to_folders_owner(new: int | Path, folder: Path) -> None:
    """What root makes in a user's folder has to be that user's, or one `sudo` would lock them out."""
    if os.geteuid() == 0 and (owner := folder.stat()).st_uid != 0:
        with contextlib.suppress(OSError):  # Not every file system has owners, or lets root change them.
            os.chown(new, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(new, int))


def home_of_folders_owner(folder: Path) -> Path | None:
    """Only if we are root, and the folder is another user's."""
    with contextlib.suppress(OSError, KeyError):
        if os.geteuid() == 0 and (user := folder.stat().st_uid) != 0:
            import pwd

            theirs = Path(pwd.getpwuid(user).pw_dir)
            return theirs if theirs.stat().st_uid == user else None
    return None


def birth_of_folder(folder: Path) -> int:
    """A number that tells it from a later folder with the same inode, or zero. Linux has the inode's generation."""
    with contextlib.suppress(OSError):
        if sys.platform != "linux":
            return int(getattr(folder.stat(), "st_birthtime", 0))
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return int.from_bytes(fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8))[:4], sys.byteorder)
        finally:
            os.close(descriptor)
    return 0


def is_being_written(file: Path) -> bool:
    """Whether any process has it open for writing. Linux tells by refusing a read lease; elsewhere we cannot know."""
    import signal

    if sys.platform == "linux":
        with contextlib.suppress(OSError), open(file, "rb") as opened:
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)  # Sent if a writer comes just now. SIGIO would kill.
            try:
                fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return _has_writer(os.path.realpath(file))
    return False


def _has_writer(path: str) -> bool:
    """Slow, but NFS and SMB refuse a lease for other reasons too."""
    import psutil

    opened = (each for process in psutil.process_iter(["open_files"]) for each in process.info["open_files"] or ())
    return any(each.path == path and each.mode != "r" for each in opened)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def landed_at(status: os.stat_result) -> int:
    """When a file reached this disk. A sync tool gives it the writer's modification time, but cannot set this one."""
    return status.st_ctime_ns


def elapsed() -> int:
    """A clock that nobody sets, and that runs on while the machine sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def variable_name(written: str) -> str:
    """As `os.environ` would spell it."""
    return written


def find_program(name: str, env: Mapping[str, str], cwd: Path = Path()) -> str | None:
    """A name with a folder in it is taken from `cwd`, and any other from the PATH."""
    import shutil

    return shutil.which((cwd / name).absolute() if os.path.dirname(name) else name, path=env.get("PATH"))


def to_start(argv: Sequence[str], env: Mapping[str, str], cwd: Path | None = None) -> dict[str, Any]:
    """What `subprocess` needs to start a program of the user's. Raises MarvinError if it cannot be given `argv`."""
    return {"args": argv, "env": env, "cwd": cwd}


def exit_code(returned: int) -> int:
    """As a shell would report a child's, and as we can pass it on."""
    return returned if returned >= 0 else 128 - returned


def shell_word(program: str) -> str:
    """The program's path, for a line that a shell will run."""
    import shlex

    return shlex.quote(program)


def in_group(pid: int, leader: int) -> bool:
    with contextlib.suppress(OSError):
        return os.getpgid(pid) == leader
    return False


def in_our_group(pid: int) -> bool:
    return in_group(pid, os.getpgrp())


def adopt_orphans() -> None:
    """Become the parent of every descendant that loses its own, so that none can slip away. Only Linux has this."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):  # Python can be built without it, and must still launch.
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def reap_orphans_until(child: int) -> None:
    """Returns, at the latest, when that child has ended. Its exit code is left for the caller to collect."""
    if sys.platform == "linux":
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)) and ended.si_pid != child:
                os.waitpid(ended.si_pid, 0)


def signals_to_pass_on() -> tuple[int, ...]:
    import signal

    return signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2


def came_from_keyboard(number: int) -> bool:
    """Then the terminal has sent it to our child as well."""
    import signal

    if number in (signal.SIGINT, signal.SIGQUIT):
        with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def notify_service_manager(message: str) -> None:
    """systemd's sd_notify protocol: one datagram."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        import socket

        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)


def host_name() -> str:
    return os.uname().nodename


def boot_id() -> str:
    """It stays the same until the machine restarts. Empty if the system does not say."""
    with contextlib.suppress(OSError, ImportError, ValueError):
        if sys.platform == "darwin":
            import ctypes

            value = ctypes.create_string_buffer(64)
            size = ctypes.c_size_t(len(value))
            ctypes.CDLL(None).sysctlbyname(b"kern.bootsessionuuid", value, ctypes.byref(size), None, ctypes.c_size_t(0))
            return value.value.decode()
        return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="utf-8").strip()
    return ""
