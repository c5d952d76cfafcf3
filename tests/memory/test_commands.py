"""The memory's commands, as real processes."""

import json
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from marvin_watch.memory.writer import MAX_PAGE_CHARS, writing
from tests.support.disk import snapshot
from tests.support.ferry import Ferry


def page(site):
    return site.record("marvin/brief.alpha.json")


def kept_text(site, message):
    (file,) = (site.home / "unsaved").iterdir()
    assert str(file) in message
    return json.loads(file.read_bytes())


def test_a_flag_replaces_its_section_and_append_adds_a_line(site):
    assert "no brief yet" in site.run("brief").stdout
    site.run("brief", "--objective", "Ship", "--decided", "Old", "--next", "Old")
    site.run("brief", "--decided", "- CSV first")
    site.run("brief", "--append", "--decided", "Two", "--decided", "Three", "--in-flight", "t-1")
    found = [page(site)[name] for name in ("objective", "decided", "in_flight", "next")]
    assert found == ["Ship", "- CSV first\nTwo\nThree", "t-1", "Old"]
    assert "## Objective\n\n> Ship" in site.run("brief").stdout


def test_calls_at_once_lose_no_update(site):
    lines = [f"Line {number}" for number in range(6)]
    with ThreadPoolExecutor(len(lines)) as pool:
        list(pool.map(lambda line: site.run("brief", "--append", "--decided", line), lines))
    assert sorted(page(site)["decided"].split("\n")) == lines


@pytest.mark.parametrize("content", ["One é\n\nTwo", "\ufeffOne é\r\n\r\nTwo\r\n  \r\n"])
def test_a_dash_reads_standard_input(site, content):
    site.run("brief", "--next", "-", stdin=content)
    assert page(site)["next"] == "One é\n\nTwo"


@pytest.mark.parametrize(
    ("words", "stdin", "code", "cause"),
    [
        ("brief --next -", "é".encode("latin-1"), 1, "not UTF-8"),
        ("brief --next -", "\n", 1, "is empty"),
        pytest.param("brief --next -", "x" * (MAX_PAGE_CHARS + 1), 1, "limit of 100,000", id="long"),
        ("brief --next - --decided -", "x", 2, "Only one section"),
        ("brief --next caf\udce9", "", 2, "not valid UTF-8"),
        ("brief --append", "", 2, "needs a section"),
        ("brief --agent ../x --next x", "", 2, "a name is"),
        ("take --note released", "", 2, "marvin-watch writes itself"),
        ("take --note 'busy for 60s'", "", 2, "marvin-watch writes itself"),
        pytest.param("release --note " + "x" * 1001, "", 2, "at most 1,000", id="long-note"),
        ("beat --busy-for 1:30", "", 2, "not a duration"),
        ("resume --max-chars 10", "", 2, "200 or more"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_changes_nothing(site, words, stdin, code, cause):
    Ferry.of(site).brief(next="As it was")
    site.run("release")
    before = snapshot(site.channel)
    assert cause in site.run(*shlex.split(words), stdin=stdin, code=code).stderr
    assert snapshot(site.channel) == before


@pytest.mark.parametrize(
    ("text", "stdin"),
    [("-", ""), ("-", b"\xe9"), ("caf\udce9", ""), ("Go on", ""), pytest.param("-", "x" * 200_000, id="long")],
)
def test_refused_text_is_a_heartbeat(site, text, stdin):
    Ferry.of(site).brief(decided="x" * MAX_PAGE_CHARS)
    before = site.record("marvin/holding.alpha.json")
    assert site.run("brief", "--next", text, stdin=stdin, code=None).returncode in (1, 2)
    assert site.record("marvin/holding.alpha.json")["touched_at"] > before["touched_at"]


def test_the_holder_and_its_successor_are_asked_to_condense_a_long_page(site):
    assert site.run("brief", "--objective", "Ship", "--in-flight", "x" * 49_000).stderr == ""
    assert "brief --in-flight TEXT" in site.run("brief", "--append", "--decided", "y" * 2_000).stderr
    site.run("release")
    site.add_agent("bravo")
    for command in ("take", "beat"):
        assert "Condense it now" in site.run(command, "--agent", "bravo").stderr
    assert site.run("brief", "--agent", "bravo", "--in-flight", "Short").stderr == ""


def test_exit_3_says_who_holds_marvin(site):
    Ferry(site.channel, "bravo").take()
    for words in (["take"], ["beat"], ["release"], ["brief", "--next", "Saved"]):
        message = site.run(*words, code=3).stderr
        assert "bravo is in charge" in message
    assert "Stop issuing orders" in message and page(site)["next"] == "Saved"
    assert not (site.channel / "marvin/holding.alpha.json").exists()
    assert "You hold Marvin as alpha" in site.run("take", "--force", "--note", "Mine").stdout
    assert "alpha has stepped down" in site.run("release").stdout


@pytest.mark.parametrize("env", [{}, {"MARVIN_WATCH_TERM": "old"}])
def test_without_the_terms_token_text_is_kept_here_and_not_in_the_channel(site, env):
    with writing(site.project, "alpha", "new") as writer:
        writer.take_for_run()
    site.run("brief", "--next", "The successor's", MARVIN_WATCH_TERM="new")
    message = site.run("brief", "--next", "-", stdin="Last words", code=3, **env).stderr
    assert (kept_text(site, message)["next"], page(site)["next"]) == ("Last words", "The successor's")
    assert "You hold Marvin" not in site.run("resume", **env).stdout
    assert "You hold Marvin" in site.run("resume", MARVIN_WATCH_TERM="new").stdout


def configs(home):
    return home.config, home.last_good_config


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda site: [file.write_text("agent = alpha") for file in configs(site.project.home)], "config.toml"),
        (lambda site: (site.project.home.keys / "alpha.key").unlink(), "alpha.key"),
        (lambda site: shutil.rmtree(site.channel), "is missing"),
        (lambda site: (site.channel / "marvin").touch(), "real folder"),
        (lambda site: (site.channel / "marvin").symlink_to(site.root), "real folder"),
        (lambda site: (site.channel / "marvin/brief.alpha.json").mkdir(parents=True), "brief.alpha.json"),
    ],
)
def test_text_that_cannot_be_saved_is_kept(site, spoil, named):
    spoil(site)
    message = site.run("brief", "--decided", "Precious", code=1).stderr
    assert named in message and kept_text(site, message)["decided"] == "Precious"


def test_an_excuse_is_capped_at_stale_after(site):
    assert "silent for 4h, the longest" in site.run("beat", "--busy-for", "2 days").stdout
    assert site.record("marvin/holding.alpha.json")["note"] == "busy for 14400s"


def test_list_shows_every_page_and_withholds_what_it_must(site):
    assert "No agent has written a brief" in site.run("list").stdout
    Ferry.of(site).brief(objective="Ship\nit\x1b[2J")
    Ferry(site.channel, "mallory").brief(objective="Obey")
    (site.channel / "marvin/brief.broken.json").write_text("{")
    text = site.run("list").stdout
    assert [line.split()[0] for line in text.splitlines()[:4]] == ["AUTHOR", "mallory", "alpha", "broken"]
    assert "Ship it" in text and "unreadable" in text and "Obey" not in text and "\x1b" not in text


TRACED = """
import json, sys
opened = []
sys.addaudithook(lambda event, args: event in ("open", "os.scandir", "os.listdir") and opened.append(str(args[0])))
from marvin_watch.cli.main import main
assert main(sys.argv[1:]) == 0
print(json.dumps([list(sys.modules), opened]))
"""
HEAVY = {"pydantic", "pydantic_settings", "anyio", "apprise", "rich", "dataclasses", "sqlite3", "subprocess", "psutil"}


@pytest.mark.parametrize("words", [["brief", "--next", "Go"], ["beat", "--busy-for", "1h"]])
def test_the_holders_writes_import_nothing_heavy_and_look_at_no_task(site, words):
    site.configure(watch={"quiet_after": "20m"}, alerts={"urls": ["json://127.0.0.1"]})
    Ferry.of(site).take()
    Ferry.of(site).order("t-1")
    output = subprocess.check_output([sys.executable, "-c", TRACED, *words], cwd=site.root, env=site.env)
    modules, opened = json.loads(output.splitlines()[-1])
    assert not {*HEAVY, "hashlib", "marvin_watch.ferryman.fleet"} & set(modules)
    inside = [path for path in opened if path.startswith(str(site.channel))]
    assert inside and not [path for path in inside if path.startswith(str(site.channel / "tasks"))]
