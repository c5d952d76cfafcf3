"""The commented config file, made from the settings model."""

import ast
import inspect
import json
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple, get_args

from marvin_watch.base.times import format_duration
from marvin_watch.project import settings
from marvin_watch.project.settings import Settings, header, table_of


class Key(NamedTuple):
    table: str
    name: str
    meaning: str
    default: str | None  # As TOML; None if there is none.
    example: str


def keys() -> Iterator[Key]:
    for top in Settings.model_fields:
        model = table_of(top)
        for name, field in (model.model_fields if model else {top: Settings.model_fields[top]}).items():
            is_duration = "duration" in field.metadata or any(
                "duration" in get_args(option) for option in get_args(field.annotation)
            )
            value = field.default
            default = None if value in (None, "") else toml(format_duration(value) if is_duration else value)
            example = toml(field.examples[0]) if field.examples else default
            meaning = field.description or _meanings()[(model or Settings).__name__, name]
            yield Key(top if model else "", name, meaning, default, example or "")


@cache
def _meanings() -> dict[tuple[str, str], str]:
    """The docstring under each key. Pydantic could collect them, but would parse the source at every start."""
    found = {}
    for model in ast.parse(inspect.getsource(settings)).body:
        if isinstance(model, ast.ClassDef):
            for pair in pairwise(model.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(meaning))):
                        found[model.name, name] = inspect.cleandoc(meaning)
    return found


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def example(**given: str) -> str:
    """Every key commented out, but for the top-level ones given."""
    lines = [
        "# marvin-watch. Every key is optional: remove the # before those you want, and before their [table].",
        '# Durations read like "90s", "30m" or "1h30m". MARVIN_WATCH_<TABLE>__<KEY> overrides a key.',
    ]
    table = ""
    for key in keys():
        if key.table != table:
            table = key.table
            lines += ["", "", f"## {table_of(table).__doc__}", f"# {header(table)}"]
        chosen = not table and key.name in given
        setting = f"{key.name} = {toml(given[key.name])}" if chosen else f"# {key.name} = {key.example}"
        lines += ["", f"## {key.meaning}", setting]
    return "\n".join(lines) + "\n"
