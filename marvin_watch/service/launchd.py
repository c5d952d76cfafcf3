"""A launchd agent for macOS."""

import os
import sys
from pathlib import Path, PurePath
from xml.sax.saxutils import escape

from marvin_watch.service.manager import Manager
from marvin_watch.service.spec import Service

# A template and not plistlib, which writes no comments.
_PLIST = """\
<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- Made by `marvin-watch service install`, which overwrites it. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{name}</string>
  <key>ProgramArguments</key>
  <array>
{arguments}
  </array>
  <!-- An agent gets none of the login shell's PATH, and successors are found on it. -->
  <key>EnvironmentVariables</key>
  <dict>
{environment}
  </dict>
  <!-- Start at login, and again whenever it ends. A watcher that stays down is a silent stall. -->
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <!-- A restart must not kill a successor; the next watcher adopts it. -->
  <key>AbandonProcessGroup</key><true/>
  <!-- Otherwise launchd throttles the watcher and its successors as background work. -->
  <key>ProcessType</key><string>Interactive</string>
  <key>StandardOutPath</key><string>{log}</string>
  <key>StandardErrorPath</key><string>{log}</string>
</dict>
</plist>
"""


def render(service: Service) -> str:
    return _PLIST.format(
        name=service.name,
        arguments="\n".join(f"    <string>{escape(word)}</string>" for word in service.argv),
        environment="\n".join(
            f"    <key>{name}</key><string>{escape(value)}</string>" for name, value in service.env.items()
        ),
        log=escape(str(_log(service.user_home, service.name))),
    )


def manager(name: str) -> Manager:
    file, domain = Path.home() / "Library" / "LaunchAgents" / f"{name}.plist", f"gui/{_user_id()}"
    bootout = ["launchctl", "bootout", f"{domain}/{name}"]
    return Manager(
        title="launchd's login session",
        file=file,
        probe=["launchctl", "print", domain],
        unload=bootout,
        loaded=["launchctl", "print", f"{domain}/{name}"],
        start=[["launchctl", "bootstrap", domain, str(file)]],
        stop=[bootout],
        advice=f"It runs while you are logged in. Its log: {_log(Path.home(), name)}",
    )


def _log(user_home: PurePath, name: str) -> PurePath:
    return user_home / "Library" / "Logs" / f"{name}.log"


def _user_id() -> int:
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no launchd")
    return os.getuid()
