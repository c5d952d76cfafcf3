"""Who holds Marvin in each of Ferryman's cases, and where we differ on purpose."""

import shutil

import pytest

from marvin_watch.base.errors import Refused
from marvin_watch.ferryman import timestamps
from marvin_watch.ferryman.marvin_records import SECTIONS
from marvin_watch.memory.ending import Ending
from marvin_watch.memory.writer import writing
from tests.support.site import Site
from tests.support.vectors import CASES, SEEDS

# Case: our holder, whether it is live, and why Ferryman answers otherwise.
HOLDERS = {
    "main": ("bravo", True, None),
    "empty": (None, False, None),
    "foreign-files": ("alpha", True, None),
    "own-file-corrupt": (None, False, None),
    "parsing": ("alpha", True, None),
    "quiet-boundary": ("bravo", False, None),
    "wrong-signer": ("bravo", True, None),
    # With its own note and no brief, this release cannot be told from a take half an hour earlier.
    "old-holder-releases": ("alpha", False, None),
    "conflict-copy": ("alpha", False, "a conflict copy is not at its own path, so the release stands"),
    "deposed-retakes": ("bravo", True, "the latest term names the holder; a replaced one cannot write its way back"),
    "release-uncovers": ("bravo", False, "a release ends its term, and does not revive the one before"),
    "unsigned-future": ("alpha", True, "an unsigned holding does not count"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_current_holder(name):
    case, (agent, live, why_we_differ) = CASES[name], HOLDERS[name]
    holder, theirs = case.survey().situation.holder, case.expected["current_holder"]
    assert ((holder.lease.agent, holder.is_live(case.now)) if holder else (None, False)) == (agent, live)
    ferrymans = (theirs["agent"], not theirs["gone_quiet"]) if theirs else (None, False)
    assert (ferrymans != (agent, live)) == bool(why_we_differ)


def test_a_page_signed_by_another_member_is_valid_to_ferryman_and_withheld_by_us():
    page = CASES["wrong-signer"].survey().memory.pages["alpha"]
    assert (page.signature, page.brief) == ("valid", None)
    assert "signed by bravo" in page.withheld


def test_copies_of_a_page_under_other_names_are_withheld():
    pages = CASES["parsing"].survey().memory.pages
    assert [agent for agent, page in pages.items() if page.brief] == ["alpha"]


def as_member(case, root):
    shutil.copytree(case.channel / "agents", root / "channel" / "agents")
    site = Site(root / "shop", channel=root / "channel", init=False)
    (site.home / "keys").mkdir(parents=True)
    site.configure()
    for name, seed in SEEDS.items():
        (site.home / "keys" / f"{name}.key").write_text(seed)
    return site


@pytest.mark.parametrize("name", ["foreign-files", "parsing", "quiet-boundary", "release-uncovers"])
def test_where_the_rules_agree_our_writer_gives_ferrymans_bytes(name, tmp_path):
    case = CASES[name]
    site = as_member(case, tmp_path)
    for step in case.expected["marvin_steps"]:
        outcome = "ok"
        with writing(site.project, step["by"], None, lambda step=step: timestamps.parse(step["at"])) as writer:
            try:
                if step["op"] == "take":
                    writer.take(step.get("note", ""), force=step.get("force", False))
                elif step["op"] == "release":
                    writer.release(Ending())
                else:
                    writer.brief({key: step[key] for key in SECTIONS if key in step})
            except Refused:
                outcome = "refused"
        assert outcome == step["outcome"]
    ours = {file.name: file.read_bytes() for file in (site.channel / "marvin").iterdir()}
    assert len(ours) == 2
    assert ours == {name: (case.channel / "marvin" / name).read_bytes() for name in ours}


def test_unlike_ferry_an_agent_whose_holding_is_corrupt_can_take(tmp_path):
    site = as_member(CASES["own-file-corrupt"], tmp_path)
    shutil.copytree(CASES["own-file-corrupt"].channel / "marvin", site.channel / "marvin")
    site.run("take")
    assert site.json("resume")["holder"] == "alpha"
