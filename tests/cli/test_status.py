import json
import shutil
import signal
import time

import pytest

from marvin_watch.base.times import HOUR, MINUTE
from marvin_watch.project.home import Home
from marvin_watch.state import database
from tests.support.ferry import Ferry
from tests.support.site import PATIENCE, Site, wait_for
from tests.support.terminal import is_plain, on_terminal, running
from tests.support.watcher import AT_ONCE, died_long_ago, successor

MARKUP = "[bold red]ship[/] :smile: [/nope]"


@pytest.fixture
def several(site, tmp_path):
    """Alive, gone, with a bad config and no good one before it, and missing."""
    Ferry.of(site).brief(objective="Ship")
    died_long_ago(Site(tmp_path / "[red]blog"))
    Site(tmp_path / "wiki").configure(watch={"quiet": 1})
    Home(tmp_path / "wiki/.marvin-watch").last_good_config.unlink()
    return [tmp_path / name for name in ("shop", "[red]blog", "wiki", "nowhere")]


def test_a_terminal_gets_a_coloured_panel_in_which_text_stays_text(site):
    Ferry.of(site).brief(objective=f"{MARKUP} \x1b[2J")
    screen = on_terminal(site, "status")
    assert "╭─ shop: ALIVE" in screen.text and "\x1b[32m" in screen.raw
    assert MARKUP in screen.text and "\x1b[2J" not in screen.raw
    assert max(map(len, screen.text.splitlines())) == 80


@pytest.mark.parametrize("command", ["status", "status .", "history", "doctor"])
def test_piped_or_without_colour_it_is_plain(site, watch, command):
    Ferry.of(site).brief(objective=MARKUP)
    watch(site)
    wait_for(lambda: database.history(site.project.home.database), "the saved history")
    for text in (
        site.run(*command.split(), FORCE_COLOR="1").stdout,
        on_terminal(site, *command.split(), NO_COLOR="1").raw,
    ):
        assert "alpha" in text and is_plain(text)


def test_the_table_names_nobody_in_charge_once_the_agent_has_left(site, tmp_path):
    site.run("take")
    (blog := Site(tmp_path / "blog")).run("take")
    blog.run("done")
    rows = [line.split()[:3] for line in site.run("status", site.root, blog.root).stdout.splitlines()[1:]]
    assert rows == [["shop", "alive", "alpha"], ["blog", "released", "-"]]


def test_json_does_not_load_rich(site):
    imports = site.run("status", "--json", PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "marvin_watch.report.status" in modules and "rich" not in modules


def test_it_shows_the_successors_the_pause_the_watchers_and_what_is_undelivered(site, watch, phone, tmp_path):
    phone.status = 500
    site.configure(
        [successor("limit", "first"), successor("works", "second")], watch=AT_ONCE, alerts={"urls": [phone.url]}
    )
    died_long_ago(site)
    watch(site).wait("state", state="alive")
    watch(Site(tmp_path / "other", "bravo", site.channel))
    wait_for((site.channel / "marvin/watch/watcher.bravo.json").exists, "the other watcher's beacon")
    site.run("pause", "--for", "2h")
    (site.channel / "agents/junk.json").write_text("{")
    shown = site.run("status").stdout
    for words in (
        "shop: alive.",
        "State       changes in ",
        "by alpha, ",
        "ends in 1h 59m",
        "alpha: running here",
        "bravo: heard",
        "not trusted",
        "first: resting (usage-limit); ready in 3h",
        "second: running",
        "undelivered",
        "Problems    agents/junk.json",
    ):
        assert words in shown


def test_several_projects_make_one_table_and_a_broken_one_is_a_row(site, several):
    expected = [["shop", "alive"], ["[red]blog", "gone"], ["wiki", "error"], ["nowhere", "error"]]
    rows = site.run("status", *several, code=1).stdout.splitlines()
    assert [row.split()[:2] for row in rows[1:]] == expected
    assert "unknown key `watch.quiet`" in rows[3]
    found = json.loads(site.run("status", *several, "--json", code=1).stdout)
    assert [[each["project"], each["state"]] for each in found] == expected
    assert "[red]blog" in on_terminal(site, "status", *several, code=1).text
    assert [each["project"] for each in site.json("status", ".")] == ["shop"]


def test_one_broken_project_is_an_error(site, several):
    assert "unknown key" in site.run("-C", several[2], "status", code=1).stderr


def test_a_bare_channel_is_read_and_nothing_is_written(site, tmp_path):
    Ferry.of(site).brief(objective="Ship")
    before = set(tmp_path.rglob("*"))
    shown = site.run("status", "--channel", site.channel).stdout
    assert "alive" in shown and "Watcher" not in shown
    assert set(tmp_path.rglob("*")) == before


def configs(home):
    return home.config, home.last_good_config


@pytest.mark.parametrize(
    ("arrange", "code", "words"),
    [
        (lambda site, alpha: alpha.brief(), 0, "OK - shop: alive"),
        (lambda site, alpha: (alpha.brief(), site.run("release")), 0, "OK - shop: released"),
        (lambda site, alpha: None, 1, "WARNING - shop: vacant"),
        (lambda site, alpha: alpha.brief(at=time.time_ns() - 25 * MINUTE), 1, "WARNING - shop: late"),
        (lambda site, alpha: (alpha.brief(at=time.time_ns() - 5 * HOUR), alpha.take()), 1, "The brief is stale"),
        (lambda site, alpha: (alpha.brief(), site.project.home.database.write_text("x")), 1, "1 problem"),
        (lambda site, alpha: died_long_ago(site), 2, "CRITICAL - shop: gone"),
        (lambda site, alpha: site.channel.rename(site.root / "away"), 3, "UNKNOWN - shop: blind"),
        (lambda site, alpha: site.configure(watch={"quiet": 1}), 1, "1 problem"),
        (lambda site, alpha: [f.write_text('"a|b" = 1') for f in configs(Home(site.home))], 3, "`a/b`"),
        (lambda site, alpha: (shutil.rmtree(site.project.home.state), shutil.rmtree(site.home)), 3, "No project"),
    ],
)
def test_check_is_a_nagios_plugin(site, arrange, code, words):
    arrange(site, Ferry.of(site))
    (line,) = site.run("status", "--check", code=code).stdout.splitlines()
    assert words in line


def test_check_of_several_gives_the_worst(site, several):
    line = site.run("status", "--check", *several, code=2).stdout
    assert line.startswith("MARVIN CRITICAL - [red]blog: gone.") and line.endswith("1 of 4 projects OK.\n")
    site.run("status", "--check", several[0], several[2], code=3)
    site.run("status", "--check", "--follow", code=3)


def test_follow_redraws_survives_a_bad_config_and_gives_the_cursor_back(site):
    with running(site, "status", "--follow") as screen:
        screen.wait("VACANT")
        site.configure(watch={"quiet": 1})
        screen.wait("The last good config stays")
        site.configure()
        Ferry.of(site).brief()
        screen.wait("ALIVE")
        screen.process.send_signal(signal.SIGINT)
        assert screen.process.wait(PATIENCE) == 130
    assert screen.raw.rindex("\x1b[?25h") > screen.raw.rindex("\x1b[?25l")


def test_follow_on_a_pipe_prints_each_change_once(site):
    site.configure(watch={"quiet_after": "6s"})
    with running(site, "status", "--follow", "--json", terminal=False) as screen:
        screen.wait("vacant")
        Ferry.of(site).take()
        wait_for(lambda: '"idle"' in screen.text and screen.text.endswith("\n"), "the holder to be idle")
    states = [json.loads(line)["state"] for line in screen.text.splitlines()]
    assert (states[0], states[-1]) == ("vacant", "idle")
    assert len(states) == len(set(states))


def test_a_usage_error_under_check_is_unknown_and_not_critical(site):
    site.run("status", "--check", "--bogus", code=3)
    site.run("status", "--bogus", code=2)


def test_it_says_that_an_incident_is_acknowledged(site, watch):
    died_long_ago(site)
    site.configure(watch=AT_ONCE)
    watch(site)
    wait_for(lambda: database.history(site.project.home.database), "the saved incident")
    assert "acknowledged" not in site.run("status").stdout
    site.run("ack")
    assert "acknowledged" in site.run("status").stdout


def test_a_link_in_place_of_the_watchers_folder_is_not_followed(site, watch, tmp_path):
    other, records = watch(Site(tmp_path / "other", "bravo", site.channel)), site.channel / "marvin/watch"
    wait_for((records / "watcher.bravo.json").exists, "the other watcher's beacon")
    other.kill()
    assert [row["name"] for row in site.json("status")["watchers"]] == ["bravo"]
    records.symlink_to(records.rename(tmp_path / "elsewhere"))
    assert site.json("status")["watchers"] == []
