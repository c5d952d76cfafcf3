import ast
import re
from pathlib import Path

import marvin_watch

# Imports point down this list.
LAYERS = """
    cli web setup watcher report steering state alerts successors hooks
    handoff snapshots policy memory arbiter project agents ferryman system base
"""
SOURCE = Path(marvin_watch.__file__).parent


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_is_a_layer():
    assert {init.parent.name for init in SOURCE.glob("*/__init__.py")} == set(LAYERS.split())


def test_the_architecture_page_lists_the_layers_in_their_order():
    page = (SOURCE.parent / "docs/contributing/architecture.md").read_text(encoding="utf-8").partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", page))
    assert re.findall(r"`(\w+)`", first_cells) == LAYERS.split()


def test_imports_point_down():
    layers = LAYERS.split()
    upward = [
        f"{file.relative_to(SOURCE)} imports {name}"
        for depth, layer in enumerate(layers)
        for file in (SOURCE / layer).rglob("*.py")
        for name in imports(file)
        if name.startswith(tuple(f"marvin_watch.{above}" for above in layers[:depth]))
    ]
    assert not upward


def test_only_the_command_line_and_the_web_page_stand_above_the_api():
    callers = {
        file.relative_to(SOURCE).parts[0]
        for file in SOURCE.glob("*/**/*.py")
        if any(name.startswith(("marvin_watch.api", "marvin_watch.Marvin")) for name in imports(file))
    }
    assert callers == {"cli", "web"}


def test_the_policy_has_no_way_to_a_clock_or_a_disk():
    used = {name.split(".")[0] for file in (SOURCE / "policy").glob("*.py") for name in imports(file)}
    assert used <= {"marvin_watch", "collections", "copy", "dataclasses", "enum", "typing"}


def test_what_is_posix_only_stays_behind_the_seam():
    users = {file.name for file in SOURCE.rglob("*.py") if {"fcntl", "msvcrt", "pty", "resource"} & set(imports(file))}
    assert users == {"posix.py", "windows.py"}
