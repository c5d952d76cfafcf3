import json
import os

import pytest

from marvin_watch.ferryman import fleet as fleet_module
from marvin_watch.ferryman.entries import RULES
from marvin_watch.memory.survey import survey_once
from marvin_watch.project import cache
from marvin_watch.project.locate import bare_channel
from marvin_watch.project.trust import trust
from tests.support.clocked import START
from tests.support.disk import snapshot
from tests.support.ferry import Ferry
from tests.support.site import wait_for


@pytest.fixture(autouse=True)
def _cache_everything(monkeypatch):
    monkeypatch.setattr(cache, "_WORTH_SAVING", 1)
    monkeypatch.setattr(fleet_module, "_TOO_YOUNG_TO_STAMP", -1)


@pytest.fixture
def cached(site):
    boss = Ferry(site.channel, "boss")
    trust(site.project, "boss")
    boss.order("t-1", "Pay Alice", at=START)
    boss.claim("t-1", at=START)
    (site.channel / "tasks/t-1/review.001.json").write_text("{")
    survey_once(site.project, START)
    assert site.project.home.cache.exists()
    return site


def task(site):
    return survey_once(site.project, START).fleet.entries["tasks/t-1"].summary


def rewrite_in_place(file, old, new):
    """Same inode, size and modification time."""
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(old, new))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_the_cache_gives_the_same_answer_without_reading(cached):
    fleet = cache.open_fleet(cached.project)
    survey = survey_once(bare_channel(cached.channel), START)
    fleet.sweep(survey.membership.keyring, START)
    assert (fleet.entries, fleet.rereads) == (survey.fleet.entries, 0)
    assert fleet.workload() == survey.fleet.workload() and str(fleet.problems()[0]).startswith("tasks/t-1/review")


def test_a_cache_of_many_lines_is_one_json_document_and_comes_back_whole(cached, monkeypatch):
    monkeypatch.setattr(cache, "_ENTRIES_A_LINE", 2)
    for number in range(2, 6):
        Ferry.of(cached).order(f"t-{number}", 'Say "{}]}",\u2028Zoë', at=START + number)
    read = survey_once(cached.project, START).fleet
    assert [len(line) for line in json.loads(cached.project.home.cache.read_bytes())["entries"]] == [2, 2, 1, 0]
    again = survey_once(cached.project, START).fleet
    assert (again.entries, again.rereads) == (read.entries, 0)


def test_summaries_that_were_made_by_other_rules_are_not_believed(cached):
    file = cached.project.home.cache
    file.write_bytes(file.read_bytes().replace(b'"rules": %d, ' % RULES, b""))  # As 0.1.0 wrote it.
    fleet = cache.open_fleet(cached.project)
    fleet.sweep(survey_once(bare_channel(cached.channel), START).membership.keyring, START)
    assert fleet.rereads == 1


def test_a_file_changed_under_the_same_size_and_time_is_verified_again(cached):
    file = cached.channel / "tasks/t-1/order.json"
    stamped = file.stat().st_ctime_ns
    wait_for(lambda: rewrite_in_place(file, b"Alice", b"Oscar") or file.stat().st_ctime_ns != stamped)
    assert (task(cached).verified, task(cached).text) == (False, None)


def test_a_file_too_young_for_its_times_to_tell_is_always_read_again(site, monkeypatch):
    monkeypatch.setattr(fleet_module, "_TOO_YOUNG_TO_STAMP", 10**12)
    Ferry.of(site).order("t-1", at=START)
    assert survey_once(site.project, START).fleet.entries["tasks/t-1"].stamp == ""


def test_a_changed_key_is_not_passed_over(cached):
    Ferry(cached.channel, "boss")
    trust(cached.project, "boss")
    assert not task(cached).verified


def test_trust_that_is_withdrawn_withholds_cached_text(cached):
    rewrite_in_place(cached.project.home.pins, b"true", b"false")
    assert (task(cached).verified, task(cached).text) == (True, None)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-20],
        lambda content: b"\xff[" * 100_000,
        lambda content: content.replace(b"Alice", b"Oscar"),
        lambda content: content.replace(str(START).encode(), b'"x"'),
    ],
    ids=["empty", "cut", "junk", "other-text", "other-type"],
)
def test_a_damaged_cache_is_harmless(cached, damage):
    sound, file = task(cached), cached.project.home.cache
    file.write_bytes(damage(file.read_bytes()))
    assert task(cached) == sound


def test_a_bare_channel_gets_no_cache(cached, tmp_path):
    before = snapshot(tmp_path)
    survey_once(bare_channel(cached.channel), START)
    assert snapshot(tmp_path) == before
