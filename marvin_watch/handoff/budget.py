"""Fitting a handoff into its size. The least needed text is cut first, and every cut is marked."""

from enum import IntEnum
from typing import NamedTuple

DEFAULT_CHARS = 24_000
FEWEST_CHARS = 200

_SUMMARY = 600  # What a block keeps while something less needed can still go.
_SCRAP = 40  # Less than this is not worth a heading.


class Need(IntEnum):
    OLD_PAGES = 0
    LISTS = 1
    CONTEXT = 2
    SECTIONS = 3
    NEXT = 4
    OBJECTIVE = 5
    LEASE = 6
    CONSTRAINTS = 7


class Block(NamedTuple):
    heading: str
    body: str
    need: Need

    def cut_to(self, size: int) -> str:
        kept = self.body[:size]
        if len(kept) < len(self.body) and (line_end := kept.rfind("\n")) > max(0, size - 200):
            kept = kept[:line_end]
        cut = f"{kept.rstrip()}\n\n[… {len(self.body) - len(kept):,} characters cut]"
        return f"{self.heading}\n\n{min(self.body, cut, key=len)}\n"


def fit(blocks: list[Block], budget: int) -> str:
    draft = _Draft(blocks, budget)
    if len(draft.whole) <= budget:
        return draft.whole
    # Constraints that must be cut whatever we do need not take the objective and the lease with them.
    alone = _Draft([block for block in blocks if block.need == Need.CONSTRAINTS], budget)
    before_constraints = Need.LEASE if len(alone.whole) <= budget else Need.NEXT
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
