"""A reply in the form, and within the size, that each CLI accepts."""

from typing import Any

from marvin_watch.hooks.decision import Reply
from marvin_watch.hooks.payloads import HookEvent, Payload
from marvin_watch.project.locate import Project

# Claude Code counts UTF-16 units, and Codex counts four bytes to a token. Both cut at about 10,000.
_CAPS = {"claude": (9_500 * 2, "utf-16-le"), "codex": (9_500, "utf-8")}


def answer(payload: Payload, reply: Reply, project: Project, now: int) -> dict[str, Any] | None:
    if reply.refuse and payload.name == "PreToolUse":
        return _specific(payload, permissionDecision="deny", permissionDecisionReason=reply.refuse)
    if reply.refuse:
        return {"decision": "deny" if payload.vendor == "gemini" else "block", "reason": reply.refuse}
    if reply.tell:
        text = _with_handoff(reply.tell, payload.vendor, project, now) if reply.handoff else reply.tell
        return _specific(payload, additionalContext=text)
    return None


def trouble(payload: Payload, message: str) -> dict[str, Any] | None:
    """For the person, once a session: hooks that fail without a word would look like hooks that work."""
    return {"systemMessage": f"marvin-watch: {message}"} if payload.moment is HookEvent.START else None


def _specific(payload: Payload, **fields: str) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": payload.name, **fields}}


def _with_handoff(lead: str, vendor: str, project: Project, now: int) -> str:
    # Only here does a hook read the fleet.
    from marvin_watch.handoff.budget import DEFAULT_CHARS
    from marvin_watch.handoff.markdown import handoff
    from marvin_watch.memory.survey import survey_once

    survey, chars = survey_once(project, now), DEFAULT_CHARS
    while True:
        text = f"{lead}\n\n{handoff(survey, chars, for_holder=True)}"
        if vendor not in _CAPS:
            return text
        cap, encoding = _CAPS[vendor]
        if (size := len(text.encode(encoding, errors="replace"))) <= cap:
            return text
        chars = min(chars, len(text)) * cap // size - len(lead)
