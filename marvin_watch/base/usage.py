"""What a run has used: money, tokens, and its share of a subscription."""

from collections.abc import Iterable
from typing import NamedTuple

DOLLAR_DIGITS = 6  # Sums of dollars are rounded to this, so that ten times 0.1 is 1.


class Spent(NamedTuple):
    """None is unknown, which is not zero."""

    dollars: float | None = None
    tokens: int | None = None  # Input, cached or not, and output.

    def less(self, other: "Spent") -> "Spent":
        return sum_of([self, Spent(self.dollars and -(other.dollars or 0), self.tokens and -(other.tokens or 0))])

    def reaches(self, other: "Spent") -> bool:
        return all(ours is None or ours >= (theirs or 0) for ours, theirs in zip(self, other, strict=True))


class Cap(NamedTuple):
    """On what successors spend in a day."""

    measure: str  # A field of `Spent`.
    amount: float
    key: str  # In the config's [launch] table.
    is_default: bool
    for_all: bool = False  # It is the user's, and holds for the sum of all their projects.

    def counts(self, by_key: bool) -> bool:
        """On a subscription, dollars are only list prices, so the default leaves them out."""
        return by_key or not (self.is_default and self.measure == "dollars")


class Window(NamedTuple):
    """Of a subscription's allowance."""

    name: str
    percent: float
    resets_at: int | None = None


class Usage(NamedTuple):
    """Of one run, so far."""

    spent: Spent = Spent()
    unreported: tuple[str, ...] = ()  # The fields of `Spent` that its CLI reports, and has not for its latest work.
    own_cap: float | None = None  # In dollars, which its CLI keeps to.
    windows: tuple[Window, ...] = ()
    worked: bool = False  # Its output shows that a model answered.


NO_USAGE = Usage()


def sum_of(amounts: Iterable[Spent]) -> Spent:
    dollars, tokens = _known(amounts)
    return Spent(round(sum(dollars), DOLLAR_DIGITS) if dollars else None, sum(tokens) if tokens else None)


def most_of(*amounts: Spent) -> Spent:
    dollars, tokens = _known(amounts)
    return Spent(max(dollars, default=None), max(tokens, default=None))


def format_amount(measure: str, amount: float) -> str:
    if measure == "tokens":
        return f"{amount:,.0f} tokens"
    return f"${amount:,.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def _known(amounts: Iterable[Spent]) -> tuple[list[float], list[int]]:
    every = list(amounts)
    dollars = [each.dollars for each in every if each.dollars is not None]
    return dollars, [each.tokens for each in every if each.tokens is not None]
