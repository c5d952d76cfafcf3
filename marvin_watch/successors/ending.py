"""How a run is going or has ended, from its exit and its output."""

import signal

from marvin_watch.agents.errors.diagnosis import diagnose
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import SECOND
from marvin_watch.policy.evidence import Outcome, Process, ToolCall
from marvin_watch.successors.output import RunOutput
from marvin_watch.successors.run_folder import Exit, RunFolder
from marvin_watch.system.files import read_tail

_PROMPT_BYTES = 2**18
_TIME_TO_EXIT = 2 * SECOND  # Most CLIs end by themselves at a limit, and their last lines say when it resets.


def while_running(folder: RunFolder, output: RunOutput, now: int) -> Process:
    waits = output.ends_in_error and now - output.printed_at > _TIME_TO_EXIT
    death = _death(folder, output, now, failed=False) if waits else None
    calls = [ToolCall(id, called.partition(" ")[0]) for id, called in output.open_calls.items()]
    stalled = death is not None and death.cause is Cause.USAGE_LIMIT
    return Process(True, worked_at=output.worked_at, open_call=calls[-1] if calls else None, stalled=stalled)


def ending_of(folder: RunFolder, how: Exit, output: RunOutput, now: int) -> Outcome:
    if how.code is None:
        return Outcome(None, how.error or "ended", misconfigured=not how.read_input)
    stopped = folder.stop.exists()
    failed = how.code != 0 and not stopped and not how.overran
    death = _death(folder, output, now, failed=failed) or (Death(Cause.CAP) if how.overran else None)
    # The keeper sees only a plain read, so a run that failed is given the benefit of the doubt.
    no_read_seen = not how.read_input and death is None
    unread = no_read_seen and not failed and output.must_read_input
    words = []
    if not stopped:
        words.append("ran past its max_runtime" if how.overran else _in_words(how.code))
    if unread:
        words.append("never read its standard input")
    return Outcome(
        None if how.overran and how.code == 0 else how.code,
        " and ".join(words),
        death,
        misconfigured=unread or (no_read_seen and failed),
        last_reply=output.last_reply or ("" if failed else output.last_lines),
        denied=tuple(output.denied),
        error=output.last_error or (output.last_lines if failed else ""),
        printed=output.printed_at or None,
        overran=how.overran,
    )


def _death(folder: RunFolder, output: RunOutput, now: int, *, failed: bool) -> Death | None:
    prompt = read_tail(folder.handoff, _PROMPT_BYTES)
    tail = output.feed.tail
    return diagnose(tail, prompt=prompt, now=now, cli=output.cli, printed=output.printed_at, plain_words=failed)


def _in_words(code: int) -> str:
    if code >= 2**31:  # Windows' own statuses are known by their hexadecimal form.
        return f"exited with status 0x{code:X}"
    if code >= 0:
        return f"exited with code {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"
