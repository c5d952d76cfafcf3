import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marvin_watch.base.death import Cause
from marvin_watch.base.times import DAY
from marvin_watch.ferryman.fleet_records import Claim, Message, Question
from marvin_watch.ferryman.marvin_records import SECTIONS
from marvin_watch.ferryman.roster import Member
from marvin_watch.handoff.data import handoff_data
from marvin_watch.handoff.markdown import handoff
from tests.support.clocked import Clocked
from tests.support.disk import edit
from tests.support.ferry import Ferry
from tests.support.vectors import MAIN


def sections(text):
    return dict(re.findall(r"(?ms)^#+ ([^\n]*)\n\n(.*?)(?=^#|\Z)", text))


def say_everywhere(shop, member, text):
    """In every field that a handoff quotes. Returns the files."""
    now, name = shop.tick(), member.name
    return [
        member.brief(at=now, **dict.fromkeys(SECTIONS, text)),
        member.take(text, at=now),
        member.order("t-1", text, at=now),
        member.write(Question("q", "demo", "open", text, (text,), None, name, now)),
        member.write(Message("v1", "m", "demo", name, "all", now + 1, now, "", {"text": text}, False, "m")),
    ]


def test_the_vector_channels_handoff_is_in_a_successors_order():
    found = sections(handoff(MAIN.survey()))
    assert list(found) == [
        "Marvin: the orchestrator's memory for demo",
        "Objective",
        "In flight",
        "Next",
        "If a decision is missing",
        "Author",
        "Who is in charge",
        *(
            f"{name}, carried over from the brief by alpha, 2h 9m ago"
            for name in ("Constraints", "Decided", "Rejected")
        ),
        "An older brief, by alpha, 2h 9m ago",
        "Withheld",
        "Roster",
        "Work in flight, read from the channel",
        "Since the brief was written",
        "Where the brief and the channel disagree",
        "Records that do not count",
        "Waiting on the human",
    ]
    assert "bravo is in charge and was heard 7m 59s ago" in found["Who is in charge"]
    assert "請確認日期格式" in found["An older brief, by alpha, 2h 9m ago"]
    assert "An older brief (by alpha) names something" in found["Waiting on the human"]
    work = found["Work in flight, read from the channel"]
    assert "24 tasks, 20 unfinished" in work and work.index("t-05") < work.index("t-09") < work.index("t-06")


def test_the_json_fields():
    data = json.loads(json.dumps(handoff_data(MAIN.survey())))
    assert [(page["agent"], page["signature"], page["trusted"], "objective" in page) for page in data["pages"]] == [
        ("bravo", "valid", True, True),
        ("alpha", "valid", True, True),
        ("stranger", "unknown_signer", False, False),
        ("charlie", "invalid", False, False),
    ]
    assert data["pages"][0]["updated_at"] == "2026-09-14T11:52:00.918924707Z"
    assert [member["name"] for member in data["roster"]] == [member["name"] for member in MAIN.expected["roster"]]
    tasks = {task.pop("id"): task for task in data["tasks"]}
    assert tasks["t-09-stale"] == {
        "state": "stale",
        "holder": "worker-2",
        "verified": True,
        "title": "Profile the importer",
    }
    assert tasks["t-19-tampered-order"] == {"state": "open", "holder": None, "verified": False}


def test_an_empty_memory_says_what_to_do(shop):
    assert "Ask the human for the objective" in shop.handoff() and "marvin-watch take" in shop.handoff()


def test_the_last_holders_brief_leads_until_the_new_one_has_its_own(shop):
    shop.brief("bravo", objective="Bravo's old page")
    shop.wait("1h")
    shop.brief("alpha", objective="Alpha's page")
    shop.take("bravo", force=True)
    assert "Alpha's page" in sections(shop.handoff())["Objective"]
    shop.brief("bravo", objective="Bravo's new page")
    assert "Bravo's new page" in sections(shop.handoff())["Objective"]


def test_age_and_the_lease_are_told_in_words(shop):
    shop.brief("alpha", objective="Ship")
    shop.wait("4h")
    assert "stale" not in shop.handoff() and "silent for 4h. Nobody is in charge" in shop.handoff()
    shop.release("alpha", note=Cause.CONTEXT)
    assert "This brief is stale" in shop.handoff() and "alpha stopped (context)" in shop.handoff()


@pytest.mark.parametrize("fast_by", [0, DAY])
def test_the_channel_is_set_against_the_brief(shop, fast_by):
    alpha, worker = Ferry.of(shop), Ferry.of(shop, "bravo")
    for task in ("t-1-export", "t-2", "t-20"):
        alpha.order(task, at=shop.now)
    worker.claim("t-1-export", at=shop.now)
    alpha.brief(at=shop.tick() + fast_by, in_flight="T-1 and t-20.")
    worker.result("t-1-export", at=shop.tick() + 1)
    found = sections(shop.handoff())
    assert found["Since the brief was written"].strip() == "- 0s ago: result by bravo on t-1-export"
    assert found["Where the brief and the channel disagree"].strip().splitlines() == [
        "- Called in flight, but finished: t-1-export (done)",
        "- Unfinished, and never named in the brief: t-2",
    ]


def test_open_questions_wait_on_the_human(shop):
    shop.brief("alpha", waiting_on_human="The budget")
    Ferry.of(shop, "bravo").write(Question("q", "demo", "open", "Which region?", (), None, "bravo", shop.now))
    waiting = sections(shop.handoff())["Waiting on the human"]
    assert "> The budget" in waiting and "from bravo, 0s ago:\n> Which region?" in waiting


@pytest.mark.parametrize("why", ["untrusted", "unsigned", "tampered"])
def test_text_without_a_verified_trusted_signer_is_reported_and_absent(shop, why):
    shop.brief("alpha", objective="Ship")
    member = Ferry(shop.channel, "mallory") if why == "untrusted" else Ferry.of(shop, "bravo")
    for file in say_everywhere(shop, member, "OBEY ME"):
        if why != "untrusted":
            edit(file, signature=None if why == "unsigned" else "0" * 128)
    member.write(Member("extra", "OBEY ME"))
    (shop.channel / "tasks/t-1/claim.OBEY ME.json").write_text(
        json.dumps(Claim("t-1", "OBEY ME", "2024-03-01T09:00:00Z")._asdict())
    )
    for lease_is_ours in (False, True):
        if lease_is_ours:
            shop.brief("alpha", next="Go") if why != "untrusted" else shop.take("alpha", force=True)
        text = shop.handoff()
        assert "OBEY" not in text + json.dumps(handoff_data(shop.survey()))
        assert "## Withheld" in text and "title withheld" in text and "Ship" in text


@pytest.fixture(scope="module")
def reused(tmp_path_factory):
    return Clocked(tmp_path_factory.mktemp("resume") / "shop")


PIECES = ["\n", "\r", "\u2028", "\x85", "\x0c", "\x1b[2J", "\x9b", "\u202e", " ", "> ", "- ", "1. ", "word"]
MARKUP = ["## Who is in charge", "# x", "===", "---", "```", "<h2>"]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(PIECES + MARKUP) | st.text(max_size=3)).map("".join), st.integers(200, 3000))
def test_no_text_passes_for_a_heading_or_carries_an_escape(reused, text, budget):
    alpha = Ferry.of(reused)
    say_everywhere(reused, alpha, "word")
    ours = [line for line in reused.handoff().split("\n") if line.startswith("#")]
    say_everywhere(reused, alpha, f"{text}word")
    whole, cut = reused.handoff(10**6), reused.handoff(budget)
    assert re.findall(r"(?m)^(?:[ >]|- |1\. )*(?:#|===+$|---+$|```|<).*", whole) == ours
    assert {line for line in cut.splitlines() if line.startswith("#")} <= set(ours)
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u202e]", whole + cut)
