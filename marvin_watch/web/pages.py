"""The templates. Whatever goes into one is text: nothing is ever marked as safe but our own stylesheet."""

import re
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from marvin_watch import phrases
from marvin_watch.base.text import count, one_line, plain
from marvin_watch.web.night import STORY_LENGTH

# A page that refuses a visitor has its style inline, since /static needs the token too.
_STYLE = (Path(__file__).with_name("static") / "page.css").read_text(encoding="utf-8")
STYLE_HASH = f"'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"


def render(name: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{name}.html").render(values)


def _blocks(handoff: str) -> Iterator[tuple[str, str]]:
    """Its own headings, quotes and the rest. No Markdown is rendered, so no line can make a link or an image."""

    def kind(line: str) -> str:
        if re.match("#+ ", line):
            return "heading"
        if line.startswith(">"):
            return "quote"
        return "text" if line else ""

    for name, lines in groupby(handoff.splitlines(), kind):
        if name:
            yield name, "\n".join(re.sub("^(#+ |> ?)", "", line) for line in lines)


def _as_text(value: object) -> object:
    return plain(value) if type(value) is str else value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"say": phrases, "style": Markup(_STYLE), "shown": STORY_LENGTH}
_TEMPLATES.filters |= {"counted": count, "one_line": one_line, "blocks": _blocks, "quote": quote}
