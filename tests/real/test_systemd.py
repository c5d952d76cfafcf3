"""The unit, as systemd's own parser reads it. Nothing is started."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from marvin_watch.setup import service_forms
from marvin_watch.setup.service import service_for
from tests.support.site import Site

ODD = """my 100%h $HOME ${USER} "Zoë's" 世界\\"""


def verify(folder, text, **env):
    (unit := folder / "marvin-watch-test.service").write_text(text, encoding="utf-8")
    env |= {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder), "LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"}
    done = subprocess.run(["systemd-analyze", "--user", "verify", unit], env=env, capture_output=True, encoding="utf-8")
    return done.returncode, done.stdout + done.stderr


def as_parsed(folder, text):
    dump = verify(folder, text, SYSTEMD_LOG_LEVEL="debug")[1]
    settings = {}
    for key, value in re.findall(r"(?m)^\t+([\w ]+): (.*)$", dump):
        settings.setdefault(key, value)
    return settings


def command_line(settings):
    """systemd halves `$$` only as it starts the command."""
    return [word.replace(r"\$\$", "$") for word in shlex.split(settings["Command Line"])]


@pytest.mark.parametrize("name", ["shop", ODD])
def test_systemd_reads_the_unit_as_we_meant_it(tmp_path, name):
    site = Site(tmp_path / name)
    unit = site.run("service", "install", "--print", PATH=str(site.root)).stdout
    assert verify(tmp_path, unit) == (0, "")
    settings = as_parsed(tmp_path, unit)
    assert command_line(settings) == [sys.executable, "-P", "-m", "marvin_watch", "watch", str(site.root)]
    assert settings["Environment"].startswith(f"PATH={site.root}:")
    wanted = {"Type": "notify", "NotifyAccess": "main", "KillMode": "process", "OOMPolicy": "continue"}
    assert wanted.items() <= settings.items()


@pytest.mark.parametrize("name", ["100% Zoë 世界", ODD])
def test_an_interpreter_may_have_an_odd_path(tmp_path, name):
    (python := tmp_path / name).symlink_to(sys.executable)
    service = service_for(tmp_path, {})._replace(python=python)
    assert verify(tmp_path, service_forms.systemd_file(service)) == (0, "")
    assert command_line(as_parsed(tmp_path, service_forms.systemd_file(service)))[-6:] == service.argv


def test_the_sample_passes_and_a_misspelt_one_does_not(tmp_path):
    sample = (Path(__file__).parents[2] / "deploy/marvin-watch.service").read_text()
    sample = re.sub(r"ExecStart=\S+", "ExecStart=/bin/sh", sample)  # Its interpreter is only an example.
    assert verify(tmp_path, sample) == (0, "")
    assert "KillMod" in verify(tmp_path, sample.replace("KillMode=", "KillMod="))[1]
