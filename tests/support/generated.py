"""The files that are made from the code, whole or in marked parts. `make generated` writes them."""

import re
from argparse import SUPPRESS
from itertools import groupby
from pathlib import Path

from marvin_watch.cli import commands
from marvin_watch.cli.program import build_parser
from marvin_watch.project.config_text import example, keys
from marvin_watch.project.settings import header, table_of
from tests.support.diagrams import redrawn

CHECKOUT = Path(__file__).parents[2]
_EXPLAINED_ONCE = {"--json", "--agent"}


def parser_of(name):
    return next(action.choices[name] for action in build_parser(name)._actions if action.dest == "command")


def arguments_of(name):
    return [each for each in parser_of(name)._actions if each.dest not in ("help", "folder") and each.help != SUPPRESS]


def spelled(argument):
    value = argument.metavar or "|".join(argument.choices or ())
    if argument.option_strings:
        return f"{max(argument.option_strings, key=len)} {value}".strip()
    return {"?": f"[{value}]", "*": f"[{value}...]"}.get(argument.nargs, value)


def command_list():
    for heading, group in commands.GROUPS.items():
        yield f"### {heading}\n"
        for name, (summary, _) in group.items():
            arguments = arguments_of(name)
            usage = [spelled(each) for each in arguments if not each.option_strings]
            usage += [f"[{spelled(each)}]" for each in arguments if set(each.option_strings) & _EXPLAINED_ONCE]
            yield f"- **`{' '.join([name, *usage])}`** {summary}"
            for each in arguments:
                if each.help and not set(each.option_strings) & _EXPLAINED_ONCE:
                    yield f"  - `{spelled(each).strip('[].')}`: {each.help % vars(each)}"
        yield ""


def state_table():
    yield from ("| State | Meaning |", "|---|---|")
    for state, meaning in re.findall(r"(?m)^(\w+)  +(.+)", parser_of("status").description):
        yield f"| `{state}` | {meaning} |"
    yield ""


def key_tables():
    for table, its_keys in groupby(keys(), key=lambda key: key.table):
        yield f"### `{header(table)}`\n\n{table_of(table).__doc__}\n" if table else "### At the top\n"
        yield from ("| Key | Default | Meaning |", "|---|---|---|")
        for key in its_keys:
            sample = f" For example `{key.example}`." if key.example != key.default else ""
            yield f"| `{key.name}` | {f'`{key.default}`' if key.default else ''} | {key.meaning}{sample} |"
        yield ""


def reference():
    def part(match):
        lines = {"commands": command_list, "states": state_table, "keys": key_tables}[match[1]]()
        return "\n".join([f"<!-- generated: {match[1]} -->\n", *lines, "<!-- end -->"])

    page = (CHECKOUT / "docs/reference.md").read_text(encoding="utf-8")
    return re.sub(r"<!-- generated: (\w+) -->.*?<!-- end -->", part, page, flags=re.DOTALL)


def rules():
    return redrawn((CHECKOUT / "docs/contributing/rules.md").read_text(encoding="utf-8"))


FILES = {"docs/reference.md": reference, "docs/contributing/rules.md": rules, "config/config.example.toml": example}

if __name__ == "__main__":
    for path, make in FILES.items():
        (CHECKOUT / path).write_text(make(), encoding="utf-8")
