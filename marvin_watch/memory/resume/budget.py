"""Fitting a handoff into its size. The least needed text is cut first, and every cut is marked."""

from enum import IntEnum
from typing import NamedTuple

DEFAULT_CHARS = 24_000
FEWEST_CHARS = 200

# Each block keeps this much before any block loses the rest.
_FIRST_FLOOR = 600
_MARK = "[… {:,} characters cut]"
_LEFT_OUT = "[… more was cut to fit; `marvin-watch resume --max-chars 200000` prints it]\n"


class Need(IntEnum):
    OLD_PAGES = 0
    LISTS = 1
    CONTEXT = 2
    SECTIONS = 3
    NEXT = 4
    OBJECTIVE = 5
    CONSTRAINTS = 6


class Block(NamedTuple):
    heading: str
    body: str
    need: Need

    def __str__(self) -> str:
        return "\n\n".join(filter(None, (self.heading, self.body))) + "\n\n"


def fit(blocks: list[Block], budget: int) -> str:
    shown = [str(block) for block in blocks]
    if sum(map(len, shown)) - 1 <= budget:
        return "".join(shown)[:-1]

    budget -= len(_LEFT_OUT)
    by_need = sorted(range(len(blocks)), key=lambda index: (blocks[index].need, -index))
    rest = [index for index in by_need if blocks[index].need < Need.OBJECTIVE]
    objective = [index for index in by_need if blocks[index].need == Need.OBJECTIVE]
    constraints = [index for index in by_need if blocks[index].need == Need.CONSTRAINTS]
    # A floor of None drops the heading too.
    rounds = [
        (_FIRST_FLOOR, rest + objective),
        (0, rest),
        (None, rest),
        (_FIRST_FLOOR, constraints),
        (0, objective + constraints),
        (None, objective + constraints),
    ]
    excess = sum(map(len, shown)) - budget
    for floor, indexes in rounds:
        for index in indexes:
            if excess <= 0:
                break
            block = blocks[index]
            room = len(shown[index]) - excess - len(block.heading) - len(_MARK) - 12
            shorter = "" if floor is None else str(_cut(block, max(room, floor)))
            if len(shorter) < len(shown[index]):
                excess -= len(shown[index]) - len(shorter)
                shown[index] = shorter
    return "".join(shown) + _LEFT_OUT


def _cut(block: Block, size: int) -> Block:
    if len(block.body) <= size:
        return block
    kept = block.body[:size]
    if (line_end := kept.rfind("\n")) > size - 200:
        kept = kept[: max(line_end, 0)]
    mark = _MARK.format(len(block.body) - len(kept))
    return block._replace(body=f"{kept}\n\n{mark}" if kept else mark)
