import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.project.trust import fingerprint, read_membership
from tests.support.ferry import Ferry
from tests.support.site import Site


def test_a_newcomer_counts_as_alive_at_once_but_is_not_quoted_until_trusted(site):
    newcomer = Ferry(site.channel, "newcomer")
    newcomer.brief(objective="Their words")
    assert "newcomer is in charge" in site.run("take", code=3).stderr
    site.run("init")
    assert "Their words" not in site.run("resume").stdout
    assert f"{fingerprint(newcomer.signer.public_key)}  not trusted" in site.run("trust").stdout
    site.run("trust", "Newcomer")
    assert "Their words" in site.run("resume").stdout


def test_a_swapped_key_is_reported_and_the_pin_stays_until_it_is_accepted(tmp_path):
    (tmp_path / "shared").mkdir()
    Ferry(tmp_path / "shared", "bravo").brief(objective="The real page")
    site = Site(tmp_path / "shop", channel=tmp_path / "shared")
    impostor = Ferry(site.channel, "bravo")
    handoff = site.run("resume").stdout
    assert "The real page" in handoff and "agents/bravo.json: its key has changed" in handoff
    impostor.brief(objective="Another key's page")
    assert site.json("list")["pages"][0]["signature"] == "invalid"
    assert "CHANGED" in site.run("trust").stdout
    site.run("trust", "bravo")
    assert site.json("list")["pages"][0]["objective"] == "Another key's page"


def test_a_writer_pins_a_newcomers_first_key_and_the_pin_outlasts_its_entry(site):
    first = Ferry(site.channel, "newcomer").signer.public_key
    site.run("beat")
    Ferry(site.channel, "newcomer")
    assert read_membership(site.project).swapped() == ["newcomer"]
    (site.channel / "agents/newcomer.json").unlink()
    assert read_membership(site.project).pins["newcomer"] == (first, False)


@pytest.mark.parametrize("pins", [{"pub": "a"}, {"key": "a"}, {"pub": "A", "key": "b"}])
def test_ferrymans_pins_are_honoured(site, pins):
    Ferry(site.channel, "bravo")
    (site.channel.parent / "agents-pinned").mkdir()
    for suffix, digit in pins.items():
        (site.channel.parent / f"agents-pinned/bravo.{suffix}").write_text(digit * 64 + "\n")
    membership = read_membership(site.project)
    assert (membership.keyring.keys["bravo"], membership.swapped()) == ("a" * 64, ["bravo"])


def test_ferrymans_machine_wide_roster_fills_in_absent_names_only(site, tmp_path):
    (machine := tmp_path / "ferryman-state/fleet").mkdir(parents=True)
    Ferry(machine, "alpha")
    Ferry(machine, "operator")
    assert list(read_membership(site.project).roster) == ["alpha"]
    membership = read_membership(site.project._replace(ferryman_id="demo"))
    assert (list(membership.roster), membership.swapped()) == (["alpha", "operator"], [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "damaged"), ("[]", "damaged"), ('{"version": 1, "pins": {"a": 1}}', "damaged"), ('{"version": 2}', "newer")],
)
def test_unreadable_pins_trust_nobody(site, content, cause):
    site.project.home.pins.write_text(content)
    with pytest.raises(MarvinError, match=f"pins.json.*{cause}"):
        read_membership(site.project)


def test_a_name_with_no_key_cannot_be_trusted(site):
    assert "no key in the list of agents" in site.run("trust", "nobody", code=1).stderr
