"""Starting the user's programs, which on Windows are mostly .cmd files."""

from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, starts
from tests.windows.machine import AGENT
from tests.windows.prefix import spelled

FOR_CMD = [
    *("", "two words", 'say "hi"', '"', "!PATH!", "^", "a^^b", "<in", ">out", "(a)", "a & echo b>leak", "a | b"),
    *(
        '" & echo b>leak & "',
        "a,b;c=d",
        "ends in\\",
        'a\\"b',
        "naïve",
        '{"key": "a \\"b\\" & c"}',
        'a={"C:\\\\a b" = 1}',
    ),
]
ANY_TEXT = [*FOR_CMD, "%PATH%", "100%", "%%", "%1", "日本", "two\r\nlines", "long " * 3000]


def test_any_text_passes_a_file_that_only_starts_a_program(site):
    site.install_as_npm_does()
    site.install_python_as(site.bin / "node_modules/@anthropic-ai/claude-code/bin/claude.exe")
    (site.bin / "claude.cmd").rename(site.bin / "compiled.cmd")
    site.install_batch_file("plain.cmd", first="")
    for number, command in enumerate([["codex"], ["compiled", spelled(AGENT)], ["plain"]]):
        site.run("run", "--", *command, "--at-once", *ANY_TEXT)
        assert starts(site)[number]["argv"][-len(ANY_TEXT) :] == ANY_TEXT


def test_text_stays_text_through_cmd(site):
    site.install_batch_file("wrapper.bat")
    site.run("run", "--", spelled(site.bin / "wrapper"), "--at-once", *FOR_CMD)
    assert starts(site)[0]["argv"][1:] == FOR_CMD
    assert not (site.root / "leak").exists()


def test_what_cannot_start_is_refused_before_the_lease_is_taken(site):
    site.install_as_npm_does()
    site.install_batch_file("gemini.cmd", first="SETLOCAL EnableDelayedExpansion")
    (site.bin / "node.exe").unlink()
    (site.root / "planted.cmd").write_text("@echo off\r\n")
    for words, cause in [
        (["run", "--", "gemini", "%PATH%"], "the sign %"),
        (["run", "--", "gemini", "!PATH!"], "the sign !"),
        (["run", "--", "gemini", "long " * 2000], "characters"),
        (["take-back", "--", "gemini"], "line break"),  # The handoff would be an argument.
        (["run", "--", "codex"], "needs node"),
        (["run", "--", "planted"], "no such program"),  # An agent can write to the project's folder.
    ]:
        assert cause in site.run(*words, code=1).stderr
    assert not list(site.channel.glob("marvin/holding.*"))

    site.configure([{"command": ["gemini", "two\nlines"]}])
    assert "line break" in site.run("doctor", code=1).stdout


def test_a_presets_toml_passes_through_cmd(site, watch):
    """The night launches one that npm has installed."""
    site.install_batch_file("codex.cmd")
    own_path = {"Path": spelled(site.bin.rename(site.bin.with_name("elsewhere")))}  # As Windows spells it.
    site.configure([{"preset": "codex", "args": ["this & that"], "env": own_path}], watch=AT_ONCE)
    site.run("brief", "--next", "Review the work.")
    site.run("release", "--note", "crashed")
    watcher = watch()
    (start,) = wait_for(lambda: starts(site), lambda: watcher.log)
    assert "Review the work." in start["handoff"]
    assert {'--config=approval_policy="never"', "this & that"} <= set(start["argv"])
