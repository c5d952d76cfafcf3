"""A scheduled task for Windows."""

import os
import re
from pathlib import Path
from xml.sax.saxutils import escape

from marvin_watch.base.errors import MarvinError
from marvin_watch.service.manager import Manager
from marvin_watch.service.spec import Service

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


def render(service: Service) -> str:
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


def manager(name: str) -> Manager:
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
