"""The files in `deploy/`. To write them afresh: python -m marvin_watch.setup.samples deploy"""

import sys
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from marvin_watch.project.home import STATE_VARIABLE
from marvin_watch.setup.service import Service
from marvin_watch.setup.service_forms import FORMS


def samples() -> dict[str, str]:
    linux = _service(
        PurePosixPath("/home/you"), "bin/python", "/home/you/.local/bin:/usr/local/bin:/usr/bin:/bin", ".local/state"
    )
    mac = _service(
        PurePosixPath("/Users/you"),
        "bin/python",
        "/Users/you/.local/bin:/opt/homebrew/bin:/usr/bin:/bin",
        "Library/Application Support",
    )
    windows = _service(
        PureWindowsPath("C:/Users/you"),
        "Scripts/python.exe",
        r"C:\Users\you\.local\bin;C:\Windows\System32",
        "AppData/Local",
    )
    return {
        "marvin-watch.service": FORMS["systemd"](linux),
        "marvin-watch.plist": FORMS["launchd"](mac),
        "marvin-watch-task.xml": FORMS["windows"](windows),
        "Containerfile": FORMS["container"](linux),
    }


def _service(user_home: PurePath, python: str, path: str, states: str) -> Service:
    venv = user_home / "marvin-watch" / ".venv"
    state = user_home / states / "marvin-watch"
    variables, log = {"PATH": path, STATE_VARIABLE: str(state)}, state / "projects/my-project-0a1b2c3d/service.log"
    return Service("marvin-watch", user_home / "my-project", venv / python, user_home, variables, log)


if __name__ == "__main__":
    for name, text in samples().items():
        Path(sys.argv[1], name).write_bytes(text.encode())
