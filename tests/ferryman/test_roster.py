import json

import pytest

from marvin_watch.ferryman.roster import read_roster

REAL, OTHER = "a" * 64, "b" * 64


def roster_of(agents, **files):
    for stem, (name, key) in files.items():
        (agents / f"{stem}.json").write_text(json.dumps({"name": name, "role": "worker", "public_key": key}))
    roster, problems = read_roster(agents)
    return {name: member.public_key for name, member in roster.items()}, [problem.path for problem in problems]


@pytest.mark.parametrize(
    "files",
    [
        {"max": ("max", None), "z": (" MAX ", REAL)},
        {"max": ("Max", OTHER), "z": ("max", REAL)},
        {"a": ("max", OTHER), "max": ("max", REAL)},
        {"a.sync-conflict-20260301-080000-ABCDEFG": ("max", OTHER), "z": ("max", REAL)},
    ],
    ids=["with-a-key", "spelled-canonically", "at-its-own-path", "no-conflict-copy"],
)
def test_which_of_two_entries_for_one_name_stands(tmp_path, files):
    assert roster_of(tmp_path, **files) == ({"max": REAL}, [])


@pytest.mark.parametrize("entry", [("../x", REAL), ("two words", REAL), ("x" * 129, REAL), ("x", REAL * 2), (5, REAL)])
def test_unlike_in_ferryman_a_bad_entry_spoils_only_itself(tmp_path, entry):
    assert roster_of(tmp_path, bad=entry, max=("max", REAL)) == ({"max": REAL}, ["agents/bad.json"])
