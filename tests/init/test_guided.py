"""`init` on a terminal."""

import re
import tomllib

import pytest
import segno

from marvin_watch.setup.wishes import new_topic
from tests.support.disk import snapshot
from tests.support.keyboard import typing
from tests.support.servers import Service


def config(site):
    return tomllib.loads((site.home / "config.toml").read_text())


def test_answers_alone_give_alerts_a_successor_and_hooks_and_a_second_run_changes_nothing(bare, tmp_path):
    posts = []
    with Service(lambda path, document: (posts.append(document), (200, {}))[1]) as ntfy:
        before = snapshot(tmp_path)
        with typing(bare, "init", CODEX_API_KEY="hush", ANTHROPIC_API_KEY="hush") as user:
            user.answer("ntfy topic", "y")
            assert "Claude Code, Codex" in user.words and "Its server would see" in user.words
            user.answer("server", "ftp://127.0.0.1")
            user.answer("server", f"http://{ntfy.address}/")
            user.answer("Which may be started", "cladue")
            user.answer("Which may be started", "Codex, claude")
            user.answer("What may a successor do", "")
            user.answer("CODEX_API_KEY", "y")
            user.answer("ANTHROPIC_API_KEY", "")
            user.answer("hooks", "")
            user.answer("service", "")
            user.answer("Go ahead", "")
            assert snapshot(tmp_path) == before
            user.answer("Go ahead", "y")
            user.wait("Once you have subscribed")
            assert not posts
            user.answer("test alert", "")
            assert user.ended() == 0, user.text

        (url,) = tomllib.loads(bare.project.home.secrets.read_text())["alerts"]["urls"]
        topic = re.fullmatch(rf"ntfy://{ntfy.address}/(marvin-\w{{26}})\?mode=private", url)[1]
        assert [post["topic"] for post in posts] == [topic]
        assert drawn_code(user.text) == [list(row) for row in segno.make_qr(f"http://{ntfy.address}/{topic}").matrix]
        assert config(bare)["successor"] == [
            {"preset": "codex", "access": "work", "pass_env": ["CODEX_API_KEY"]},
            {"preset": "claude", "access": "work"},
        ]
        assert all((tmp_path / name).exists() for name in (".claude/settings.json", ".codex/hooks.json"))
        assert "0 faults" in user.text and "run -- claude" in user.text and "hush" not in user.text

        before = (bare.home / "config.toml").read_bytes()
        with typing(bare, "init") as user:
            user.answer("service", "")
            user.answer("test alert", "")
            assert user.ended() == 0, user.text
        assert (bare.home / "config.toml").read_bytes() == before and len(posts) == 1


def drawn_code(text):
    """The dark modules, without the border."""
    lines = [line for line in text.splitlines() if line.startswith("████")]
    rows = [[int(cell not in light) for cell in line] for line in lines for light in ("█▀", "█▄")]
    size = len(rows[0]) - 8
    return [row[4:-4] for row in rows[4 : 4 + size]]


@pytest.mark.parametrize(("keys", "code"), [("\x03", 130), ("\x04", 1), ("n", 1)])
def test_leaving_at_the_last_question_leaves_nothing(bare, tmp_path, keys, code):
    before = snapshot(tmp_path)
    with typing(bare, "init", "--successor", "codex", "--access", "full", "--hooks", "--service") as user:
        user.answer("ntfy topic", "")
        user.answer("Where should alerts go", "")
        user.answer("Go ahead", keys)
        assert user.ended() == code
    assert "anything that you can" in user.words and "as a service" in user.words
    assert "othing was changed" in user.text and snapshot(tmp_path) == before


def test_yes_asks_nothing_grants_only_what_the_flags_say_and_fails_if_the_alert_does(bare, phone):
    phone.status = 500
    with typing(bare, "init", "--yes", "--notify", phone.url) as user:
        assert user.ended() == 1
    assert phone.requests and "FAILED" in user.text and phone.SECRET not in user.text
    assert "successor" not in config(bare) and [path.name for path in bare.root.iterdir()] == [".marvin-watch"]


def test_topics_differ_and_a_bare_host_gets_tls():
    first, second = new_topic("NTFY.example.org"), new_topic("ntfy.example.org")
    assert first.name != second.name and first.url.startswith("ntfys://ntfy.example.org/marvin-")
