"""Whether the session notes hold a task, for a holder that has written no brief."""

from marvin_watch.handoff.findings import without_finished
from marvin_watch.hooks.activity import load_activity
from marvin_watch.hooks.sessions import load_sessions
from marvin_watch.memory.session_notes import load_notes
from marvin_watch.memory.survey import Survey


def noted_task(survey: Survey) -> tuple[int, bool]:
    """When the human last spoke of it, or 0; and whether the holder's session stands in the middle of a turn."""
    project, holder = survey.project, survey.situation.holder
    if not holder:
        return 0, False
    notes = without_finished(load_notes(project.home), project, survey.membership.keyring, holder.lease)
    if not notes.objective:
        return 0, False
    spoke = min(max((notes.objective, *notes.prompts)).at, survey.now)
    if any(session.term == holder.lease.term for session in load_sessions(project.home)[:1]):
        return spoke, load_activity(project.home).in_turn
    # With no hooks nothing beats for it, and a session whose transcript still grows must not pass for gone.
    is_quiet = survey.now - notes.source.heard >= project.rules.quiet_after
    return spoke, notes.source.term_began == holder.lease.start and notes.source.in_turn and is_quiet
