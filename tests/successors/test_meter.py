"""What a run has used, from the CLIs' captured output."""

import json
import os
from pathlib import Path

import pytest

from marvin_watch import agents
from marvin_watch.base.times import SECOND
from marvin_watch.base.usage import Spent, Window
from marvin_watch.project.home import Home
from marvin_watch.successors.meter import inheritance
from marvin_watch.successors.output import RunOutput
from marvin_watch.successors.run_folder import Launched, RunFolder

SAMPLES = Path(__file__).parents[1] / "data/agent-samples/continuity"
INIT = {"type": "system", "subtype": "init", "session_id": "one"}


def run_of(tmp_path, cli, *lines, name="1-run"):
    folder = RunFolder(Home(tmp_path), name)
    folder.path.mkdir(parents=True)
    folder.log.parent.mkdir(exist_ok=True)
    folder.record_launch(Launched(cli, config_folder=str(tmp_path)))
    folder.started.touch()
    folder.log.write_text("".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines))
    return folder


def usage(folder):
    (output := RunOutput(folder)).catch_up()
    output.meter.save()
    return output.meter.usage()


def result(dollars, **more):
    return {"type": "result", "total_cost_usd": dollars, "session_id": "one", **more}


def reply(id, tokens):
    return {"type": "assistant", "message": {"id": id, "usage": {"input_tokens": tokens}}}


def has_edited(tmp_path, cli, *lines, name):
    (output := RunOutput(run_of(tmp_path, cli, *lines, name=name))).catch_up()
    return output.edited


@pytest.mark.parametrize(
    ("sample", "edit"),
    [
        ("codex/stream-work.jsonl", '"file_change"'),
        ("gemini/stream-denials.jsonl", "write_file__write_file_1798268800535_0"),
        ("opencode/stream-denial-ends-run.jsonl", '"tool":"write","callID"'),
    ],
)
def test_an_edit_shows_in_the_output_and_no_other_call_passes_for_one(sample, edit, tmp_path):
    cli, lines = sample.partition("/")[0], (SAMPLES / sample).read_text().splitlines()
    assert has_edited(tmp_path, cli, *lines, name="1-run")
    assert not has_edited(tmp_path, cli, *(line for line in lines if edit not in line), name="2-run")


@pytest.mark.parametrize("failed", [False, True])
def test_an_edit_counts_only_if_it_succeeded(failed, tmp_path):
    call = {"type": "tool_use", "id": "1", "name": "Edit", "input": {"file_path": "app.py"}}
    outcome = {"type": "tool_result", "tool_use_id": "1", "is_error": failed}
    lines = [
        {"type": role, "message": {"content": [block]}} for role, block in (("assistant", call), ("user", outcome))
    ]
    assert has_edited(tmp_path, "claude", *lines, name="1-run") is not failed


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("sample", "spent"),
    [
        ("claude/stream-rate-limit-and-results.jsonl", Spent(0.00948, 12_600)),
        ("codex/stream-work.jsonl", Spent(None, 5_250)),
        ("gemini/stream-denials.jsonl", Spent(None, 7_350)),
        ("opencode/stream-denial-ends-run.jsonl", Spent(0.0066, 5_250)),
    ],
)
def test_each_cli_is_read_as_a_preset_and_behind_a_script(sample, spent, known, tmp_path):
    found = usage(run_of(tmp_path, sample.partition("/")[0] * known, (SAMPLES / sample).read_text()))
    assert (found.spent, found.unreported) == (spent, ())
    assert (Window("five_hour", 91, 1798271857 * SECOND) in found.windows) == sample.startswith("claude")


def test_replies_after_the_last_total_leave_the_money_unreported(tmp_path):
    killed = usage(run_of(tmp_path, "claude", INIT, reply("a", 100), reply("a", 100), reply("b", 50)))
    assert (killed.spent, killed.unreported) == (Spent(None, 150), ("dollars",))
    lines = (INIT, reply("a", 100), result(2, usage={"input_tokens": 100}), reply("b", 50))
    later = usage(run_of(tmp_path, "claude", *lines, name="0-run"))
    assert (later.spent, later.unreported) == (Spent(2, 150), ("dollars",))


@pytest.mark.parametrize("cost", [-1, "3", True, None, [], float("nan"), float("inf"), 10**400])
def test_a_figure_that_is_none_is_unknown(cost, tmp_path):
    assert usage(run_of(tmp_path, "claude", result(cost, usage={"input_tokens": cost}))).spent == Spent()


def test_a_session_that_a_command_resumes_is_counted_once(tmp_path):
    totals = [result(1), result(1.5), result(1.5, is_error=True), result(0.2), result(0.2)]
    runs = (run_of(tmp_path, "", INIT, total, name=f"{number}-run") for number, total in enumerate(totals))
    assert [usage(run).spent.dollars for run in runs] == [1, 0.5, 0, 0.2, 0.2]


def test_a_fork_starts_from_the_total_in_its_parents_transcript(tmp_path):
    line = inheritance(agents.named("claude"), SAMPLES / "claude/transcript-work-then-limit.jsonl")
    assert usage(run_of(tmp_path, "claude", line, INIT, result(1.01027))).spent.dollars == 1


def test_the_sums_outlive_the_log(tmp_path):
    folder = run_of(tmp_path, "claude", INIT, reply("a", 100), reply("b", 10))
    usage(folder)
    folder.log.write_text(f"{json.dumps(reply('b', 10))}\n{json.dumps(reply('c', 1))}\n")
    assert usage(folder).spent.tokens == 111


def test_a_log_that_is_read_again_adds_nothing(tmp_path):
    folder = run_of(tmp_path, "claude", reply("", 100), reply("", 100))
    assert usage(folder).spent.tokens == usage(folder).spent.tokens == 200


def test_a_transcript_shows_what_the_output_does_not_and_only_from_the_runs_start(tmp_path):
    rollout = tmp_path / "sessions/2026/12/26/rollout-2026-one.jsonl"
    rollout.parent.mkdir(parents=True)
    rollout.write_bytes((SAMPLES / "codex/transcript-work-then-limit.jsonl").read_bytes())
    found = []
    for began in (0, 1798268470):  # The second is just after its first reply.
        folder = run_of(tmp_path, "codex", {"type": "thread.started", "thread_id": "one"}, name=f"{began}-run")
        os.utime(folder.started, (began, began))
        found.append(usage(folder))
    assert found[0].spent.tokens - found[1].spent.tokens == 1050 < found[0].spent.tokens
    assert [window.name for window in found[0].windows] == ["primary", "secondary"]


@pytest.mark.parametrize(
    ("args", "left", "cap"),
    [
        ([], None, 20),
        ([], 3.5, 3.5),
        ([], 10.0, 10),
        (["--max-budget-usd=50"], 30, 30),
        (["--max-budget-usd", "2"], 30, 2),
    ],
)
def test_a_runs_own_cap_is_cut_and_never_raised(args, left, cap):
    argv, own_cap = agents.named("claude").capped(["claude", "--max-budget-usd", "20", *args], left)
    assert (argv[-2:], own_cap) == (["--max-budget-usd", str(cap)], cap)
