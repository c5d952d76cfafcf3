"""Our reading and writing of records against Ferryman's own."""

import json

import pytest

from marvin_watch.ferryman import codec, fleet_records, folder, marvin_records, roster, timestamps
from marvin_watch.ferryman.roster import read_roster
from tests.support.ferry import Ferry
from tests.support.vectors import CASES, MAIN, SEEDS

KINDS = {
    name.lower(): kind for module in (fleet_records, marvin_records, roster) for name, kind in vars(module).items()
}
NOT_READ = ("delivered", "read", "hold", "presence", "ledger")
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def content(case, path):
    return (case.channel / path).read_bytes()


def files_of(case):
    return {path: file for path, file in case.expected["files"].items() if file["kind"] not in NOT_READ}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if files_of(case)])
def test_every_verdict_and_signed_payload(name):
    case, found = CASES[name], {}
    keyring = case.keyring
    for path, expected in files_of(case).items():
        try:
            record = codec.decode(KINDS[expected["kind"]], content(case, path))
            found[path] = (keyring.verify(record), record.signed_text())
        except ValueError:
            found[path] = ("unreadable", None)
    assert found == {path: (file["verdict"], file.get("payload")) for path, file in files_of(case).items()}


@every_case
def test_the_roster(case):
    roster, problems = read_roster(case.channel / "agents")
    found = [json.loads(codec.encode(member._replace(encryption_key=None))) for member in roster.values()]
    assert (found, problems) == (case.expected["roster"], [])


@every_case
def test_every_task_state(case):
    expected = {name: rules["late-port"] for name, rules in case.expected.get("tasks", {}).items()}
    found = {}
    for name, task in case.survey().fleet.of("tasks"):
        stands, since = task.standing, timestamps.render(task.standing.since)
        facts = {"state": stands.state(case.now), "holder": stands.holder, "to": stands.holder, "by": stands.by}
        facts |= {"revision": stands.revision, "since": since, "at": since}
        found[name] = {key: facts[key] for key in expected[name]}
    assert found == expected


@every_case
def test_records_come_out_byte_for_byte_and_know_their_path(case):
    files = {path: KINDS[file["kind"]] for path, file in files_of(case).items()}
    for pattern, kind in {"agents/*": "member", "tasks/*/claim.*": "claim", "tasks/*/heartbeat.*": "heartbeat"}.items():
        files |= {file.relative_to(case.channel).as_posix(): KINDS[kind] for file in case.channel.glob(pattern)}
    unedited = files.keys() - case.expected.get("edited", {}).keys()
    assert unedited
    for path in unedited:
        record = folder.read(files[path], case.channel / path)
        assert (codec.encode(record), record.path()) == (content(case, path), path)


@every_case
def test_replaying_the_steps_as_ferry_reproduces_the_unedited_files(case, tmp_path):
    for step in case.expected["marvin_steps"]:
        ferry, at = Ferry(tmp_path, step["by"], SEEDS[step["by"]]), timestamps.parse(step["at"])
        text = {key: step[key] for key in (*marvin_records.SECTIONS, "note") if key in step}
        if "as" in step:
            ferry.write(marvin_records.Brief(step["as"], updated_at=at, **text))
            ferry.take(at=at)
        elif step["outcome"] == "ok":
            getattr(ferry, step["op"])(at=at, **text)

    def unedited(channel):
        files = {f"marvin/{file.name}": file for file in channel.glob("marvin/*.json")}
        return {path: file.read_bytes() for path, file in files.items() if path not in case.expected.get("edited", {})}

    assert unedited(tmp_path) == unedited(case.channel)


def test_in_the_main_channel_exactly_the_valid_records_count():
    survey = MAIN.survey()
    refused = {problem.path for problem in (*survey.fleet.problems(), *survey.memory.problems)}
    assert refused == {path for path, file in MAIN.expected["files"].items() if file["verdict"] != "valid"}
