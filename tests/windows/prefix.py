"""A Wine prefix of our own, with Windows' own Python and marvin-watch in it."""

import fcntl
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path

ROOT = Path(__file__).parents[2]
ISOLATED = ROOT / "tests/real/isolated"
FOLDER = (ROOT / ".tools").resolve() / "windows"
DRIVE = FOLDER / "prefix/drive_c"
VENV = DRIVE / "Program Files/marvin"  # With a space in its path, as many users have.
PACKAGES = VENV / "Lib/site-packages"
ENVIRONMENT = {
    "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
    "HOME": str(FOLDER),
    "LANG": "C.UTF-8",
    "WINEPREFIX": str(DRIVE.parent),
    "WINEDEBUG": "-all",
    # Wine's own C runtime cannot lock a file, so we load Microsoft's, which comes with Python.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
}


def spelled(path):
    """As Windows programs know it."""
    return (f"C:/{path.relative_to(DRIVE)}" if path.is_relative_to(DRIVE) else f"Z:{path}").replace("/", "\\")


def prepare():
    """Each part is made again only when what it is made from has changed. The source is linked, not copied."""
    recipe = Path(__file__).read_bytes()
    for make, stamp, inputs in [
        (_make_prefix, DRIVE / "made-from", recipe),
        (_install, VENV / "made-from", recipe + (ROOT / "pyproject.toml").read_bytes()),
    ]:
        if not stamp.exists() or stamp.read_text() != sha256(inputs).hexdigest():
            make()
            stamp.write_text(sha256(inputs).hexdigest())
    (PACKAGES / "marvin_watch").unlink(missing_ok=True)
    (PACKAGES / "marvin_watch").symlink_to(ROOT / "marvin_watch")


@contextmanager
def booted():
    """At the end, every process of this prefix is ended, and no other."""
    quiet = {
        "env": ENVIRONMENT,
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }

    def shut_down():
        subprocess.run(["wineserver", "--kill"], **quiet)
        subprocess.run(["wineserver", "--wait"], **quiet)

    with (FOLDER / "lock").open("w") as lock, ExitStack() as stack:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shut_down()  # A run that was killed leaves its server, in a network that is not ours.
        stack.callback(shut_down)
        subprocess.run(["wineserver", "--persistent"], check=True, **quiet)
        # Wine's own services would inherit the pipes of the first command, and keep them open.
        subprocess.run(["wine", "cmd", "/c", "exit"], check=True, **quiet)
        yield


def _make_prefix():
    shutil.rmtree(FOLDER, ignore_errors=True)
    DRIVE.mkdir(parents=True)
    python, channel = DRIVE / "python", ["--override-channels", "-c", "conda-forge"]
    # Later Pythons abort in Wine 8's propsys.dll.
    _run("micromamba", "create", "-q", "-y", "-p", python, "--platform", "win-64", *channel, "python=3.11")
    (python / "lib/python3.11/site-packages/pip").rename(python / "Lib/site-packages/pip")
    shutil.rmtree(python / "lib")  # Windows cannot tell it from Lib.
    # Wine 8 lacks this library, which extensions in Rust load.
    exports = FOLDER / "prng.def"
    exports.write_text("LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    _run("ld", "-m", "i386pep", "--shared", "-e", "0", "-o", python / "bcryptprimitives.dll", exports)
    _in_wine("winecfg", "-v", "win10")


def _install():
    wheels, python = FOLDER / "wheels", spelled(DRIVE / "python/python.exe")
    for folder in (VENV, wheels):
        shutil.rmtree(folder, ignore_errors=True)
    _in_wine(python, "-m", "venv", "--without-pip", spelled(VENV))
    _run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheels, ROOT)
    (wheel,) = wheels.iterdir()
    # Our own pip is much quicker, but it reads markers as for Linux: the last two are needed only on Windows.
    for_windows = ["--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:", "--no-compile"]
    _run(sys.executable, "-m", "pip", "install", "-q", *for_windows, "--target", PACKAGES, wheel, "tzdata", "colorama")
    # Only Windows' pip makes marvin-watch.exe.
    alone = ["--no-index", "--no-deps", "--no-compile", "--ignore-installed"]
    _in_wine(python, "-m", "pip", "--python", spelled(VENV), "install", "-q", *alone, spelled(wheel))
    shutil.rmtree(PACKAGES / "marvin_watch")


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


def _in_wine(*command):
    _run(ISOLATED, sys.executable, "-P", __file__, *command)


if __name__ == "__main__":
    with booted():  # Its output has to be a pipe: Python under Wine takes a Unix file for no handle at all.
        done = subprocess.run(["wine", *sys.argv[1:]], env=ENVIRONMENT, input=b"", capture_output=True)
    sys.exit(done.returncode and f"exit {done.returncode}: {(done.stdout + done.stderr).decode(errors='replace')}")
