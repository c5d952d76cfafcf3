"""The managers here are scripts that note their arguments. No test may reach a real one."""

import shutil
import sys

import pytest

from marvin_watch import MarvinError
from marvin_watch.setup import installation
from marvin_watch.setup.service import service_name
from marvin_watch.setup.service_forms import MANAGERS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the command picks systemd on Linux only")


class StandIn:
    def __init__(self, folder):
        self.folder, self.log = folder, folder / "calls"
        folder.mkdir()
        self.log.touch()

    def answer(self, program="systemctl", failing="nothing"):
        script = self.folder / program
        script.write_text(
            f'#!/bin/sh\necho "$*" >> "{self.log}"\ncase "$*" in *{failing}*) echo "it broke" >&2; exit 1;; esac\n'
        )
        script.chmod(0o755)

    @property
    def calls(self):
        return self.log.read_text().splitlines()


@pytest.fixture(autouse=True)
def manager(site, tmp_path):
    stand_in = StandIn(tmp_path / "bin")
    site.env["PATH"] = str(stand_in.folder)
    return stand_in


@pytest.fixture
def unit(site, tmp_path):
    return tmp_path / ".config/systemd/user" / f"{service_name(site.root)}.service"


def test_print_shows_what_install_writes_and_changes_nothing(site, manager, unit):
    manager.answer()
    printed = site.run("service", "install", "--print").stdout
    assert not unit.exists() and not manager.calls
    assert "Started" in site.run("service", "install").stdout
    assert unit.read_text() == printed
    assert manager.calls[1:] == ["--user daemon-reload", f"--user enable {unit.name}", f"--user restart {unit.name}"]


@pytest.mark.parametrize("has_systemctl", [True, False])
def test_with_no_manager_the_file_is_written_and_the_rest_is_printed(site, manager, unit, has_systemctl):
    if has_systemctl:
        manager.answer(failing="show-environment")
    said = site.run("service", "install").stdout
    assert unit.exists() and len(manager.calls) == has_systemctl
    assert "NOT running" in said and f"  systemctl --user enable {unit.name}\n" in said
    assert f"systemctl --user disable --now {unit.name}" in site.run("service", "uninstall").stdout
    assert not unit.exists()


def test_a_failed_start_is_an_error_that_names_what_is_left(site, manager):
    manager.answer(failing="restart")
    done = site.run("service", "install", code=1)
    assert "it broke" in done.stderr and "--user enable" not in done.stderr
    assert "Started" not in done.stdout


def test_the_service_of_a_deleted_project_can_be_removed(site, manager, unit, tmp_path):
    manager.answer()
    site.run("service", "install")
    gone, site.root = site.root, tmp_path
    shutil.rmtree(gone)
    assert "Stopped" in site.run("-C", gone, "service", "uninstall").stdout
    assert manager.calls[-2:] == [f"--user disable --now {unit.name}", "--user daemon-reload"]
    assert not unit.exists()
    assert "No service is installed" in site.run("-C", gone, "service", "uninstall").stdout


def test_a_bad_config_is_not_installed(site, unit):
    site.configure(alerts={"url": []})
    assert "Did you mean `urls`?" in site.run("service", "install", code=1).stderr
    assert not unit.exists()


def test_secrets_of_the_shell_are_named_and_never_written(site):
    site.configure([{"preset": "codex", "pass_env": ["OPENAI_API_KEY"]}])
    done = site.run(
        "service", "install", "--print", OPENAI_API_KEY="hush", MARVIN_WATCH_ALERTS__URLS='["json://127.0.0.1/hush"]'
    )
    assert "MARVIN_WATCH_ALERTS__URLS, OPENAI_API_KEY" in done.stderr
    assert "hush" not in done.stdout + done.stderr


def test_another_systems_form_is_only_printed(site, unit):
    assert "<plist" in site.run("service", "install", "--print", "--for", "launchd").stdout
    assert "Add --print" in site.run("service", "install", "--for", "launchd", code=2).stderr
    site.run("service", "uninstall", "--print", code=2)
    assert not unit.exists()


@pytest.mark.parametrize(
    ("form", "program", "not_loaded", "verbs"),
    [
        ("launchd", "launchctl", "[0-9]/marvin-watch-shop", "print bootout print bootstrap print bootout"),
        ("windows", "schtasks", "/End", "/Query /End /Create /Run /Query /End /Delete"),
    ],
)
def test_the_other_managers_replace_a_service_that_may_not_be_loaded(
    manager, monkeypatch, tmp_path, form, program, not_loaded, verbs
):
    for name, value in {"PATH": manager.folder, "HOME": tmp_path, "LOCALAPPDATA": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    manager.answer(program, failing=not_loaded)
    driven = MANAGERS[form]("marvin-watch-shop")
    assert "Started" in "".join(installation.install(driven, "Zoë"))
    assert driven.file.read_text(encoding=driven.encoding) == "Zoë"
    assert "it broke" in "".join(installation.uninstall(driven))
    assert not driven.file.exists()
    assert [call.split()[0] for call in manager.calls] == verbs.split()


# As others report of the real one: `bootout` returns at once, and `bootstrap` fails until the service has gone.
LAUNCHCTL = """#!/bin/sh
cd "${0%/*}"
read -r left < looks-left
case "$1 $2" in
    "print "*/marvin-watch-shop) [ "$left" != 0 ] && echo $((left - 1)) > looks-left;;
    "bootstrap "*) [ "$left" = 0 ] && echo bootstrapped >> calls;;
esac
"""


@pytest.mark.parametrize("ever_stops", [True, False])
def test_launchd_gets_the_new_service_only_when_the_old_has_gone(manager, monkeypatch, tmp_path, ever_stops):
    monkeypatch.setenv("PATH", str(manager.folder))
    monkeypatch.setenv("HOME", str(tmp_path))
    (manager.folder / "launchctl").write_text(LAUNCHCTL)
    (manager.folder / "launchctl").chmod(0o755)
    (manager.folder / "looks-left").write_text("2\n" if ever_stops else "-1\n")
    steps = installation.install(MANAGERS["launchd"]("marvin-watch-shop"), "")
    if ever_stops:
        list(steps)
    else:
        monkeypatch.setattr(installation, "_SECONDS_TO_UNLOAD", 0)
        with pytest.raises(MarvinError, match=r"(?s)NOT started.*launchctl bootstrap"):
            list(steps)
    assert manager.calls == ["bootstrapped"] * ever_stops
