"""A reply in the form, and within the size, that the CLI accepts."""

from marvin_watch.agents.dialect import HookDialect, HookEvent, Payload, Reply
from marvin_watch.agents.records import Record
from marvin_watch.base.text import plain
from marvin_watch.hooks.payloads import dialect_of
from marvin_watch.project.locate import Project


def answer(payload: Payload, reply: Reply, project: Project, now: int) -> Record | None:
    dialect = dialect_of(payload.vendor)
    if reply.handoff:
        reply = reply._replace(tell=_with_handoff(reply.tell, dialect, project, now))
    said = dialect.render(payload, reply)
    doubt = project.config_warning and trouble(payload, plain(project.config_warning))
    return doubt | (said or {}) if doubt else said


def trouble(payload: Payload, message: str) -> Record | None:
    """For the person, once a session: hooks that fail without a word would look like hooks that work."""
    return {"systemMessage": f"marvin-watch: {message}"} if payload.moment is HookEvent.START else None


def _with_handoff(lead: str, dialect: HookDialect, project: Project, now: int) -> str:
    # Only here does a hook read the fleet.
    from marvin_watch.handoff.budget import DEFAULT_CHARS
    from marvin_watch.handoff.markdown import handoff
    from marvin_watch.memory.survey import survey_once

    survey, chars = survey_once(project, now), DEFAULT_CHARS
    while (fullness := dialect.fullness(text := f"{lead}\n\n{handoff(survey, chars, for_holder=True)}")) > 1:
        chars = int(min(chars, len(text)) / fullness) - len(lead)
    return text
