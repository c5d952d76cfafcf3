import os
import plistlib
import re
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.setup.samples import samples
from marvin_watch.setup.service import service_for, service_name
from marvin_watch.setup.service_forms import FORMS
from marvin_watch.system.files import is_locked
from tests.support.site import Site, wait_for

ODD = """my 100%h %TEMP% $HOME $(Arg0) "Zoë's" <a&b> -- {x} 世界\\"""


def setting(unit, key):
    """The words of a setting by systemd's rules. tests/real asks systemd itself."""
    line = re.search(f"(?m)^{key}=(.*)$", unit)[1]
    assert "%" not in line.replace("%%", "")
    return shlex.split(line.replace("%%", "%"))


def exec_start(unit):
    words = setting(unit, "ExecStart")
    assert "$" not in "".join(words).replace("$$", "")
    return [word.replace("$$", "$") for word in words]


def task_program(task):
    arguments = ElementTree.fromstring(task).findtext(".//{*}Arguments")
    assert not {"%", "$"} & set(arguments)
    quoted = re.fullmatch(r'-P -c "(.*)"', arguments)[1]
    return arguments, re.sub(r'(\\*)\1\\"', r'\1"', quoted)


def test_the_samples_in_deploy_are_current():
    written = {file.name: file.read_text() for file in (Path(__file__).parents[2] / "deploy").iterdir()}
    assert written == samples(), "Run: python -m marvin_watch.setup.samples deploy"


def test_a_unit_keeps_odd_paths_and_spares_successors(tmp_path):
    service = service_for(tmp_path / ODD, {"PATH": str(tmp_path / ODD)})
    unit = FORMS["systemd"](service)
    assert exec_start(unit) == service.argv
    assert setting(unit, "Environment") == [f"PATH={service.env['PATH']}"]
    assert {"KillMode=process", "OOMPolicy=continue", "Type=notify", "Restart=always"} <= set(unit.splitlines())
    assert not [line for line in unit.splitlines() if line.endswith("\\")]


def test_an_interpreter_that_systemd_would_refuse_is_started_by_a_shell_that_gives_way(tmp_path):
    python = tmp_path / ODD
    python.write_text('#!/bin/sh\nprintf "%s\\n" $$ "$@"\n')
    python.chmod(0o755)
    service = service_for(tmp_path / ODD, {})._replace(python=python)
    with subprocess.Popen(exec_start(FORMS["systemd"](service)), stdout=subprocess.PIPE, text=True) as main:
        assert main.stdout.read().splitlines() == [str(main.pid), *service.argv[1:]]


def test_a_plist_keeps_odd_paths_and_spares_successors(tmp_path):
    service = service_for(tmp_path / ODD, {"PATH": str(tmp_path / ODD)})
    plist = plistlib.loads(FORMS["launchd"](service).encode())
    assert (plist["ProgramArguments"], plist["EnvironmentVariables"]) == (service.argv, service.env)
    assert plist["AbandonProcessGroup"] is plist["KeepAlive"] is True


def test_a_tasks_line_of_python_starts_a_watcher_that_logs(tmp_path):
    site = Site(tmp_path / ODD)
    task = FORMS["windows"](service_for(site.root, {}))
    arguments, program = task_program(task.encode("utf-16"))
    assert task.isascii()
    assert subprocess.list2cmdline(["-P", "-c", program]) == arguments
    watcher = subprocess.Popen([sys.executable, "-P", "-c", program], env=site.env, cwd=tmp_path)
    try:
        log = site.project.home.service_log
        wait_for(lambda: log.exists() and "VACANT" in log.read_text(encoding="utf-8"), "the watcher's log")
        assert is_locked(site.project.home.watcher_lock)
    finally:
        watcher.kill()
        watcher.wait()


def test_a_task_refuses_an_interpreter_whose_path_would_be_expanded(tmp_path):
    with pytest.raises(MarvinError, match="as a variable"):
        FORMS["windows"](service_for(tmp_path, {})._replace(python=tmp_path / "%OS%" / "python.exe"))


@pytest.mark.parametrize("name", ["shop\nExecStartPre=false", "tab\tbed", os.fsdecode(b"caf\xe9")])
def test_a_path_that_no_file_can_hold_is_refused(tmp_path, name):
    with pytest.raises(MarvinError, match="Rename it"):
        service_for(tmp_path / name, {})


def test_names_are_safe_and_do_not_collide():
    roots = ["/a/shop", "/b/shop", "/a/Shop", "/a/世界", "/a/日本", f"/a/{ODD}", "/a/" + "x" * 255]
    names = {service_name(Path(root)) for root in roots}
    assert len(names) == len(roots)
    assert all(re.fullmatch(r"marvin-watch-[a-z0-9-]{8,50}", name) for name in names)


def test_path_keeps_the_shells_order_and_outlives_its_links(tmp_path):
    (tmp_path / "node").mkdir()
    (tmp_path / "this-shell").symlink_to(tmp_path / "node")
    env = {"PATH": f"{tmp_path}/this-shell:.::/usr/bin", "CODEX_HOME": "/codex", "OPENAI_API_KEY": "secret"}
    carried = service_for(tmp_path, env).env
    folders = carried.pop("PATH").split(os.pathsep)
    assert folders[:3] == [f"{tmp_path}/this-shell", "/usr/bin", f"{tmp_path}/node"]
    assert str(Path(sys.executable).parent) in folders
    assert all(map(os.path.isabs, folders))
    assert carried == {"CODEX_HOME": "/codex", "MARVIN_WATCH_STATE": str(tmp_path / ".local/state/marvin-watch")}
