"""A holder that is killed fires no hook, so the watcher follows the process that its hooks have named."""

from marvin_watch.base.death import Cause, Death
from marvin_watch.hooks.activity import load_activity
from marvin_watch.hooks.payloads import dialect_of
from marvin_watch.hooks.processes import is_running
from marvin_watch.hooks.sessions import Session, load_sessions
from marvin_watch.hooks.transcripts import death_at_the_end, holders_view, release_for_holder
from marvin_watch.memory.ending import Ending, How, died
from marvin_watch.project.locate import Project
from marvin_watch.system.ancestry import process_space


def follow_holder(project: Project, now: int) -> tuple[int, ...]:
    """Release the holder's term if its process is gone. Returns the processes whose end is worth a look."""
    if not (run := _followed(project)):
        return ()
    if _is_gone(run, project):
        with project.home.lock():
            if run == _followed(project) and (view := holders_view(project, now)):
                release_for_holder(project, view, _ending(run, project, now, view.touched), now, ended=True)
    return tuple(filter(is_running, filter(None, (run.pid, run.server))))


def _followed(project: Project) -> Session | None:
    # A term with a token has `run` or a keeper, which know more of its end.
    runs = load_sessions(project.home)[:1]
    return next((run for run in runs if run.space == process_space() and not (run.ended or run.token)), None)


def _is_gone(run: Session, project: Project) -> bool:
    if not run.server:
        return not is_running(run.pid)
    # A server finishes the turn of a terminal that has gone.
    return not is_running(run.server) or not (is_running(run.pid) or load_activity(project.home).in_turn)


def _ending(run: Session, project: Project, now: int, last_word: int) -> Ending:
    if death := death_at_the_end(run, now, since=last_word):
        return run.ending_by(death)
    would_have_said = dialect_of(run.vendor).awaits_end and not run.server
    if would_have_said or load_activity(project.home).in_turn:
        return died(Death(Cause.CRASHED, vendor=run.vendor or None))
    return Ending(How.BY_HAND)
