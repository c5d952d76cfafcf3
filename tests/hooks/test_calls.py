import pytest
from hypothesis import given
from hypothesis import strategies as st

from marvin_watch.hooks.shell import calls_in


@pytest.mark.parametrize(
    "command",
    [
        "marvin-watch take",
        "marvin-watch -C ~/shop beat --busy-for 1h",
        "cd shop&&marvin-watch brief --next=x|tail -1",
        "'/home/Ana B/bin/marvin-watch' take",
        "A=/b env -i timeout 5 marvin-watch \\\n take",
        "uv run marvin-watch take",
        "python3 -m marvin_watch take",
        "bash -lc 'marvin-watch take'",
        "if marvin-watch take; then echo mine; fi",
        "x=$(marvin-watch take)",
        "# Let's take it\nmarvin-watch take",
        "marvin-watch brief --next - <<'END'\nAna's turn\nEND",
        "cat > notes <<END\nAna's turn\nEND\nmarvin-watch beat",
        "ferry marvin --workspace . take",
        "ferry marvin brief --in-flight t-1",
    ],
)
def test_these_hold_the_lease(command):
    assert [call.holds for call in calls_in(command)] == [True]


@pytest.mark.parametrize(
    "command",
    [
        "marvin-watch status",
        "marvin-watch brief",
        "marvin-watch take --help",
        "marvin-watch run -- marvin-watch take",
        "echo marvin-watch take",
        'claude -p "first; marvin-watch take"',
        "timeout 5 grep marvin-watch take",
        "cat > notes <<'END'\nmarvin-watch take\nEND",
        "# marvin-watch take",
        "ferry take",
    ],
)
def test_these_do_not(command):
    assert not any(call.holds for call in calls_in(command))


@pytest.mark.parametrize(
    ("command", "directs"),
    [
        ("ferry order --task 'list the files'", True),
        ("ferry --workspace . channel review t-1", True),
        ("ferry marvin brief --next x", True),
        ("ferry marvin release", True),
        ("ferry marvin take --force", False),
        ("ferry marvin resume", False),
        ("ferry marvin brief", False),
        ("ferry channel tasks", False),
        ("ferry order --help", False),
        ("ferry --version", False),
        ("git commit -m 'ferry order'", False),
    ],
)
def test_what_counts_as_an_order(command, directs):
    assert any(call.directs for call in calls_in(command)) == directs


@given(st.lists(st.sampled_from([*"'\"\\\n;&|()`<># ", "<<E", "E", "sh -c ", "ferry ", "--agent", "-C"])).map("".join))
def test_no_take_is_found_where_there_is_none(command):
    assert not any(call.holds or call.forces or call.agent == "take" for call in calls_in(command))
