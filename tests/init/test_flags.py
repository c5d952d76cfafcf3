"""`init` with no terminal."""

import os
import shutil
import signal
import stat

import pytest

from marvin_watch import Marvin, MarvinError
from marvin_watch.hooks import install
from marvin_watch.project.home import Home
from marvin_watch.project.settings import load_settings
from tests.support.disk import snapshot, undated_snapshot
from tests.support.repository import Repository
from tests.support.site import Site


@pytest.fixture
def here(bare, monkeypatch):
    """The same machine, for calls in this process."""
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in bare.env.items():
        monkeypatch.setenv(name, value)
    return bare


def test_flags_do_what_they_say_once_and_send_nothing(bare, phone):
    flags = ["--notify", phone.url, "--successor", "Codex", "--access", "WORK", "--hooks"]
    said = bare.run("init", *flags, stdin="y\n" * 9).stdout
    settings = load_settings(Home(bare.home))
    assert [url.get_secret_value() for url in settings.alerts.urls] == [phone.url]
    assert [(each.name, each.access) for each in settings.successor] == [("codex", "work")]
    assert stat.S_IMODE((bare.home / "config.toml").stat().st_mode) == 0o600
    assert bare.project.home.last_good_config.read_bytes() == (bare.home / "config.toml").read_bytes()
    assert [path.name for path in bare.root.iterdir()] == [".marvin-watch"]
    assert install.installed_command(bare.root.parent / ".codex/hooks.json")
    before = undated_snapshot(bare.root)
    bare.run("init", *flags)
    assert undated_snapshot(bare.root) == before and not phone.requests and phone.SECRET not in said


def test_it_says_what_keeps_a_successor_from_working(bare):
    said = bare.run("init", "--successor", "gemini", "--access", "orchestrate").stdout
    assert "gemini is not on the PATH" in said and "init --access work" in said


def test_a_successor_gets_no_rights_that_nobody_asked_for_and_init_says_what_it_lacks(bare):
    assert "--access work" in bare.run("init", "--successor", "claude").stdout
    (bare.channel / "tasks/t-1").mkdir(parents=True)
    assert "--access work" not in bare.run("init", "--successor", "codex").stdout
    assert [each.access for each in load_settings(Home(bare.home)).successor] == ["orchestrate"] * 2


def test_a_cli_that_would_not_be_watched_is_named(bare, tmp_path):
    shutil.copy(tmp_path / "bin/codex", tmp_path / "bin/opencode")
    for flags in (["--user", "--hooks"], []):
        assert "watched only if you start it with `marvin-watch run -- opencode`" in bare.run("init", *flags).stdout
    bare.run("hooks", "uninstall", "codex", "--user")
    findings = [each for each in bare.json("doctor")["findings"] if each["check"] == "hooks"]
    levels = {each["text"].partition(":")[0]: each["level"] for each in findings}
    assert levels == {"claude": "ok", "codex": "warning", "opencode": "warning"}


def test_the_service_is_written_even_where_no_manager_answers(bare, tmp_path):
    assert "NOT running yet" in bare.run("init", "--service").stdout
    (file,) = (path for path in tmp_path.rglob("marvin-watch-shop-*") if path.is_file())
    assert str(bare.root) in file.read_text()


@pytest.mark.parametrize(
    ("wishes", "planted", "cause"),
    [
        ({"notify": ["hush"]}, {}, "Apprise does not accept"),
        ({"notify": ["json://127.0.0.1/hush\x1b"]}, {}, "control character"),
        ({"successors": ["cladue"]}, {}, "Choose from: claude"),
        ({"successors": "codex"}, {}, "give a list"),
        ({"access": "work"}, {}, "Name one with --successor"),
        ({"successors": ["codex"], "access": "root"}, {}, "one of orchestrate"),
        ({"successors": ["codex"], "access": "work", "pass_env": ["sk-hush"]}, {}, "not its value"),
        ({"hooks": True}, {"../.codex/hooks.json": b"{"}, "not valid JSON"),
        ({"hooks": True}, {"../.codex": b""}, ".codex"),
    ],
)
def test_what_would_fail_is_found_before_anything_is_written(here, tmp_path, wishes, planted, cause):
    for name, content in planted.items():
        (here.root / name).parent.mkdir(exist_ok=True)
        (here.root / name).write_bytes(content)
    before = snapshot(tmp_path)
    with pytest.raises((MarvinError, OSError), match=cause) as error:
        Marvin.init(here.root, **wishes)
    assert snapshot(tmp_path) == before and "hush" not in str(error.value)


def test_ctrl_c_while_it_writes_waits_for_the_last_file(here, monkeypatch):
    real = install.install
    monkeypatch.setattr(install, "install", lambda *a: (os.kill(os.getpid(), signal.SIGINT), real(*a))[1])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Marvin.init(here.root, successors=["codex"], access="work", hooks=True)
    finally:
        signal.signal(signal.SIGINT, before)
    assert Marvin.init(here.root, successors=["codex"], hooks=True) == ()


def test_a_folder_that_is_not_the_top_of_a_repository_is_remarked_on_once(tmp_path):
    top = Repository(tmp_path / "shop").folder
    part, plain = Site(top / "src", init=False), Site(tmp_path / "plain", init=False)
    assert f"only a part of the repository {top}." in part.run("init").stderr
    assert "not in a git repository" in plain.run("init").stderr
    assert [site.run("init").stderr for site in (part, plain, Site(top, init=False))] == ["", "", ""]
