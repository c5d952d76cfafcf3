import re
import shlex
import subprocess
from itertools import takewhile

import pytest

from marvin_watch import __version__
from marvin_watch.base.access import HOLDER_COMMANDS
from marvin_watch.cli.commands import COMMANDS
from marvin_watch.cli.program import build_parser
from marvin_watch.policy.verdict import State


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_ends_in_an_example_that_parses(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        build_parser(name).parse_args([name, "--help"])
    program, *words = shlex.split(capsys.readouterr().out.partition("example:")[2])
    arguments = list(takewhile(lambda word: word not in ("<", ">", "|"), words))
    assert (program, build_parser(name).parse_args(arguments).command) == ("marvin-watch", name)


def test_the_help_lists_each_command_once_under_who_calls_it(site):
    shown = site.run("--help").stdout
    groups = dict(re.findall(r"(?m)^Commands for (.+):\n((?:  .+\n)+)", shown))
    listed = {who: re.findall(r"(?m)^  (\S+)", lines) for who, lines in groups.items()}
    assert list(listed) == ["you", "the agent", "setting up"]
    assert sorted(re.findall(r"(?m)^ +([a-z][a-z-]+)  ", shown)) == sorted(COMMANDS)
    assert set(listed["the agent"]) <= {*HOLDER_COMMANDS, "hook"}
    assert max(map(len, shown.splitlines())) < 80


def test_the_help_of_status_explains_every_state(site):
    assert sorted(re.findall(r"(?m)^([a-z]+)  +[A-Z]", site.run("status", "--help").stdout)) == sorted(State)


def test_version(site):
    assert site.run("--version").stdout == f"marvin-watch {__version__}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("hi", "history"), ("status --fo", "--follow"), ("service un", "uninstall"), ("status -C sh", "shop")],
)
def test_bash_completes(site, typed, offered):
    ask = f"""
        COMP_WORDS=(marvin-watch {typed}); COMP_CWORD={len(typed.split())}
        $(complete -p marvin-watch | sed 's/.*-F \\([^ ]*\\).*/\\1/'); echo "${{COMPREPLY[@]}}"
    """
    script = site.run("completion", "bash").stdout + ask
    done = subprocess.run(["bash"], input=script, cwd=site.root.parent, env=site.env, capture_output=True, text=True)
    assert done.stdout.split() == [offered], done.stderr


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_scripts_name_every_command(site, shell):
    script = site.run("completion", shell).stdout
    assert [name for name in (*COMMANDS, "waiting-on-human") if name not in script] == []
