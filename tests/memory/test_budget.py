import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marvin_watch.handoff.fit import DEFAULT_CHARS, FEWEST_CHARS, Block, Keep, Need, fit, quoted
from marvin_watch.handoff.markdown import handoff
from tests.support.ferry import Ferry
from tests.support.vectors import MAIN


def lines(word, number):
    return "\n".join(f"{word} {index}" for index in range(number))


bodies = st.builds(lambda width, number: lines("x" * width, number), st.integers(1, 400), st.integers(1, 40))


@given(st.lists(st.tuples(bodies, st.sampled_from(Need)), max_size=12), st.integers(FEWEST_CHARS, 9000))
def test_anything_fits_in_order_and_every_cut_is_marked(parts, budget):
    blocks = [Block(f"## {index}", body, need) for index, (body, need) in enumerate(parts)]
    text = fit(blocks, budget)
    assert len(text) <= budget
    body, was_cut, _ = text.partition("[… cut to fit.")
    assert bool(was_cut) == (len(fit(blocks, 10**6)) > budget)
    kept = [(int(index), part.strip()) for index, part in re.findall(r"(?ms)^## (\d+)\n\n(.*?)(?=^#|\Z)", body)]
    assert kept == sorted(kept)
    for index, part in kept:
        if part != blocks[index].body:
            start, cut = re.fullmatch(r"(?s)(.*)\n\n\[… ([\d,]+) characters cut]", part).groups()
            assert blocks[index].body.startswith(start) and int(cut.replace(",", "")) > 0


def test_as_the_budget_shrinks_the_constraints_go_last():
    survey = MAIN.survey()
    order = ["Records that do not", "## An older brief", "## Roster", "t-05-awaiting", "Review t-05.", "CSV only"]
    order += ["do not issue orders", "No schema changes.\n> Ask before spending more than 20 €."]
    seen = set()
    for budget in range(FEWEST_CHARS, 6000, 20):
        text = handoff(survey, budget).partition("[… cut to fit")[0]
        present = [words in text for words in order]
        assert present == sorted(present) and present[-1], budget
        seen.add(sum(present))
    assert seen == set(range(1, len(order) + 1))


def test_the_closing_mark_says_what_is_missing_and_how_to_get_it():
    text = handoff(MAIN.survey(), 1500)
    size = re.search(r"Left out: .*Roster.* --max-chars (\d+)]\n\Z", text)[1]
    assert "[…" not in handoff(MAIN.survey(), int(size))


def test_many_old_pages_do_not_cost_the_brief_a_word(shop):
    for number in range(45):
        shop.add_agent(f"old-{number}")
        Ferry.of(shop, f"old-{number}").brief(at=shop.tick(), in_flight=lines(f"old-{number}", 80))
    Ferry.of(shop).brief(at=shop.tick(), decided=lines("decision", 900), next=lines("step", 300))
    text = shop.handoff()
    assert len(text) <= DEFAULT_CHARS and "> decision 899\n" in text and "> step 299\n" in text


def test_the_longest_section_is_cut_before_the_others(shop):
    shop.brief("alpha", in_flight=lines("task", 5000), decided=lines("decision", 200), rejected=lines("idea", 200))
    text = shop.handoff()
    assert "> task 4999" not in text and "> decision 199\n" in text and "> idea 199\n" in text


def test_constraints_that_can_never_fit_leave_the_objective_and_the_lease(shop):
    shop.brief("alpha", objective="Ship", constraints=lines("rule", 5000))
    text = shop.handoff()
    assert "> Ship" in text and "alpha is in charge" in text and "> rule 1500\n" in text and "> rule 4999" not in text


@pytest.mark.parametrize("section", ["decided", "in_flight", "constraints", "next"])
def test_a_section_that_was_appended_to_loses_its_oldest_lines(shop, section):
    for part in range(3):
        text = "\n".join(f"entry {part * 100 + line} {'x' * 100}" for line in range(100))
        shop.brief("alpha", append=True, **{section: text})
    text = shop.handoff()
    assert "> entry 299 " in text and "> entry 0 " not in text and "characters cut]\n\n> entry " in text


@given(bodies, st.sampled_from(Keep), st.integers(FEWEST_CHARS, 3000))
def test_what_is_left_of_a_quoted_line_is_still_quoted(body, keep, budget):
    text = fit([Block("## Words", quoted(body), Need.CONSTRAINTS, keep)], budget)
    assert len(text) <= budget and not re.search(r"(?m)^[^>#[\n]", text)
