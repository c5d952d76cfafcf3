"""The service's file for each manager: systemd, launchd, Windows' scheduler and a container."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import NamedTuple
from xml.sax.saxutils import escape

from marvin_watch.base.errors import MarvinError
from marvin_watch.setup.service import Service

Command = list[str]

_UNIT = """\
# Made by `marvin-watch service install`, which overwrites it. Keep changes in a drop-in:
#   systemctl --user edit {name}

[Unit]
Description=marvin-watch ({root})
# By default systemd gives up after five quick starts. A watcher that stays down is a silent stall.
StartLimitIntervalSec=0

[Service]
# The watcher reports once its config and saved state have loaded. No successor may speak for it.
Type=notify
NotifyAccess=main
ExecStart={command}
# Reads the config again. A bad one leaves the old in force.
ExecReload=kill -HUP $MAINPID
# A service gets none of the login shell's PATH, and successors are found on it.
{environment}

# Fed only while the watcher works, so one that hangs is restarted.
WatchdogSec=60
Restart=always
RestartSec=5
TimeoutStopSec=15

# A successor's keeper is a detached child in this cgroup. Any other mode would kill it at a restart;
# the next watcher adopts it instead. It also outlives `stop`.
KillMode=process
# A successor that runs out of memory must not take down the watcher that reports it.
OOMPolicy=continue

# No sandboxing, because successors would inherit it: MemoryDenyWriteExecute breaks Node, RestrictNamespaces
# and SystemCallFilter break the agents' own sandboxes, and PrivateTmp is cleared under a surviving child.

[Install]
WantedBy=default.target
"""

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

# All ASCII and with no encoding named, so that it stays valid however a shell saves it.
_TASK = """\
<?xml version="1.0"?>
<!-- Made by `marvin-watch service install`, which overwrites it. -->
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <Description>{name}</Description>
  </RegistrationInfo>
  <Triggers>
    <!-- Every minute unless it is running: this starts it after a logon, and again whenever it ends. -->
    <TimeTrigger>
      <Repetition><Interval>PT1M</Interval></Repetition>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <!-- As the logged-on user, whose agent CLIs are signed in. No password is stored. -->
    <Principal id="User">
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <!-- By default a task stops on battery and after three days, and runs at low priority. -->
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="User">
    <!-- pythonw opens no window. A task can set neither variables nor a log, so this line of Python does. -->
    <Exec>
      <Command>"{python}"</Command>
      <Arguments>-P -c "{program}"</Arguments>
    </Exec>
  </Actions>
</Task>
"""

_CONTAINERFILE = """\
# Build it in marvin-watch's source folder:
#   docker build -f deploy/Containerfile -t marvin-watch .
# Run it in the project's folder:
#   docker run -d --init --restart unless-stopped --user "$(id -u):$(id -g)" -v "$PWD:$PWD" -w "$PWD" \\
#     -v "$HOME/.local/state/marvin-watch:/state" marvin-watch
#
# --init reaps what a successor leaves behind, and --user lets it read your key. The project keeps its path
# because the config may hold absolute ones; mount a channel outside the project in the same way. The second
# mount is your state folder, with the key and the budget. Without it the watcher does not start.
#
# The image holds no agent CLI, so as it stands it alerts and launches nothing. To launch, add yours below.
# A successor cannot outlive its container: a restart ends it, and the next watcher records that as a failure.
FROM python:3.13-slim

COPY pyproject.toml README.md /src/
COPY marvin_watch /src/marvin_watch
RUN pip install --no-cache-dir /src && rm -r /src

# Not root, even without --user.
USER 1000:1000
ENV HOME=/tmp MARVIN_WATCH_STATE=/state

# No shell in between, so that SIGTERM and SIGHUP reach the watcher.
ENTRYPOINT ["marvin-watch"]
CMD ["watch"]
"""


# How one service manager is driven for one service.


class Manager(NamedTuple):
    title: str
    file: Path
    probe: Command  # Succeeds if the manager answers.
    start: list[Command]
    stop: list[Command]
    advice: str
    unload: Command | None = None  # Before `start`. It fails if nothing was loaded.
    forget: Command | None = None  # Once the file is gone.
    encoding: str = "utf-8"
    loaded: Command | None = None  # Succeeds until `unload` has finished, which may be after it returns.


# A systemd user unit.


def systemd_file(service: Service) -> str:
    argv = service.argv
    # systemd refuses a program with these in its path, but takes them in an argument.
    if re.search(r"""['"\\$]""", argv[0]):
        argv = ["/bin/sh", "-c", 'exec "$0" "$@"', *argv]
    return _UNIT.format(
        name=service.name,
        root=str(service.root).replace("%", "%%"),
        command=" ".join(_quoted(word).replace("$", "$$") for word in argv),
        environment="\n".join(f"Environment={_quoted(f'{name}={value}')}" for name, value in service.env.items()),
    )


def systemd_manager(name: str) -> Manager:
    unit, systemctl = f"{name}.service", ["systemctl", "--user"]
    reload = [*systemctl, "daemon-reload"]
    return Manager(
        title="systemd's user manager",
        file=Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user", unit),
        probe=[*systemctl, "show-environment"],
        start=[reload, [*systemctl, "enable", unit], [*systemctl, "restart", unit]],
        stop=[[*systemctl, "disable", "--now", unit]],
        forget=reload,
        advice=f"To keep it running while you are logged out: loginctl enable-linger\n"
        f"Its log: journalctl --user -u {name}",
    )


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/.:=-]+", word, re.ASCII):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


# A launchd agent for macOS.


def launchd_file(service: Service) -> str:
    return _PLIST.format(
        name=service.name,
        arguments="\n".join(f"    <string>{escape(word)}</string>" for word in service.argv),
        environment="\n".join(
            f"    <key>{name}</key><string>{escape(value)}</string>" for name, value in service.env.items()
        ),
        log=escape(str(_log(service.user_home, service.name))),
    )


def launchd_manager(name: str) -> Manager:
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


# A scheduled task for Windows.


def task_scheduler_file(service: Service) -> str:
    if re.search("%.*%", str(service.python)):
        raise MarvinError(
            f"The task scheduler would read part of {service.python} as a variable. Install marvin-watch elsewhere."
        )
    statements = [
        "import os, sys",
        f"os.environ.update({service.env!a})",
        f"sys.stdout = sys.stderr = open({str(service.log)!a}, 'a', encoding='utf-8')",
        "from marvin_watch.cli.main import main",
        f"sys.exit(main({['watch', str(service.root)]!a}))",
    ]
    # The scheduler expands %NAME% and $(NAME), and has no escape for them. Python's strings have.
    program = "; ".join(statements).replace("%", r"\x25").replace("$", r"\x24")
    program = re.sub(r'(\\*)"', r'\1\1\\"', program)  # Windows' rule for a quote within an argument.
    task = _TASK.format(
        name=service.name, python=escape(str(service.python.with_name("pythonw.exe"))), program=escape(program)
    )
    return task.encode("ascii", "xmlcharrefreplace").decode()


def task_scheduler_manager(name: str) -> Manager:
    file = Path(os.environ.get("LOCALAPPDATA") or Path.home(), "marvin-watch", f"{name}.xml")
    end = ["schtasks", "/End", "/TN", name]
    return Manager(
        title="the task scheduler",
        file=file,
        encoding="utf-16",
        probe=["schtasks", "/Query"],
        unload=end,
        start=[["schtasks", "/Create", "/F", "/TN", name, "/XML", str(file)], ["schtasks", "/Run", "/TN", name]],
        stop=[end, ["schtasks", "/Delete", "/F", "/TN", name]],
        advice="It runs while you are logged on. Its log is service.log, in the project's state folder.",
    )


# The forms that a service can take, and which one is this system's.


FORMS: dict[str, Callable[[Service], str]] = {
    "systemd": systemd_file,
    "launchd": launchd_file,
    "windows": task_scheduler_file,
    "container": lambda _: _CONTAINERFILE,  # It serves any project, which is mounted into it.
}
MANAGERS: dict[str, Callable[[str], Manager]] = {
    "systemd": systemd_manager,
    "launchd": launchd_manager,
    "windows": task_scheduler_manager,
}
NATIVE = {"darwin": "launchd", "win32": "windows"}.get(sys.platform, "systemd")
