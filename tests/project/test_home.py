"""Where a project's files lie: none that is private in the tree, and none lost to git, a move or another HOME."""

import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from marvin_watch.hooks import fast
from marvin_watch.project.home import TABLE, Home
from marvin_watch.setup.init import Plan
from marvin_watch.setup.wishes import Wishes
from tests.support.repository import Repository
from tests.support.site import MARVIN_WATCH, Site, wait_for
from tests.support.watcher import AT_ONCE, successor

ALLOW_LIST = "*\n!*/\n!*.py\n!*.toml\n!*.json\n!.gitignore\n"
PYPROJECT = '[project]\nname = "shop"\nversion = "1"\n'
PROMPT, MESSAGE, TASK = "Rename the Zanzibar account", "Spare the Mombasa table", "Then close the Lamu shop"


def hook(site, event, **fields):
    payload = {"hook_event_name": event, "session_id": "s", "cwd": str(site.root), **fields}
    return site.run("hook", "--cli", "claude", stdin=json.dumps(payload))


@pytest.fixture
def repository(site):
    repository = Repository(site.root)
    repository.commit("Begin", "pyproject.toml", PYPROJECT)
    return repository


@pytest.fixture
def secrets(site, repository, watch, phone):
    """A night has been played. Gives the texts that must stay out of the tree."""
    site.configure([successor("finishes")], watch=AT_ONCE)
    site.run("init", "--notify", phone.url)
    hook(site, "SessionStart", source="startup")
    said = site.run("brief", "--next", "Go on").stdout
    hook(
        site,
        "PostToolUse",
        tool_name="Bash",
        tool_input={"command": "marvin-watch brief --next x"},
        tool_response={"stdout": said},
    )
    hook(site, "UserPromptSubmit", prompt=PROMPT)
    watcher = watch(site)
    site.run("release", "--note", "crashed")
    watcher.wait("ended")
    site.run("pause")
    watcher.stop()
    site.run("tell", MESSAGE)
    site.run("queue", TASK)
    for file in site.root.glob("started-*.json"):  # The stand-in's own copy of its handoff.
        file.unlink()
    home = site.project.home
    texts = [(home.keys / "alpha.key").read_text(), phone.url, PROMPT, MESSAGE, TASK]
    assert [text for text in texts if text not in text_below(home.state)] == []
    return texts


def text_below(folder):
    return "".join(file.read_text(errors="replace") for file in folder.rglob("*") if file.is_file())


def packed(root, folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder], cwd=root, check=True)
    with tarfile.open(folder / "shop-1.tar.gz") as sdist:
        return {name.partition("/")[2] for name in sdist.getnames()}


def test_nothing_private_reaches_an_sdist_or_a_stash(site, repository, secrets, tmp_path):
    opened = {row.name.partition("/")[0] for row in TABLE if row.open}
    assert {path.name for path in site.home.iterdir()} <= opened

    assert not [text for text in secrets if text in text_below(site.home)]
    assert packed(site.root, tmp_path) == {"pyproject.toml", "PKG-INFO", ".hgignore"}
    assert not repository.git("status", "--porcelain")

    repository.write(".gitignore", ALLOW_LIST)
    repository.git("add", "-A")
    assert "marvin" not in repository.git("ls-files")
    repository.git("stash", "--all")
    stashed = repository.git("show", "--text", "stash^3")
    assert "Go on" in stashed and not [text for text in secrets if text in stashed]


def test_init_announces_the_file_that_it_adds_for_hatchling(site, repository):
    plan = Plan(site.root, None, None, Wishes())
    assert ".hgignore" in " ".join(plan.changes()) and not (site.root / ".hgignore").exists()
    plan.carry_out()
    assert (site.root / ".hgignore").exists() and ".hgignore" not in " ".join(plan.changes())


def test_an_sdist_stays_clean_in_a_worktree_and_after_a_clean(site, repository, tmp_path):
    repository.git("worktree", "add", "-q", tmp_path / "other")
    site.run("-C", tmp_path / "other", "brief", "--next", "Go on")
    site.run("brief", "--next", "Go on")
    repository.git("clean", "-ffdx")
    assert "Go on" in site.run("resume").stdout
    for root in (site.root, tmp_path / "other"):
        assert (root / ".marvin-watch/channel/marvin").is_dir()
        assert packed(root, tmp_path) == {"pyproject.toml", "PKG-INFO", ".hgignore"}
        assert not repository.git("-C", root, "status", "--porcelain")


@pytest.mark.parametrize(
    ("files", "to_edit"),
    [
        ({"pyproject.toml": '[build-system]\nbuild-backend = "flit_core.buildapi"\n'}, None),
        ({".gitignore": "dist\r\n.marvin-watch/\r\n"}, None),
        ({".hgignore": "build\n"}, ".gitignore"),
        ({"pyproject.toml": "", "Dockerfile": "FROM python\nCOPY --chown=app . /app\n"}, ".dockerignore"),
        ({"pyproject.toml": "", "Dockerfile": "COPY ./src /app\nCOPY --from=build . .\n"}, None),
        ({"pyproject.toml": "", "Dockerfile": "COPY . .\n", ".dockerignore": "*\n!src\n"}, None),
    ],
)
def test_the_users_ignore_files_are_left_alone_and_the_missing_line_is_named(site, repository, files, to_edit):
    for name, text in files.items():
        repository.write(name, text)
    said = site.run("init").stderr
    assert (site.root / ".hgignore").exists() == (".hgignore" in files)
    assert {name: (site.root / name).read_bytes().decode() for name in files} == files
    if to_edit:
        remedy = f"Add the line `.marvin-watch/` to {site.root / to_edit}."
        findings = json.loads(site.run("doctor", "--json", code=None).stdout)["findings"]
        assert remedy in said and remedy in [finding["remedy"] for finding in findings]
        repository.write(to_edit, ".marvin-watch/\n")
        said = site.run("init").stderr
    assert "Add the line" not in said


@pytest.mark.parametrize("cleaner", ["clean -ffdx", "clean -fdX", "stash --all"])
def test_the_config_and_the_memory_come_back(site, repository, cleaner):
    site.configure(watch={"quiet_after": "7m"})
    site.run("brief", "--objective", "Ship the export")
    repository.commit("Add a folder", "src/app.py")
    config = site.project.home.config.read_text()
    repository.git(*cleaner.split())
    assert not site.home.exists()
    assert "Ship the export" in site.run("-C", site.root / "src", "resume").stdout
    assert site.project.home.config.read_text() == config
    assert "You hold Marvin" in site.run("beat").stdout and not repository.git("status", "--porcelain")


def test_a_cleaned_project_is_not_taken_for_the_one_above_it(site, repository):
    inner = Site(site.root / "inner", "bravo")
    repository.commit("Add a folder", "inner/app.py")
    repository.git("clean", "-ffdx", "inner")
    assert "as bravo" in inner.run("beat", XDG_STATE_HOME=str(site.project.home.user_state.parent)).stdout


def test_a_watcher_and_its_successor_work_on_through_a_clean(site, repository, watch, tmp_path):
    site.configure([successor("works", cwd=str(tmp_path))], watch=AT_ONCE)
    site.run("brief", "--objective", "Ship the export", "--next", "Go on")
    watcher, home = watch(site), site.project.home
    site.run("release", "--note", "crashed")
    watcher.wait("confirmed")
    wait_for(lambda: "Carried on" in text_below(home.copies))
    term = home.term.read_text()
    # Git gives up on a folder that the watcher writes in at that moment.
    wait_for(lambda: "Removing .marvin-watch/" in repository.git("clean", "-ffdx", check=False).splitlines())
    wait_for(lambda: all(path.exists() for path in (home.config, home.watcher_lock, home.link)), lambda: watcher.log)
    assert home.term.read_text() == term and "Carried on" in site.run("resume").stdout
    assert "already running" in site.run("watch", code=1).stderr
    (tmp_path / "exit-with").write_text("7")
    assert watcher.wait("ended")["exit_code"] == 7
    assert not watcher.events("alert", kind="fault")


def test_a_planted_link_leads_no_copy_out_of_the_folder(site, tmp_path):
    site.run("beat")
    home, outside = site.project.home, tmp_path / "outside"
    outside.mkdir()
    shutil.rmtree(home.channel)
    home.channel.symlink_to(outside)
    home.link.unlink()
    site.run("status", code=None)
    assert home.link.exists() and not list(outside.iterdir())


def test_a_new_folder_at_the_same_path_is_no_project(site, tmp_path):
    site.root.rename(tmp_path / "old")
    site.root.mkdir()
    assert "No project" in site.run("beat", code=1).stderr


def test_a_moved_project_keeps_its_state_even_through_a_later_clean(site, tmp_path):
    site.run("pause")
    state = site.project.home.state
    moved = Site(site.root.rename(tmp_path / "moved"), init=False)
    assert moved.json("status")["paused_until"] and moved.project.home.state == state
    shutil.rmtree(moved.home)
    assert moved.json("status")["paused_until"]


@pytest.mark.parametrize("original_is_moved", [False, True])
def test_a_copy_does_not_share_it(site, tmp_path, original_is_moved):
    site.run("brief", "--objective", "Ship the export")
    site.run("release")
    state = site.project.home.state
    copy = Site(shutil.copytree(site.root, tmp_path / "copy"), init=False)
    if original_is_moved:
        site = Site(site.root.rename(tmp_path / "moved"), init=False)
    for command in ("beat", "watch"):
        assert "is a copy of" in copy.run(command, code=1).stderr

    copy.run("init")
    assert "as alpha-2" in copy.run("beat").stdout and "Ship the export" in copy.run("resume").stdout
    copy.run("pause")
    assert copy.project.home.state != state == site.project.home.state
    assert not site.json("status")["paused_until"]


def test_a_clone_cannot_bring_a_state_folder(site, tmp_path):
    clone = Site(shutil.copytree(site.root, tmp_path / "clone"), init=False)
    brought = shutil.copytree(site.project.home.state, clone.home / "brought")
    Home.of_state(brought).owner_file.unlink()
    Home(clone.home, brought).write_link()
    assert "never read" in clone.run("beat", code=1).stderr


def test_another_home_finds_the_state(site, tmp_path):
    other = {"HOME": str(tmp_path / "second"), "XDG_STATE_HOME": str(tmp_path / "second/state")}
    site.run("pause", **other)
    assert "You hold Marvin" in site.run("beat", **other).stdout
    assert site.project.home.control.exists() and not (tmp_path / "second").exists()
    user_state = site.project.home.user_state
    shutil.rmtree(site.home)  # A run is told where to look then.
    assert "You hold Marvin" in site.run("beat", MARVIN_WATCH_STATE=str(user_state), **other).stdout


def test_a_watcher_without_the_state_names_the_mount_and_takes_it_at_any_path(site, watch, tmp_path):
    usual, mount = site.project.home.user_state, tmp_path / "mount"
    usual.rename(tmp_path / "host")
    assert f'-v "{usual}:{mount}"' in site.run("watch", code=1, MARVIN_WATCH_STATE=str(mount)).stderr
    assert not usual.exists() and not mount.exists()
    (tmp_path / "host").rename(mount)
    assert watch(site, MARVIN_WATCH_STATE=str(mount)).stop() == 0
    mount.rename(usual)
    site.run("beat")


@pytest.mark.parametrize("damage", ["", "[]", '{"version": 1, "folder": 3}', '{"version": 1, "folder": "/nowhere"}'])
def test_a_damaged_link_is_written_again(site, damage):
    link = site.project.home.link
    before = link.read_text()
    link.write_text(damage)
    site.run("beat")
    assert link.read_text() == before


def test_brief_and_beat_work_where_only_the_workspace_can_be_written(site):
    sandbox = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--bind", str(site.root), str(site.root)]
    if not shutil.which("bwrap") or subprocess.run([*sandbox, "true"]).returncode:
        pytest.skip("bubblewrap does not work here.")
    Site(site.root.parent / "peer", "bravo", site.channel)  # A name that is not pinned yet.
    site.configure(watch={"quiet_after": "7m"})  # And a config that is not resolved yet.
    site.program = [*sandbox, *MARVIN_WATCH]
    for words in (["brief", "--next", "Go on"], ["beat"], ["release"], ["take"], ["brief", "--append", "--next", "On"]):
        assert site.run(*words).stderr == ""
    assert "Go on" in site.run("resume").stdout
    for words in (["pause"], ["trust", "bravo"]):
        assert "Read-only" in site.run(*words, code=1).stderr

    site.program = MARVIN_WATCH
    hook(site, "SessionStart", source="startup")  # A hook runs outside the sandbox.
    shutil.rmtree(site.home)
    assert "Go on" in site.run("resume").stdout


def test_the_quick_way_out_spells_its_paths_as_the_table_does(site):
    home = site.project.home
    assert (site.root / fast.LINK, home.state / fast.FOLDER) == (home.link, home.passes)
