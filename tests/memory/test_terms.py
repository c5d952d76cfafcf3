"""The list of terms, the note on the wire, and the judging of an end."""

import pytest

from marvin_watch.base.death import Account, Cause, Death
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending, Facts, How, died, ending_of
from marvin_watch.memory.terms import Agent, LaunchRecord, OpenPrompt, StartedBy, Term, Terms, load_terms, save_terms
from marvin_watch.system.process import ProcessRef

BY_HAND, CRASHED = Ending(How.BY_HAND), died(Death(Cause.CRASHED))
LAUNCH = LaunchRecord("1-next", "next", 5, edits=True, files=("a.py",))


@pytest.mark.parametrize(
    ("facts", "ending"),
    [
        (Facts(), CRASHED),
        (Facts(exit_code=7), CRASHED),
        (Facts(exit_code=0), Ending()),
        (Facts(exit_code=0, at_terminal=True), BY_HAND),
        (Facts(exit_code=1, on_trial=True), BY_HAND),
        (Facts(closed=True), BY_HAND),
        (Facts(closed=True, in_turn=True), CRASHED),
        (Facts(closed=True, in_turn=True, exit_code=0), CRASHED),
        (Facts(closed=True, in_turn=True, by_hand=True), BY_HAND),
        (Facts(exit_code=0, took_over=False), died(Death(Cause.LAUNCH_FAILED))),
        (Facts(Account("codex", "0123abcd")), died(Death(Cause.CRASHED, vendor="codex"))),
        (
            Facts(Account("codex", "0123abcd"), Death(Cause.USAGE_LIMIT, 9), by_hand=True, exit_code=0),
            died(Death(Cause.USAGE_LIMIT, 9, "codex", "0123abcd")),
        ),
    ],
)
def test_how_an_end_is_judged(facts, ending):
    assert ending_of(facts) == ending


@pytest.mark.parametrize("how", [how for how in How if how is not How.DIED])
def test_no_words_make_an_ending_read_as_another(how):
    phrases = [notes.spell(Ending(other)).removeprefix("released: ") for other in How]
    for text in ("", "auth", "usage-limit (claude)", *phrases, *(f"{phrase}: more" for phrase in phrases)):
        read = notes.read(notes.spell(Ending(how, text))).ending
        assert read.how is how and text in read.text


def test_a_term_is_loaded_as_it_was_saved(site):
    agent = Agent("claude", "s", "/t.jsonl", ProcessRef(7, 1.5, "here"), folder="/shop", started_by=StartedBy.WATCHER)
    prompts = (OpenPrompt(3, "May I?", "", "", "ls"),)
    terms = Terms([Term("alpha@1", "alpha", 1, agent, "3f9a", CRASHED, LAUNCH, True, ("before",), prompts=prompts)])
    save_terms(site.project.home, terms)
    assert load_terms(site.project.home) == terms


def test_a_successors_launch_is_remembered_after_the_human_has_taken_its_session_back():
    successor = Term("alpha@1", "alpha", 1, Agent("claude", "s"), "old", launch=LAUNCH, hooked=True)
    human = Term("alpha@2", "alpha", 2, Agent("claude", "s"), "new", hooked=True)
    terms = Terms([successor]).with_first(human)
    assert terms.bound == terms.of_session("s") == human
    assert [term.launch for term in terms] == [None, LAUNCH]
