import ast
import re
from pathlib import Path

import marvin_watch
from marvin_watch.agents import BUILT_IN

SOURCE = Path(marvin_watch.__file__).parent
# An example of ours for people to type, such as "marvin-watch run -- claude".
EXAMPLE = r"(?:run(?: --watch)? --|hooks install|init --successor) [a-z]+"


def words_of(file):
    """Its names and strings, without comments and docstrings."""
    tree = ast.parse(file.read_text(encoding="utf-8"))
    prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if id(node) not in prose:
            yield from (re.sub(EXAMPLE, "", value) for _, value in ast.iter_fields(node) if isinstance(value, str))


def test_a_cli_is_named_only_in_its_own_file_and_in_the_registry():
    named = [
        (str(file.relative_to(SOURCE)), word)
        for file in sorted(SOURCE.rglob("*.py"))
        for word in words_of(file)
        if any(name in word.lower() and not file.match(f"agents/{name}*.py") for name in BUILT_IN)
        if (file.name, word) != ("opencode.py", "CLAUDE.md")  # It reads that file too.
    ]
    assert named == [("agents/__init__.py", name) for name in BUILT_IN]
