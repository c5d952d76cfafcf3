import sys

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.project.locate import find_project
from tests.support.site import Site


def test_the_project_is_found_from_below_by_flag_and_by_variable(site, tmp_path):
    site.run("brief", "--objective", "Found")
    below, elsewhere = Site(site.root / "src/deep", init=False), Site(tmp_path / "elsewhere", init=False)
    for done in (
        below.run("list"),
        elsewhere.run("-C", site.root, "list"),
        elsewhere.run("list", "-C", site.root, MARVIN_WATCH_PROJECT="/nowhere"),
        elsewhere.run("list", MARVIN_WATCH_PROJECT=str(site.root)),
    ):
        assert "Found" in done.stdout


def test_with_no_project_the_remedy_is_named(tmp_path):
    with pytest.raises(MarvinError, match="marvin-watch init"):
        find_project(str(tmp_path))
    with pytest.raises(MarvinError, match="not a folder"):
        find_project("~no-such-user/shop")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere paths are always Unicode")
def test_a_path_that_the_locale_cannot_spell_is_explained(tmp_path):
    site = Site(tmp_path / "shop", channel=tmp_path / "Zürich")
    assert "LC_ALL=C.UTF-8" in site.run("beat", code=1, LC_ALL="C", PYTHONUTF8="0").stderr


def plant(folder, marker):
    (folder / marker).parent.mkdir(parents=True)
    (folder / marker).write_text('agent = "planted"\n')
    return str(folder)


@pytest.mark.parametrize("marker", [".marvin-watch/config.toml", ".ferryman/bridge.toml"])
@pytest.mark.parametrize("inside", ["", "tasks/t-1"])
def test_a_project_planted_in_a_channel_is_never_read(site, tmp_path, marker, inside):
    assert find_project(plant(site.channel / inside, marker)).root == site.root

    shared = Site(tmp_path / "other", channel=tmp_path / "shared").channel
    with pytest.raises(MarvinError, match="inside the shared folder"):
        find_project(plant(shared / inside, marker))
    assert "inside the shared folder" in Site(shared / inside, init=False).run("init", code=1).stderr


def test_a_repository_with_its_own_agents_folder_is_no_channel(site):
    (site.root / "agents").mkdir()
    (site.root / "agents/reviewer.json").write_text('{"name": "reviewer", "role": "reviews code"}')
    assert find_project(str(site.root)).root == site.root


def test_a_channel_that_would_hold_the_keys_is_refused(tmp_path):
    site = Site(tmp_path / "shop", init=False)
    assert "read its keys" in site.run("init", "--channel", ".", code=1).stderr
    assert not site.home.exists()
