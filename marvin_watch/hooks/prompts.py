"""Which questions and permission prompts a session has on its screen, by its hooks. Pure."""

from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.base.secrets import masked
from marvin_watch.base.text import checksum, one_line
from marvin_watch.base.times import SECOND
from marvin_watch.hooks.sessions import Prompt

_KEPT, _LONGEST_QUESTION, _LONGEST_READ = 8, 500, 5_000
# Calls of one batch begin beside each other's prompts. A later call shows that the agent has moved on.
_BATCH = 20 * SECOND


def prompts_after(payload: Payload, before: tuple[Prompt, ...], now: int) -> tuple[Prompt, ...]:
    left = tuple(prompt for prompt in before if not _closes(payload, prompt, now))
    if not payload.question:
        return left
    question = one_line(masked(payload.question[:_LONGEST_READ]), _LONGEST_QUESTION)
    new = Prompt(now, question, payload.asker, _call(payload), one_line(masked(payload.command[:_LONGEST_READ])))
    return (*(prompt for prompt in left if (prompt.asker, prompt.call) != (new.asker, new.call)), new)[-_KEPT:]


def _closes(payload: Payload, prompt: Prompt, now: int) -> bool:
    moment = payload.moment
    if moment in (HookEvent.START, HookEvent.PROMPT, HookEvent.INTERRUPT, HookEvent.END) and not payload.subagent:
        return True
    if payload.asker != prompt.asker or moment is HookEvent.ASK:
        return False
    if moment is HookEvent.BEFORE_TOOL:
        return now - prompt.since > _BATCH
    if moment in (HookEvent.AFTER_TOOL, HookEvent.ANSWER):
        return prompt.call in ("", _call(payload))
    return True


def _call(payload: Payload) -> str:
    """No CLI gives a permission prompt the id of its tool call."""
    subject = payload.command or " ".join(payload.files)
    return payload.tool and checksum(f"{payload.tool} {subject}")
