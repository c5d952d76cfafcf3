"""The files in `deploy/`. To write them afresh: python -m marvin_watch.service.samples deploy"""

import sys
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from marvin_watch.service.forms import FORMS
from marvin_watch.service.spec import Service


def samples() -> dict[str, str]:
    linux = _service(PurePosixPath("/home/you"), "bin/python", "/home/you/.local/bin:/usr/local/bin:/usr/bin:/bin")
    mac = _service(PurePosixPath("/Users/you"), "bin/python", "/Users/you/.local/bin:/opt/homebrew/bin:/usr/bin:/bin")
    windows = _service(
        PureWindowsPath("C:/Users/you"), "Scripts/python.exe", r"C:\Users\you\.local\bin;C:\Windows\System32"
    )
    return {
        "marvin-watch.service": FORMS["systemd"](linux),
        "marvin-watch.plist": FORMS["launchd"](mac),
        "marvin-watch-task.xml": FORMS["windows"](windows),
        "Containerfile": FORMS["container"](linux),
    }


def _service(user_home: PurePath, python: str, path: str) -> Service:
    venv = user_home / "marvin-watch" / ".venv"
    return Service("marvin-watch", user_home / "my-project", venv / python, user_home, {"PATH": path})


if __name__ == "__main__":
    for name, text in samples().items():
        Path(sys.argv[1], name).write_bytes(text.encode())
