import pytest

from marvin_watch.project.settings import load_settings
from marvin_watch.setup.wishes import own_test_command
from tests.support.keyboard import typing


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"Makefile": "all:\r\n\ttrue\r\ntest: all\r\n", "go.mod": ""}, "make test"),
        ({"Makefile": "all:\n", "go.mod": ""}, "go test ./..."),
        ({"package.json": '\ufeff{"scripts": {"test": "vitest run"}}', "pnpm-lock.yaml": ""}, "pnpm run test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}'}, ""),
        ({"pyproject.toml": "[tool.pytest.ini_options]", "uv.lock": ""}, "uv run pytest"),
    ],
)
def test_the_projects_own_test_command_is_found(tmp_path, files, command):
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    assert own_test_command(tmp_path) == tuple(command.split())


def test_init_proposes_it_and_a_flag_replaces_it(bare):
    (bare.root / "Makefile").write_text("test:\n")
    with typing(
        bare, "init", "--notify", "json://127.0.0.1:9", "--successor", "claude", "--access", "work", "--hooks"
    ) as user:
        user.answer("service", "")
        user.answer("Go ahead", "n")
        assert "only when `make test` passes" in user.words
    bare.run("init", "--check", "sh -c 'make one two'")
    assert load_settings(bare.project.home).check.command == ("sh", "-c", "make one two")
