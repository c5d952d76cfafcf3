"""Other people's text in a handoff: quoting it, and fitting it into the size."""

import json
import re
from collections.abc import Callable
from enum import Enum, IntEnum
from typing import NamedTuple

from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line, plain
from marvin_watch.memory.session_notes import even_share

TITLE = "# Marvin: the orchestrator's memory for"
_OPENINGS = (TITLE, "# You are the successor")
# A heading, an underline, a fence or a tag, even inside a list or another quote.
_MARKUP = re.compile(r"^((?:[\s>]|[-*+]\s|\d{1,9}[.)]\s)*)(#|=+\s*$|-+\s*$|```|~~~|<)")

DEFAULT_CHARS = 24_000
FEWEST_CHARS = 200

_SUMMARY = 600  # What a block keeps while something less needed can still go.
_SCRAP = 40  # Less than this is not worth a heading.
_WHOLE_LINE = 200  # A cut moves this far to fall between lines.


# Other people's text inside a prompt, with its secrets masked; and a handoff inside other people's text.


def quoted(text: str) -> str:
    lines = (_MARKUP.sub(r"\1\\\2", line) for line in masked(plain(text)).splitlines())
    return "\n".join(f"> {line}".rstrip() for line in lines)


def quoted_line(text: str, limit: int) -> str:
    return quoted(one_line(masked(plain(text)), limit))


def as_data(text: str, limit: int = 200) -> str:
    """A name or a subject, in quotes that it cannot close."""
    text = masked(text)
    shortened = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return plain(json.dumps(shortened, ensure_ascii=False)).replace("\n", " ")


def before_any_handoff(text: str) -> str:
    """A CLI records a handoff as its user's words. Kept as such, each handoff would hold all before it."""
    for opening in _OPENINGS:
        text = text.partition(opening)[0]
    return text


# Fitting a handoff into its size. The least needed text is cut first, and every cut is marked.


class Need(IntEnum):
    OLD_PAGES = 0
    LISTS = 1
    CONTEXT = 2
    SECTIONS = 3
    NEXT = 4
    OBJECTIVE = 5
    LEASE = 6
    CONSTRAINTS = 7


class Keep(Enum):
    """What stays of a block that is cut. The value is the share of it that comes from the start."""

    START = 1
    ENDS = 0.5
    END = 0


class Block(NamedTuple):
    heading: str
    body: str
    need: Need
    keep: Keep = Keep.START
    boundless: bool = False  # Nobody condenses it, so however needed it is, it may not fill the handoff.
    condensed: Callable[[int], str] | None = None  # The body, as near to a size as it gets with no part left out.

    def cut_to(self, size: int) -> str:
        body = self.condensed(size) if self.condensed and size < len(self.body) else self.body
        return f"{self.heading}\n\n{cut(body, size, self.keep)}\n"


def cut(body: str, size: int, keep: Keep = Keep.ENDS) -> str:
    if size >= len(body):
        return body
    from_start = int(size * keep.value)
    start, end = _start_of(body, from_start), _end_of(body, size - from_start)
    mark = f"[… {len(body) - len(start) - len(end):,} characters cut]"
    return min(body, "\n\n".join(filter(None, (start.rstrip(), mark, end.lstrip("\n")))), key=len)


def _start_of(body: str, size: int) -> str:
    line_end = body.rfind("\n", 0, size)
    return body[: line_end if line_end > max(0, size - _WHOLE_LINE) else size]


def _end_of(body: str, size: int) -> str:
    first = len(body) - size
    if (line_end := body.find("\n", first - 1, first + _WHOLE_LINE)) >= 0:
        return body[line_end + 1 :]
    return f"> …{body[first + 3 :]}" if size > 3 else ""  # The rest of a quoted line must not pass for ours.


def fit(blocks: list[Block], budget: int) -> str:
    draft = _Draft(blocks, budget)
    if len(draft.whole) <= budget:
        return draft.whole
    boundless = [index for index, block in enumerate(blocks) if block.boundless]
    room = budget * 2 // 3
    share = even_share([draft.sizes[index] for index in boundless], room)
    # One long prompt loses its middle before any of many short ones is dropped.
    for index in boundless:
        if (condensed := blocks[index].condensed) and (least := min(len(condensed(0)), room * 3 // 4)) > share:
            others = [other for other in boundless if other != index]
            if draft.shorten(others, room - least):
                return draft.text()
            share = room - sum(draft.sizes[other] for other in others)
    if draft.shorten(boundless, share):
        return draft.text()
    # Constraints that must be cut whatever we do need not take the objective and the lease with them.
    alone = [block.cut_to(draft.sizes[i]) for i, block in enumerate(blocks) if block.need == Need.CONSTRAINTS]
    before_constraints = Need.LEASE if len("\n".join(alone)) <= budget else Need.NEXT
    # In each round the blocks up to the first need are shortened, then those up to the second are left out.
    for shortened, left_out in [
        (Need.CONTEXT, Need.OLD_PAGES),
        (Need.LEASE, before_constraints),
        (Need.CONSTRAINTS, Need.CONSTRAINTS),
    ]:
        for need in Need:
            if need <= shortened and draft.shorten([i for i in draft.sizes if blocks[i].need == need], _SUMMARY):
                return draft.text()
        for index in sorted(draft.sizes, key=lambda index: (blocks[index].need, -index)):
            if blocks[index].need <= left_out and (draft.shorten([index], _SCRAP) or draft.leave_out(index)):
                return draft.text()
    return draft.text()


class _Draft:
    """How much of each block is kept. Each cut says whether the text now fits."""

    def __init__(self, blocks: list[Block], budget: int) -> None:
        self.blocks, self.budget = blocks, budget
        self.sizes = {index: len(block.body) for index, block in enumerate(blocks)}
        self.whole = "\n".join(block.cut_to(len(block.body)) for block in blocks)

    def text(self) -> str:
        kept = [self.blocks[index].cut_to(size) for index, size in self.sizes.items()]
        # Twice the size, because the handoff grows while its reader gets round to asking.
        rest = f"For all of it: marvin-watch resume --max-chars {2 * len(self.whole)}"
        return "\n".join([*kept, f"[… cut to fit.{self._left_out()} {rest}]\n"])

    def shorten(self, indexes: list[int], floor: int) -> bool:
        """Cut the longest of these blocks first, no further than is needed, and none below the floor."""
        before = {index: self.sizes[index] for index in indexes}

        def fits_at(size: int) -> bool:
            self.sizes.update({index: min(was, size) for index, was in before.items()})
            return len(self.text()) <= self.budget

        if not fits_at(floor):
            return False
        fits, too_long = floor, self.budget + 1
        while too_long - fits > 1:
            middle = (fits + too_long) // 2
            fits, too_long = (middle, too_long) if fits_at(middle) else (fits, middle)
        return fits_at(fits)

    def leave_out(self, index: int) -> bool:
        del self.sizes[index]
        return len(self.text()) <= self.budget

    def _left_out(self) -> str:
        gone = sorted((block for i, block in enumerate(self.blocks) if i not in self.sizes), key=lambda b: -b.need)
        names = "; ".join(dict.fromkeys(block.heading.lstrip("# ").partition(",")[0] for block in gone))
        return f" Left out: {names}." if 0 < len(names) < self.budget // 5 else ""
