import pytest

from marvin_watch.memory import notes
from marvin_watch.memory.ending import How
from marvin_watch.memory.writer import MAX_NOTE_CHARS, writing


def page(site):
    return site.record("marvin/brief.alpha.json")


def launch(site):
    """The variables of a successor for which the lease has been taken."""
    with writing(site.project, "alpha", "token") as writer:
        writer.take_for_run(600 * 10**9)
    return {"MARVIN_WATCH_TERM": "token"}


def test_done_clears_next_keeps_the_rest_and_releases(site):
    site.run("brief", "--objective", "Ship it", "--constraints", "Keep the header", "--next", "Test it")
    site.run("done", "--summary", "Shipped: all of it.")
    assert [page(site)[name] for name in ("objective", "constraints", "next")] == ["Ship it", "Keep the header", ""]
    assert site.record("marvin/holding.alpha.json")["note"] == "released: finished the work: Shipped: all of it."
    status = site.json("status")
    assert status["state"] == "released" and "finished the work" in status["reason"]


def test_done_needs_no_brief_and_writes_none(site):
    site.run("done")
    assert site.json("status")["state"] == "released" and site.json("list")["pages"] == []


def test_a_run_may_say_done_after_its_release(site):
    site.run("brief", "--next", "Test it")
    run = launch(site)
    site.run("release", **run)
    site.run("done", **run)
    assert page(site)["next"] == "" and "finished the work" in site.json("status")["reason"]


def test_done_is_refused_to_all_but_the_holder_and_changes_nothing(site):
    site.add_agent("bravo")
    site.run("brief", "--next", "Test it")
    run = launch(site)
    site.run("done", code=3)
    site.run("done", "--agent", "bravo", code=3)
    site.run("take", "--force")
    site.run("release")
    site.run("done", code=3, **run)
    assert "at most" in site.run("done", "--summary", "x" * (MAX_NOTE_CHARS + 1), code=2).stderr
    assert [each["next"] for each in site.json("list")["pages"]] == ["Test it"]


@pytest.mark.parametrize(
    "text",
    [
        "done",
        "done for today",
        "finished",
        "finished the workaround",
        "finished the work",
        "finished the work: parser only",
        "released: finished the work: all",
        "released: released: finished the work",
        "stopped by the human",
    ],
)
def test_an_ordinary_note_is_no_done(text):
    ending = notes.read(notes.spell(notes.asked_of_release(text))).ending
    assert ending.how is How.RELEASED and text.removeprefix("released: ") in ending.text


def test_a_release_that_sounds_like_done_keeps_the_task(site):
    site.run("brief", "--objective", "Ship", "--next", "The writer")
    site.run("tell", "Keep the old format")
    site.run("release", "--note", "finished the work: parser only, the writer is still to do")
    handoff = site.run("resume").stdout
    assert "Keep the old format" in handoff and "the writer is still to do" in handoff
    assert "stepped down" in site.json("status")["reason"]


def test_a_successors_first_word_keeps_the_plan_and_its_second_replaces_it(site):
    plan = "1. Write it\n2. Test it\n3. Ship it"
    site.run("brief", "--next", plan)
    run = launch(site)
    assert "kept" in site.run("brief", "--next", "Read the code", **run).stderr
    assert page(site)["next"].startswith("Read the code") and page(site)["next"].endswith(plan)
    site.run("brief", "--next", "Ship it", **run)
    assert page(site)["next"] == "Ship it"
