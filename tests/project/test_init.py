import shutil
import stat

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.project.setup import set_up
from marvin_watch.project.trust import read_signer
from tests.support.disk import snapshot, undated_snapshot
from tests.support.ferry import Ferry
from tests.support.site import Site
from tests.support.vectors import MAIN, SEEDS


@pytest.fixture
def ferryman(tmp_path):
    """Bravo's checkout of the vector project."""
    site = Site(tmp_path / "repo", "bravo", channel=tmp_path / "comms/demo-ferryman", init=False)
    shutil.copytree(MAIN.channel, site.channel)
    (site.root / ".ferryman/keys").mkdir(parents=True)
    (site.root / ".ferryman/bridge.toml").write_text(f'project = "demo"\ncommunications = "{site.channel}"\n')
    (site.root / ".ferryman/keys/bravo.key").write_text(SEEDS["bravo"])
    (site.root / ".ferryman/keys/bravo.enc.key").write_text("0" * 64)
    return site


def test_init_makes_a_private_key_a_roster_entry_and_a_channel_and_is_safe_to_repeat(tmp_path):
    site = Site(tmp_path / "shop", init=False)
    assert "Next:" in site.run("init", "--agent", "Alpha").stdout
    key = site.project.home.keys / "alpha.key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert site.record("agents/alpha.json")["public_key"] == read_signer(site.project, "alpha").public_key
    assert (site.home / ".gitignore").read_text() == "*\n"
    before = undated_snapshot(site.root)
    site.run("init")
    assert undated_snapshot(site.root) == before


def test_the_variable_names_the_folder_to_set_up_as_the_flag_does(site):
    (site.root / "inner").mkdir()
    site.run("init", MARVIN_WATCH_PROJECT=str(site.root / "inner"))
    assert (site.root / "inner/.marvin-watch").is_dir()


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("shared/agents/any.json", '{"name": "Bravo", "role": "reserved"}'),
        ("shared/agents/bravo.json", "{half synced"),
        ("agents-pinned/bravo.pub", "a" * 64),
    ],
)
def test_no_key_is_made_for_a_name_that_is_taken(tmp_path, path, content):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(content)
    before = snapshot(tmp_path)
    with pytest.raises(MarvinError, match="name bravo is taken"):
        set_up(tmp_path / "shop", "bravo", tmp_path / "shared")
    assert snapshot(tmp_path) == before


def test_init_does_not_switch_channels(site, tmp_path):
    assert "already uses the shared folder" in site.run("init", "--channel", tmp_path / "other", code=1).stderr


def test_the_remedies_for_a_deleted_channel_lead_to_a_new_one(site):
    site.project.home.last_good.mkdir()
    shutil.rmtree(site.channel)
    assert "`marvin-watch init`" in site.run("beat", code=1).stderr
    assert "make an empty folder" in site.run("init", code=1).stderr
    site.channel.mkdir()
    site.run("init")
    site.run("beat")


def test_init_restores_a_lost_roster_entry(site):
    (site.channel / "agents/alpha.json").unlink()
    assert "Added alpha to the list of agents" in site.run("init").stdout


@pytest.mark.parametrize("init", [False, True])
def test_a_ferryman_project_works_with_ferrymans_key_and_gets_none_of_ours(ferryman, init):
    before = snapshot(ferryman.root / ".ferryman")
    if init:
        ferryman.run("init")
    ferryman.run("brief", "--next", "Carry on")
    handoff = ferryman.json("resume")
    assert (handoff["project"], handoff["holder"], handoff["pages"][0]["next"]) == ("demo", "bravo", "Carry on")
    assert not ferryman.project.home.keys.exists()
    ferryman.run("init", "--agent", "night-shift")
    assert (ferryman.project.home.keys / "night-shift.key").exists()
    assert snapshot(ferryman.root / ".ferryman") == before


def test_among_several_of_ferrymans_keys_one_must_be_chosen(ferryman):
    (ferryman.root / ".ferryman/keys/Alpha.key").write_text(SEEDS["alpha"])
    assert "alpha, bravo" in ferryman.run("init", code=1).stderr
    assert "alpha, bravo" in ferryman.run("beat", code=1).stderr
    ferryman.run("take", "--force", "--agent", "alpha")


def test_readers_write_nothing_in_a_ferryman_project_or_a_bare_channel(ferryman, tmp_path):
    outside = Site(tmp_path / "outside", init=False)
    before = snapshot(tmp_path)
    for command in ("resume", "list", "brief", "trust"):
        assert "bravo" in ferryman.run(command).stdout
    for command in ("resume", "list"):
        assert "CSV only" in outside.run(command, "--channel", ferryman.channel).stdout
    assert "not a shared folder" in outside.run("resume", "--channel", ".", code=1).stderr
    assert snapshot(tmp_path) == before


def test_readers_write_nothing_in_a_project_of_ours(site):
    site.run("brief", "--next", "Go")
    Ferry(site.channel, "newcomer").order("t-1")
    before = snapshot(site.root)
    for command in ("resume", "list", "brief", "trust"):
        site.run(command)
    assert snapshot(site.root) == before


@pytest.mark.parametrize("form", ["{}\n", "\ufeff{}\r\n", "  {}  "])
def test_a_key_as_an_editor_saves_it(site, form):
    key, before = site.project.home.keys / "alpha.key", read_signer(site.project, "alpha")
    key.write_bytes(form.format(key.read_text().upper()).encode())
    assert read_signer(site.project, "alpha") == before


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "is missing"), ("5ec2e7" * 10, "64 hex digits"), ("5ec2e700" * 8, "not the key")]
)
def test_a_bad_key_is_named_and_not_shown(site, content, cause):
    key = site.project.home.keys / "alpha.key"
    key.write_text(content) if content else key.unlink()
    message = site.run("beat", code=1).stderr
    assert str(key) in message and cause in message and "5ec2e7" not in message
    site.run("init", code=1)
    assert key.read_text() == content if content else not key.exists()
