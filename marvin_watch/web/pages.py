"""The templates. Whatever goes into one is text: nothing is ever marked as safe but our own stylesheet."""

import re
import secrets
from base64 import b64encode
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from marvin_watch import phrases
from marvin_watch.base.run_ids import launch_of, successor_of
from marvin_watch.base.secrets import masked
from marvin_watch.base.text import count, one_line, plain
from marvin_watch.base.times import SECOND

LISTED = 30  # Of runs, and of the night's chapters.

# A page that refuses a visitor has its style inline, since /static needs the token too.
_STYLE = (Path(__file__).with_name("static") / "page.css").read_text(encoding="utf-8")
STYLE_HASH = f"'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"


class Stretch(NamedTuple):
    """One page of a list that is in the order of time. Page 1 has the latest."""

    items: Sequence[Any]
    page: int
    pages: int
    total: int


def stretch_of(items: Sequence[Any], page: int) -> Stretch:
    pages = max(-(-len(items) // LISTED), 1)
    page = min(max(page, 1), pages)
    end = len(items) - (page - 1) * LISTED
    return Stretch(items[max(end - LISTED, 0) : end], page, pages, len(items))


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
_TEMPLATES.globals |= {"say": phrases, "style": Markup(_STYLE), "new_key": lambda: secrets.token_hex(8)}
_TEMPLATES.filters |= {"counted": count, "one_line": one_line, "blocks": _blocks, "quote": quote}
_TEMPLATES.filters["launched"] = lambda run: datetime.fromtimestamp(launch_of(run) // SECOND, UTC)
_TEMPLATES.filters |= {"successor": successor_of, "masked": masked}
