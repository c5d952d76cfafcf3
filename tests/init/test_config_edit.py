import tomllib
from codecs import BOM_UTF8

import pytest

from marvin_watch.base.errors import UsageError
from marvin_watch.project.config_text import example
from marvin_watch.project.settings import Settings
from marvin_watch.setup.wishes import Wishes, edited

URL = 'json://127.0.0.1/a"b\\c#d'
WISHES = Wishes((URL,), ("claude", "codex"), "work")
LAYOUTS = [
    "",
    example(agent="alpha"),
    "# Mine.\n[alerts]  # Loud.\nurls = [\n  'json://127.0.0.1/1',  # Phone.\n]\n\n[watch]\ngrace = '1m' # Café.",
    "alerts = {remind_every = '2h'}  # Inline.\nsuccessor = [{preset = 'Claude'}]\n",
    "alerts.remind_every = '2h'  # Dotted.\nsuccessor = []\n",
    "[[successor]]\npreset = 'claude'\n[successor.env]\nA = 'b'\n[watch]\n[[successor]]\ncommand = ['x']  # Apart.\n",
    "[watch]\n# [alerts]\ngrace = '1m'\n# [[successor]]\nsettle = '1m'\n",
]


def settings_in(content):
    return Settings(**tomllib.loads(content.decode("utf-8-sig")))


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("text", LAYOUTS, ids=range(len(LAYOUTS)))
def test_any_layout_gets_the_wishes_once_and_keeps_the_rest(text, windows):
    content = BOM_UTF8 + text.replace("\n", "\r\n").encode() if windows else text.encode()
    new, changes = edited(content, WISHES)
    before, after = settings_in(content), settings_in(new)
    assert changes and [url.get_secret_value() for url in after.alerts.urls[len(before.alerts.urls) :]] == [URL]
    assert {each.name: each.access for each in after.successor if each.preset} == {"claude": "work", "codex": "work"}
    assert (after.watch, after.alerts.remind_every) == (before.watch, before.alerts.remind_every)
    comments = [line.partition("# ")[2] for line in text.splitlines()]
    assert [comment for comment in comments if comment.encode() not in new] == []
    assert new.startswith(BOM_UTF8) == windows
    assert new.count(b"\r\n") == new.count(b"\n") * (b"\r\n" in content)
    assert edited(new, WISHES) == (new, [])


@pytest.mark.parametrize("last", ["version = 1", "[alerts]", "[[successor]]\npreset = 'gemini'", "# [[successor]]"])
def test_a_last_line_with_no_end_is_edited(last):
    assert [each.name for each in settings_in(edited(last.encode(), WISHES)[0]).successor][-2:] == ["claude", "codex"]


def test_the_line_ends_that_the_config_reader_takes_are_kept():
    new = edited(b"# Mine.\rversion = 1\r", WISHES)[0]
    assert b"\n" not in new and len(settings_in(new.replace(b"\r", b"\n")).successor) == 2


def test_the_explained_keys_can_still_be_uncommented():
    new = edited(example(agent="alpha").encode(), WISHES)[0]
    for line in (b"remind_every", b"[launch]", b"hours", b"max_runtime"):
        new = new.replace(b"# " + line + b" =", line + b" =").replace(b"# " + line + b"\n", line + b"\n")
    settings = settings_in(new)
    assert settings.launch.hours and settings.successor[0].max_runtime and len(settings.successor) == 2


CHAIN = b"[[successor]]\nname = 'night'\npreset = 'claude'\n[[successor]]\nname = 'mine'\ncommand = ['x']\n"


@pytest.mark.parametrize(
    ("wishes", "levels"),
    [
        (Wishes(successors=("claude", "night", "mine")), {"night": "orchestrate"}),
        (Wishes(successors=("codex",), has_fleet=True), {"night": "orchestrate", "codex": "orchestrate"}),
        (Wishes(successors=("codex",), access="full"), {"night": "orchestrate", "codex": "full"}),
        (Wishes(successors=("night",), access="work"), {"night": "work"}),
        (Wishes(access="work"), {"night": "work"}),
    ],
)
def test_rights_change_only_for_those_that_a_flag_means(wishes, levels):
    assert {each.name: each.access for each in settings_in(edited(CHAIN, wishes)[0]).successor if each.preset} == levels


def test_a_command_has_no_access_level():
    with pytest.raises(UsageError, match="is for presets"):
        edited(CHAIN, Wishes(successors=("mine",), access="work"))
