"""A systemd user unit."""

import os
import re
from pathlib import Path

from marvin_watch.service.manager import Manager
from marvin_watch.service.spec import Service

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


def render(service: Service) -> str:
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


def manager(name: str) -> Manager:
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
